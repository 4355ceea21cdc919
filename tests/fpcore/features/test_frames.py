import numpy as np
import pytest

from fpcore.core.arrays import SAMPLE_RATE
from fpcore.features.frames import compute_energy_db


def test_full_scale_sine_has_energy_of_minus_three_db():
    levels_db = compute_energy_db(np.sin(2 * np.pi * 500 * np.arange(SAMPLE_RATE) / SAMPLE_RATE))
    assert len(levels_db) == 100
    assert levels_db[1:-1] == pytest.approx(-3.01, abs=0.01)
