"""Distinguishes pen strokes from other new marks by the order in which their pixels arrive.

A pen is at one position at a time, and continues from there. A typed letter arrives all at once, a
fade everywhere at once, and a wipe over the whole height of a line at once. A *step* is the set of
pixels that one frame adds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray, Image, IntArray, find_runs

_MIN_STEP_COUNT = 3
_MIN_STROKE_PIXELS = 8
_MIN_LENGTH_FRACTION = 0.012  # of the frame's height
_MAX_WIDTH_FRACTION = 0.045  # of the frame's height: a highlighter
_MAX_AREA_FRACTION = 0.06  # of the frame's height squared: more than a second of highlighting
# Even at a low bit rate, a pixel under a pen makes this much of its change in one frame.
_MIN_ABRUPT_FRACTION = 0.25
_MIN_STEP_FRACTION = 0.2  # of the median step's pixels; a smaller step is the encoder's refinement
_MAX_STEP_INTERVAL_SECONDS = 0.21  # some recorders capture a pen only five times a second
_MAX_JUMP_INTERVAL_SECONDS = 0.075  # a pen that is captured this often may have crossed old ink
_MAX_JUMP_FRACTION = 0.015  # of the frame's height
_MAX_STEP_GAP_PIXELS = 1.5  # between two steps without a jump
_UNIFORM_HALF_WIDTH_SIGMAS = 3**0.5  # from the centre of a uniform distribution to its end
_MIN_STROKE_PIXEL_FRACTION = 0.75  # of all pixels that change in the box during the stroke
_MAX_WITHIN_STEP_VARIANCE_FRACTION = 0.45

# Signs of printed text. Straightness is the within-step fraction of the variance across the mark.
_MIN_TEXT_STRAIGHTNESS = 0.78
_MIN_RULED_STRAIGHTNESS = 0.995
_MIN_TEXT_ORDERED_FRACTION = 0.8  # see `_measure_sweep`
_MIN_TEXT_GAPS_PER_SLICE = 0.28
_MAX_SOLID_BLANK_FRACTION = 0.25  # of the band that a straight stroke runs in
_MAX_HAIRLINE_PIXELS = 3  # so thin a band contains no letters, and shows no hand tremor


@dataclass(frozen=True)
class StrokePixels:
    """Pixels that all become persistently darker, or all brighter."""

    coordinates: IntArray  # (pixels, 2): row and column
    arrival_frames: IntArray  # the index of the frame that changes each pixel

    def select_pixels(self, mask: BoolArray) -> StrokePixels:
        return StrokePixels(self.coordinates[mask], self.arrival_frames[mask])

    def measure_steps(self) -> tuple[IntArray, IntArray, FloatArray, FloatArray]:
        """Return each step's frame index, pixel count, centroid and variance per axis."""
        frame_indexes, step_by_pixel, sizes = np.unique(
            self.arrival_frames, return_inverse=True, return_counts=True
        )
        centroids, mean_squares = (
            np.column_stack([np.bincount(step_by_pixel, axis) / sizes for axis in values.T])
            for values in (self.coordinates, self.coordinates**2)
        )
        return frame_indexes, sizes, centroids, np.maximum(mean_squares - centroids**2, 0)


def find_arrival_frames(history: Image) -> IntArray:
    """Return the frame that gives each pixel its final level, from signed (frames, pixels)."""
    is_unchanged = np.abs(history - history[-1]) >= np.abs(history - history[0])
    # A pointer may pass over a pixel before it is inked, so the last change is the one that counts.
    return np.asarray(len(history) - np.argmax(is_unchanged[::-1], axis=0))


