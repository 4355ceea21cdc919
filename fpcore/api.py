"""The Python API, whose keywords are `ProcessingOptions`. Invalid input raises `UnhemError`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fpcore import pipeline
from fpcore.config.settings import Settings, load_settings
from fpcore.config.store_location import resolve_store
from fpcore.core.cut_list import LIST_SUFFIX, Cut, CutList
from fpcore.core.errors import UnhemError, UsageError, describe_error
from fpcore.core.hashing import hash_values
from fpcore.core.options import (
    CLEAN_OPTIONS,
    DETECT_OPTIONS,
    RENDER_OPTIONS,
    ExportFormat,
    ProcessingOptions,
    validate_options,
)
from fpcore.core.timeline import merge_spans
from fpcore.execution.context import ExecutionContext, create_local_context
from fpcore.execution.runner import LocalRunner
from fpcore.filesystem import files
from fpcore.filesystem.files import Location
from fpcore.formats import exports
from fpcore.lectures import cut_list_input
from fpcore.lectures.commit import commit_lecture, record_failure
from fpcore.lectures.cut_list_input import CutsInput, get_list_url, load_user_cuts
from fpcore.lectures.jobs import LectureGroup, LectureJob, Outcome, RejectedJob
from fpcore.lectures.lookup import find_by_take, find_file
from fpcore.lectures.resolution import ResolvedLecture, preview_cuts
from fpcore.lectures.review import load_review
from fpcore.outputs.publication import check_not_source, reserve_staging_url
from fpcore.outputs.sidecars import stage_data
from fpcore.scheduling.batch_planner import BatchRequest, group_lectures, plan_batch
from fpcore.scheduling.discovery import discover_recordings
from fpcore.scheduling.holds import apply_campus_holds
from fpcore.scheduling.sidecars import assign_sidecars
from fpcore.stages.packet_scan import load_scanned_recording
from fpcore.stages.render import RenderRequest, render_recording
from fpcore.store.lectures import FilePaths
from fpcore.store.manifests import PublishedFile
from fpcore.store.offsets import ManualOffset

__all__ = ["Cut", "CutList", "Outcome", "clean", "detect", "export", "render"]


def detect(
    source: Location, *, store: Location | None = None, workers: int | None = None, **options: Any
) -> CutList:
    """Return the fillers of `source`, each with its action. This writes only to the cache."""
    chosen = ProcessingOptions(**validate_options(options, DETECT_OPTIONS))
    with create_local_context(resolve_store(store), workers) as context:
        run = LocalRunner(context)
        analysis = pipeline.analyze_files([files.normalize_url(source)], chosen, run)
        part = analysis.parts[0]
        stored = find_file(part.recording, context)
        if stored and not chosen.lecturer:
            chosen = replace(chosen, lecturer=stored.lecture.lecturer)
        plan = pipeline.detect_fillers(analysis, chosen, run).plan
        return preview_cuts(part, plan, chosen, context)


def render(
    source: Location,
    cuts: CutsInput,
    out: Location,
    *,
    offset: float | None = None,
    store: Location | None = None,
    workers: int | None = None,
    **options: Any,
) -> Outcome:
    """Write `source` without `cuts` to the file `out`.

    `cuts` is a cut list, its path, or pairs of start and end. With an `offset`, they are for
    another file, which started that many seconds before `source`.
    """
    chosen = ProcessingOptions(**validate_options(options, RENDER_OPTIONS))
    with create_local_context(resolve_store(store), workers) as context:
        return render_file(source, cuts, out, offset, chosen, load_settings(), context)


def render_file(
    source: Location,
    cuts: CutsInput,
    out: Location,
    offset: float | None,
    options: ProcessingOptions,
    settings: Settings,
    context: ExecutionContext,
) -> Outcome:
    """Do what `render` does, under the holds of `settings`."""
    url, output, store = files.normalize_url(source), files.normalize_url(out), context.store
    check_not_source(url, output)
    recording = load_scanned_recording(url, context)
    cut_list = load_user_cuts(cuts, recording, offset, context)
    if options.mute:  # of cuts that are a user's own from the start, all are meant
        cut_list = cut_list.convert_to_mutes(mute_redactions=cut_list.model is None)
    job = LectureJob((FilePaths(url, "", output),), files.get_parent(output), options)
    (group,) = assign_sidecars([LectureGroup(job)], discover_recordings([url]))
    (job,) = apply_campus_holds([group.job], settings, store)
    stored = find_by_take(recording, context)
    list_url = get_list_url(cuts)
    is_plain = replace(options, overwrite=False, chat=False) == ProcessingOptions()
    review = None
    if stored and list_url and is_plain and offset is None:
        lecture = stored.lecture
        own_paths = FilePaths(url, list_url, output, job.main.sidecars)
        is_unchanged = stored.file.signature == recording.source_signature and lecture.is_planned
        if [file.paths for file in lecture.files] == [own_paths] and is_unchanged:
            review = load_review(lecture, store)  # it is the lecture's own publication
            options = replace(lecture.options, overwrite=options.overwrite)
    own_lists = (output + LIST_SUFFIX, files.strip_suffix(output) + LIST_SUFFIX)
    is_custom = not (list_url in own_lists and is_plain and offset is None)
    with reserve_staging_url(output, recording.fingerprint, store) as staging_url:
        paths = review.lecture.main.paths if review else job.main
        spans = merge_spans(cut_list.get_spans("cut"))
        request = RenderRequest(paths, recording, cut_list, spans, options, staging_url, is_custom)
        result = render_recording(request, context)
        diagnostics = [*group.warnings, *result.value.diagnostics]
        if review and not review.is_held and review.cuts == cut_list:
            resolved = ResolvedLecture(job, review.lecture)
            if not commit_lecture(resolved, review, [result.value], context).value:
                raise UnhemError("the cuts changed meanwhile", "run it again", "lecture_changed")
        else:
            stored_file = stored or find_file(recording, context)
            requires_approval = bool(job.options.hold) or bool(
                stored_file
                and (stored_file.lecture.options.hold or (review and review.is_held))
                and files.is_within(output, stored_file.lecture.output_directory)
            )
            diagnostics += cut_list_input.commit_standalone(
                result.value.files, cut_list, stored, requires_approval, store
            )
    if offset is not None and list_url and is_plain:
        manual_offset = ManualOffset(offset, cut_list.edits_key)
        cut_list_input.save_manual_offset(recording, list_url, manual_offset, store)
    return Outcome(
        url,
        cut_list,
        output,
        result.value.removed_seconds,
        result.cached,
        tuple(diagnostics),
        recording=recording.fingerprint,
        duration=recording.info.duration,
    )


def export(
    source: Location,
    cuts: CutsInput,
    out: Location,
    *,
    format: str | None = None,
    every_cut: bool = False,
    offset: float | None = None,
    overwrite: bool = False,
    store: Location | None = None,
) -> tuple[str, ...]:
    """Write `cuts` to `out` in another program's format, and return notes on its use."""
    url, output = files.normalize_url(source), files.normalize_url(out)
    if format and format not in ExportFormat:
        raise UsageError(f"format={format!r} is invalid", f"use {', '.join(ExportFormat)}")
    _, write = exports.FORMATS[
        ExportFormat(format) if format else exports.infer_export_format(output)
    ]
    for input_url in filter(None, (url, get_list_url(cuts))):
        check_not_source(input_url, output)
    with create_local_context(resolve_store(store)) as context:
        recording = load_scanned_recording(url, context)
        cut_list = load_user_cuts(cuts, recording, offset, context)
        result = write(exports.ExportInput.from_recording(recording, cut_list, every_cut))
        entry = PublishedFile(
            output, "export", hash_values(url), recording.fingerprint, recording.take.id
        )
        staged = stage_data(entry, output, "export", result.data, overwrite)
        stored = find_by_take(recording, context)
        warnings = cut_list_input.commit_standalone(
            [staged], cut_list, stored, False, context.store
        )
    return tuple(diagnostic.message for diagnostic in (*result.warnings, *warnings))


