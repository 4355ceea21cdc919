import numpy as np
import pytest

from fpcore.core.timeline import Span
from fpcore.planning.boundaries import EnergyContour, compute_cut_span, is_isolated

WORD_DB = -18.0
FILLER_DB = -22.0
PAUSE_DB = -60.0


def create_contour(*segments, offset=0.0):
    return EnergyContour(
        np.concatenate([np.full(frame_count, level_db) for level_db, frame_count in segments]),
        offset,
    )


def test_filler_between_pauses_is_fully_cut_and_pauses_are_kept():
    contour = create_contour(
        (WORD_DB, 50), (PAUSE_DB, 30), (FILLER_DB, 40), (PAUSE_DB, 30), (WORD_DB, 50), offset=10
    )
    cut = compute_cut_span(Span(10.83, 11.16), contour, may_be_word=False)
    assert 10.77 <= cut.start <= 10.80
    assert 11.20 <= cut.end <= 11.23


def test_possible_word_between_pauses_leaves_no_remainder():
    contour = create_contour((WORD_DB, 50), (PAUSE_DB, 30), (FILLER_DB, 40), (PAUSE_DB, 80))
    cut = compute_cut_span(Span(0.8, 1.2), contour, may_be_word=True)
    assert cut.start <= 0.8
    assert cut.end >= 1.2


@pytest.mark.parametrize(
    ("before", "after"), [(WORD_DB, PAUSE_DB), (PAUSE_DB, WORD_DB), (WORD_DB, WORD_DB)]
)
def test_possible_word_next_to_speech_keeps_120_ms(before, after):
    contour = create_contour((PAUSE_DB, 30), (before, 50), (FILLER_DB, 40), (after, 80))
    assert compute_cut_span(Span(0.8, 1.2), contour, may_be_word=True).start == pytest.approx(0.92)


def test_high_confidence_filler_between_words_is_cut_with_margin():
    cut = compute_cut_span(
        Span(0.8, 1.2),
        create_contour((PAUSE_DB, 30), (WORD_DB, 50), (FILLER_DB, 40), (WORD_DB, 80)),
        False,
    )
    assert (cut.start, cut.end) == pytest.approx((0.81, 1.17), abs=0.011)


def test_cut_keeps_120_ms_from_onset_of_preceding_consonant():
    contour = create_contour(
        (WORD_DB, 70), (PAUSE_DB, 5), (WORD_DB, 5), (FILLER_DB, 40), (PAUSE_DB, 80)
    )
    assert compute_cut_span(Span(0.8, 1.2), contour, may_be_word=False).start == pytest.approx(
        0.75 + 0.12
    )


def test_boundary_does_not_extend_across_short_word():
    contour = create_contour(
        (PAUSE_DB, 50), (FILLER_DB, 40), (-32, 1), (WORD_DB, 5), (PAUSE_DB, 80)
    )
    assert compute_cut_span(Span(0.5, 0.9), contour, may_be_word=False).end <= 0.9


@pytest.mark.parametrize(("gap_frames", "expected_start"), [(30, 0.74), (6, 0.63)])
def test_click_before_filler_is_cut_unless_possible_stop_consonant(gap_frames, expected_start):
    contour = create_contour(
        (WORD_DB, 45), (PAUSE_DB, gap_frames), (-30, 3), (-38, 2), (FILLER_DB, 40), (PAUSE_DB, 80)
    )
    filler = Span(0.5 + gap_frames / 100, 0.9 + gap_frames / 100)
    assert compute_cut_span(filler, contour, may_be_word=False).start == pytest.approx(
        expected_start, abs=0.011
    )


def test_cut_at_recording_start_is_clamped_to_zero():
    cut = compute_cut_span(
        Span(0, 0.4), create_contour((FILLER_DB, 40), (PAUSE_DB, 80)), may_be_word=False
    )
    assert (cut.start, cut.end) == pytest.approx((0, 0.41))


@pytest.mark.parametrize(("after", "expected"), [(200, True), (100, False)])
def test_isolation_requires_long_silence_on_both_sides(after, expected):
    contour = create_contour(
        (WORD_DB, 100), (PAUSE_DB, 200), (FILLER_DB, 40), (PAUSE_DB, after), (WORD_DB, 200)
    )
    assert is_isolated(Span(3, 3.4), contour) is expected
