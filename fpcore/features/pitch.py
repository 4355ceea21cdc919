"""F0 estimation by the autocorrelation method (Boersma 1993), for all frames at once."""

import numpy as np
import scipy.fft

from fpcore.core.arrays import SAMPLE_RATE, FloatArray, IntArray
from fpcore.features.frames import map_windows

MIN_F0_HZ = 50
MAX_F0_HZ = 400
MIN_VOICED_PERIODICITY = 0.45
_WINDOW = np.hanning(800).astype(np.float32)  # 50 ms
_FFT_SIZE = 1152  # padded, so that the longest lag doesn't wrap around
_DECIMATION = 2  # only the spectrum below 4 kHz is transformed back
_OCTAVE_COST = 0.025  # a periodic signal also repeats at twice its period
_OCTAVE_JUMP_COST = 0.35
_CANDIDATE_COUNT = 5
_PATH_RADIUS_FRAMES = 10
_LAG_RATE = SAMPLE_RATE // _DECIMATION
_LAGS = np.arange(_LAG_RATE // MAX_F0_HZ - 1, _LAG_RATE // MIN_F0_HZ + 2)
_LAG_COSTS = (_OCTAVE_COST * np.log2(_LAGS[1:-1])).astype(np.float32)


def estimate_pitch(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the most likely F0 in Hz of every frame, voiced or not, and its periodicity (0-1)."""
    candidates = map_windows(samples, len(_WINDOW), _find_candidates)
    f0_hz, periodicity = np.ascontiguousarray(candidates.transpose(1, 2, 0))
    selected = _select_path(np.log2(f0_hz), periodicity), np.arange(f0_hz.shape[1])
    return f0_hz[selected], np.maximum(periodicity[selected], 0)


def _compute_autocorrelation(windows: FloatArray) -> FloatArray:
    """Return the normalized autocorrelation of `windows` at `_LAGS`."""
    spectrum = scipy.fft.rfft(windows, _FFT_SIZE)[..., : _FFT_SIZE // (2 * _DECIMATION) + 1]
    correlation = scipy.fft.irfft(spectrum.real**2 + spectrum.imag**2)
    return np.asarray(correlation[..., _LAGS[0] : _LAGS[-1] + 1] / (correlation[..., :1] + 1e-20))


_WINDOW_AUTOCORRELATION = _compute_autocorrelation(_WINDOW)


def _find_candidates(windows: FloatArray) -> FloatArray:
    """Return (frames, 2, candidates): F0 in Hz and height of the highest autocorrelation peaks."""
    tapered = (windows - windows.mean(axis=1, keepdims=True)) * _WINDOW
    correlation = _compute_autocorrelation(tapered) / _WINDOW_AUTOCORRELATION
    interior = correlation[:, 1:-1]
    is_peak = (interior > correlation[:, :-2]) & (interior >= correlation[:, 2:])
    strengths = np.minimum(interior, 1) * is_peak - _LAG_COSTS
    frame_indexes = np.arange(len(windows))
    peak_indexes = np.empty((_CANDIDATE_COUNT, len(windows)), int)
    for rank in range(_CANDIDATE_COUNT):
        peak_indexes[rank] = strengths.argmax(axis=1)
        strengths[frame_indexes, peak_indexes[rank]] = -np.inf
    # Parabolic interpolation locates each peak between the integer lags.
    left, centre, right = (correlation[frame_indexes, peak_indexes + i] for i in range(3))
    curvature = np.minimum(left - 2 * centre + right, -1e-6)
    lag_offsets = np.clip((left - right) / (2 * curvature), -1, 1)
    heights = np.minimum(centre - (left - right) * lag_offsets / 4, 1)
    heights *= (centre > left) & (centre >= right)
    f0_hz = _LAG_RATE / (_LAGS[peak_indexes + 1] + lag_offsets)
    return np.array([f0_hz, heights], np.float32).transpose(2, 0, 1)


def _select_path(log2_f0: FloatArray, periodicity: FloatArray) -> IntArray:
    """Return the index of each frame's candidate on the best local path, where F0 jumps cost.

    Both arguments are (candidates, frames). Praat searches the whole path. Passing its messages
    only `_PATH_RADIUS_FRAMES` each way gives nearly the same result, and is vectorized over frames.
    """
    strengths = periodicity + _OCTAVE_COST * log2_f0
    is_voiced = periodicity.max(axis=0) >= MIN_VOICED_PERIODICITY
    jump_costs = np.abs(log2_f0[:, None, :-1] - log2_f0[None, :, 1:]) * _OCTAVE_JUMP_COST
    jump_costs *= is_voiced[:-1] & is_voiced[1:]
    forward, backward = np.zeros((2, *strengths.shape), np.float32)
    for _ in range(_PATH_RADIUS_FRAMES):
        forward[:, 1:] = ((strengths + forward)[:, None, :-1] - jump_costs).max(axis=0)
        backward[:, :-1] = ((strengths + backward)[None, :, 1:] - jump_costs).max(axis=1)
    return np.asarray((strengths + forward + backward).argmax(axis=0))
