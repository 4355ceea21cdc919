"""Whisper's log-mel spectrum."""

from pathlib import Path

import numpy as np
import scipy.fft

from fpcore.core.arrays import FloatArray
from fpcore.features.frames import map_windows, power_to_db

MFCC_COUNT = 12  # the number of coefficients that `cepstrum.compute_mfcc` returns
MEL_BAND_COUNT = 80
MEL_FFT_SIZE = 400
# librosa's filters, (bins, bands), as `python -m training` saves them. Importing librosa would add
# a second to every start.
MEL_BANK_FILE = Path(__file__).with_name("mel_bank.npy")
_MEL_BANK = np.load(MEL_BANK_FILE)
_MEL_WINDOW = np.hanning(MEL_FFT_SIZE + 1)[:-1].astype(np.float32)
_DYNAMIC_RANGE_DB = 72


def compute_mel_db(samples: FloatArray) -> FloatArray:
    """Return (frames, 80): the mel power of 25 ms Hann windows, in dB."""

    def transform_windows(windows: FloatArray) -> FloatArray:
        spectrum = scipy.fft.rfft(windows * _MEL_WINDOW)
        return power_to_db((spectrum.real**2 + spectrum.imag**2) @ _MEL_BANK)

    return map_windows(samples, MEL_FFT_SIZE, transform_windows)


def normalize_for_whisper(mel: FloatArray) -> FloatArray:
    """Scale one window of `mel`, in dB, to Whisper's input range, independently of the gain."""
    peak_db = np.percentile(mel.max(axis=1), 95)
    return np.asarray(np.maximum(mel - peak_db, -_DYNAMIC_RANGE_DB) / 40 + 1.2, np.float32)
