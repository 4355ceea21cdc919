import numpy as np
import pytest

from fpcore.features.pitch import MIN_VOICED_PERIODICITY, estimate_pitch
from tests.helpers.media import read_samples
from tests.helpers.paths import CORPUS_DIRECTORY
from tests.helpers.signals import SPEECH_RATE, synthesize_vowel


@pytest.mark.parametrize("expected_hz", [60, 110, 187, 260, 380])
def test_f0_of_synthetic_vowel_is_within_one_percent(expected_hz):
    f0_hz, periodicity = estimate_pitch(synthesize_vowel(0.5, expected_hz, [550, 1400, 2500]))
    assert f0_hz[5:-5] == pytest.approx(expected_hz, rel=0.01)
    assert periodicity[5:-5].min() > 0.8


@pytest.mark.parametrize("rms", [0, 0.1])
def test_noise_and_silence_are_unvoiced(rms):
    _, periodicity = estimate_pitch(
        np.random.default_rng(0).normal(0, rms, SPEECH_RATE).astype(np.float32)
    )
    assert (periodicity >= MIN_VOICED_PERIODICITY).mean() < 0.05


@pytest.mark.corpus
@pytest.mark.parametrize("directory", ["parliament/dev", "english/screencasts"])
def test_f0_is_within_one_semitone_of_praat_on_real_speech(directory):
    import parselmouth

    errors_semitones = []
    for path in sorted((CORPUS_DIRECTORY / directory).glob("*.opus"))[::5]:
        samples = read_samples(path, rate=SPEECH_RATE)[0][: 20 * SPEECH_RATE]
        praat_signal = parselmouth.Sound(samples.astype(float), SPEECH_RATE)
        praat_pitch = praat_signal.to_pitch_ac(0.01, 50, pitch_ceiling=400)
        frame_indexes = (praat_pitch.xs() * 100).astype(int)
        f0_hz, periodicity = (values[frame_indexes] for values in estimate_pitch(samples))
        expected_hz = praat_pitch.selected_array["frequency"]
        is_voiced = (expected_hz > 0) & (periodicity >= MIN_VOICED_PERIODICITY)
        errors_semitones += list(12 * np.log2(f0_hz[is_voiced] / expected_hz[is_voiced]))
    accuracy = np.mean(np.abs(errors_semitones) < 1)
    print(f"{accuracy:.1%} of {len(errors_semitones)} frames")
    assert accuracy >= 0.95