def find_strokes(
    crops: Sequence[Image], later_crop: Image, times: FloatArray, frame_height: int, threshold: int
) -> Iterator[StrokePixels]:
    """Yield the strokes that are drawn during `crops` and still present in `later_crop`.

    `crops` show one box of the frames at `times`.
    """
    before, after = crops[0], crops[-1]
    is_changed = cv2.absdiff(after, before) > threshold
    max_pixel_count = _MAX_AREA_FRACTION * frame_height**2
    if not _MIN_STROKE_PIXELS <= np.count_nonzero(is_changed) <= max_pixel_count:
        return
    y, x = np.divmod(np.flatnonzero(is_changed), is_changed.shape[1])
    old, new, later = (crop[y, x].astype(np.int16) for crop in (before, after, later_crop))
    is_persistent = np.abs(later - new) < np.abs(later - old)
    if is_persistent.sum() < _MIN_STROKE_PIXELS:
        return
    y, x, differences = y[is_persistent], x[is_persistent], (new - old)[is_persistent]
    # A blurred line's edge is at half of its full contrast.
    half_contrast = np.sort(np.abs(differences))[len(differences) * 9 // 10] / 2
    is_within_edge = np.abs(differences) >= half_contrast
    y, x, differences = y[is_within_edge], x[is_within_edge], differences[is_within_edge]
    history = np.array([crop[y, x] for crop in crops], np.int16)
    all_pixels = StrokePixels(np.column_stack([y, x]), find_arrival_frames(history))
    pixel_count_by_frame = np.bincount(all_pixels.arrival_frames)
    page_level = np.median(before[:: max(1, len(before) // 16), ::2])
    for sign in (1, -1):
        has_sign = sign * differences > 0
        if has_sign.sum() < _MIN_STROKE_PIXELS:
            continue
        pixels = all_pixels.select_pixels(has_sign)
        for frame_indexes in _iter_step_chains(pixels, times, frame_height):
            in_chain = np.isin(pixels.arrival_frames, frame_indexes)
            candidate = pixels.select_pixels(in_chain)
            levels = history[:, has_sign][:, in_chain]
            old_level, ink_level = np.median(levels[[0, -1]], axis=1)
            max_frame_changes = np.abs(np.diff(levels, axis=0)).max(axis=0)
            abrupt_fractions = max_frame_changes / np.abs(levels[-1] - levels[0])
            changed_count = pixel_count_by_frame[frame_indexes[0] : frame_indexes[-1] + 1].sum()
            min_pixel_count = max(_MIN_STROKE_PIXELS, _MIN_STROKE_PIXEL_FRACTION * changed_count)
            if (
                in_chain.sum() >= min_pixel_count
                and np.median(abrupt_fractions) >= _MIN_ABRUPT_FRACTION
                and abs(ink_level - page_level) > abs(old_level - page_level)  # else it is erasing
                and _is_hand_drawn(candidate, after, old_level + sign * half_contrast, frame_height)
            ):
                yield candidate


def _iter_step_chains(
    pixels: StrokePixels, times: FloatArray, frame_height: int
) -> Iterator[IntArray]:
    """Yield the frame indexes of each series of steps that are adjacent in time and position."""
    frame_indexes, sizes, centroids, variances = pixels.measure_steps()
    is_pen_step = sizes >= _MIN_STEP_FRACTION * np.median(sizes[sizes >= sizes.max() / 10])
    frame_indexes, centroids = frame_indexes[is_pen_step], centroids[is_pen_step]
    half_widths = _UNIFORM_HALF_WIDTH_SIGMAS * np.sqrt(variances[is_pen_step]) + 0.5
    gaps = (np.abs(np.diff(centroids, axis=0)) - half_widths[1:] - half_widths[:-1]).max(axis=1)
    intervals = np.diff(times[frame_indexes])
    may_jump = intervals <= _MAX_JUMP_INTERVAL_SECONDS
    max_gaps = np.where(may_jump, _MAX_JUMP_FRACTION * frame_height, _MAX_STEP_GAP_PIXELS)
    is_linked = (intervals <= _MAX_STEP_INTERVAL_SECONDS) & (gaps <= max_gaps)
    for first, last in find_runs(is_linked):
        if last + 1 - first >= _MIN_STEP_COUNT:
            yield frame_indexes[first : last + 1]


def _is_hand_drawn(pixels: StrokePixels, crop: Image, edge_level: float, frame_height: int) -> bool:
    """Return whether a pen tip travels along `pixels`.

    `edge_level` separates their ink from the background in `crop`.
    """
    _, sizes, centroids, variances = pixels.measure_steps()
    within_variance = sizes @ variances / sizes.sum()
    total_variance = pixels.coordinates.var(axis=0)
    if within_variance.sum() >= _MAX_WITHIN_STEP_VARIANCE_FRACTION * total_variance.sum():
        return False
    path_length = np.hypot(*np.diff(centroids, axis=0).T).mean() * len(sizes)
    max_width = _MAX_WIDTH_FRACTION * frame_height
    if path_length < _MIN_LENGTH_FRACTION * frame_height or sizes.sum() > max_width * path_length:
        return False
    minor_axis = int(np.argmin(total_variance))
    straightness = 1.0
    if total_variance[minor_axis]:
        straightness = within_variance[minor_axis] / total_variance[minor_axis]
    along, across = pixels.coordinates[:, 1 - minor_axis], pixels.coordinates[:, minor_axis]
    ordered_fraction, gaps_per_slice = _measure_sweep(along, across, pixels.arrival_frames)
    text_signs = (
        ordered_fraction >= _MIN_TEXT_ORDERED_FRACTION,  # it arrives from one side
        straightness >= _MIN_TEXT_STRAIGHTNESS,  # over its whole width at once
        gaps_per_slice >= _MIN_TEXT_GAPS_PER_SLICE,  # in separate rows
    )
    if sum(text_signs) < 2:
        return True
    # A solid line also has the first two signs.
    low, high = np.percentile(pixels.coordinates, [8, 92], axis=0, method="nearest")
    width = high[minor_axis] - low[minor_axis] + 1
    is_bright_ink = np.median(crop[*pixels.coordinates.T]) > edge_level
    band = crop[low[0] : high[0] + 1, low[1] : high[1] + 1]
    is_blank = band < edge_level if is_bright_ink else band > edge_level
    is_solid = np.mean(is_blank) <= _MAX_SOLID_BLANK_FRACTION
    is_freehand = straightness < _MIN_RULED_STRAIGHTNESS and width <= max_width
    return bool(is_solid and (width <= _MAX_HAIRLINE_PIXELS or is_freehand))


def _measure_sweep(
    along: IntArray, across: IntArray, arrival_frames: IntArray
) -> tuple[float, float]:
    """Return the fraction of pixels that arrive in order from one side, and the gaps per slice.

    `along` and `across` are the coordinates on the mark's major and minor axes. A slice is the
    pixels of one step that have the same `along`.
    """
    ordered_fraction = max(
        np.mean(np.abs(np.sort(position) - position[np.lexsort((position, arrival_frames))]) <= 1)
        for position in (along, -along)
    )
    order = np.lexsort((across, along, arrival_frames))
    is_same_slice = (np.diff(along[order]) == 0) & (np.diff(arrival_frames[order]) == 0)
    gap_count = (is_same_slice & (np.diff(across[order]) > 1)).sum()
    slice_count = (~is_same_slice).sum() + 1
    return ordered_fraction, gap_count / slice_count