def clean(
    source: Location,
    out: Location,
    *,
    views: Iterable[Location] = (),
    store: Location | None = None,
    workers: int | None = None,
    **options: Any,
) -> Outcome:
    """Write the cleaned recording and its cut list into the directory `out`.

    `views` are further files of the lecture, which get the same cuts. The outcome is that of
    `source`, even if a view becomes the main file.
    """
    overrides = validate_options(options, CLEAN_OPTIONS)
    urls = [files.normalize_url(location) for location in (source, *views)]
    for url in urls:
        if files.exists(url) and not files.stat(url):
            raise UnhemError(f"{url} is a directory; call clean for each lecture in it")
    if len(urls) > 1:
        overrides["together"] = True
    request = BatchRequest(urls, overrides=overrides, direct_output=files.normalize_url(out))
    with create_local_context(resolve_store(store), workers) as context:
        jobs = group_lectures(
            plan_batch(load_settings(), request, context.store), context
        ).value.pending
        if len(jobs) > 1:  # perhaps because a file is unreadable, which raises here
            for planned in jobs:
                load_scanned_recording(planned.job.source, context)
        groups = []
        for planned in jobs:
            if isinstance(planned, RejectedJob):
                raise UnhemError(planned.error.cause, planned.error.remedy, planned.error.code)
            groups.append(planned)
        if len(groups) > 1:
            causes = (warning.message for warning in groups[1].warnings)
            raise UnhemError(
                ": ".join((f"{groups[1].job.main.name} can't join the others", *causes))
            )
        try:
            outcome = pipeline.process_lecture(groups[0], LocalRunner(context))
        except Exception as error:
            record_failure(
                groups[0].job, describe_error(error, groups[0].job.main.name), context.store
            )
            raise
    return next((view for view in outcome.view_outcomes if view.source == urls[0]), outcome)
