import numpy as np
import pytest

from fpcore.core.arrays import find_runs
from fpcore.features.frontends import compute_prosodic_features
from fpcore.features.prosody_columns import COLUMN_NAMES
from fpcore.store.schemas import PROSODY
from tests.helpers.signals import SPEECH_RATE, synthesize_vowel


def synthesize_syllables(syllable_count, seconds):
    syllable = synthesize_vowel(seconds, 130, [600, 1300]) * np.hanning(
        round(seconds * SPEECH_RATE)
    )
    return np.tile(syllable, syllable_count)


def test_table_schema_has_columns_in_detector_order():
    assert tuple(PROSODY.names[3:]) == COLUMN_NAMES


def test_fast_and_slow_speech_have_expected_units_syllables_and_rate():
    pause, gap = np.zeros(SPEECH_RATE // 2), np.zeros(SPEECH_RATE // 25)
    fast_speech = [synthesize_syllables(5, 0.15), gap, synthesize_syllables(5, 0.15)]
    samples = np.hstack([pause, *fast_speech, pause, synthesize_syllables(4, 0.4), pause])
    columns = dict(zip(COLUMN_NAMES, compute_prosodic_features(np.float32(samples)).T, strict=True))
    (fast_start, _), (slow_start, slow_end) = find_runs(columns["in_ipu"] > 0)
    assert (fast_start, slow_start, slow_end) == pytest.approx((50, 254, 414), abs=8)
    assert columns["nucleus"].sum() == columns["syllable_onset"].sum() == 14
    onsets = np.flatnonzero(columns["syllable_onset"])
    assert onsets[:3] == pytest.approx([fast_start, 65, 80], abs=2)
    assert columns["plsr_contour"][120] > 1.3 * columns["plsr_contour"][330]
