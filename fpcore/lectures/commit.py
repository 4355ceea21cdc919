"""The last step of a run, which publishes under the lecture's lock or records a failure."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.hashing import hash_values
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.formats import cut_list_file
from fpcore.lectures.inheritance import create_lecture_id, inherit_options, is_secondary_job
from fpcore.lectures.jobs import LectureJob, describe_hold
from fpcore.lectures.lookup import find_by_source
from fpcore.lectures.resolution import ResolvedLecture
from fpcore.lectures.review import Review, append_decisions, load_review
from fpcore.lectures.status import (
    is_in_output_location,
    is_orphaned,
    must_withdraw,
    save_with_status,
)
from fpcore.outputs.publication import StagedFile, commit_files, get_lock_ids
from fpcore.outputs.sidecars import stage_data
from fpcore.stages.render import RenderOutput
from fpcore.store.cut_list_snapshots import save_snapshot
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile, find_lecture_ids, load_lecture
from fpcore.store.locks import lock_ids
from fpcore.store.manifests import PublishedFile, load_manifest


@dataclass(frozen=True)
class CommitResult:
    review: Review
    diagnostics: Sequence[Diagnostic]


def commit_lecture(
    resolved: ResolvedLecture,
    rendered: Review,
    outputs: Sequence[RenderOutput],
    context: ExecutionContext,
) -> StageResult[CommitResult | None]:
    """Publish `outputs` and the cut lists. Without `outputs` the job is `detect`, or is held.

    Return None, having published nothing, if the cuts or the approval are no longer `rendered`.
    """
    store = context.store
    resolved = replace(resolved, lecture=rendered.lecture)
    staged_files = [staged for output in outputs for staged in output.files]
    urls = [*(f.cut_list for f in rendered.lecture.files), *(s.entry.url for s in staged_files)]
    with lock_ids(lambda: get_lock_ids(rendered.lecture.id, urls, store), store):
        review = append_decisions(load_review(resolved.reload(store), store), [], store)
        if (review.publication_key, review.is_held) != (rendered.publication_key, rendered.is_held):
            return StageResult(None, cached=False)
        lecture = review.lecture
        _check_sources_unchanged(lecture)
        previous = manifest = load_manifest(lecture.id, store)

        def is_obsolete(entry: PublishedFile) -> bool:
            if outputs and is_in_output_location(entry, lecture):
                return True
            if resolved.is_secondary or not resolved.job.render:
                return False
            return is_orphaned(entry, lecture) if outputs else must_withdraw(entry, review, store)

        # A list describes the output beside it, so it waits for as long as an older output stays.
        is_withdrawn = any(e.url == lecture.main.output and is_obsolete(e) for e in manifest.files)
        has_older_output = review.is_held and not is_withdrawn and files.exists(lecture.main.output)
        if not has_older_output:
            staged_lists, lecture = _stage_lists(review, store)
            staged_files += staged_lists
        diagnostics = [each for output in outputs for each in output.diagnostics]
        if outputs and not resolved.is_secondary:
            manifest = replace(
                manifest,
                key=review.publication_key,
                owner_key=lecture.owner_key,
                decision_count=len(review.log.entries),
                warnings=tuple(each for each in diagnostics if each.is_warning),
            )
        elif not resolved.is_secondary and any(map(is_obsolete, manifest.files)):
            manifest = replace(manifest, key="")
        manifest, changed_urls = commit_files(manifest, staged_files, is_obsolete, store)
        if outputs:
            diagnostics += [w for w in manifest.warnings if w not in previous.warnings]
        if resolved.is_secondary:
            diagnostics += lecture.warnings
        else:
            lecture = save_with_status(replace(lecture, error=None), store)
            diagnostics += lecture.status.warnings
    published_urls = {entry.url for entry in manifest.files}
    if deleted_names := [files.get_name(url) for url in changed_urls if url not in published_urls]:
        cause = f"deleted the outdated {', '.join(deleted_names)}"
        diagnostics.append(Diagnostic("outputs_deleted", cause, is_warning=False))
    if review.is_held and resolved.job.render:
        diagnostics.append(describe_hold(has_older_output))
    return StageResult(
        CommitResult(replace(review, lecture=lecture), diagnostics), cached=not changed_urls
    )


def _check_sources_unchanged(lecture: Lecture) -> None:
    for file in lecture.files:
        is_unchanged = files.get_source_signature(file.source) == file.signature and all(
            files.get_stat_signature(sidecar.url) == sidecar.signature for sidecar in file.sidecars
        )
        if not is_unchanged:
            cause = f"{file.name} or its captions changed during the run"
            raise UnhemError(cause, "run it again", "lecture_changed")


def _stage_lists(review: Review, store: Store) -> tuple[list[StagedFile], Lecture]:
    """Return the cut list of each file, and the lecture with the names of their snapshots."""
    staged_files, lecture_files = [], []
    for file, list_file in zip(review.lecture.files, review.list_files, strict=True):
        cuts = review.get_file_cuts(file)
        template = PublishedFile(
            "", "cut_list", hash_values(file.source), file.fingerprint, file.take.id
        )
        data = cut_list_file.serialize_cut_list(cuts, list_file)
        staged = stage_data(template, file.cut_list, "cut_list", data, overwrite=True)
        if (
            list_file
            and list_file.is_edited
            and list_file.cut_list.rebase_to_take(file.take).edits_key == cuts.edits_key
        ):
            # Without a hash, the user's file is never deleted.
            staged = StagedFile(replace(staged.entry, hash=""), None)
        else:
            file = replace(file, written_list=save_snapshot(cuts, store))
        staged_files.append(staged)
        lecture_files.append(file)
    return staged_files, replace(review.lecture, files=tuple(lecture_files))


def record_failure(job: LectureJob, error: Diagnostic, store: Store) -> None:
    """Store `error`, and withdraw the outputs that lack a redaction. The cuts stay as they are."""
    with suppress(Exception):  # the store itself may be what failed
        _record_failure(job, error, store)


def _record_failure(job: LectureJob, error: Diagnostic, store: Store) -> None:
    if (stat := files.stat(job.source)) is None:
        return  # a mistyped path is no lecture
    source_key = hash_values(job.source)
    with lock_ids(lambda: {source_key, *find_lecture_ids([source_key], store)}, store):
        stored = find_by_source(job.source, store)
        if stored and is_secondary_job(job, [stored.lecture]):
            return
        if stored and stored.is_main and stored.file.take.id:
            lecture = save_with_status(replace(stored.lecture, error=error), store)
            if job.render:
                review = append_decisions(load_review(lecture, store), [], store)
                manifest = replace(load_manifest(lecture.id, store), key="")
                commit_files(manifest, [], lambda entry: must_withdraw(entry, review, store), store)
                save_with_status(review.lecture, store)
            return
        job = inherit_options(job, [stored.lecture] if stored else [])
        paths = job.main
        file = LectureFile(paths.source, paths.cut_list, paths.output, date=job.date or stat.date)
        failed_ids = [
            each
            for each in find_lecture_ids([source_key], store)
            if (other := load_lecture(each, store)) and other.files and not other.main.take.id
        ]
        lecture_id = failed_ids[0] if failed_ids else create_lecture_id(job.source, store)
        lecture = Lecture(lecture_id, (file,), (), job.options, job.course, job.output_directory)
        save_with_status(replace(lecture, error=error), store)


def update_lecture(lecture_id: str, store: Store, **changes: object) -> Lecture | None:
    """Apply `changes` to a stored lecture, log its lists' edits, and save its present status."""
    with lock_ids(lambda: {lecture_id}, store):
        lecture = load_lecture(lecture_id, store)
        if lecture is None or not lecture.files:
            return None
        if lecture.main.plan:
            lecture = append_decisions(load_review(lecture, store), [], store).lecture
        return save_with_status(replace(lecture, **changes), store)  # type: ignore[arg-type]


def retire_lecture(lecture_id: str, store: Store) -> None:
    """Remove a lecture from the tables and lists. It continues if one of its takes returns."""
    with lock_ids(lambda: {lecture_id}, store):
        if lecture := load_lecture(lecture_id, store):
            former_files = tuple(
                file for file in (*lecture.former_files, *lecture.files) if file.take.id
            )
            save_with_status(replace(lecture, files=(), former_files=former_files), store)


def remove_former_files(lecture_id: str, take_ids: set[str], store: Store) -> None:
    with lock_ids(lambda: {lecture_id}, store):
        if lecture := load_lecture(lecture_id, store):
            remaining = tuple(file for file in lecture.former_files if file.take.id not in take_ids)
            save_with_status(replace(lecture, former_files=remaining), store)
