import numpy as np
import pytest

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler
from fpcore.planning.boundaries import EnergyContour
from fpcore.planning.pauses import create_pause_cut
from fpcore.planning.plan import WRITING_MARGIN_SECONDS, plan_cut, veto_cuts

FILLER_SPAN = Span(10, 10.4)


def create_contour(pause_frames):
    levels = np.full(2000, -20.0)
    levels[1000 - pause_frames : 1000] = levels[1040 : 1040 + pause_frames] = -60
    return EnergyContour(levels)


@pytest.mark.parametrize(
    ("cut_score", "pause_frames", "writing_spans", "crosstalk_spans", "expected"),
    [
        (0.9, 30, [Span(8, 9), Span(11, 12)], [], ("cut", None)),
        (0.99, 30, [], [], ("keep", "unsure")),
        (None, 30, [], [], ("keep", "unsure")),
        (0.9, 200, [], [], ("keep", "alone")),
        (0.9, 30, [Span(10.45, 11)], [], ("keep", "writing")),
        (0.9, 30, [], [Span(10.3, 12)], ("keep", "other sound")),
    ],
)
def test_cut_requires_minimum_score_and_no_veto(
    cut_score, pause_frames, writing_spans, crosstalk_spans, expected
):
    cut = plan_cut(
        Filler(FILLER_SPAN, "um", 0.95), create_contour(pause_frames), cut_score, crosstalk_spans
    )
    (cut,) = veto_cuts(CutList(cuts=[cut]), writing_spans, WRITING_MARGIN_SECONDS, "writing").cuts
    assert (cut.action, cut.reason) == expected


@pytest.mark.parametrize(
    ("label", "score", "word_probability", "remainder_seconds"),
    [
        ("uh", 0.9, None, 0.12),
        ("uh", 0.99, None, 0.01),
        ("um", 0.9, None, 0.01),
        ("uh", 0.9, 0.001, 0.01),
        ("uh", 0.99, 0.4, 0.12),
    ],
)
def test_onset_is_kept_only_for_possible_word(label, score, word_probability, remainder_seconds):
    cut = plan_cut(Filler(FILLER_SPAN, label, score, word_probability), create_contour(0), 0.8, [])
    assert cut.start - FILLER_SPAN.start == pytest.approx(remainder_seconds)


@pytest.mark.parametrize(("word_probability", "action"), [(0.001, "cut"), (0.4, "keep")])
def test_filler_between_pauses_is_never_partially_cut(word_probability, action):
    cut = plan_cut(Filler(FILLER_SPAN, "uh", 0.9, word_probability), create_contour(30), 0.8, [])
    assert cut.action == action
    assert FILLER_SPAN.intersect(cut.span) == FILLER_SPAN


def test_filler_veto_drops_adjacent_pause_cut():
    cuts = [Cut(start=10, end=10.4, label="uh"), create_pause_cut(Span(10.4, 11))]
    (cut,) = veto_cuts(
        CutList(cuts=cuts), [Span(9.9, 10.1)], WRITING_MARGIN_SECONDS, "writing"
    ).cuts
    assert (cut.label, cut.action) == ("uh", "keep")
