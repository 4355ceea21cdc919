"""Derives decisions from a user's edits of a cut list."""

from collections.abc import Iterator, Sequence

from fpcore.core.cut_list import MAX_CUT_EXTENSION_SECONDS, Cut, CutList
from fpcore.core.timeline import merge_spans, overlaps_any, subtract_spans
from fpcore.decisions.log import CutVerdict, Decision, DecisionLog
from fpcore.decisions.resolve import MIN_OVERLAP_SECONDS, apply_decisions
from fpcore.planning.plan import REJECTED


def diff_cut_lists(before: CutList, after: CutList) -> list[Decision]:
    """Return a decision for each entry that was changed, added or deleted."""
    decisions = []
    for old, new in _match_entries(before.cuts, after.cuts):
        if new is None:
            if old and (old.action != "keep" or old.reviewed):
                decisions.append(_create_decision("drop", old, old))
        elif new.action != "keep":
            if old is None or (old.action, old.span, old.kind) != (new.action, new.span, new.kind):
                decisions.append(_create_decision(new.action, new, old or new))
        elif new.reason in (None, REJECTED):
            if old is None or old.action != "keep" or (new.reviewed and not old.reviewed):
                decisions.append(_create_decision("keep", new, old or new))
        elif old and old.action != "keep":  # restored to the planner's reason for keeping it
            decisions.append(_create_decision("drop", new, old))
    return decisions


def diff_without_base(plan: CutList, after: CutList, log: DecisionLog) -> list[Decision]:
    """Return the decisions in the list `after`, whose version before the edit is unknown.

    Where the list and `log` disagree, either may be newer. Then a filler stays and a redaction is
    made, since each is the safe choice.
    """
    decided_fillers = set(log.decided_spans)
    decided_spans = merge_spans(decided_fillers)
    resolved_cuts = apply_decisions(plan, log.active_decisions).cuts
    removed_spans = [cut.span for cut in resolved_cuts if cut.action != "keep"]

    def is_safe(decision: Decision) -> bool:
        filler = decision.filler
        if not (
            decision.is_removal and overlaps_any(decided_spans, filler.pad(-MIN_OVERLAP_SECONDS))
        ):
            return True
        if decision.score is None and filler not in decided_fillers:
            return True  # an added cut that only crosses a decided filler
        span = decision.cut.span
        is_widened = bool(subtract_spans([span], [filler.pad(MAX_CUT_EXTENSION_SECONDS)]))
        return is_widened or not subtract_spans([span], removed_spans)

    return list(filter(is_safe, diff_cut_lists(plan, after)))


def remove_rejected_cuts(
    copy: CutList, base: CutList | None, current: CutList, log: DecisionLog
) -> CutList:
    """Return a `copy` of a lecture's list without the cuts that were since rejected or shortened.

    No cut is added. Entries that differ from `base`, the unedited copy, stay as they are.
    """
    unedited_cuts = set((base or copy).cuts)
    decided_fillers = set(log.decided_spans)
    current_by_filler = {cut.filler: cut for cut in current.cuts}
    rejected_spans = merge_spans(
        cut.filler for cut in current.cuts if cut.reason == REJECTED and cut.score is not None
    )

    def update_cut(cut: Cut) -> Cut:
        if cut.action == "keep" or cut.filler_start is None or cut not in unedited_cuts:
            return cut
        if cut.filler not in decided_fillers:
            if not (cut.score and overlaps_any(rejected_spans, cut.filler)):
                return cut
        elif (latest := current_by_filler.get(cut.filler)) and latest.action != "keep":
            shared = cut.span.intersect(latest.span)
            if shared.duration > 0:
                action = "mute" if "mute" in (cut.action, latest.action) else "cut"
                update = {"start": shared.start, "end": shared.end, "action": action}
                return latest.model_copy(update=update)
        return cut.model_copy(update={"action": "keep", "reason": REJECTED})

    return copy.model_copy(update={"cuts": list(map(update_cut, copy.cuts))})


def _match_entries(
    before: Sequence[Cut], after: Sequence[Cut]
) -> Iterator[tuple[Cut | None, Cut | None]]:
    """Yield each old entry with its new version, then the added entries.

    An entry is identified by its filler, or by its boundaries if it names no filler.
    """
    unmatched_by_filler = {cut.filler: cut for cut in before}
    fillers_by_span = {cut.span: cut.filler for cut in before}
    added_cuts = []
    # Given a line and an altered copy of it, the unaltered line is the old entry.
    for cut in sorted(after, key=lambda cut: cut.span not in fillers_by_span):
        filler = cut.filler
        if cut.filler_start is None:
            filler = fillers_by_span.get(cut.span, filler)
        if old := unmatched_by_filler.pop(filler, None):
            yield old, cut
        else:
            added_cuts.append(cut)
    for old in unmatched_by_filler.values():
        yield old, None
    used_fillers = {cut.filler for cut in before}
    for cut in added_cuts:
        # The filler, label and score of a copied line describe the original, not the new cut.
        is_copy = cut.filler in used_fillers or cut.filler.compute_overlap(cut.span) <= 0
        yield None, Cut(start=cut.start, end=cut.end, action=cut.action) if is_copy else cut
        used_fillers.add(cut.filler)


def _create_decision(verdict: CutVerdict, edited: Cut, original: Cut) -> Decision:
    return Decision(
        verdict,
        edited.start,
        edited.end,
        original.filler.start,
        original.filler.end,
        label=edited.label if original.score is None else original.label,
        score=original.score,
        origin="list",
        redaction=bool(edited.redaction),
    )
