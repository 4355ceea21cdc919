"""The review page's writes. Each is saved at once, under the lecture's lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from fpcore.core.errors import UnhemError
from fpcore.decisions.classification import CutClassifier
from fpcore.decisions.log import Decision, format_approval
from fpcore.lectures.review import Review, append_decisions, load_review
from fpcore.lectures.status import save_with_status
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, load_lecture
from fpcore.store.locks import lock_ids


def create_replaced_error() -> UnhemError:
    cause = "the recording was replaced since this page was opened"
    return UnhemError(cause, "reload it", "take_replaced")


@contextmanager
def _lock_review(displayed: Lecture, store: Store) -> Iterator[Review]:
    """Yield the present review, if the lecture still has the take and owner that are displayed."""
    with lock_ids(lambda: {displayed.id}, store):
        lecture = load_lecture(displayed.id, store)
        if not (lecture and lecture.files):
            raise create_replaced_error()
        if (lecture.main.take, lecture.owner_key) != (displayed.main.take, displayed.owner_key):
            raise create_replaced_error()
        yield load_review(lecture, store)


def _save_decisions(review: Review, decisions: list[Decision], store: Store) -> Review:
    review = append_decisions(review, decisions, store)
    return replace(review, lecture=save_with_status(review.lecture, store))


def add_decision(lecture: Lecture, decision: Decision, store: Store) -> Review:
    """Log `decision`. The page repeats one whose response was lost, and it then counts once."""
    with _lock_review(lecture, store) as review:
        # Accepting a redaction as it is does not turn it into a filler.
        is_redaction = any(
            cut.redaction and (cut.span, cut.filler) == (decision.cut.span, decision.filler)
            for cut in review.cuts.cuts
        )
        classifier = CutClassifier(review.plan.cuts)
        decision = classifier.classify_decision(replace(decision, redaction=is_redaction))
        last = [replace(each, id="", sound_start=None) for each in review.log.active_decisions[-1:]]
        is_repeated = last == [decision] and not review.pending_decisions
        return review if is_repeated else _save_decisions(review, [decision], store)


def undo_decision(
    lecture: Lecture, decision_id: str | None, store: Store
) -> tuple[Review, Decision | None]:
    """Undo the decision with `decision_id`, or else the last one. Return it if it was active."""
    with _lock_review(lecture, store) as review:
        review = append_decisions(review, [], store)
        candidates = (
            d for d in reversed(review.log.active_decisions) if decision_id in (None, d.id)
        )
        undone = next(candidates, None)
        entries = [Decision("undo", subject=undone.id)] if undone else []
        return _save_decisions(review, entries, store), undone


def approve_lecture(lecture: Lecture, approval_token: str, store: Store) -> Review:
    """Approve what the page displayed, which also confirms that it needs no other redaction."""
    with _lock_review(lecture, store) as review:
        if approval_token != review.approval_token:
            cause = "the cuts or the files were changed elsewhere"
            raise UnhemError(cause, "reload, check them and render again", "review_changed")
        subject = format_approval(review.cuts.edits_key, review.lecture.approval_scope)
        review = replace(review, lecture=replace(review.lecture, required_decisions=()))
        return _save_decisions(review, [Decision("approve", subject=subject)], store)
