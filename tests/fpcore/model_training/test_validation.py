from dataclasses import replace

import numpy as np
import pytest

from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler, LinearAdapter
from fpcore.detectors.neural.detector import Candidate
from fpcore.detectors.neural.training import AdapterFit, HardNegatives
from fpcore.model_training.validation import CutErrorCounts, count_cut_errors, validate_adapter
from fpcore.models.registry import load_hard_negatives

PEAK_ONLY_LOGISTIC = np.array([1.0, 0, 0])
IDENTITY_ADAPTER = LinearAdapter((0.0,) * 512, 0.0, tuple(PEAK_ONLY_LOGISTIC))
NO_NEGATIVES = HardNegatives(np.zeros(0, int), np.zeros(0), np.zeros((0, 512)))
CUT_SCORE = 0.88  # a logit of 2


def create_fit(fillers, words, correction=IDENTITY_ADAPTER):
    """Return a fit with a segment for each (default logit, adapted logit) pair."""
    candidates = [
        [Candidate(100, 140, "uh", adapted, default)] for default, adapted in fillers + words
    ]
    default = [
        [replace(c, peak=c.default_peak).to_filler(PEAK_ONLY_LOGISTIC)] for (c,) in candidates
    ]
    truth = [[Span(1, 1.4)]] * len(fillers) + [[]] * len(words)
    return AdapterFit(
        PEAK_ONLY_LOGISTIC, correction, truth, default, [(correction, each) for each in candidates]
    )


def test_penalty_applies_to_raised_scores_until_no_word_is_cut():
    result = validate_adapter(
        create_fit([(1, 5)] * 31 + [(1, 3.2)] * 31, [(1, 3), (4, 1)]), NO_NEGATIVES, CUT_SCORE
    )
    assert result.correction.doubt == pytest.approx(1.5, abs=0.01)
    assert (result.default, result.held_out) == (CutErrorCounts(1, 62), CutErrorCounts(0, 31))


def test_penalty_keeps_no_filler_that_both_models_would_cut():
    result = validate_adapter(create_fit([(2.1, 2.2)] * 20, [(1, 9)]), NO_NEGATIVES, CUT_SCORE)
    assert result.held_out == CutErrorCounts(0, 0)


def test_no_bundled_hard_negative_is_ever_cut():
    biased, negatives = replace(IDENTITY_ADAPTER, bias=3.0), HardNegatives(**load_hard_negatives())

    def count_cuts(correction):
        scores = (
            c.to_filler(PEAK_ONLY_LOGISTIC, correction).score
            for c in negatives.to_candidates(correction)
        )
        return sum(score >= CUT_SCORE for score in scores)

    assert count_cuts(biased) > 20
    assert (
        count_cuts(
            validate_adapter(create_fit([(3, 6)] * 50, [], biased), negatives, CUT_SCORE).correction
        )
        == 0
    )


def test_cut_extending_far_past_filler_counts_as_false_cut():
    assert count_cut_errors(
        [[Span(1, 1.4)]], [[Filler(Span(1, 1.7), "uh", 0.9)]], CUT_SCORE
    ) == CutErrorCounts(1, 0)


def test_fewer_misses_do_not_offset_additional_false_cut():
    assert not CutErrorCounts(1, 0).is_better_than(CutErrorCounts(0, 30))
    assert CutErrorCounts(0, 1).is_better_than(CutErrorCounts(1, 0))
    assert not CutErrorCounts(0, 2).is_better_than(CutErrorCounts(1, 0))
