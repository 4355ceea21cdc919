"""The cell grid over a video frame, and the frame comparisons that the gate's modules share."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, Image, IntArray

KERNEL_3X3 = np.ones((3, 3), np.uint8)
_CELLS_PER_SHORT_SIDE = 68
_STRIP_PIXELS = 130_000
Box = tuple[slice, slice]  # rows and columns


@dataclass(frozen=True)
class Grid:
    """Square cells over a frame of `height` by `width` pixels. Changes are located by cell."""

    height: int
    width: int

    @cached_property
    def cell_size(self) -> int:
        return max(2, round(min(self.height, self.width) / _CELLS_PER_SHORT_SIDE))

    @cached_property
    def shape(self) -> tuple[int, int]:
        return -(-self.height // self.cell_size), -(-self.width // self.cell_size)

    def get_cell_indexes(self, y: IntArray, x: IntArray) -> IntArray:
        """Return the flat index of the cell that contains each pixel (`y`, `x`)."""
        return y // self.cell_size * self.shape[1] + x // self.cell_size

    def find_boxes(self, cells: BoolArray) -> list[Box]:
        """Return a bounding box, in pixels, for each group of neighbouring `cells`."""
        _, _, stats, _ = cv2.connectedComponentsWithStats(dilate_cells(cells).view(np.uint8))
        return [self.to_pixel_box(*rectangle) for rectangle in stats[1:, :4].tolist()]

    def to_pixel_box(self, left: int, top: int, width: int, height: int) -> Box:
        """Convert a rectangle in cells to a box in pixels."""
        size = self.cell_size
        return slice(top * size, (top + height) * size), slice(left * size, (left + width) * size)

    def to_cell_box(self, pixel_box: Box) -> Box:
        size = self.cell_size
        rows, columns = (slice(axis.start // size, axis.stop // size) for axis in pixel_box)
        return rows, columns

    def select_cells(self, cells: BoolArray, pixel_box: Box) -> BoolArray:
        """Return a copy of `cells` that is false outside `pixel_box`."""
        cell_box = self.to_cell_box(pixel_box)
        selected = np.zeros_like(cells)
        selected[cell_box] = cells[cell_box]
        return selected

    def compute_cell_means(self, luma: Image) -> Image:
        """Return the mean of `luma` in each cell, estimated from about four of its rows."""
        sampled_rows = luma[:: max(1, self.cell_size // 4)]
        return cv2.resize(sampled_rows, self.shape[::-1], interpolation=cv2.INTER_AREA)

    def compare_frames(
        self, current: Image, previous: Image, threshold: int
    ) -> tuple[int, BoolArray]:
        """Return the largest absolute difference, and the cells in which it exceeds `threshold`."""
        size = self.cell_size
        max_difference = 0
        changed_cells = np.zeros(self.shape, bool)
        # Most strips are static, and `cv2.norm` detects that without a difference image.
        rows_per_strip = max(1, _STRIP_PIXELS // (size * self.width))
        for row in range(0, len(changed_cells), rows_per_strip):
            strip = slice(row * size, (row + rows_per_strip) * size)
            strip_max = int(cv2.norm(current[strip], previous[strip], cv2.NORM_INF))
            max_difference = max(max_difference, strip_max)
            if strip_max <= threshold:
                continue
            difference = cv2.absdiff(current[strip], previous[strip])
            if missing_rows := -len(difference) % size:
                difference = np.pad(difference, ((0, missing_rows), (0, 0)))
            column_max = difference.reshape(-1, size, self.width).max(axis=1)
            window_max = cv2.dilate(column_max, np.ones((1, size), np.uint8), anchor=(0, 0))
            changed_cells[row : row + rows_per_strip] = window_max[:, ::size] > threshold
        return max_difference, changed_cells


def dilate_cells(cells: BoolArray, radius: int = 1) -> BoolArray:
    return np.asarray(cv2.dilate(cells.view(np.uint8), KERNEL_3X3, iterations=radius) > 0)


def compute_range_excess(luma: Image, reference: Image) -> Image:
    """Return how far each pixel of `luma` is outside the range of its neighbours in `reference`.

    The paper erodes the thresholded difference, which also erases ink one pixel wide. Eroding
    and dilating the levels keeps such ink, and still ignores the coding noise at edges.
    """
    below_min = cv2.subtract(cv2.erode(reference, KERNEL_3X3), luma)
    above_max = cv2.subtract(luma, cv2.dilate(reference, KERNEL_3X3))
    return cv2.max(below_min, above_max)
