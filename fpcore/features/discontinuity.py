"""The discontinuity features of Reichel et al., table 1, in closed form for all frames at once.

A 1 s window around each boundary consists of the segments s1 and s2. Each segment is projected on
four orthonormal polynomials. Every fit, and every distance between fits, then follows from those
eight numbers and two sums of squares. Slopes are per second; the cubic fits are over each
segment's time scaled to [-1, 1]. `in_ipu` marks the frames within an inter-pausal unit.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fpcore.core.arrays import BoolArray, FloatArray, find_runs
from fpcore.features.frames import FRAME_RATE

# The keys are the paper's feature names. Keys and descriptions are part of the `prosody` schema.
_SEGMENTS = {"1": "the first half", "2": "the second half", "c": "the whole window"}
DISCONTINUITY_DESCRIPTIONS = {
    "dlt": "step in the contour at the boundary",
    "res": "step between the two halves' lines at the boundary",
    **{f"ry{i}": f"RMS between own and joint line over {part}" for i, part in _SEGMENTS.items()},
    "ry2e": "RMS between the second half's line and the first's, carried on",
    **{
        f"rx{i}": f"RMS between contour and joint line over {part}" for i, part in _SEGMENTS.items()
    },
    **{f"rr{i}": f"rx{i} over the same RMS to each half's own line" for i in _SEGMENTS},
    **{f"ra{i}": f"slope a second in {_SEGMENTS[i]}" for i in "12"},
    "dlt_ra": "ra2 - ra1",
    **{f"dlt_c{i}": f"change in the cubic fit's coefficient of order {i}" for i in "3210"},
    "eucl_c": "distance between the two halves' cubic coefficients",
    "corr_c": "correlation of the two halves' cubic coefficients",
    **{f"v{i}": f"variance over {part}" for i, part in _SEGMENTS.items()},
    "vr": "mean of v1 and v2, over vc",
    "dlt_v": "v2 - v1",
    **{f"m{i}": f"mean of {_SEGMENTS[i]}" for i in "12"},
    "dlt_m": "m2 - m1",
}
DISCONTINUITY_NAMES = tuple(DISCONTINUITY_DESCRIPTIONS)
_SEGMENT_FRAMES = 50
_SEGMENT_SECONDS = _SEGMENT_FRAMES / FRAME_RATE
_PAUSE_TOLERANCE_FRAMES = 5  # after its end, in which a pause still counts as at the boundary
_EPSILON = 1e-6  # keeps a ratio finite where a contour is a straight line
_BATCH_FRAMES = 2048

_BASIS, _TRIANGULAR_FACTOR = np.linalg.qr(
    np.vander(np.linspace(-1, 1, _SEGMENT_FRAMES), 4, increasing=True)
)
_PROJECTION_TO_CUBIC = np.linalg.inv(_TRIANGULAR_FACTOR)
_CENTRED_TIMES = (np.arange(_SEGMENT_FRAMES) - (_SEGMENT_FRAMES - 1) / 2) / FRAME_RATE
_TIME_VARIANCE = float(np.mean(_CENTRED_TIMES**2))
_PROJECTION_TO_SLOPE = _CENTRED_TIMES @ _BASIS[:, 1] / (_SEGMENT_FRAMES * _TIME_VARIANCE)


class _SegmentFit(NamedTuple):
    """The statistics of one segment, for each boundary."""

    mean: FloatArray
    variance: FloatArray
    slope: FloatArray
    line_mse: FloatArray  # the mean squared error of the linear fit
    cubic: FloatArray  # (4, boundaries): the cubic fit's coefficients, by increasing order


def compute_discontinuity(contour: FloatArray, in_ipu: BoolArray) -> FloatArray:
    """Return (frames, 29) in the order of `DISCONTINUITY_NAMES`, with each frame as the boundary.

    s1 is the preceding half second of speech, so it lies before any pause (section 3.3).
    """
    speech_contour = contour[in_ipu] if in_ipu.any() else contour[:1]
    width = _SEGMENT_FRAMES
    s1_windows = sliding_window_view(np.pad(speech_contour, (width, 0), "edge"), width)
    s2_windows = sliding_window_view(np.pad(contour, (0, width), "edge"), width)[: len(contour)]
    s1_indexes = np.r_[0, np.cumsum(in_ipu)][:-1]
    batches = (slice(i, i + _BATCH_FRAMES) for i in range(0, len(contour), _BATCH_FRAMES))
    return np.concatenate(
        [_compare_segments(s1_windows[s1_indexes[batch]], s2_windows[batch]) for batch in batches]
    )


def compute_pause_seconds(in_ipu: BoolArray) -> FloatArray:
    """Return `p`, the duration of the pause that ends at each frame or up to 50 ms before it."""
    seconds = np.zeros(len(in_ipu), np.float32)
    for start, end in find_runs(~in_ipu):
        seconds[end : end + _PAUSE_TOLERANCE_FRAMES + 1] = (end - start) / FRAME_RATE
    return seconds


def _fit_segments(segments: FloatArray) -> _SegmentFit:
    values = segments.astype(np.float64)
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    variance = np.einsum("ij,ij->i", centred, centred) / _SEGMENT_FRAMES
    projection = (centred @ _BASIS).T
    slope = projection[1] * _PROJECTION_TO_SLOPE
    cubic = _PROJECTION_TO_CUBIC @ projection
    cubic[0] += mean
    line_mse = np.maximum(variance - slope**2 * _TIME_VARIANCE, 0)
    return _SegmentFit(mean, variance, slope, line_mse, cubic)


def _compare_segments(s1: FloatArray, s2: FloatArray) -> FloatArray:
    """Return the features of table 1 for `s1` and `s2`, which are (boundaries, frames)."""
    fit1, fit2 = _fit_segments(s1), _fit_segments(s2)
    mean_delta = fit2.mean - fit1.mean
    slope_delta = fit2.slope - fit1.slope
    slope_sum = fit1.slope + fit2.slope
    joint_covariance = _TIME_VARIANCE * slope_sum / 2 + _SEGMENT_SECONDS * mean_delta / 4
    joint_slope = joint_covariance / (_TIME_VARIANCE + _SEGMENT_SECONDS**2 / 4)
    # Two lines over a segment differ by their offset at its centre and by their slopes.
    offset = (mean_delta - joint_slope * _SEGMENT_SECONDS) / 2
    line_msd1 = offset**2 + (joint_slope - fit1.slope) ** 2 * _TIME_VARIANCE
    line_msd2 = offset**2 + (joint_slope - fit2.slope) ** 2 * _TIME_VARIANCE
    extrapolated_offset = mean_delta - fit1.slope * _SEGMENT_SECONDS
    joint_rmsd1 = np.sqrt(line_msd1 + fit1.line_mse)
    joint_rmsd2 = np.sqrt(line_msd2 + fit2.line_mse)
    joint_rmsd = np.sqrt((line_msd1 + fit1.line_mse + line_msd2 + fit2.line_mse) / 2)
    mean_variance = (fit1.variance + fit2.variance) / 2
    joint_variance = mean_variance + mean_delta**2 / 4
    cubic_delta = fit2.cubic - fit1.cubic
    features = {
        "dlt": s2[:, 0] - s1[:, -1],
        "res": mean_delta + slope_sum * _CENTRED_TIMES[0],
        "ry1": np.sqrt(line_msd1),
        "ry2": np.sqrt(line_msd2),
        "ryc": np.sqrt((line_msd1 + line_msd2) / 2),
        "ry2e": np.sqrt(extrapolated_offset**2 + slope_delta**2 * _TIME_VARIANCE),
        "rx1": joint_rmsd1,
        "rx2": joint_rmsd2,
        "rxc": joint_rmsd,
        "rr1": _compute_ratio(joint_rmsd1, np.sqrt(fit1.line_mse)),
        "rr2": _compute_ratio(joint_rmsd2, np.sqrt(fit2.line_mse)),
        "rrc": _compute_ratio(joint_rmsd, np.sqrt((fit1.line_mse + fit2.line_mse) / 2)),
        "ra1": fit1.slope,
        "ra2": fit2.slope,
        "dlt_ra": slope_delta,
        **{f"dlt_c{order}": cubic_delta[order] for order in range(4)},
        "eucl_c": np.linalg.norm(cubic_delta, axis=0),
        "corr_c": _correlate_columns(fit1.cubic, fit2.cubic),
        "v1": fit1.variance,
        "v2": fit2.variance,
        "vc": joint_variance,
        "vr": _compute_ratio(mean_variance, joint_variance),
        "dlt_v": fit2.variance - fit1.variance,
        "m1": fit1.mean,
        "m2": fit2.mean,
        "dlt_m": mean_delta,
    }
    return np.array([features[name] for name in DISCONTINUITY_NAMES], np.float32).T


def _correlate_columns(first: FloatArray, second: FloatArray) -> FloatArray:
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    norms = np.sqrt((first**2).sum(axis=0) * (second**2).sum(axis=0))
    return np.asarray((first * second).sum(axis=0) / (norms + _EPSILON**2))


def _compute_ratio(numerator: FloatArray, denominator: FloatArray) -> FloatArray:
    return (numerator + _EPSILON) / (denominator + _EPSILON)
