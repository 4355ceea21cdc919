import numpy as np
import pytest

from fpcore.core.arrays import SAMPLE_RATE
from fpcore.features.contours import compute_f0_semitones, compute_rms


def test_f0_contour_interpolates_gaps_and_octave_errors_relative_to_base():
    f0_hz = np.r_[np.full(30, 100.0), np.full(10, np.nan), np.full(60, 100 * 2 ** (4 / 12))]
    f0_hz[70:72] *= 2
    contour = compute_f0_semitones(f0_hz, np.isfinite(f0_hz))
    assert contour[[10, 70, 90]] == pytest.approx([0, 4, 4], abs=1e-6)
    assert (np.diff(contour[30:40]) > 0).all()


def test_rms_of_unit_sine_is_root_of_one_half():
    sine = np.sin(2 * np.pi * 440 * np.arange(SAMPLE_RATE) / SAMPLE_RATE)
    assert compute_rms(sine)[5:-5] == pytest.approx(0.5**0.5, abs=1e-3)
