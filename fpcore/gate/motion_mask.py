"""Masks the continuously moving regions of a scanned span: a camera, a clock, a spinner."""

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.gate.grid import dilate_cells

# A pen leaves a cell within two or three seconds; these regions change for most of eleven.
_WINDOW_RADIUS_SECONDS = 5
_MIN_CAMERA_ACTIVE_FRACTION = 0.6
_MIN_CLOCK_ACTIVE_FRACTION = 0.85
_MIN_CAMERA_CELLS = 50
_MAX_CAMERA_IDLE_SECONDS = 20  # for which a person may sit still
_MIN_PERMANENT_CAMERA_FRACTION = 0.3  # of the whole span
_CAMERA_MARGIN_CELLS = 2
_CLOCK_KERNEL = np.ones((3, 17), np.uint8)  # covers the slower digits next to the seconds


def compute_motion_mask(changed_cells: BoolArray) -> BoolArray:
    """Return the continuously moving cells. Like `changed_cells`: (seconds, rows, columns)."""
    second_count = len(changed_cells)
    radius = _WINDOW_RADIUS_SECONDS
    if second_count < radius:
        return np.zeros_like(changed_cells)
    dilated_cells = np.array([dilate_cells(cells) for cells in changed_cells])
    active_fraction = _compute_moving_mean(dilated_cells, radius, radius)
    is_camera = np.array(
        [_fill_large_boxes(cells) for cells in active_fraction >= _MIN_CAMERA_ACTIVE_FRACTION]
    )
    # Requiring a camera both before and after ends the mask when the layout changes to slides.
    has_camera_before = _compute_moving_mean(is_camera, _MAX_CAMERA_IDLE_SECONDS, 0) > 0
    has_camera_after = _compute_moving_mean(is_camera, 0, _MAX_CAMERA_IDLE_SECONDS) > 0
    camera_fraction = _compute_moving_mean(is_camera, second_count, second_count)
    is_permanent = camera_fraction > _MIN_PERMANENT_CAMERA_FRACTION
    seconds = np.arange(second_count)[:, None, None]
    has_camera_before |= is_permanent & (seconds < radius)
    has_camera_after |= is_permanent & (seconds >= second_count - radius)
    is_ticking = (active_fraction >= _MIN_CLOCK_ACTIVE_FRACTION) & ~is_camera
    is_clock = [cv2.dilate(cells.view(np.uint8), _CLOCK_KERNEL) for cells in is_ticking]
    return np.asarray((has_camera_before & has_camera_after) | np.array(is_clock, bool))


def _compute_moving_mean(flags: BoolArray, seconds_before: int, seconds_after: int) -> FloatArray:
    """Return each cell's mean of `flags` from `seconds_before` to `seconds_after` each second."""
    cumulative = np.cumsum(np.concatenate([flags[:1], flags]), axis=0, dtype=np.float32)
    seconds = np.arange(len(flags))
    starts = np.maximum(seconds - seconds_before, 0)
    ends = np.minimum(seconds + seconds_after + 1, len(flags))
    window_lengths = (ends - starts).astype(np.float32)[:, None, None]
    return np.asarray((cumulative[ends] - cumulative[starts]) / window_lengths)


def _fill_large_boxes(active_cells: BoolArray) -> BoolArray:
    """Return the filled bounding boxes of the large groups of `active_cells`.

    A head's outline moves, but its cheeks hardly change.
    """
    connected = dilate_cells(active_cells, _CAMERA_MARGIN_CELLS)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(connected.view(np.uint8))
    cell_counts = np.bincount(labels[active_cells].astype(int), minlength=len(stats))
    box_cells = np.zeros_like(active_cells)
    for left, top, width, height in stats[cell_counts >= _MIN_CAMERA_CELLS, :4]:
        box_cells[top : top + height, left : left + width] = True
    return box_cells
