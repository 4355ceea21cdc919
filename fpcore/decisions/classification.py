"""Determines whether a cut from a user is a filler or a redaction."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace

from fpcore.core.cut_list import MAX_CUT_EXTENSION_SECONDS, Cut
from fpcore.core.timeline import Span
from fpcore.decisions.log import Decision

_ROUNDING_SECONDS = 0.002  # conversion between a view's times and the main file's


class CutClassifier:
    """Compares users' cuts with the cuts that a model planned."""

    def __init__(self, planned_cuts: Iterable[Cut]) -> None:
        detections = {cut for cut in planned_cuts if cut.score is not None and not cut.redaction}
        self._detections = sorted(detections, key=lambda cut: cut.filler)
        self._max_duration = max((cut.filler.duration for cut in detections), default=0.0)

    def classify_cut(self, cut: Cut) -> Cut:
        """Return `cut` with the `label` or `redaction` that gives it its kind.

        An unlabelled cut that coincides with a detected filler gets that filler's label. A
        detection's cut that was widened beyond its filler and its planned span is a redaction.
        """
        if cut.action == "keep" or cut.redaction or (cut.score is None and cut.label):
            return cut
        matches = self._find_matches(cut.span)
        if cut.score is None:
            labels = [match.label for match in matches if match.kind == "filler"]
            return cut.model_copy(update={"label": labels[0]}) if labels else cut
        if matches or _contains(cut.filler.pad(MAX_CUT_EXTENSION_SECONDS), cut.span):
            return cut
        return cut.model_copy(update={"redaction": True})

    def classify_decision(self, decision: Decision) -> Decision:
        """Return `decision` with its kind stated, so that no later plan can change it."""
        decision = replace(decision, redaction=bool(decision.redaction))
        cut = self.classify_cut(decision.cut)
        return replace(decision, label=cut.label, redaction=cut.is_redaction)

    def _find_matches(self, span: Span) -> list[Cut]:
        first, last = (
            bisect_left(self._detections, time, key=lambda cut: cut.filler.start)
            for time in (span.start - self._max_duration, span.end)
        )
        matches = []
        for cut in self._detections[first:last]:
            limits = cut.filler.pad(MAX_CUT_EXTENSION_SECONDS)
            limits = Span(min(limits.start, cut.start), max(limits.end, cut.end))
            if cut.filler.compute_overlap(span) > 0 and _contains(limits, span):
                matches.append(cut)
        return matches


def _contains(outer: Span, inner: Span) -> bool:
    return inner.intersect(outer.pad(_ROUNDING_SECONDS)) == inner
