"""Binds a job to its stored lecture, and a plan to the lecture's decisions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.options import ProcessingOptions
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.formats.cut_list_file import CutListFile
from fpcore.lectures.inheritance import (
    FileHistory,
    Origin,
    derive_lecture,
    find_origins,
    inherit_decisions,
    inherit_options,
    is_secondary_job,
)
from fpcore.lectures.jobs import LectureGroup, LectureJob
from fpcore.lectures.lookup import StoredFile
from fpcore.lectures.review import Review, append_decisions, load_review, rebase_plan
from fpcore.lectures.status import save_with_status
from fpcore.media.recording import Recording
from fpcore.models.registry import Model
from fpcore.outputs.publication import OVERWRITE_HINT, ExistingFile, transfer_files
from fpcore.planning.plan import UNSURE
from fpcore.stages.align import AlignedView
from fpcore.stages.classify import DetectionsRef
from fpcore.stages.tables import publish_detections, publish_recording
from fpcore.store.artifacts import get_stage_version
from fpcore.store.cut_list_snapshots import load_snapshot, save_snapshot
from fpcore.store.decision_log import copy_entries, load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import (
    FilePaths,
    Lecture,
    LectureFile,
    PlanRef,
    find_lecture_ids,
    find_lectures,
    load_lecture,
)
from fpcore.store.locks import lock_ids
from fpcore.store.schemas import TABLES
from fpcore.store.tables import delete_recording_rows

_BACKUP_SUFFIX = ".bak"


@dataclass(frozen=True)
class ResolvedLecture:
    job: LectureJob
    lecture: Lecture
    is_secondary: bool = False  # the record is not saved; see `is_secondary_job`
    notes: tuple[Diagnostic, ...] = ()

    def reload(self, store: Store) -> Lecture:
        """Return the lecture with what other writers have changed. The caller holds its lock."""
        lecture = self.lecture
        if self.is_secondary:
            return lecture
        current = load_lecture(lecture.id, store)
        if current is None or _get_identity(current) != _get_identity(lecture):
            raise UnhemError(
                f"the files or the owner of {lecture.main.name} changed during the run",
                "run it again",
                "lecture_changed",
            )
        if current.main.plan and current.main.plan.options_key == lecture.planning_key:
            main = replace(lecture.main, plan=current.main.plan)
            lecture = replace(lecture, files=(main, *lecture.views))
        return replace(
            lecture,
            options=replace(lecture.options, hold=current.options.hold),
            required_decisions=current.required_decisions,
        )


def _get_identity(lecture: Lecture) -> object:
    return lecture.owner_key, [(file.source, file.fingerprint) for file in lecture.files]


def get_run_version(model: Model) -> str:
    """Return a hash that changes with `model` and with the version of any stage."""
    return hash_values(get_stage_version("plan", "render"), model.label, model.cut_scores)


def resolve_lecture(
    group: LectureGroup, parts: Sequence[AlignedView], context: ExecutionContext
) -> StageResult[ResolvedLecture]:
    """Find or create the job's lecture, and copy the decisions of its files' earlier lectures."""
    job, store = group.job, context.store
    recordings = [part.recording for part in parts]
    keys = {key for r in recordings for key in (hash_values(r.url), r.take.id, r.fingerprint)}
    with lock_ids(lambda: {hash_values(job.source), *find_lecture_ids(keys, store)}, store):
        histories = [
            FileHistory.load(paths, recording, context)
            for paths, recording in zip(job.files, recordings, strict=True)
        ]
        reviews = _import_earlier_edits(job, histories, store)
        origins = find_origins(histories, parts, context)
        earlier = [o.stored.lecture for o in origins if o.is_predecessor]
        earlier += [stored.lecture for history in histories for stored in history]
        is_secondary = is_secondary_job(job, earlier)
        lecture = derive_lecture(inherit_options(job, earlier), histories, parts, origins, context)
        lecture, log = inherit_decisions(lecture, origins, store)
        lecture = replace(lecture, is_grouped=group.is_grouped, warnings=group.warnings)
        notes = list(_describe_lost_decisions(origins, {entry.id for entry in log.entries}, store))
        copy_entries(log.entries, store.get_log_url(log.take.id, lecture.id))
        involved = find_lectures(keys, store)
        is_unchanged = is_secondary or lecture in involved
        if not is_secondary:
            notes += _back_up_lists(job, histories, origins, reviews, recordings)
            lecture = _take_over_files(lecture, origins, involved, store)
    return StageResult(
        ResolvedLecture(job, lecture, is_secondary, tuple(notes)), cached=is_unchanged
    )


def _import_earlier_edits(
    job: LectureJob, histories: Sequence[FileHistory], store: Store
) -> dict[str, Review]:
    """Log the list edits of the earlier lectures, since their lists may be replaced."""
    lectures = {stored.lecture.id: stored.lecture for history in histories for stored in history}
    is_splitting = job.options.together is False
    return {
        lecture.id: append_decisions(
            load_review(lecture, store, is_splitting=is_splitting), [], store
        )
        for lecture in lectures.values()
        if lecture.files and lecture.main.plan
    }


def _describe_lost_decisions(
    origins: Sequence[Origin], logged_ids: set[str], store: Store
) -> Iterator[Diagnostic]:
    for origin in origins:
        stored = origin.stored
        if origin.is_predecessor and origin.sync is None:
            decisions = load_log(stored.file.log_take, stored.lecture.id, store).active_decisions
            if any(decision.id not in logged_ids for decision in decisions):
                cause = "its audio isn't the one that was reviewed, so those decisions don't apply"
                yield Diagnostic("decisions_not_applied", cause, is_warning=False)
                return


def _back_up_lists(
    job: LectureJob,
    histories: Sequence[FileHistory],
    origins: Sequence[Origin],
    reviews: dict[str, Review],
    recordings: Sequence[Recording],
) -> Iterator[Diagnostic]:
    """Rename each edited list whose source has moved or was replaced. Its edits are logged."""
    unaligned = [o.stored for o in origins if o.is_predecessor and o.sync is None]
    for history, recording in zip(histories, recordings, strict=True):
        for stored in history:
            review, url = reviews.get(stored.lecture.id), stored.file.cut_list
            is_in_use = stored is history.same_take and (
                stored.file.source == recording.url or url in (f.cut_list for f in job.files)
            )
            if is_in_use or not (review and stored.is_current):
                continue
            list_file = review.list_files[stored.lecture.files.index(stored.file)]
            if not (
                list_file and list_file.is_edited and stored.file.matches_list(list_file.cut_list)
            ):
                continue
            if stored in unaligned and history.same_take is None:
                if url in (file.cut_list for file in job.files):
                    raise create_mismatch_error(CutList(cuts=[]), recording.name, url)
            elif files.is_within(url, job.output_directory):
                files.write_bytes(url + _BACKUP_SUFFIX, files.read_bytes(url))
                files.remove_file(url)
                cause = f"the edited list is now {url}{_BACKUP_SUFFIX}; its edits are in the store"
                yield Diagnostic("list_renamed", cause, is_warning=False)


def create_mismatch_error(cut_list: CutList, file_name: str, list_name: str) -> UnhemError:
    if cut_list.source in (None, file_name):
        cause = f"{file_name} has changed since {list_name} was made, so its times may be wrong"
        return UnhemError(cause, "move the list away to get a new one", "list_mismatch")
    cause = f"the cut list for {file_name} was made for another recording ({cut_list.source})"
    remedy = "move it away, or render with --offset if both are one lecture"
    return UnhemError(cause, remedy, "list_mismatch")


def _take_over_files(
    lecture: Lecture, origins: Sequence[Origin], involved: Sequence[Lecture], store: Store
) -> Lecture:
    """Save `lecture`, and remove its files from the other `involved` lectures."""
    involved_ids = {other.id for other in involved}
    successions = [
        origin.stored for origin in origins if origin.is_predecessor and origin.sync is not None
    ]
    for stored in successions:
        if stored.lecture.id in involved_ids - {lecture.id}:
            transfer_files(stored.file.source, stored.lecture.id, lecture.id, store)
    if lecture not in involved:
        lecture = save_with_status(lecture, store)
    for other in involved:
        if (
            other.id != lecture.id
            and (released := _release_files(other, lecture, successions)) != other
        ):
            save_with_status(released, store)
    _delete_superseded_rows([file for other in involved for file in other.files], lecture, store)
    return lecture


def _release_files(other: Lecture, owner: Lecture, successions: Sequence[StoredFile]) -> Lecture:
    """Return `other` without the files and paths of `owner`. Losing its main file retires it."""
    sources = {file.source for file in owner.files}
    ids = {each for file in owner.files for each in (file.take.id, *file.fingerprints)}

    def is_taken(file: LectureFile) -> bool:
        if file.source in sources:
            return file.take.id in {"", *ids}
        return file.take.id in ids and StoredFile(other, file) in successions

    remaining = [file for file in other.files if not (is_taken(file) or file.source in sources)]
    if remaining == list(other.files) and not any(map(is_taken, other.former_files)):
        return other
    if remaining[:1] != list(other.files[:1]):
        remaining = []
    former_files = (*other.former_files, *(file for file in other.files if file not in remaining))
    return replace(
        other,
        files=tuple(remaining),
        former_files=tuple(file for file in former_files if not is_taken(file)),
        is_grouped=False,
    )


def _delete_superseded_rows(
    earlier_files: Sequence[LectureFile], lecture: Lecture, store: Store
) -> None:
    """Delete the rows that would count a file twice, or a lecture once for each view."""
    analyzed = {file.fingerprint for file in earlier_files if file.plan}
    replaced = {file.fingerprint for file in earlier_files} - {f.fingerprint for f in lecture.files}
    for fingerprint in (analyzed | replaced) - {lecture.main.fingerprint, ""}:
        users = [each for each in find_lectures([fingerprint], store) if each.files]
        if any(each.main.fingerprint == fingerprint for each in users):
            continue
        is_view = any(view.fingerprint == fingerprint for each in users for view in each.views)
        names = {"fillers", "cuts"} if is_view else TABLES.keys() - {"lectures", "train_sets"}
        delete_recording_rows(fingerprint, names, store)


def resolve_cuts(
    resolved: ResolvedLecture,
    plan: CutList,
    detections: DetectionsRef,
    views: Sequence[Recording],
    context: ExecutionContext,
) -> StageResult[Review]:
    """Choose between `plan` and the reviewed plan, log the lists' edits, and fill the tables."""
    store = context.store
    with lock_ids(lambda: {resolved.lecture.id}, store):
        lecture = resolved.reload(store)
        review = load_review(lecture, store, plan)
        previous_plan, has_edits = lecture.main.plan, bool(review.edits)
        for file, list_file in zip(lecture.files, review.list_files, strict=True):
            if list_file:
                _check_list_owner(list_file, file, lecture, resolved.job.options.overwrite, store)
        plan = _select_plan(review, rebase_plan(plan, lecture.main), store)
        view_takes = tuple(view.take.id for view in lecture.views)
        plan_ref = PlanRef(save_snapshot(plan, store), lecture.planning_key, view_takes)
        lecture = replace(
            lecture,
            files=(replace(lecture.main, plan=plan_ref), *lecture.views),
            version=get_run_version(detections.model),
        )
        review = append_decisions(replace(review, lecture=lecture, plan=plan), [], store)
        if not resolved.is_secondary:
            save_with_status(review.lecture, store)
    if not resolved.is_secondary:
        publish_detections(detections, plan, store)
        for view in views:
            publish_recording(view, store)
    return StageResult(review, cached=plan_ref == previous_plan and not has_edits)


