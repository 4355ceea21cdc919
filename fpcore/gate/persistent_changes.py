"""Finds the pixels that a short window of frames changes persistently."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, Image, IntArray
from fpcore.gate.grid import KERNEL_3X3, Box, Grid, compute_range_excess, dilate_cells
from fpcore.gate.strokes import find_arrival_frames, find_strokes

_MIN_FULL_STEP_FRACTION = 0.6  # of the pixels of a stroke's median step
_MAX_STROKELESS_CELL_FRACTION = 0.02  # a box that changes more cells and has no stroke has no ink
_POINTER_RADIUS_CELLS = 3  # around a stroke, in which the pen's own pointer moves
_MIN_STEP_FRACTION = 0.4  # of a region's mean pixel count per frame
_STEP_TOLERANCE_PIXELS = 1
# A drawn line takes several frames, none of which adds much of it.
_MIN_GRADUAL_FRAME_COUNT = 5
_MAX_GRADUAL_STEP_FRACTION = 0.35


@dataclass(frozen=True)
class TrackedFrame:
    time: float
    luma: Image
    changed_cells: BoolArray  # where it differs from the previous frame


@dataclass(frozen=True)
class Stroke:
    times: list[float]  # of the frames that add a full step to it
    pixel_count: int
    cell_indexes: IntArray
    unrelated_cell_indexes: Sequence[IntArray]  # what each of those frames changes away from it


@dataclass(frozen=True)
class FrameChanges:
    """The persistent changes of one frame, with a row for each cell and combination of flags."""

    time: float
    cell_indexes: IntArray
    is_brighter: BoolArray
    is_appearing: BoolArray  # false where a mark disappears
    is_gradual: BoolArray  # the region grows a little in each frame, as a line does under a pen
    region_pixel_counts: IntArray  # of the largest region that the frame adds to in the cell


@dataclass(frozen=True)
class PersistentChanges:
    """The difference across one window of frames. The arrays have a row for each changed cell."""

    cell_indexes: IntArray
    pixel_counts: IntArray
    net_changes: IntArray  # the sum of the signed differences, in levels
    absolute_changes: IntArray  # the sum of their absolute values
    frames: list[FrameChanges]
    strokes: list[Stroke]


def find_persistent_changes(
    frames: Sequence[TrackedFrame], window: range, later_luma: Image, grid: Grid, threshold: int
) -> PersistentChanges:
    """Return the changes from the first to the last of `frames`.

    A change is persistent if `later_luma` still shows it. `window` has the indexes of the frames
    whose individual contributions are listed.
    """
    before, after = frames[0].luma, frames[-1].luma
    changed_cells = np.any([frame.changed_cells for frame in frames[1:]], axis=0)
    boxes, strokes = [], []
    for box in grid.find_boxes(changed_cells):
        box_strokes = list(_iter_strokes(frames, later_luma, box, grid, threshold))
        strokes += box_strokes
        cell_count = changed_cells[grid.to_cell_box(box)].sum()
        if box_strokes or cell_count <= _MAX_STROKELESS_CELL_FRACTION * changed_cells.size:
            boxes.append(box)
    pixels = _find_changed_pixels(before, after, later_luma, boxes, threshold)
    y, x, _, _ = pixels
    differences = after[y, x].astype(np.int16) - before[y, x]
    cell_indexes, row_by_pixel = np.unique(grid.get_cell_indexes(y, x), return_inverse=True)
    return PersistentChanges(
        cell_indexes=cell_indexes,
        pixel_counts=np.bincount(row_by_pixel),
        net_changes=np.bincount(row_by_pixel, differences),
        absolute_changes=np.bincount(row_by_pixel, np.abs(differences)),
        frames=list(_iter_frame_changes(frames, window, pixels, differences > 0, grid)),
        strokes=strokes,
    )


def _iter_frame_changes(
    frames: Sequence[TrackedFrame],
    window: range,
    pixels: IntArray,
    is_brighter: BoolArray,
    grid: Grid,
) -> Iterator[FrameChanges]:
    """Yield each frame's share of the persistent `pixels`, which `_find_changed_pixels` returns."""
    _, _, labels, _ = pixels
    region_sizes = np.bincount(labels)[labels]
    # Largest region first, because `np.unique` below returns the first occurrence of each key.
    order = np.flatnonzero(labels)
    order = order[np.argsort(-region_sizes[order], kind="stable")]
    y, x, labels, is_appearing = pixels[:, order]
    region_sizes = region_sizes[order]
    history = np.array([frame.luma[y, x] for frame in frames], np.int16)
    arrival_frames, is_gradual = _analyze_growth(history, labels)
    keys = (
        grid.get_cell_indexes(y, x) << 3 | is_brighter[order] << 2 | is_appearing << 1 | is_gradual
    )
    for index in window:
        added = np.flatnonzero(arrival_frames == index)
        unique_keys, first_occurrences = np.unique(keys[added], return_index=True)
        yield FrameChanges(
            time=frames[index].time,
            cell_indexes=(unique_keys >> 3).astype(np.int32),
            is_brighter=unique_keys & 4 > 0,
            is_appearing=unique_keys & 2 > 0,
            is_gradual=unique_keys & 1 > 0,
            region_pixel_counts=region_sizes[added[first_occurrences]].astype(np.int32),
        )


