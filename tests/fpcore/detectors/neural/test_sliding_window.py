import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fpcore.detectors.neural.sliding_window import WINDOW_FRAMES, plan_windows, run_windows
from fpcore.features.frames import FrameFeatures


@given(st.integers(2, 5000), st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 2000))))
def test_each_required_frame_is_covered_once_and_with_context(length, events):
    is_required, coverage = np.zeros(length, bool), np.zeros(length, int)
    for start, frames in events:
        is_required[start : start + frames] = True
    even_length = length // 2 * 2
    for window in plan_windows(is_required):
        inputs, outputs = window.input_frames, window.output_frames
        coverage[outputs] += 1
        assert inputs.stop - inputs.start == min(WINDOW_FRAMES, even_length)
        assert inputs.start == 0 or outputs.start - inputs.start >= 30
        assert inputs.stop == even_length or inputs.stop - outputs.stop >= 30
    assert coverage.max() <= 1
    assert coverage[:even_length][is_required[:even_length]].all()


def test_long_silences_are_skipped_and_a_quiet_speaker_is_not():
    energy, calls = np.full(6000, -75.0), []
    energy[:300], energy[4000:4300] = -15, -60

    def network(mel):
        calls.append(mel)
        return np.ones((len(mel) // 2, 1))

    rows = run_windows(FrameFeatures(energy, np.zeros((6000, 80))), network, 1)
    assert len(calls) == 2
    assert rows[:150].all()
    assert rows[2000:2150].all()
