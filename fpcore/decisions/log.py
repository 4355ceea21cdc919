"""The append-only log of the decisions on one take of one lecture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from fpcore.core.cut_list import MAX_CUT_EXTENSION_SECONDS, Cut, CutList
from fpcore.core.take import Take
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.planning.plan import REJECTED

# "keep" protects a filler from other cuts. "drop" only removes one cut, like deleting its line.
CutVerdict = Literal["cut", "mute", "keep", "drop"]
Verdict = CutVerdict | Literal["undo", "approve", "import"]
_TIME_FIELDS = ("start", "end", "filler_start", "filler_end")


@dataclass(frozen=True)
class Decision:
    """One log entry. `store.schemas.DECISION` describes the fields."""

    verdict: Verdict
    start: float = 0.0
    end: float = 0.0
    filler_start: float = 0.0
    filler_end: float = 0.0
    label: str | None = None
    score: float | None = None
    subject: str | None = None
    origin: Literal["page", "list"] = "page"
    sound_start: float | None = None
    id: str = ""
    redaction: bool | None = None

    @property
    def filler(self) -> Span:
        """The span that identifies the cut. Moving the cut's boundaries does not change it."""
        return Span(self.filler_start, self.filler_end)

    @property
    def is_cut_verdict(self) -> bool:
        return self.verdict not in ("undo", "approve", "import")

    @property
    def is_removal(self) -> bool:
        return self.verdict in ("cut", "mute")

    @property
    def is_redaction(self) -> bool:
        """An entry that does not state its kind is a redaction if it can be one."""
        if not self.is_removal or self.redaction is not None:
            return self.is_removal and bool(self.redaction)
        span = Span(self.start, self.end)
        return (
            self.score is None or span.intersect(self.filler.pad(MAX_CUT_EXTENSION_SECONDS)) != span
        )

    @property
    def cut(self) -> Cut:
        cut = Cut(
            **{name: getattr(self, name) for name in (*_TIME_FIELDS, "label", "score", "origin")},
            action="mute" if self.verdict == "mute" else "cut" if self.is_removal else "keep",
            reason=None if self.is_removal else REJECTED,
            reviewed=True,
        )
        if self.is_redaction and not cut.is_redaction:
            return cut.model_copy(update={"redaction": True})
        return cut


@dataclass(frozen=True)
class DecisionLog:
    entries: Sequence[Decision]  # in chronological order, as stored
    take: Take  # of the file in whose times the properties below are given

    @cached_property
    def rebased_entries(self) -> list[Decision]:
        return list(map(self._rebase_entry, self.entries))

    @cached_property
    def _active_entries(self) -> list[Decision]:
        undone_ids = {entry.subject for entry in self.entries if entry.verdict == "undo"}
        return [entry for entry in self.rebased_entries if entry.id not in undone_ids]

    @cached_property
    def active_decisions(self) -> list[Decision]:
        """The decisions on cuts that were not undone."""
        return [entry for entry in self._active_entries if entry.is_cut_verdict]

    @cached_property
    def _final_decisions(self) -> list[Decision]:
        by_filler = {decision.filler: decision for decision in self.active_decisions}
        return [by_filler[filler] for filler in sorted(by_filler)]

    @property
    def redactions(self) -> list[Decision]:
        """The redactions that nobody has withdrawn."""
        return [decision for decision in self._final_decisions if decision.is_redaction]

    @property
    def decided_spans(self) -> list[Span]:
        """The filler of every cut that was ever decided on."""
        return [entry.filler for entry in self.rebased_entries if entry.is_cut_verdict]

    @property
    def approvals(self) -> list[Decision]:
        return [entry for entry in self._active_entries if entry.verdict == "approve"]

    def get_training_decisions(self, after_id: str = "") -> list[Decision]:
        """Return the last decision from the page on each filler, if it is later than `after_id`."""
        redacted_spans = merge_spans(decision.cut.span for decision in self.redactions)
        return [
            decision
            for decision in self._final_decisions
            if decision.origin == "page"
            and decision.id > after_id
            and decision.cut.kind == "filler"
            and not overlaps_any(redacted_spans, decision.filler)
        ]

    def has_approval(self, cuts: CutList, scope: str) -> bool:
        """Return whether exactly these `cuts` were approved for the owner and files in `scope`."""
        return any(
            approval.subject
            == format_approval(
                cuts.shift(-self.take.shift_from(approval.sound_start)).edits_key, scope
            )
            for approval in self.approvals
        )

    def find_last_import(self, base_snapshot: str) -> str | None:
        """Return the snapshot of the last imported edit of the list `base_snapshot`."""
        for entry in reversed(self.entries):
            snapshot, _, base = (entry.subject or "").partition(" ")
            if entry.verdict == "import" and base == base_snapshot:
                return snapshot
        return None

    def _rebase_entry(self, entry: Decision) -> Decision:
        shift_seconds = self.take.shift_from(entry.sound_start)
        if not (shift_seconds and entry.is_cut_verdict):
            return entry
        cut = entry.cut.shift(shift_seconds)
        return replace(entry, **{name: getattr(cut, name) for name in _TIME_FIELDS})


def format_approval(edits_key: str, scope: str) -> str:
    """Return the `subject` of an approval entry."""
    return f"{edits_key} {scope}"
