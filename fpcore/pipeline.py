"""The order of the stages. A direct call and a flow differ only in their `StageRunner`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from fpcore.core.cut_list import CutList
from fpcore.core.errors import Diagnostic, UnhemError, describe_error
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import Span, TimeMap, merge_spans
from fpcore.execution.context import ExecutionContext
from fpcore.execution.runner import LocalRunner, StageRunner
from fpcore.filesystem import files
from fpcore.lectures.commit import CommitResult, commit_lecture, record_failure
from fpcore.lectures.jobs import LectureGroup, Outcome, PlannedJob, RejectedJob
from fpcore.lectures.resolution import ResolvedLecture, resolve_cuts, resolve_lecture
from fpcore.lectures.retiming import describe_start_shifts
from fpcore.lectures.review import Review
from fpcore.media.recording import Recording
from fpcore.models.registry import find_model
from fpcore.outputs.publication import reserve_staging_url
from fpcore.scheduling.stored_groups import restore_group
from fpcore.stages.align import AlignedView, align_views
from fpcore.stages.classify import DetectionsRef, classify_audio
from fpcore.stages.crosstalk import veto_crosstalk
from fpcore.stages.features import FeaturesRef, extract_features
from fpcore.stages.ingest import ingest_recording
from fpcore.stages.packet_scan import scan_recording
from fpcore.stages.pauses import plan_pauses
from fpcore.stages.plan import gate_video, plan_cuts
from fpcore.stages.render import RenderOutput, RenderRequest, get_view_spans, render_recording
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture

_MAX_COMMIT_ATTEMPTS = 4


@dataclass(frozen=True)
class Analysis:
    features: FeaturesRef  # of the main file
    parts: Sequence[AlignedView]  # the main file first

    @property
    def views(self) -> list[Recording]:
        return [part.recording for part in self.parts[1:]]


@dataclass(frozen=True)
class DetectionResult:
    detections: DetectionsRef
    plan: CutList
    writing: Sequence[Span]


def process_lecture(group: LectureGroup, run: StageRunner) -> Outcome:
    analysis = analyze_files(group.job.sources, group.job.options, run)
    resolved = run(resolve_lecture, group, analysis.parts)
    detection = detect_fillers(analysis, resolved.lecture.options, run)
    for _ in range(_MAX_COMMIT_ATTEMPTS):
        review = run(resolve_cuts, resolved, detection.plan, detection.detections, analysis.views)
        with ExitStack() as staging:
            outputs = []
            if group.job.render and not review.is_held:
                outputs = _render_files(resolved, review, analysis.parts, staging, run)
            if result := run(commit_lecture, resolved, review, outputs):
                return _create_outcome(resolved, detection, result, outputs, run.cached)
    cause = f"the cuts of {group.job.main.name} kept changing while it was rendered"
    raise UnhemError(cause, "run it again", "lecture_changed")


def analyze_files(sources: Sequence[str], options: ProcessingOptions, run: StageRunner) -> Analysis:
    """Identify and align the files, and extract the features, which depend on no lecturer."""
    frontend = find_model(options.model, run.context.store).frontend
    main = run(ingest_recording, sources[0]).select_audio(options.track, options.channel)
    wait_for_scan = run.start(scan_recording, main)  # concurrently with the features
    features = run(extract_features, main, frontend)
    views = run(align_views, main, sources[1:], options) if sources[1:] else []
    return Analysis(features, [AlignedView(wait_for_scan()), *views])


def detect_fillers(
    analysis: Analysis, options: ProcessingOptions, run: StageRunner
) -> DetectionResult:
    """Plan the cuts. This writes only to the cache."""
    main, views = analysis.features.recording, analysis.parts[1:]
    model = find_model(options.model, run.context.store, options.lecturer)
    detections = run(classify_audio, analysis.features, model)
    plan = run(plan_cuts, detections, options.strength)
    if views:
        plan = run(veto_crosstalk, plan, main, views)
    writing: list[Span] = []
    if options.gate:
        for part in analysis.parts:
            plan, part_writing = run(gate_video, plan, part.recording, part.sync)
            writing = merge_spans([*writing, *part_writing])
    if _shortens_pauses(options) and not options.mute:
        plan = run(plan_pauses, plan, main, views, options)
    return DetectionResult(detections, plan, writing)


def _shortens_pauses(options: ProcessingOptions) -> bool:
    return options.max_pause is not None or options.trim


def _render_files(
    resolved: ResolvedLecture,
    review: Review,
    parts: Sequence[AlignedView],
    staging: ExitStack,
    run: StageRunner,
) -> list[RenderOutput]:
    """Render all files concurrently, to temporary files that last as long as `staging`."""
    lecture, main = review.lecture, parts[0].recording
    options = replace(lecture.options, overwrite=resolved.job.options.overwrite)
    with ExitStack() as running:  # after an error, wait until no other file is being written
        results = []
        for file, part in zip(lecture.files, parts, strict=True):
            spans = merge_spans(review.cuts.get_spans("cut"))
            if part.recording is not main:
                spans = get_view_spans(main, review.cuts, part.recording, part.sync)
            reservation = reserve_staging_url(file.output, file.fingerprint, run.context.store)
            staging_url = staging.enter_context(reservation)
            cuts = review.get_file_cuts(file)
            request = RenderRequest(file.paths, part.recording, cuts, spans, options, staging_url)
            results.append(running.callback(run.start(render_recording, request)))
    return [wait_for_result() for wait_for_result in results]


def _create_outcome(
    resolved: ResolvedLecture,
    detection: DetectionResult,
    result: CommitResult,
    outputs: Sequence[RenderOutput],
    cached: bool,
) -> Outcome:
    review, lecture = result.review, result.review.lecture
    notes = {
        "its silences stay as they are, since muting moves no time": (
            _shortens_pauses(lecture.options) and lecture.options.mute
        ),
        "the cut list was edited by a person, and those edits were followed": any(
            list_file and list_file.is_edited for list_file in review.list_files
        ),
        "it keeps the cuts that were reviewed; delete its cut list to get a newer model's": (
            review.plan.model != detection.plan.model
        ),
    }
    diagnostics = [
        *resolved.notes,
        *(Diagnostic("note", text, is_warning=False) for text, applies in notes.items() if applies),
        *result.diagnostics,
    ]
    if outputs:
        diagnostics += describe_start_shifts(review.cuts, lecture)
    entries = [staged.entry for output in outputs for staged in output.files]
    outcomes = []
    for file in lecture.files:
        cuts = review.get_file_cuts(file)
        outcomes.append(
            Outcome(
                file.source,
                cuts,
                file.output if outputs else None,
                next(
                    (entry.removed_seconds for entry in entries if entry.url == file.output),
                    TimeMap(cuts.get_spans("cut"), file.duration).removed_seconds,
                ),
                cached,
                tuple(dict.fromkeys(diagnostics)),
                held=resolved.job.render and review.is_held,
                recording=file.fingerprint,
                duration=file.duration,
                writing=tuple(map(file.sync.to_view_span, detection.writing)),
                outputs=tuple(entry.url for entry in entries if entry.role in ("media", "export")),
            )
        )
    return replace(outcomes[0], view_outcomes=tuple(outcomes[1:]))


def run_job_safely(
    process: Callable[[LectureGroup], Outcome], store: Store, planned: PlannedJob
) -> Outcome:
    """Return the outcome of `process`, or record its error, so that it stops no other job."""
    job = planned.job
    if isinstance(planned, RejectedJob):
        failure = planned.error
    else:
        try:
            return process(planned)
        except Exception as error:
            failure = describe_error(error, job.main.name)
    record_failure(job, failure, store)
    return Outcome(job.source, failure=failure)


def process_locally(planned: PlannedJob, context: ExecutionContext) -> Outcome:
    def process(group: LectureGroup) -> Outcome:
        return process_lecture(group, LocalRunner(context))

    return run_job_safely(process, context.store, planned)


def open_lecture(
    lecture: Lecture, context: ExecutionContext, find_sidecars: bool = False
) -> Lecture:
    """Return `lecture` for its files as they are now, after analyzing any that were replaced.

    Only with `find_sidecars` is the directory listed for new captions.
    """
    signatures = [files.get_source_signature(file.source) for file in lecture.files]
    if signatures[0] is None:
        raise UnhemError(
            f"{lecture.main.name} was moved or deleted; its decisions are kept, and come back "
            "once it has been cleaned at its new path"
        )
    is_current = lecture.is_planned and all(
        file.stream_hash and file.signature == signature
        for file, signature in zip(lecture.files, signatures, strict=True)
    )
    if is_current and not find_sidecars:
        return lecture
    group = restore_group(lecture)
    if is_current and group.job.files == tuple(file.paths for file in lecture.files):
        return lecture
    run = LocalRunner(context)
    analysis = analyze_files(group.job.sources, lecture.options, run)
    resolved = run(resolve_lecture, group, analysis.parts)
    if resolved.lecture.id != lecture.id:
        raise UnhemError(f"{lecture.main.name} is now another lecture; open it from the list")
    if resolved.lecture.is_planned:
        return resolved.lecture
    detection = detect_fillers(analysis, resolved.lecture.options, run)
    return run(resolve_cuts, resolved, detection.plan, detection.detections, analysis.views).lecture
