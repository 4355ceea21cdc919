"""Applies decisions to a plan. No other code combines the two."""

from collections.abc import Iterator, Sequence

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.timeline import Span, merge_spans, overlaps_any, subtract_spans
from fpcore.decisions.log import Decision

MIN_OVERLAP_SECONDS = 0.02  # two fillers that overlap less are distinct


def apply_decisions(plan: CutList, decisions: Sequence[Decision]) -> CutList:
    """Return the cuts to make. `decisions` are chronological, and the last on each cut holds.

    A decision on a filler replaces any detection there. An added cut replaces nothing, and
    rejecting it only removes it again. A rejected filler splits any cut that covers it, except a
    redaction that was added after the rejection.
    """
    first_decisions = {decision.filler: decision for decision in reversed(decisions)}
    last_decisions = {decision.filler: decision for decision in decisions}
    planned_fillers = {cut.filler for cut in plan.cuts}
    added_fillers = {
        filler
        for filler, decision in first_decisions.items()
        if decision.is_removal and decision.score is None and filler not in planned_fillers
    }
    decided_fillers = last_decisions.keys() - added_fillers
    decided_spans = merge_spans(decided_fillers)

    rejected_fillers: set[Span] = set()
    for decision in decisions:
        if decision.filler in decided_fillers and last_decisions[decision.filler] is decision:
            if decision.verdict == "keep":
                rejected_fillers.add(decision.filler)
        elif last_decisions[decision.filler] is decision and decision.is_redaction:
            span = decision.cut.span
            rejected_fillers = {
                filler for filler in rejected_fillers if filler.compute_overlap(span) <= 0
            }
    rejected_spans = merge_spans(rejected_fillers)

    cuts = [
        decision.cut
        for decision in last_decisions.values()
        if decision.verdict != "drop" or decision.filler not in added_fillers
    ]
    cuts += [
        cut.model_copy(update={"origin": "model"})
        for cut in plan.cuts
        if cut.filler not in last_decisions
        and not overlaps_any(decided_spans, cut.filler.pad(-MIN_OVERLAP_SECONDS))
    ]
    # A decision on a segment of a split cut replaces that segment.
    cuts = [
        segment
        for cut in cuts
        for segment in _split_cut(cut, rejected_spans)
        if segment.filler == cut.filler or segment.filler not in last_decisions
    ]
    user_spans = merge_spans(cut.span for cut in cuts if cut.reviewed and cut.action == "cut")
    cuts = [_mark_covered(cut, user_spans) for cut in cuts]
    return plan.model_copy(update={"cuts": sorted(cuts, key=lambda cut: (cut.span, cut.filler))})


def _split_cut(cut: Cut, rejected_spans: Sequence[Span]) -> Iterator[Cut]:
    """Yield the segments of `cut` outside `rejected_spans`. Several become independent cuts."""
    if cut.action == "keep" or not overlaps_any(rejected_spans, cut.span):
        yield cut
        return
    segments = subtract_spans([cut.span], rejected_spans)
    for segment in segments:
        update: dict[str, object] = {"start": segment.start, "end": segment.end}
        if len(segments) > 1:
            update |= {"filler_start": segment.start, "filler_end": segment.end}
            update |= {"label": None, "score": None}
        yield cut.model_copy(update=update)


def _mark_covered(cut: Cut, user_spans: Sequence[Span]) -> Cut:
    """Return an undecided, kept filler as cut if a user's cut removes all of it."""
    if cut.action != "keep" or cut.reviewed:
        return cut
    # `overlaps_any` is the fast check; `subtract_spans` sorts all of `user_spans`.
    if not overlaps_any(user_spans, cut.filler) or subtract_spans([cut.filler], user_spans):
        return cut
    filler = cut.filler
    return cut.model_copy(
        update={"start": filler.start, "end": filler.end, "action": "cut", "reason": None}
    )
