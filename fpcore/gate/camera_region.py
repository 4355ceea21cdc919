"""Detects when a continuously moving region shows more than a speaker who sits or sways."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, Image
from fpcore.core.timeline import Span
from fpcore.gate.grid import Grid
from fpcore.gate.motion_sampling import MotionRegion

CAMERA_CONTEXT_SECONDS = 7.0  # of video before and after a time, needed to classify it
TASKBAR_HEIGHT_FRACTION = 0.05  # or a menu bar's
_MAX_CLOCK_AREA_FRACTION = 0.03  # a running timecode
_MAX_INSET_AREA_FRACTION = 0.12  # a webcam
_MAX_INSET_MARGIN_FRACTION = 0.1  # of the frame's height or width
_MAX_UNIFORM_FRACTION = 0.6  # of a camera's pixels that have the same level
_CELL_CHANGE_LEVELS = 25
_MAX_SWAY_CELL_FRACTION = 0.5  # of the cells, that swaying changes by _CELL_CHANGE_LEVELS
_BOARD_HEIGHT_PIXELS = 540  # the frame height at which lines on a board are detected
_LINE_KERNEL = np.ones((7, 7), np.uint8)
_SWAY_KERNEL = np.ones((11, 11), np.uint8)
_MAX_PLAIN_GRADIENT_LEVELS = 18  # the local range of an empty board
_MIN_LINE_CONTRAST_LEVELS = 25
_MIN_LINE_PIXELS = 15
_STABLE_SAMPLE_COUNT = 3  # before a new line, and again after it
_TRANSITION_SAMPLE_COUNT = 2  # between those two groups
_MAX_OCCLUSION_SECONDS = 1.0  # for which a hand may cover what it has written


class _RegionSample(NamedTuple):
    time: float
    cell_means: Image
    is_line: BoolArray
    is_plain: BoolArray  # no edge lies within the distance that a speaker sways


class CameraRegionMonitor:
    """Samples `region` once a second, and collects `active_spans`.

    In those spans the region shows more than a stationary speaker.
    """

    def __init__(self, region: MotionRegion, grid: Grid) -> None:
        self.cells = region.box_cells
        self.active_spans: list[Span] = []
        self._core_cells = region.core_cells
        self._grid = grid
        left, top, width, height = cv2.boundingRect(self.cells.view(np.uint8))
        self.box = grid.to_pixel_box(left, top, width, height)
        row_count, column_count = grid.shape
        vertical_margin = min(top, row_count - top - height) / row_count
        horizontal_margin = min(left, column_count - left - width) / column_count
        area_fraction = self.cells.mean()
        self._is_clock = (
            area_fraction <= _MAX_CLOCK_AREA_FRACTION
            and vertical_margin <= TASKBAR_HEIGHT_FRACTION / 2
            and height <= 3 * TASKBAR_HEIGHT_FRACTION * row_count
        )
        is_at_border = min(vertical_margin, horizontal_margin) <= _MAX_INSET_MARGIN_FRACTION
        max_area_fraction = _MAX_INSET_AREA_FRACTION if is_at_border else _MAX_CLOCK_AREA_FRACTION
        self.is_inset = area_fraction <= max_area_fraction
        self._samples: deque[_RegionSample] = deque(
            maxlen=2 * _STABLE_SAMPLE_COUNT + _TRANSITION_SAMPLE_COUNT
        )
        self._last_sample_time = -np.inf

    def process_frame(self, time: float, luma: Image) -> None:
        if time < self._last_sample_time + 1 or self._is_clock:
            return
        self._last_sample_time = time
        if self._is_computer_graphics(luma):
            self.active_spans.append(Span(time - 1, time + 1))
        if self.is_inset:
            return
        sample = self._create_sample(time, luma[self.box])
        self._samples.append(sample)
        samples = list(self._samples)
        earlier = samples[max(0, len(samples) - 3)]
        is_changed = cv2.absdiff(sample.cell_means, earlier.cell_means) > _CELL_CHANGE_LEVELS
        if np.mean(is_changed) > _MAX_SWAY_CELL_FRACTION:
            self.active_spans.append(Span(earlier.time, time))
        if len(samples) >= 2 * _STABLE_SAMPLE_COUNT:
            before, after = samples[:_STABLE_SAMPLE_COUNT], samples[-_STABLE_SAMPLE_COUNT:]
            if _has_new_line(before, after) or _has_new_line(after, before):
                start = before[1].time - _MAX_OCCLUSION_SECONDS
                self.active_spans.append(Span(start, after[0].time))

    def _create_sample(self, time: float, region_luma: Image) -> _RegionSample:
        cell_scale = 1 / self._grid.cell_size
        cell_means = cv2.resize(region_luma, None, None, cell_scale, cell_scale, cv2.INTER_AREA)
        board_scale = min(1, _BOARD_HEIGHT_PIXELS / self._grid.height)
        board = cv2.resize(region_luma, None, None, board_scale, board_scale, cv2.INTER_AREA)
        bright_lines, dark_lines, gradient = (
            cv2.morphologyEx(board, operation, _LINE_KERNEL)
            for operation in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT, cv2.MORPH_GRADIENT)
        )
        is_line = cv2.max(bright_lines, dark_lines) > _MIN_LINE_CONTRAST_LEVELS
        is_plain = cv2.dilate(gradient, _SWAY_KERNEL) < _MAX_PLAIN_GRADIENT_LEVELS
        return _RegionSample(time, cell_means, is_line, is_plain)

    def _is_computer_graphics(self, luma: Image) -> bool:
        """Return whether the region has a uniform background, as slides do and cameras never do."""
        step = max(1, self._grid.cell_size // 4)
        y, x = np.mgrid[0 : self._grid.height : step, 0 : self._grid.width : step]
        levels = luma[::step, ::step][self._core_cells.ravel()[self._grid.get_cell_indexes(y, x)]]
        mode_count = np.convolve(np.bincount(levels), [1, 1, 1]).max()
        return bool(mode_count > _MAX_UNIFORM_FRACTION * len(levels))


def _has_new_line(before: Sequence[_RegionSample], after: Sequence[_RegionSample]) -> bool:
    """Return whether all samples `after` have a thin line where most samples `before` are plain."""
    plain_counts = np.sum([sample.is_plain for sample in before], axis=0, dtype=np.uint8)
    is_line = np.all([sample.is_line for sample in after], axis=0)
    return bool(np.count_nonzero((plain_counts > len(before) / 2) & is_line) >= _MIN_LINE_PIXELS)
