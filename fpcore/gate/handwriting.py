"""Computes n(t) from those persistent changes that a pen made."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain
from statistics import median_low

import numpy as np

from fpcore.core.arrays import BoolArray
from fpcore.gate.grid import Grid, dilate_cells
from fpcore.gate.persistent_changes import PersistentChanges, Stroke

_REFERENCE_HEIGHT_PIXELS = 768  # the paper's, to which pixel counts are scaled
_MAX_POINTER_AREA_FRACTION = 0.003  # no pointer changes more of the frame's pixels
_MIN_IMBALANCE_FRACTION = 0.2  # the net change, of the absolute change
_MIN_LINE_PIXELS = 140  # at the reference height: more than the text that a slow pointer uncovers
_MAX_UNRELATED_CELLS = 12  # that a clock, a caret and coding noise change in one frame
_MAX_INK_CELL_FRACTION = 0.01  # of all cells, that a pen adds to in one frame
# From a stroke to a dot or a check mark that belongs to it.
_MAX_DOT_DELAY_SECONDS = 0.6
_MAX_DOT_DISTANCE_CELLS = 6


def compute_ink_areas(
    windows: Sequence[PersistentChanges], motion_masks: Sequence[BoolArray], grid: Grid
) -> dict[float, float]:
    """Return n(t) by frame time. `motion_masks` has the flat cells to ignore in each of `windows`.

    New ink counts if it is part of a stroke or close to one: a dot is too brief to be
    distinguished from a typed full stop.
    """
    strokes_by_window = [
        [stroke for stroke in window.strokes if _is_isolated(stroke, motion_mask)]
        for window, motion_mask in zip(windows, motion_masks, strict=True)
    ]
    starts = [window.frames[0].time for window in windows]
    scale = _get_area_scale(grid)
    areas: dict[float, float] = {}
    for start, window, motion_mask in zip(starts, windows, motion_masks, strict=True):
        nearby_windows = slice(bisect_left(starts, start - 2), bisect_left(starts, start + 2))
        nearby_strokes = list(chain.from_iterable(strokes_by_window[nearby_windows]))
        if not nearby_strokes:
            continue
        ink_masks = _select_ink(window, motion_mask, grid)
        for frame, is_ink in zip(window.frames, ink_masks, strict=True):
            stroke_cells = np.zeros(grid.shape, bool)
            for stroke in nearby_strokes:
                earliest_time = stroke.times[0] - _MAX_DOT_DELAY_SECONDS
                if earliest_time <= frame.time <= stroke.times[-1] + _MAX_DOT_DELAY_SECONDS:
                    stroke_cells.flat[stroke.cell_indexes] = True
            ink_cell_count = len(np.unique(frame.cell_indexes[is_ink]))
            if ink_cell_count <= _MAX_INK_CELL_FRACTION * stroke_cells.size:
                near_stroke = dilate_cells(stroke_cells, _MAX_DOT_DISTANCE_CELLS).ravel()
                is_written = is_ink & near_stroke[frame.cell_indexes]
                areas[frame.time] = frame.region_pixel_counts[is_written].max(initial=0) * scale
    # A stroke over printed text stays within the range of the levels around it, and adds no ink.
    for stroke in chain.from_iterable(strokes_by_window):
        for time in stroke.times:
            areas[time] = areas.get(time) or stroke.pixel_count * scale
    return areas


def has_rejected_stroke(windows: Sequence[PersistentChanges], motion_mask: BoolArray) -> bool:
    """Return whether other motion, possibly a camera's, disqualifies a stroke in `windows`."""
    strokes = (stroke for window in windows for stroke in window.strokes)
    return not all(_is_isolated(stroke, motion_mask) for stroke in strokes)


def _get_area_scale(grid: Grid) -> float:
    return _REFERENCE_HEIGHT_PIXELS / min(grid.height, grid.width)


def _is_isolated(stroke: Stroke, motion_mask: BoolArray) -> bool:
    """Return whether `stroke` is nearly the only change outside `motion_mask`.

    A ruled line that scrolls into view grows as a stroke does, but the page moves with it.
    """
    unrelated_count = median_low(
        np.count_nonzero(~motion_mask[indexes]) for indexes in stroke.unrelated_cell_indexes
    )
    is_masked = motion_mask[stroke.cell_indexes].all()
    return bool(unrelated_count <= _MAX_UNRELATED_CELLS and not is_masked)


def _select_ink(window: PersistentChanges, motion_mask: BoolArray, grid: Grid) -> list[BoolArray]:
    """Return, for each of `window.frames`, which of its rows are ink and not a pointer."""
    is_unmasked = ~motion_mask[window.cell_indexes]
    pixel_count = window.pixel_counts[is_unmasked].sum()
    is_large = pixel_count > _MAX_POINTER_AREA_FRACTION * grid.height * grid.width
    # A pointer uncovers as much as it covers.
    net_change = window.net_changes[is_unmasked].sum()
    absolute_change = window.absolute_changes[is_unmasked].sum()
    is_unbalanced = abs(net_change) > _MIN_IMBALANCE_FRACTION * absolute_change
    # A large, solid pointer also arrives gradually, but then it leaves gradually too.
    is_brighter = np.concatenate(
        [
            frame.is_brighter[frame.is_gradual & ~motion_mask[frame.cell_indexes]]
            for frame in window.frames
        ]
    )
    has_one_direction = is_brighter.all() or not is_brighter.any()
    ink_masks = []
    for frame in window.frames:
        is_net_gain = is_unbalanced & frame.is_appearing & (frame.is_brighter == (net_change > 0))
        is_long = frame.region_pixel_counts * _get_area_scale(grid) >= _MIN_LINE_PIXELS
        is_line = has_one_direction & frame.is_gradual & is_long
        ink_masks.append(~motion_mask[frame.cell_indexes] & (is_large | is_net_gain | is_line))
    return ink_masks
