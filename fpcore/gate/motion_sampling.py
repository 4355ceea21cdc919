"""Cheap samples of where the video moves, and the layout of moving regions that they reveal."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, Image
from fpcore.core.timeline import Span
from fpcore.gate.grid import Grid, dilate_cells
from fpcore.media.video import VideoReader

# Both are below the gate's own threshold, because a sample shows only part of a change.
_MOTION_THRESHOLD_LEVELS = 12
_INK_THRESHOLD_LEVELS = 18
_MIN_STRONG_CHANGE_LEVELS = 50
_MAX_FAINT_CHANGE_COUNT = 4  # in one frame
_MIN_INK_PIXELS = 5
_MAX_PEN_CELL_FRACTION = 0.02  # of all cells, that a pen crosses in one step
_SAMPLE_SECONDS = 1.1  # long enough to include a clock's tick
_MIN_SAMPLE_GAP_SECONDS = 8.0  # between two samples that count as independent
_MIN_CORE_SAMPLE_FRACTION = 0.65
_MIN_BORDER_SAMPLE_FRACTION = 0.3
_MAX_SWAY_FRACTION = 0.5  # of the core's width, that a person sways beyond it
_REGION_MARGIN_CELLS = 1
_MERGE_RADIUS_CELLS = 1
_CLOSING_RADIUS_CELLS = 5
_LARGE_REGION_FRACTION = 0.35  # of the frame's area
_MIN_SLIDE_FRACTION = 0.25  # of the frame's width or height
_MIN_MOVING_QUADRANT_FRACTION = 0.15  # of the cells in each quadrant of a core


@dataclass(frozen=True)
class MotionSample:
    span: Span
    changed_cells: list[BoolArray]  # for each frame except keyframes
    ink_candidates: list[BoolArray]  # the cells of each change small and distinct enough for a pen
    is_complete: bool  # false if frames are missing

    def may_contain_writing(self, motion_mask: BoolArray) -> bool:
        if not self.is_complete:
            return True
        return any(motion_mask[cells].mean() < 0.5 for cells in self.ink_candidates)


@dataclass(frozen=True)
class MotionRegion:
    """A region of the frame that moves in most samples: a camera, a clock or a long clip."""

    core_cells: BoolArray  # the cells that move in most samples
    box_cells: BoolArray  # a rectangle around the core and the adjacent cells that often move

    def is_moving(self, sample: MotionSample) -> bool:
        """Return whether every quadrant of the core moves in `sample`.

        A camera that has shrunk to an inset moves in only one quadrant.
        """
        no_cells = np.zeros_like(self.core_cells)
        y, x = np.nonzero(self.core_cells)
        has_moved = dilate_cells(np.any([no_cells, *sample.changed_cells], axis=0))[y, x]
        quadrants = 2 * (y > y.mean()) + (x > x.mean())
        return all(
            has_moved[quadrants == quadrant].mean() >= _MIN_MOVING_QUADRANT_FRACTION
            for quadrant in np.unique(quadrants)
        )


def sample_motion(reader: VideoReader, span: Span, stop_at_ink: bool = False) -> MotionSample:
    """Return where `span` moves. With `stop_at_ink`, decoding ends at the first ink candidate."""
    grid = Grid(*reader.shape)
    previous = None
    changed_cells: list[BoolArray] = []
    ink_candidates: list[BoolArray] = []
    with closing(reader.read_difference_frames(span)) as frames:
        for frame in frames:
            if frame is None:
                return MotionSample(span, changed_cells, ink_candidates, is_complete=False)
            if previous is not None and frame.time > span.start and not frame.is_keyframe:
                _, cells = grid.compare_frames(frame.luma, previous.luma, _MOTION_THRESHOLD_LEVELS)
                changed_cells.append(cells)
                if cells.any():
                    ink_candidates += _find_ink_candidates(frame.luma, previous.luma, cells, grid)
            if ink_candidates and stop_at_ink:
                break
            previous = frame
    return MotionSample(span, changed_cells, ink_candidates, is_complete=bool(changed_cells))


def _find_ink_candidates(
    current: Image, previous: Image, changed_cells: BoolArray, grid: Grid
) -> list[BoolArray]:
    """Return each group of `changed_cells` that a pen may have caused."""
    faint: list[BoolArray] = []
    strong: list[BoolArray] = []
    for box in grid.find_boxes(changed_cells):
        cell_count = np.count_nonzero(changed_cells[grid.to_cell_box(box)])
        if cell_count > _MAX_PEN_CELL_FRACTION * changed_cells.size:
            continue
        difference = cv2.absdiff(current[box], previous[box])
        if np.count_nonzero(difference > _INK_THRESHOLD_LEVELS) >= _MIN_INK_PIXELS:
            candidates = strong if difference.max() > _MIN_STRONG_CHANGE_LEVELS else faint
            candidates.append(grid.select_cells(changed_cells, box))
    # An encoder that sharpens a page causes many faint changes; a highlighter causes one.
    return strong + faint if len(faint) <= _MAX_FAINT_CHANGE_COUNT else strong


def detect_motion_regions(
    reader: VideoReader, span: Span, existing_samples: Sequence[MotionSample], sample_count: int = 6
) -> list[MotionRegion]:
    """Return the regions that move throughout `span`, from at least `sample_count` samples."""
    samples = _collect_samples(reader, span, existing_samples, sample_count)
    moved_cells = [
        np.any(sample.changed_cells, axis=0) for sample in samples if sample.changed_cells
    ]
    if len(moved_cells) < 3:
        return []
    # A pen may be near one position in most samples, but not in the very same cell.
    core_cells = dilate_cells(np.mean(moved_cells, axis=0) >= _MIN_CORE_SAMPLE_FRACTION)
    moved_fraction = np.mean([dilate_cells(cells) for cells in moved_cells], axis=0)
    near_core = dilate_cells(core_cells, round(_MAX_SWAY_FRACTION * core_cells.sum() ** 0.5))
    often_moved = moved_fraction >= _MIN_BORDER_SAMPLE_FRACTION
    region_cells = dilate_cells(often_moved & near_core, _REGION_MARGIN_CELLS)
    # A region this large is one camera feed. Close its static gaps, such as a motionless sleeve.
    if region_cells.mean() >= _LARGE_REGION_FRACTION:
        region_cells = _close_gaps(region_cells, _CLOSING_RADIUS_CELLS)
    while True:  # until no two bounding boxes touch
        boxes = list(_iter_bounding_boxes(region_cells, core_cells))
        expanded = _close_gaps(np.any([region_cells, *boxes], axis=0), _MERGE_RADIUS_CELLS)
        if np.array_equal(expanded, region_cells):
            return [MotionRegion(core_cells & box, box) for box in boxes]
        region_cells = expanded


def _collect_samples(
    reader: VideoReader, span: Span, existing_samples: Sequence[MotionSample], sample_count: int
) -> list[MotionSample]:
    """Return the independent `existing_samples`, plus new ones in `span` up to `sample_count`."""
    samples: list[MotionSample] = []
    for sample in existing_samples:
        if not samples or sample.span.start >= samples[-1].span.end + _MIN_SAMPLE_GAP_SECONDS:
            samples.append(sample)

    def get_distance_to_samples(start: float) -> float:
        return min((abs(start - sample.span.start) for sample in samples), default=0)

    step = max(0.0, span.duration - _SAMPLE_SECONDS) / sample_count
    starts = [span.start + (index + 0.5) * step for index in range(sample_count)]
    farthest_starts = sorted(starts, key=get_distance_to_samples)[len(samples) :]
    for start in sorted(farthest_starts):
        samples.append(sample_motion(reader, Span(start, start + _SAMPLE_SECONDS)))
    return samples


def _close_gaps(cells: BoolArray, radius: int) -> BoolArray:
    """Return the morphological closing of `cells`, which fills gaps of up to twice `radius`."""
    return ~dilate_cells(~dilate_cells(cells, radius), radius)


def _iter_bounding_boxes(cells: BoolArray, core_cells: BoolArray) -> Iterator[BoolArray]:
    """Yield a filled rectangle around each group of `cells` that contains `core_cells`."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8))
    row_count, column_count = cells.shape
    for left, top, width, height, _ in stats[np.unique(labels[core_cells])]:
        y, x = slice(top, top + height), slice(left, left + width)
        if width * height >= _LARGE_REGION_FRACTION * cells.size:
            y, x = _extend_to_borders(y, row_count), _extend_to_borders(x, column_count)
        box = np.zeros_like(cells)
        box[y, x] = True
        yield box


def _extend_to_borders(extent: slice, axis_length: int) -> slice:
    """Extend a large camera's `extent` over each adjacent strip that is too narrow for a slide."""
    min_slide_length = _MIN_SLIDE_FRACTION * axis_length
    start = 0 if extent.start < min_slide_length else extent.start
    stop = axis_length if axis_length - extent.stop < min_slide_length else extent.stop
    return slice(start, stop)
