"""The F0, energy and speaking rate contours of Reichel et al., section 3.1, at 100 Hz.

`in_ipu` marks the frames within an inter-pausal unit.
"""

import numpy as np
from librosa.feature import rms
from scipy.signal import find_peaks, savgol_filter

from fpcore.core.arrays import SAMPLE_RATE, BoolArray, FloatArray, IntArray
from fpcore.features.frames import FRAME_RATE, map_windows

_MAX_DEVIATION_SEMITONES = 10  # from the median; more is an octave error, or creak
_RMS_WINDOW = np.hamming(SAMPLE_RATE // 20).astype(np.float32)
_RATE_WINDOW = np.hanning(65)[1:-1]  # 625 ms, to the nearest odd number of frames
_MIN_PHONE_FRAMES = 4
_TYPICAL_SYLLABLES_PER_SECOND = 5.0
_TYPICAL_PHONES_PER_SECOND = 13.0


def compute_f0_semitones(f0_hz: FloatArray, is_voiced: BoolArray) -> FloatArray:
    """Return `f0_hz` in semitones above the median of the speaker's lowest 5%.

    Unvoiced frames and outliers are interpolated, and the contour is smoothed by a third-order
    Savitzky-Golay filter of five frames.
    """
    if not is_voiced.any():
        return np.zeros(len(f0_hz))
    median_hz = np.percentile(f0_hz[is_voiced], 50, method="nearest")
    is_inlier = np.abs(12 * np.log2(f0_hz / median_hz)) < _MAX_DEVIATION_SEMITONES
    valid_frames = np.flatnonzero(is_voiced & is_inlier)
    valid_hz = f0_hz[valid_frames]
    interpolated_hz = np.interp(np.arange(len(f0_hz)), valid_frames, valid_hz)
    smoothed_hz = np.maximum(savgol_filter(interpolated_hz, 5, 3, mode="nearest"), 1)
    base_hz = np.median(valid_hz[valid_hz <= np.percentile(valid_hz, 5)])
    return np.asarray(12 * np.log2(smoothed_hz / base_hz))


def compute_rms(samples: FloatArray) -> FloatArray:
    """Return the root mean square of `samples` in 50 ms Hamming windows."""
    window = _RMS_WINDOW / np.sqrt(np.mean(_RMS_WINDOW**2))

    def transform_windows(windows: FloatArray) -> FloatArray:
        return rms(y=windows * window, frame_length=len(window), center=False)[:, 0, 0]

    return map_windows(samples, len(window), transform_windows)


def find_phone_boundaries(mfcc_delta_norm: FloatArray, in_ipu: BoolArray) -> IntArray:
    """Return the frames at which `mfcc_delta_norm` peaks above the speaker's median."""
    min_height = np.median(mfcc_delta_norm[in_ipu]) if in_ipu.any() else np.inf
    peaks, _ = find_peaks(mfcc_delta_norm, height=min_height, distance=_MIN_PHONE_FRAMES)
    return np.asarray(peaks[in_ipu[peaks]])


def estimate_speaking_rate(
    nuclei: IntArray, phone_boundaries: IntArray, frame_count: int
) -> FloatArray:
    """Approximate the perceived local speaking rate (PLSR) of each frame; 1 is a typical rate.

    PLSR is a linear combination of syllable and phone rate, which the paper predicts with an
    unpublished network. Here `nuclei` and `phone_boundaries` are counted, with equal weight.
    """
    events = np.zeros(frame_count)
    events[nuclei] += 0.5 / _TYPICAL_SYLLABLES_PER_SECOND
    events[phone_boundaries] += 0.5 / _TYPICAL_PHONES_PER_SECOND
    window = _RATE_WINDOW * FRAME_RATE / _RATE_WINDOW.sum()
    return np.convolve(np.pad(events, len(window) // 2), window, "valid")
