"""A lecture's current cuts: its plan, its log, and the edits of its lists that are not logged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from fpcore.core.cut_list import CutList
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.decisions.classification import CutClassifier
from fpcore.decisions.cut_list_diff import diff_cut_lists, diff_without_base
from fpcore.decisions.log import Decision, DecisionLog
from fpcore.decisions.resolve import apply_decisions
from fpcore.filesystem import files
from fpcore.formats.cut_list_file import CutListFile, parse_cut_list
from fpcore.lectures.retiming import (
    CUT_OUTSIDE_MAIN,
    check_within_main,
    to_file_cut_list,
    to_main_cut_list,
)
from fpcore.store.cut_list_snapshots import get_snapshot_name, load_snapshot, save_snapshot
from fpcore.store.decision_log import append_entries, load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile

MAX_OVERSHOOT_SECONDS = 0.1  # of a cut past the end; players round the duration


@dataclass(frozen=True)
class CutListEdit:
    base_snapshot: str  # the list that the user edited
    edited: CutList
    decisions: Sequence[Decision]


@dataclass(frozen=True)
class Review:
    """All times are the main file's."""

    lecture: Lecture
    plan: CutList
    log: DecisionLog
    list_files: Sequence[CutListFile | None]  # what is at each file's `cut_list`
    edits: Sequence[CutListEdit] = ()

    @property
    def pending_decisions(self) -> list[Decision]:
        return [decision for edit in self.edits for decision in edit.decisions]

    @cached_property
    def cuts(self) -> CutList:
        cuts = apply_decisions(self.plan, [*self.log.active_decisions, *self.pending_decisions])
        cuts = cuts.model_copy(update={"decisions": len(self.log.entries) or None})
        return cuts.convert_to_mutes() if self.lecture.options.mute else cuts

    def get_file_cuts(self, file: LectureFile) -> CutList:
        return to_file_cut_list(self.cuts, file, self.lecture)

    @property
    def missing_redactions(self) -> set[str]:
        """The ids of the redactions that the lecture had, and that its log lacks."""
        return set(self.lecture.required_decisions) - {entry.id for entry in self.log.entries}

    @property
    def is_held(self) -> bool:
        if self.missing_redactions:
            return True
        is_approved = self.log.has_approval(self.cuts, self.lecture.approval_scope)
        return bool(self.lecture.options.hold) and not is_approved

    @property
    def approval_token(self) -> str:
        """The hash of all that an approval would cover now."""
        return hash_values(self.cuts.edits_key, self.lecture.approval_scope)

    @property
    def publication_key(self) -> str:
        return self.lecture.get_publication_key(self.cuts)


def load_review(
    lecture: Lecture,
    store: Store,
    default_plan: CutList | None = None,
    *,
    log: DecisionLog | None = None,
    is_splitting: bool = False,
) -> Review:
    """Return the review with the stored plan, else `default_plan`, else no planned cuts.

    `log` replaces the stored one. With `is_splitting`, a view's list that has a cut outside
    the main file is skipped.
    """
    main = lecture.main
    plan = load_snapshot(main.plan.snapshot, store) if main.plan else None
    plan = rebase_plan(plan or default_plan or CutList(cuts=[]), main)
    list_files = [load_list_file(file.cut_list) for file in lecture.files]
    review = Review(lecture, plan, log or load_log(main.take, lecture.id, store), list_files)
    edits = []
    for file, list_file in zip(lecture.files, list_files, strict=True):
        try:
            if list_file and file.matches_list(list_file.cut_list):
                edits.append(_find_edit(review, file, list_file, store))
        except UnhemError as error:
            if not (is_splitting and error.code == CUT_OUTSIDE_MAIN):
                raise
    return replace(review, edits=list(filter(None, edits)))


def rebase_plan(plan: CutList, main: LectureFile) -> CutList:
    """Return `plan` for the present version of the file `main`, which has the same take."""
    header = {
        "source": files.get_name(main.source),
        "fingerprint": main.fingerprint,
        "duration": round(main.duration, 3),
    }
    return plan.rebase_to_take(main.take).model_copy(update=header)


def load_list_file(url: str) -> CutListFile | None:
    data = files.read_optional(url) if url else None
    return None if data is None else parse_cut_list(data, files.get_name(url))


def append_decisions(review: Review, decisions: Sequence[Decision], store: Store) -> Review:
    """Log the lists' edits, then `decisions`. The caller holds the lecture's lock."""
    entries = []
    for edit in review.edits:
        subject = f"{save_snapshot(edit.edited, store)} {edit.base_snapshot}"
        entries += [*edit.decisions, Decision("import", subject=subject, origin="list")]
    entries += decisions
    lecture, log = review.lecture, review.log
    if entries:
        log = append_entries(entries, log, store.get_log_url(log.take.id, lecture.id))
    required_ids = review.missing_redactions | {decision.id for decision in log.redactions}
    lecture = replace(lecture, required_decisions=tuple(sorted(required_ids)))
    return replace(review, lecture=lecture, log=log, edits=())


def _find_edit(
    review: Review, file: LectureFile, list_file: CutListFile, store: Store
) -> CutListEdit | None:
    """Return what `list_file` says that the log does not.

    Its checksum identifies the version that the user edited, even if unhem has since written a
    newer one. A list without a checksum is compared with the last one written.
    """
    lecture = review.lecture
    base_name = get_snapshot_name(list_file.cut_list.fingerprint, list_file.checksum)
    is_view = file.source != lecture.source
    base_name = base_name or file.written_list or (file.fingerprint if is_view else "")
    imported_name = review.log.find_last_import(base_name)
    if not list_file.is_edited and not imported_name:
        return None
    check_within_duration(list_file.cut_list, file.duration, file.name)
    edited = list_file.cut_list.rebase_to_take(file.take).model_copy(
        update={"fingerprint": file.fingerprint}
    )
    if is_view:
        check_within_main([*edited.get_spans("cut"), *edited.get_spans("mute")], file, lecture.main)
    after = to_main_cut_list(edited, file, lecture)
    if base := load_snapshot(imported_name or base_name, store):
        before = to_main_cut_list(base, file, lecture)
        if before.cuts == after.cuts:
            return None
        decisions = diff_cut_lists(before, after)
    else:
        plan = review.plan.convert_to_mutes() if lecture.options.mute else review.plan
        before = to_main_cut_list(to_file_cut_list(plan, file, lecture), file, lecture)
        decisions = diff_without_base(before, after, review.log)
    classifier = CutClassifier(review.plan.cuts)
    return CutListEdit(base_name, edited, list(map(classifier.classify_decision, decisions)))


def check_within_duration(cut_list: CutList, duration: float, file_name: str) -> None:
    for number, cut in enumerate(cut_list.cuts, 1):
        if duration and cut.end > duration + MAX_OVERSHOOT_SECONDS:
            raise UnhemError(
                f"cut {number} ends at {cut.end} s, but {file_name} is only "
                f"{duration:.2f} s long; correct the cut list"
            )