def _iter_strokes(
    frames: Sequence[TrackedFrame], later_luma: Image, box: Box, grid: Grid, threshold: int
) -> Iterator[Stroke]:
    crops = [frame.luma[box] for frame in frames]
    times = np.array([frame.time for frame in frames])
    frame_height = min(grid.height, grid.width)
    for pixels in find_strokes(crops, later_luma[box], times, frame_height, threshold):
        y, x = (pixels.coordinates + [axis.start for axis in box]).T
        stroke_cells = np.zeros(grid.shape, bool)
        stroke_cells.flat[grid.get_cell_indexes(y, x)] = True
        frame_indexes, step_sizes = np.unique(pixels.arrival_frames, return_counts=True)
        is_full_step = step_sizes >= _MIN_FULL_STEP_FRACTION * np.median(step_sizes)
        step_frames = [frames[index] for index in frame_indexes[is_full_step]]
        distant_cells = ~dilate_cells(stroke_cells, _POINTER_RADIUS_CELLS)
        yield Stroke(
            times=[frame.time for frame in step_frames],
            pixel_count=len(y),
            cell_indexes=np.flatnonzero(stroke_cells),
            unrelated_cell_indexes=[
                np.flatnonzero(frame.changed_cells & distant_cells) for frame in step_frames
            ],
        )


def _analyze_growth(history: Image, labels: IntArray) -> tuple[IntArray, BoolArray]:
    """Return the frame that inks each pixel (0 if none), and whether its region grows gradually.

    `history` is (frames, pixels) of levels, and `labels` has each pixel's region. A step is the
    set of pixels that one frame adds to one region.
    """
    frame_count = len(history)
    arrival_frames = find_arrival_frames(history)
    step_keys, step_by_pixel, step_sizes = np.unique(
        labels * frame_count + arrival_frames, return_inverse=True, return_counts=True
    )
    step_labels = step_keys // frame_count
    region_sizes = np.bincount(labels)
    step_counts = np.bincount(step_labels)
    max_step_sizes = np.zeros(len(region_sizes), int)
    np.maximum.at(max_step_sizes, step_labels, step_sizes)
    has_small_steps = max_step_sizes <= _MAX_GRADUAL_STEP_FRACTION * region_sizes
    is_gradual = (step_counts >= _MIN_GRADUAL_FRAME_COUNT) & has_small_steps
    # A pointer's tip, or the encoder refining a line, changes far fewer pixels than a moving pen.
    min_step_sizes = _MIN_STEP_FRACTION * region_sizes[labels] / step_counts[labels]
    is_pen_step = step_sizes[step_by_pixel] >= min_step_sizes - _STEP_TOLERANCE_PIXELS
    return np.where(is_pen_step, arrival_frames, 0), is_gradual[labels]


def _find_changed_pixels(
    before_luma: Image, after_luma: Image, later_luma: Image, boxes: Sequence[Box], threshold: int
) -> IntArray:
    """Return (4, pixels) for the pixels in `boxes` that differ from `before_luma` to `after_luma`.

    The four rows are y, x, the label of the persistent region (0 if `later_luma` doesn't show the
    change), and 1 where a mark appears or 0 where one disappears.
    """
    pixels_by_box = [np.zeros((4, 0), np.int64)]
    label_offset = 0
    for box in boxes:
        before, after, later = before_luma[box], after_luma[box], later_luma[box]
        top, left = (axis.start for axis in box)
        is_appearing = compute_range_excess(after, before) > threshold
        is_changed = is_appearing | (compute_range_excess(before, after) > threshold)
        points = cv2.findNonZero(is_changed.view(np.uint8))
        if points is None:
            continue
        x, y = points.reshape(-1, 2).T.astype(np.intp)
        is_persistent = is_changed & (cv2.absdiff(later, after) < cv2.absdiff(later, before))
        # The dilation connects the fragments into which compression breaks a thin line.
        connected = cv2.dilate(is_persistent.view(np.uint8), KERNEL_3X3)
        label_count, label_image = cv2.connectedComponents(connected)
        labels = (label_image[y, x] + label_offset) * is_persistent[y, x]
        pixels_by_box.append(np.array([y + top, x + left, labels, is_appearing[y, x]]))
        label_offset += label_count
    return np.concatenate(pixels_by_box, axis=1)
