"""The mixtures' inputs: the paper's feature vector, and an extended one with temporal context.

`frames` always holds the columns of the cepstral front end.
"""

import numpy as np
from scipy.fft import dct, idct
from scipy.ndimage import shift, uniform_filter1d

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.features.frames import FrameFeatures, estimate_speech_level_db
from fpcore.features.frontends import F0_COLUMN, F0_DELTA_COLUMN, MFCC_DELTA_NORM_COLUMN
from fpcore.features.spectrum import MFCC_COUNT

# Ranges below the speech level.
_VOWEL_RANGE_DB = 8
_AUDIBLE_RANGE_DB = 28
_CLIP_RANGE_DB = 35

_MAX_F0_DEVIATION_SEMITONES = 8
_SMOOTHING_FRAMES = 5
_VOICING_WINDOW_FRAMES = 9
_STEADINESS_WINDOW_FRAMES = 13
_NEIGHBOUR_WINDOW_FRAMES = 15
_NEIGHBOUR_OFFSET_FRAMES = 17
_PAUSE_WINDOW_FRAMES = 41
_MFCC_FILTER_COUNT = 40
_LINEAR_FILTER_COUNT = 13


def is_audible(relative_level_db: FloatArray) -> BoolArray:
    return relative_level_db > -_AUDIBLE_RANGE_DB


def is_voiced(frames: FrameFeatures) -> BoolArray:
    return np.asarray(np.isfinite(frames.values[:, F0_COLUMN]))


def to_clipped_bels(relative_level_db: FloatArray) -> FloatArray:
    """Convert `relative_level_db` to bels, clipped from below so that all silences are equal."""
    return np.maximum(relative_level_db, -_CLIP_RANGE_DB) / 10


def compute_feature_vectors(frames: FrameFeatures) -> tuple[FloatArray, FloatArray]:
    """Return the paper's vector x for each frame, and its level in dB relative to the speech level.

    The paper has one microphone; subtracting the mean MFCC of speech allows for others. The two
    deltas are compressed, because their tails are far longer than a Gaussian's.
    """
    relative_level_db = frames.energy_db - estimate_speech_level_db(frames.energy_db)
    mfcc = _subtract_mean(frames.values[:, :MFCC_COUNT], is_audible(relative_level_db))
    f0_delta = np.arcsinh(frames.values[:, F0_DELTA_COLUMN])
    mfcc_delta_norm = np.log(frames.values[:, MFCC_DELTA_NORM_COLUMN] + 0.01)
    return np.column_stack([mfcc, f0_delta, mfcc_delta_norm]), relative_level_db


def compute_relative_semitones(frames: FrameFeatures) -> FloatArray:
    """Return F0 in semitones relative to the speaker's median, and 0 in unvoiced frames."""
    f0_hz, voiced = frames.values[:, F0_COLUMN], is_voiced(frames)
    median_hz = np.median(f0_hz[voiced]) if voiced.any() else 1
    semitones = 12 * np.log2(np.where(voiced, f0_hz / median_hz, 1))
    return np.asarray(np.clip(semitones, -_MAX_F0_DEVIATION_SEMITONES, _MAX_F0_DEVIATION_SEMITONES))


def compute_context_features(frames: FrameFeatures) -> FloatArray:
    """Return the paper's features with level, F0 and voicing, their steadiness, and their context.

    Within 20 ms a filler resembles any other central vowel. It differs in being stationary for
    130 ms, and in what is adjacent to it. The first columns are the MFCCs, minus the speaker's
    mean vowel.
    """
    features, relative_level_db = compute_feature_vectors(frames)
    voiced = is_voiced(frames)
    mfcc = _subtract_mean(features[:, :MFCC_COUNT], voiced & (relative_level_db > -_VOWEL_RANGE_DB))
    level_bels = to_clipped_bels(relative_level_db)
    columns = [
        _compute_moving_mean(mfcc, _SMOOTHING_FRAMES),
        features[:, MFCC_COUNT:],
        level_bels,
        _compute_moving_mean(compute_relative_semitones(frames), _SMOOTHING_FRAMES),
        _compute_moving_mean(voiced, _VOICING_WINDOW_FRAMES),
        _compute_moving_mean(np.abs(features[:, F0_DELTA_COLUMN]), _VOICING_WINDOW_FRAMES),
        np.log(_compute_moving_std(mfcc).mean(axis=1)),
        np.log(_compute_moving_std(level_bels) + 0.02),
        _compute_moving_mean(is_audible(relative_level_db), _PAUSE_WINDOW_FRAMES),
        *_compute_neighbour_means(level_bels),
        *_compute_neighbour_means(features[:, MFCC_DELTA_NORM_COLUMN]),
    ]
    return np.column_stack(columns).astype(np.float32)


def warp_vocal_tract(context_features: FloatArray, shift_bands: float) -> FloatArray:
    """Return `context_features` with the upper formants moved by `shift_bands` mel bands.

    This simulates a longer or shorter vocal tract.
    """
    bands = np.arange(_MFCC_FILTER_COUNT)
    basis_spectra = idct(np.eye(_MFCC_FILTER_COUNT)[1 : MFCC_COUNT + 1], norm="ortho")
    source_bands = bands + shift_bands * np.minimum(bands / _LINEAR_FILTER_COUNT, 1)
    warped_spectra = [np.interp(source_bands, bands, spectrum) for spectrum in basis_spectra]
    warp_matrix = dct(warped_spectra, norm="ortho")[:, 1 : MFCC_COUNT + 1]
    warped_mfcc = context_features[:, :MFCC_COUNT] @ warp_matrix
    return np.column_stack([warped_mfcc, context_features[:, MFCC_COUNT:]]).astype(np.float32)


def _subtract_mean(values: FloatArray, is_reference: BoolArray) -> FloatArray:
    """Return `values` minus the mean of its `is_reference` rows, if there are any."""
    return values - values[is_reference].mean(axis=0) if is_reference.any() else values


def _compute_moving_mean(values: FloatArray | BoolArray, window_frames: int) -> FloatArray:
    return np.asarray(uniform_filter1d(values.astype(np.float64), window_frames, axis=0))


def _compute_moving_std(values: FloatArray) -> FloatArray:
    mean = _compute_moving_mean(values, _STEADINESS_WINDOW_FRAMES)
    mean_square = _compute_moving_mean(values**2, _STEADINESS_WINDOW_FRAMES)
    return np.sqrt(np.maximum(mean_square - mean**2, 1e-6))


def _compute_neighbour_means(values: FloatArray) -> list[FloatArray]:
    """Return the mean of `values` in a window before each frame, and in one after it."""
    means = _compute_moving_mean(values, _NEIGHBOUR_WINDOW_FRAMES)
    offsets = _NEIGHBOUR_OFFSET_FRAMES, -_NEIGHBOUR_OFFSET_FRAMES
    return [shift(means, offset, order=0, mode="nearest") for offset in offsets]
