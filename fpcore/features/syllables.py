"""Inter-pausal units (IPUs), syllable nuclei and syllable onsets (Reichel et al., section 3.2).

Positions are frame indexes, and `in_ipu` marks the frames within an IPU.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.signal import find_peaks

from fpcore.core.arrays import BoolArray, FloatArray, IntArray, find_runs
from fpcore.features.frames import estimate_speech_level_db, power_to_db

_MIN_PAUSE_FRAMES = 15
_MIN_IPU_FRAMES = 5
_MIN_SYLLABLE_FRAMES = 8
_IPU_RANGE_DB = 25  # below the speech level
_NUCLEUS_RANGE_DB = 22  # below the speech level
_NOISE_MARGIN_DB = 6
_MIN_IPU_LEVEL_DB = -90
_MIN_PROMINENCE_DB = 1.5
_PROMINENCE_WINDOW_FRAMES = 201
_VOWEL_BANDS = slice(5, 62)  # mel bands from 200 Hz to 4 kHz


def detect_inter_pausal_units(levels_db: FloatArray) -> BoolArray:
    """Return whether each frame of `levels_db` is in a segment between pauses of 150 ms or more."""
    speech_db = estimate_speech_level_db(levels_db)
    noise_db = float(np.percentile(levels_db, 2))
    noise_limit_db = min(noise_db + _NOISE_MARGIN_DB, speech_db - 2 * _NOISE_MARGIN_DB)
    is_active = levels_db > max(speech_db - _IPU_RANGE_DB, noise_limit_db, _MIN_IPU_LEVEL_DB)
    in_ipu = np.zeros(len(levels_db), bool)
    for start, end in find_runs(is_active, max_gap=_MIN_PAUSE_FRAMES - 1):
        in_ipu[start:end] = end - start >= _MIN_IPU_FRAMES
    return in_ipu


def compute_vowel_energy_db(mel: FloatArray) -> FloatArray:
    """Return the band-pass energy of `mel`, which is in dB, smoothed over 50 ms."""
    return power_to_db(uniform_filter1d((10 ** (mel[:, _VOWEL_BANDS] / 10)).sum(axis=1), 5))


def find_nuclei(vowel_db: FloatArray, in_ipu: BoolArray) -> IntArray:
    """Return the peaks of `vowel_db` that pass a global, a local and a duration threshold."""
    peaks, _ = find_peaks(
        vowel_db,
        height=estimate_speech_level_db(vowel_db) - _NUCLEUS_RANGE_DB,
        prominence=_MIN_PROMINENCE_DB,
        distance=_MIN_SYLLABLE_FRAMES,
        wlen=_PROMINENCE_WINDOW_FRAMES,
    )
    return np.asarray(peaks[in_ipu[peaks]])


def find_onsets(vowel_db: FloatArray, in_ipu: BoolArray, nuclei: IntArray) -> IntArray:
    """Return the first frame of the syllable of each of `nuclei`.

    That is the start of its IPU, or else the minimum of `vowel_db` since the previous nucleus.
    """
    ipu_starts = np.maximum.accumulate(np.where(in_ipu, 0, np.arange(len(in_ipu)) + 1))
    onsets = []
    previous = -1
    for nucleus in nuclei:
        if ipu_starts[nucleus] > previous:
            onsets.append(ipu_starts[nucleus])
        else:
            onsets.append(previous + 1 + int(np.argmin(vowel_db[previous + 1 : nucleus])))
        previous = nucleus
    return np.array(onsets, int)