def preview_cuts(
    part: AlignedView, plan: CutList, options: ProcessingOptions, context: ExecutionContext
) -> CutList:
    """Return `plan` with the decisions that the recording would inherit, without writing any."""
    store, paths = context.store, FilePaths(part.recording.url)
    history = FileHistory.load(paths, part.recording, context)
    if stored := history.same_take:
        paths = replace(paths, cut_list=stored.file.cut_list)
    origins = find_origins([history], [part], context)
    lecture = derive_lecture(LectureJob((paths,), "", options), [history], [part], origins, context)
    lecture, log = inherit_decisions(lecture, origins, store)
    review = load_review(lecture, store, plan, log=log)
    return replace(review, plan=_select_plan(review, rebase_plan(plan, lecture.main), store)).cuts


def _select_plan(review: Review, new_plan: CutList, store: Store) -> CutList:
    """Return the plan that a person has decided on, so that no cut appears which nobody saw.

    Other options, or deleting the list, select `new_plan`. After a view has joined, only the cuts
    remain that `new_plan` makes too.
    """
    lecture = review.lecture
    plan_ref = lecture.main.plan
    is_list_deleted = lecture.main.written_list and review.list_files[0] is None
    if (
        plan_ref is None
        or plan_ref.options_key != lecture.planning_key
        or not (review.log.entries or review.edits)
        or is_list_deleted
        or load_snapshot(plan_ref.snapshot, store) is None
    ):
        return new_plan
    if {view.take.id for view in lecture.views} <= set(plan_ref.view_takes):
        return review.plan
    cuts = [_apply_new_veto(cut, new_plan) for cut in review.plan.cuts]
    return review.plan.model_copy(update={"cuts": cuts})


