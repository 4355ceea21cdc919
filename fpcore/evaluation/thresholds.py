"""The precision-recall curve, and the minimum scores at which a model may cut."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.options import Strength
from fpcore.core.timeline import Span
from fpcore.detectors.base import MIN_LISTED_SCORE, Filler

_MIN_PRECISION = {Strength.GENTLE: 0.995, Strength.NORMAL: 0.985, Strength.THOROUGH: 0.95}
_MIN_CUT_COUNT = 20  # with fewer, a precision of 0.95 is indistinguishable from chance


@dataclass(frozen=True)
class PrecisionRecallCurve:
    """One point for each distinct score, in descending order."""

    score: FloatArray
    precision: FloatArray
    recall: FloatArray
    detection_count: FloatArray


def _match_by_score(
    labelled: Sequence[Span], detections: Sequence[Filler]
) -> list[tuple[float, bool]]:
    """Return each detection's score, and whether it adds a match to those with higher scores.

    The matching is maximal, as in `event_matching`: an earlier match moves to another label if
    that frees one.
    """
    assignments: dict[int, Span] = {}

    def assign_label(span: Span, visited: set[int]) -> bool:
        for index, label in enumerate(labelled):
            if label.compute_overlap(span) > 0 and index not in visited:
                visited.add(index)
                if index not in assignments or assign_label(assignments[index], visited):
                    assignments[index] = span
                    return True
        return False

    ranked = sorted(detections, key=lambda filler: -filler.score)
    return [(filler.score, assign_label(filler.span, set())) for filler in ranked]


def compute_pr_curve(
    labelled: Sequence[Sequence[Span]], detections: Sequence[Sequence[Filler]]
) -> PrecisionRecallCurve:
    """Return the curve of `detections` against `labelled`; both have an entry per recording."""
    pairs = zip(labelled, detections, strict=True)
    results = [result for pair in pairs for result in _match_by_score(*pair)]
    scores, is_match = np.array(sorted(results, reverse=True)).reshape(-1, 2).T
    last_indices = np.flatnonzero(np.diff(scores, append=-1.0))
    match_counts = np.cumsum(is_match)[last_indices]
    detection_counts = last_indices + 1.0
    label_count = max(1, sum(map(len, labelled)))
    return PrecisionRecallCurve(
        scores[last_indices],
        match_counts / detection_counts,
        match_counts / label_count,
        detection_counts,
    )


def select_cut_scores(curve: PrecisionRecallCurve) -> dict[Strength, float | None]:
    """Return each strength's lowest score on the held-out `curve` that has enough precision."""
    is_allowed = (curve.detection_count >= _MIN_CUT_COUNT) & (curve.score >= MIN_LISTED_SCORE)
    return {
        strength: min(curve.score[is_allowed & (curve.precision >= minimum)].tolist(), default=None)
        for strength, minimum in _MIN_PRECISION.items()
    }
