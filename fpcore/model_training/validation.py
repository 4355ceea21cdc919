"""Comparison of an adapted model with the default model, on held-out labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.detectors.base import MIN_LISTED_SCORE, Filler, LinearAdapter
from fpcore.detectors.neural.training import AdapterFit, HardNegatives

_MAX_OVERSHOOT_SECONDS = 0.2  # beyond a filler; enough for a short word
# Divided by the square root of the decision count, because few decisions contain too few words
# to show the highest score that a word can get.
_PENALTY_MARGIN_LOGITS = 4.0


@dataclass(frozen=True)
class CutErrorCounts:
    """The field names are stored in model cards."""

    wrong_cuts: int
    left_in: int

    @property
    def cost(self) -> int:
        return 2 * self.wrong_cuts + self.left_in

    def is_better_than(self, other: CutErrorCounts) -> bool:
        return self.wrong_cuts <= other.wrong_cuts and self.cost < other.cost


def _is_false_cut(cut: Span, fillers: Sequence[Span]) -> bool:
    """Return whether `cut` overlaps none of `fillers`, or extends far beyond them."""
    overlap_seconds = sum(max(0.0, cut.compute_overlap(span)) for span in fillers)
    return not overlap_seconds or cut.duration - overlap_seconds > _MAX_OVERSHOOT_SECONDS


def count_cut_errors(
    fillers: Sequence[Sequence[Span]], detections: Sequence[Sequence[Filler]], min_score: float
) -> CutErrorCounts:
    """Return the errors of cutting the `detections` from `min_score` on, over all segments."""
    false_cut_count = miss_count = 0
    for labelled, detected in zip(fillers, detections, strict=True):
        cuts = [filler.span for filler in detected if filler.score >= min_score]
        false_cut_count += sum(_is_false_cut(cut, merge_spans(labelled)) for cut in cuts)
        miss_count += sum(not overlaps_any(merge_spans(cuts), span) for span in labelled)
    return CutErrorCounts(false_cut_count, miss_count)


@dataclass(frozen=True)
class ValidationResult:
    correction: LinearAdapter
    default: CutErrorCounts
    held_out: CutErrorCounts


def validate_adapter(
    fit: AdapterFit, negatives: HardNegatives, min_score: float
) -> ValidationResult:
    """Return the adapter of `fit` with a penalty, and its held-out errors at `min_score`.

    The penalty suffices to cut no held-out word and none of `negatives` that the default keeps.
    """
    non_fillers = [(fit.adapter, c) for c in negatives.to_candidates(fit.adapter)]
    for (adapter, candidates), fillers in zip(fit.held_out, fit.fillers, strict=True):
        non_fillers += [
            (adapter, c) for c in candidates if _is_false_cut(c.span, merge_spans(fillers))
        ]
    min_logit = logit(min_score)
    max_excess = 0.0
    for adapter, candidate in non_fillers:
        default_logit, adapted_logit = candidate.compute_score_logits(fit.logistic, adapter)
        if default_logit < min_logit:
            max_excess = max(max_excess, adapted_logit - min_logit)
    rejected_count = count_cut_errors(
        fit.fillers, fit.default_detections, MIN_LISTED_SCORE
    ).wrong_cuts
    decision_count = max(1, sum(map(len, fit.fillers)) + rejected_count)
    penalty = round(float(max_excess + _PENALTY_MARGIN_LOGITS / np.sqrt(decision_count)), 6)
    return ValidationResult(
        replace(fit.adapter, doubt=penalty),
        count_cut_errors(fit.fillers, fit.default_detections, min_score),
        count_cut_errors(fit.fillers, fit.score_held_out(penalty), min_score),
    )
