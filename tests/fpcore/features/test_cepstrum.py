import numpy as np
import pytest
from scipy.fft import idct

from fpcore.features.cepstrum import compute_delta, compute_mfcc
from tests.helpers.signals import SPEECH_RATE, synthesize_speech


@pytest.mark.parametrize(("tone_hz", "band"), [(600, 6), (1000 * 1.0711703**13 * 14 / 15, 24)])
def test_tone_peaks_in_its_slaney_band(tone_hz, band):
    noise = np.random.default_rng(0).normal(0, 1e-3, SPEECH_RATE)
    tone = np.sin(2 * np.pi * tone_hz * np.arange(SPEECH_RATE) / SPEECH_RATE)
    tone_mfcc = compute_mfcc(np.float32(tone + noise)).mean(axis=0)
    noise_mfcc = compute_mfcc(np.float32(noise)).mean(axis=0)
    assert np.argmax(idct(np.r_[0, tone_mfcc - noise_mfcc], n=40, norm="ortho")) == band


def test_mfcc_is_independent_of_gain():
    samples, _ = synthesize_speech(1)
    assert compute_mfcc(samples / 30) == pytest.approx(compute_mfcc(samples), abs=0.02)


def test_delta_of_ramp_is_its_slope():
    assert compute_delta(3.0 * np.arange(20))[2:-2] == pytest.approx(3.0)
