import subprocess
import sys

import numpy as np
import pytest
from librosa.filters import mel

from fpcore.features.spectrum import compute_mel_db, normalize_for_whisper
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import SPEECH_RATE, synthesize_speech


def test_mel_power_matches_librosa():
    samples, _ = synthesize_speech(1)
    window = samples[1000 * 16 - 120 :][:400] * np.hanning(401)[:-1]
    expected = mel(sr=SPEECH_RATE, n_fft=400, n_mels=80) @ np.abs(np.fft.rfft(window)) ** 2
    assert compute_mel_db(samples)[100] == pytest.approx(10 * np.log10(expected), abs=0.05)


def test_whisper_input_is_independent_of_gain():
    samples, _ = synthesize_speech(1)
    expected = normalize_for_whisper(compute_mel_db(samples))
    assert normalize_for_whisper(compute_mel_db(samples / 30)) == pytest.approx(expected, abs=0.02)


def test_default_model_runs_without_importing_librosa_or_scikit_learn():
    script = (
        f"import sys, fpcore; fpcore.detect({str(EXAMPLE_PATH)!r}, gate=False, lecturer='a');"
        "assert not {'librosa', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
