import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fpcore.core.timeline import (
    Span,
    TimeMap,
    merge_spans,
    overlaps_any,
    split_duration,
    sum_durations,
)

cut_lists = st.lists(
    st.tuples(st.integers(0, 6000), st.integers(1, 200)).map(
        lambda cut: Span(cut[0] / 100, (cut[0] + cut[1]) / 100)
    ),
    max_size=20,
)
TIMES = np.linspace(0, 60, 1201).tolist()


def test_audio_after_cut_shifts_by_cut_duration():
    time_map = TimeMap([Span(10, 10.5)], 60)
    assert [time_map.map_audio_time(t) for t in (5, 10.2, 20)] == pytest.approx([5, 10, 19.5])


def test_video_runs_at_double_speed_around_cut():
    time_map = TimeMap([Span(10, 11)], 60)
    assert [time_map.map_video_time(t) for t in (9.5, 10.5, 11.5)] == pytest.approx([9.5, 10, 10.5])


@given(cut_lists)
def test_video_time_strictly_increases_and_ends_with_audio(cuts):
    time_map = TimeMap(cuts, 60)
    video_times = [time_map.map_video_time(t) for t in TIMES]
    assert (np.diff(video_times) > 0).all()
    assert (video_times[0], video_times[-1]) == pytest.approx((0, 60 - time_map.removed_seconds))


@given(cut_lists)
def test_source_time_inverts_audio_time_outside_cuts(cuts):
    time_map = TimeMap(cuts, 60)
    kept = [t for t in TIMES if not overlaps_any(time_map.cuts, Span(t, t).pad(1e-6))]
    assert [time_map.get_source_time(time_map.map_audio_time(t)) for t in kept] == pytest.approx(
        kept
    )


@given(cut_lists)
def test_quantized_cuts_are_step_multiples_and_rounding_error_does_not_accumulate(cuts):
    requested = TimeMap(cuts, 60)
    step = 1024 / 48_000
    quantized = requested.quantize_cuts(step)
    for cut in quantized.cuts:
        assert cut.duration / step == pytest.approx(round(cut.duration / step))
        assert any(cut.intersect(span.pad(step)) == cut for span in requested.cuts)
    assert (
        max(abs(quantized.map_audio_time(t) - requested.map_audio_time(t)) for t in TIMES)
        < 2 * step
    )


@given(cut_lists)
def test_kept_spans_sum_to_output_duration_and_audio_time_is_monotonic(cuts):
    time_map = TimeMap(cuts, 60)
    assert (
        sum_durations(time_map.kept_spans)
        == pytest.approx(60 - time_map.removed_seconds)
        == time_map.map_audio_time(60)
    )
    assert (np.diff([time_map.map_audio_time(t) for t in TIMES]) > -1e-9).all()


@given(cut_lists)
def test_moving_video_matches_audio_time_away_from_joins(cuts):
    time_map = TimeMap(cuts, 60, motion_spans=cuts)
    joins = merge_spans(
        cut.pad(max(0.04, cut.duration / 15)) for cut in merge_spans(time_map.cuts, 0.04)
    )
    times = [t for t in TIMES if not overlaps_any(joins, Span(t, t))]
    assert [time_map.map_video_time(t) for t in times] == pytest.approx(
        [time_map.map_audio_time(t) for t in times]
    )


def test_adjacent_and_unsorted_spans_merge():
    assert merge_spans([Span(3, 4), Span(1, 2), Span(2, 2.5)]) == [Span(1, 2.5), Span(3, 4)]


def test_chunks_cover_the_recording_exactly():
    assert split_duration(250, 120) == [Span(0, 120), Span(120, 240), Span(240, 250)]
