"""Matches and aligns two recordings of one event by their onsets.

Onsets survive a change of gain, codec or microphone, and reverberation. `mel` is (frames, bands)
in dB, with a hop of 10 ms.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from fpcore.core.arrays import FloatArray, IntArray, find_runs
from fpcore.core.timeline import ClockMapping
from fpcore.features.frames import FRAME_RATE, power_to_db

SIGNATURE_RATE_HZ = 25
MAX_DRIFT = 3e-4
# Groups of mel bands, from 150 Hz to 3.7 kHz.
_BAND_COUNT = 8
_FIRST_MEL_BAND = 4
_MEL_BANDS_PER_BAND = 7
_DYNAMIC_RANGE_DB = 40
_RISE_FRAMES = 3
_MAX_COARSE_LENGTH = 4096  # signatures are downsampled to this for the all-pairs comparison
_MAX_CANDIDATES_PER_FILE = 8
# In standard deviations of a chance correlation.
_MIN_CANDIDATE_Z_SCORE = 4.5
_MIN_MATCH_Z_SCORE = 6.0
_MIN_CORRELATION = 0.2  # of two recordings of one event
_MIN_SIGNATURE_SECONDS = 4
_MAX_SYNC_ERROR_SECONDS = 0.03
# Fractions of the segments in which both files have speech.
_MAX_MISMATCH_FRACTION = 0.1
_MIN_MATCH_FRACTION = 0.5
_EDIT_WINDOW_FRAMES = 50
_MIN_EDIT_FRAMES = 150
_MAX_EDIT_QUERY_FRAMES = 800
_MAX_EDIT_QUERIES = 6
_MIN_EDIT_CORRELATION = 0.5
_ENVELOPE_WINDOW_VALUES = 250
_MIN_ENVELOPE_CORRELATION = 0.9


def compute_band_levels(mel: FloatArray) -> FloatArray:
    """Return (frames, 8) in dB, for the frequencies that every microphone and codec keeps."""
    mel = mel[:, _FIRST_MEL_BAND : _FIRST_MEL_BAND + _BAND_COUNT * _MEL_BANDS_PER_BAND]
    power = np.exp(mel * np.float32(np.log(10) / 10))
    return power_to_db(power.reshape(len(mel), _BAND_COUNT, _MEL_BANDS_PER_BAND).sum(axis=2))


def compute_onsets(levels: FloatArray) -> FloatArray:
    """Return the rise of each band's level over the last 30 ms, in dB."""
    floored = np.maximum(levels, np.percentile(levels, 98, axis=0) - _DYNAMIC_RANGE_DB)
    previous = np.pad(floored, ((_RISE_FRAMES, 0), (0, 0)), "edge")[: len(floored)]
    return np.asarray(np.maximum(floored - previous, 0))


