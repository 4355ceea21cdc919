"""Measures any signal above a room's steady noise, however faint, and whether it is a voice."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from scipy.ndimage import grey_opening, uniform_filter1d

from fpcore.core.arrays import SAMPLE_RATE, FloatArray
from fpcore.features.frames import map_windows, power_to_db
from fpcore.features.spectrum import compute_mel_db

_RUMBLE_BAND_COUNT = 2  # the lowest mel bands, which are excluded
_BANDS_PER_GROUP = 6
_VOWEL_FRAMES = 9
_SYLLABLE_FRAMES = 13
_WORD_GAP_FRAMES = 41
_STEADY_NOISE_FRAMES = 601
_NOISE_MARGIN_RATIO = 10 ** (5 / 10)  # steady noise, averaged over a syllable, stays below it
_WINDOW = np.hanning(1024).astype(np.float32)
_HARMONIC_BINS = np.arange(6, 110)  # 90 to 1,700 Hz, where harmonics are strong
_ENVELOPE_BIN_COUNT = 25  # 390 Hz
_PERIOD_SAMPLES = np.arange(SAMPLE_RATE // 400, SAMPLE_RATE // 70)
_COMB_FILTERS = np.cos(2 * np.pi * np.outer(_HARMONIC_BINS, _PERIOD_SAMPLES) / len(_WINDOW)).astype(
    np.float32
)


class ActivityFeatures(NamedTuple):
    """A value for each frame. The fields are in the order of the columns of `schemas.SILENCE`."""

    level_db: FloatArray  # the total level, in dB
    foreground_db: FloatArray  # the level of the foreground, which exceeds the noise, in dB
    harmonicity: (
        FloatArray  # harmonicity: how evenly the spectral peaks are spaced; about 0.1 in noise
    )


def compute_activity_features(samples: FloatArray) -> ActivityFeatures:
    """Return the level, foreground level and harmonicity of each frame of `samples`.

    The noise is estimated per band, so a voice is detected even where a fan is louder overall.
    """
    mel = compute_mel_db(samples)[:, _RUMBLE_BAND_COUNT:].astype(np.float64)
    power = (10 ** (mel / 10)).reshape(len(mel), -1, _BANDS_PER_GROUP).sum(axis=2).T
    # An opening, unlike a minimum, follows noise that steps up when a microphone is switched on.
    noise = grey_opening(uniform_filter1d(power, _WORD_GAP_FRAMES), (1, _STEADY_NOISE_FRAMES))
    is_foreground = uniform_filter1d(power, _SYLLABLE_FRAMES) > _NOISE_MARGIN_RATIO * noise
    foreground = (is_foreground * (power - noise).clip(0)).sum(axis=0)
    return ActivityFeatures(
        power_to_db(power.sum(axis=0)), power_to_db(foreground), _compute_harmonicity(samples)
    )


def _compute_harmonicity(samples: FloatArray) -> FloatArray:
    """Return the highest autocorrelation at a pitch period, after flattening hum and formants."""

    def compute_magnitudes(windows: FloatArray) -> FloatArray:
        return np.asarray(np.abs(scipy.fft.rfft(windows * _WINDOW)[:, _HARMONIC_BINS]))

    power = map_windows(samples, len(_WINDOW), compute_magnitudes) ** 2 + 1e-12
    power /= np.percentile(power[::4], 20, axis=0).astype(np.float32)
    ripple = power / uniform_filter1d(power, _ENVELOPE_BIN_COUNT).clip(1e-3) - 1
    autocorrelation = uniform_filter1d(ripple, _VOWEL_FRAMES, axis=0) @ _COMB_FILTERS
    return np.asarray(autocorrelation.max(axis=1) / len(_HARMONIC_BINS))
