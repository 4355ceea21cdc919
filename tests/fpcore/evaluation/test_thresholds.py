import pytest

from fpcore.core.options import Strength
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler
from fpcore.evaluation.thresholds import compute_pr_curve, select_cut_scores


def test_curve_uses_the_maximal_matching():
    labelled = [Span(1, 1.3), Span(1.35, 1.6)]
    detections = [Filler(Span(1.2, 1.6), "uh", 0.9), Filler(Span(1, 1.15), "uh", 0.6)]
    assert compute_pr_curve([labelled], [detections]).recall.tolist() == [0.5, 1]


def test_cut_scores_require_precision_on_enough_detections():
    labelled = [Span(i, i + 0.3) for i in range(40)]
    correct = [Filler(span, "uh", 0.99 - i / 100) for i, span in enumerate(labelled)]
    false = [Filler(Span(100 + i, 100.3 + i), "uh", 0.695 - i / 100) for i in range(10)]
    thresholds = select_cut_scores(compute_pr_curve([labelled], [correct + false]))
    assert thresholds[Strength.NORMAL] == pytest.approx(0.70)
    assert thresholds[Strength.THOROUGH] == pytest.approx(0.69)
    assert set(select_cut_scores(compute_pr_curve([labelled], [correct[:10]])).values()) == {None}