def _apply_new_veto(cut: Cut, new_plan: CutList) -> Cut:
    matches = [other for other in new_plan.cuts if other.filler.compute_overlap(cut.filler) > 0]
    if cut.action == "keep" or any(other.action != "keep" for other in matches):
        return cut
    reason = matches[0].reason if matches else UNSURE
    return cut.model_copy(update={"action": "keep", "reason": reason})


def _check_list_owner(
    list_file: CutListFile, file: LectureFile, lecture: Lecture, overwrite: bool, store: Store
) -> None:
    """Raise unless the list is this file's, or one that unhem wrote for a file at its path."""
    url, cut_list = file.cut_list, list_file.cut_list
    existing = ExistingFile.load(url, store)
    is_same_path = any(entry.source_key == hash_values(file.source) for entry in existing.versions)
    is_own = is_same_path or existing.claimant == lecture.id
    if file.matches_list(cut_list):
        owner = load_lecture(existing.claimant, store) if existing.claimant and not is_own else None
        if owner and any((f.cut_list, f.take.id) == (url, file.take.id) for f in owner.files):
            cause = f"{url} belongs to another copy of {file.name}"
            raise UnhemError(cause, "choose another --out", "wrong_output_directory")
    elif list_file.is_edited:
        raise create_mismatch_error(cut_list, files.get_name(file.source), url)
    elif not (overwrite or is_own or any(f.matches_list(cut_list) for f in lecture.all_files)):
        raise UnhemError(f"{url} belongs to another recording", OVERWRITE_HINT, "output_conflict")