def compute_signature(levels: FloatArray) -> FloatArray:
    """Return the mean onsets at `SIGNATURE_RATE_HZ`, which are small enough to store."""
    return _sum_blocks(compute_onsets(levels).mean(axis=1), FRAME_RATE // SIGNATURE_RATE_HZ)


def compute_clarity_db(levels: FloatArray) -> float:
    """Return how far speech exceeds the noise and reverberation between its syllables."""
    low, high = np.percentile(levels, [15, 95], axis=0)
    return float(np.minimum(high - low, _DYNAMIC_RANGE_DB).mean())


def _sum_blocks(values: FloatArray, size: int) -> FloatArray:
    return np.asarray(values[: len(values) // size * size].reshape(-1, size).sum(axis=1))


def _standardize(values: FloatArray) -> FloatArray:
    centred = values - values.mean(axis=0)
    return np.asarray(np.clip(centred / (centred.std(axis=0) + 1e-6), -3, 3), np.float32)


def find_candidate_pairs(
    signatures: Sequence[FloatArray], query_indices: Sequence[int]
) -> Iterator[tuple[int, int, float]]:
    """Yield a query's index, that of a similar signature, and the seconds it started later."""
    step = -(-max(map(len, signatures), default=1) // _MAX_COARSE_LENGTH)
    min_length = _MIN_SIGNATURE_SECONDS * SIGNATURE_RATE_HZ
    indices = [index for index, signature in enumerate(signatures) if len(signature) >= min_length]
    coarse = [_standardize(_sum_blocks(signatures[i].astype(np.float32), step)) for i in indices]
    if len(coarse) < 2:
        return
    lengths = np.array([len(signature) for signature in coarse])
    fft_size = scipy.fft.next_fast_len(2 * int(lengths.max()), real=True)
    spectra = np.array([scipy.fft.rfft(signature, fft_size) for signature in coarse])
    lags = np.fft.fftfreq(fft_size, 1 / fft_size).round().astype(np.int32)
    other_rows = list(range(len(indices)))
    for row in np.flatnonzero(np.isin(indices, query_indices)).tolist():
        other_rows.remove(row)  # so that no pair is compared twice
        products = spectra[row] * spectra[other_rows].conj()
        z_scores, best_lags = _find_best_lags(products, lags, lengths[row], lengths[other_rows])
        for k in np.argsort(-z_scores)[:_MAX_CANDIDATES_PER_FILE]:
            first, second = indices[row], indices[other_rows[k]]
            if z_scores[k] >= _MIN_CANDIDATE_Z_SCORE:
                correlation, lag = max(
                    (_correlate_at_lag(signatures[first], signatures[second], lag), lag)
                    for lag in range((best_lags[k] - 1) * step, (best_lags[k] + 1) * step + 1)
                )
                if correlation >= _MIN_CORRELATION:
                    yield first, second, lag / SIGNATURE_RATE_HZ


def _find_best_lags(
    products: FloatArray, lags: IntArray, query_length: int, lengths: IntArray
) -> tuple[FloatArray, list[int]]:
    """Return the z-score and the lag of the correlation peak in each of the spectra `products`."""
    z_scores = np.zeros(len(lengths))
    best_lags, weights_by_length = [], {}
    for k, length in enumerate(lengths):
        if length not in weights_by_length:
            overlaps = np.minimum(query_length, lags + length) - np.maximum(lags, 0)
            has_overlap = 3 * overlaps >= min(query_length, length)
            weights = has_overlap / np.sqrt(np.maximum(overlaps, 1))
            weights_by_length[length] = weights.astype(np.float32)
        scores = scipy.fft.irfft(products[k], len(lags)) * weights_by_length[length]
        z_scores[k] = scores.max()
        best_lags.append(int(lags[scores.argmax()]))
    return z_scores, best_lags


def _correlate_at_lag(first: FloatArray, second: FloatArray, lag: int) -> float:
    first, second = first[max(lag, 0) :], second[max(-lag, 0) :]
    if not (length := min(len(first), len(second))):
        return 0.0
    first, second = (_standardize(each[:length].astype(np.float32)) for each in (first, second))
    return float((first * second).mean())


def _cross_correlate(query: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the mean product of `query` and `reference` at each lag with full overlap."""
    fft_size = scipy.fft.next_fast_len(len(reference), real=True)
    spectra = (scipy.fft.rfft(each, fft_size, axis=0) for each in (reference, query))
    product = (next(spectra) * next(spectra).conj()).sum(axis=1)
    lag_count = len(reference) - len(query) + 1
    return np.asarray(scipy.fft.irfft(product, fft_size)[:lag_count] / query.size)


def estimate_lag(query: FloatArray, reference: FloatArray) -> float | None:
    """Return the seconds into `reference` at which the onsets `query` occur, if they do."""
    correlations = _cross_correlate(_standardize(query), _standardize(reference))
    index = int(correlations.argmax())
    # Neighbouring frames and bands are correlated, so only the frames count as independent.
    min_correlation = max(_MIN_CORRELATION, _MIN_MATCH_Z_SCORE / np.sqrt(len(query)))
    if correlations[index] < min_correlation or index in (0, len(correlations) - 1):
        return None
    before, peak, after = correlations[index - 1 : index + 2]
    return float(index + (before - after) / (2 * (before - 2 * peak + after))) / FRAME_RATE


@dataclass(frozen=True)
class SegmentMatch:
    """A few seconds that both files cover. `store.schemas.SEGMENT_MATCHES` describes the fields."""

    time: float
    offset: float | None
    clearer: float
    both_speak: bool


def is_same_event(matches: Sequence[SegmentMatch]) -> bool:
    """Return whether most of the speech matches, at any offsets."""
    with_speech = [match for match in matches if match.both_speak]
    match_count = sum(match.offset is not None for match in with_speech)
    return match_count > _MIN_MATCH_FRACTION * len(with_speech)


def fit_clock_mapping(matches: Sequence[SegmentMatch]) -> ClockMapping | None:
    """Return the offset and drift that hold throughout. Lectures that share a clip have none."""
    if not (points := [(m.time, m.offset) for m in matches if m.offset is not None]):
        return None
    times, offsets = np.array(points).T
    half, slope = len(times) // 2, 0.0
    if half > 1:  # medians first, to exclude outliers
        offset_steps = offsets[half:][:half] - offsets[:half]
        slope = np.median(offset_steps / (times[half:][:half] - times[:half]))
    residuals = offsets - slope * times
    is_inlier = np.abs(residuals - np.sort(residuals)[half]) <= _MAX_SYNC_ERROR_SECONDS
    slope = 0.0
    if is_inlier.sum() > 3:
        slope = float(np.polyfit(times[is_inlier], offsets[is_inlier], 1)[0])
    if abs(slope) * np.ptp(times) < _MAX_SYNC_ERROR_SECONDS / 10:
        slope = 0.0
    intercept = float(np.median((offsets - slope * times)[is_inlier]))
    errors = [
        np.inf if match.offset is None else abs(match.offset - intercept - slope * match.time)
        for match in matches
        if match.both_speak or match.offset is not None
    ]
    if np.mean(np.array(errors) > _MAX_SYNC_ERROR_SECONDS) > _MAX_MISMATCH_FRACTION:
        return None
    return ClockMapping(round(intercept / (1 - slope), 3), round(-slope, 8) + 0.0, is_heard=True)


def has_displaced_passage(
    first: FloatArray, second: FloatArray, to_second_time: Callable[[float], float]
) -> bool:
    """Return whether a passage of the onsets `first` is in `second`, but at an unexpected time.

    That reveals an edit, even one that is too near the start or the end for `fit_clock_mapping`.
    """

    def get_expected_index(index: int) -> int:
        return round(to_second_time(index / FRAME_RATE) * FRAME_RATE)

    size = _EDIT_WINDOW_FRAMES
    correlations = np.full(len(first) // size, np.nan)
    for window in range(len(correlations)):
        index = get_expected_index(window * size)
        if 0 <= index <= len(second) - size:
            query = first[window * size : (window + 1) * size]
            correlations[window] = _correlate_at_lag(query, second[index : index + size], 0)
    if np.isnan(correlations).all():
        return False
    is_mismatch = correlations < np.nanpercentile(correlations, 75) / 2
    passages = [
        (start * size, min(end * size, start * size + _MAX_EDIT_QUERY_FRAMES))
        for start, end in find_runs(is_mismatch, max_gap=1)
        if (end - start) * size >= _MIN_EDIT_FRAMES
    ]
    passages.sort(key=lambda passage: -first[passage[0] : passage[1]].std())
    reference = _standardize(second)
    for start, end in passages[:_MAX_EDIT_QUERIES]:
        query = first[start:end]
        index = int(_cross_correlate(_standardize(query), reference).argmax())
        error_seconds = abs(index - get_expected_index(start)) / FRAME_RATE
        correlation = _correlate_at_lag(query, second[index:], 0)
        if correlation >= _MIN_EDIT_CORRELATION and error_seconds > _MAX_SYNC_ERROR_SECONDS:
            return True
    return False


def have_same_envelope(first: FloatArray, second: FloatArray) -> bool:
    """Return whether two waveform envelopes agree throughout, without an offset."""
    if abs(len(first) - len(second)) > 2 or not len(first):
        return False
    length = min(len(first), len(second))
    pairs = np.stack([first[:length], second[:length]]).astype(np.float32)
    return all(
        np.array_equal(*window)
        or _correlate_at_lag(window[0], window[1], 0) >= _MIN_ENVELOPE_CORRELATION
        for window in np.array_split(pairs, -(-length // _ENVELOPE_WINDOW_VALUES), axis=1)
    )
