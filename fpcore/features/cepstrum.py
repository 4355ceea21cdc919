"""Slaney's MFCC (Auditory Toolbox, 1998) and regression deltas, built on librosa.

librosa takes a second to import, so the default model must not depend on this module.
"""

import numpy as np
import scipy.fft
from librosa.feature import delta
from librosa.filters import mel

from fpcore.core.arrays import SAMPLE_RATE, FloatArray
from fpcore.features.frames import HOP_SAMPLES, map_windows
from fpcore.features.spectrum import MFCC_COUNT

_FFT_SIZE = 512
_MIN_HZ = 400 / 3
_LOG_SCALE_START_HZ = 2800 / 3
_LOG_STEP_RATIO = 1.0711703
_PRE_EMPHASIS = 0.97
_WINDOW = np.hamming(2 * HOP_SAMPLES).astype(np.float32)


def _build_filter_bank() -> FloatArray:
    """Return the toolbox's filters as (bins, 40).

    Its scale becomes logarithmic at 933 Hz, and librosa's only at 1 kHz. The upper filters are
    therefore built an octave higher, which halves their height.
    """
    linear = mel(sr=SAMPLE_RATE, n_fft=_FFT_SIZE, n_mels=12, fmin=_MIN_HZ, fmax=1000)
    low_hz = 2 * _LOG_SCALE_START_HZ
    logarithmic = mel(
        sr=2 * SAMPLE_RATE,
        n_fft=_FFT_SIZE,
        n_mels=28,
        fmin=low_hz,
        fmax=low_hz * _LOG_STEP_RATIO**29,
    )
    return np.vstack([linear, 2 * logarithmic]).T


_FILTER_BANK = _build_filter_bank()


def compute_mfcc(samples: FloatArray) -> FloatArray:
    """Return (frames, 12): c[1:12] of 20 ms Hamming windows (Tsiaras et al., section 2.1).

    The steps are pre-emphasis, the magnitude spectrum, 13 linear and 27 logarithmic filters from
    133 Hz, log10, and an orthonormal DCT.
    """

    def transform_windows(windows: FloatArray) -> FloatArray:
        bands = np.abs(scipy.fft.rfft(windows * _WINDOW, _FFT_SIZE)) @ _FILTER_BANK
        return np.asarray(
            scipy.fft.dct(np.log10(bands + 1e-10), norm="ortho")[:, 1 : MFCC_COUNT + 1]
        )

    emphasized = np.concatenate([samples[:1], samples[1:] - _PRE_EMPHASIS * samples[:-1]])
    return map_windows(emphasized, len(_WINDOW), transform_windows)


def compute_delta(values: FloatArray, radius_frames: int = 2) -> FloatArray:
    """Return the regression slope of `values` per frame (Tsiaras et al., eq. 1).

    `radius_frames` is the paper's K.
    """
    return delta(values, width=2 * radius_frames + 1, axis=0, mode="nearest")
