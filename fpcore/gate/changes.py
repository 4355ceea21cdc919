"""Detects when anything is written, typed or shown.

Every change counts, except coding noise, a caret, a clock and a stationary speaker.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, Image
from fpcore.core.timeline import Span, merge_spans, overlaps_any, subtract_spans
from fpcore.gate.camera_region import (
    CAMERA_CONTEXT_SECONDS,
    TASKBAR_HEIGHT_FRACTION,
    CameraRegionMonitor,
)
from fpcore.gate.grid import Box, Grid, compute_range_excess
from fpcore.gate.motion_sampling import MotionRegion, detect_motion_regions
from fpcore.gate.settings import ScanRequest
from fpcore.media.container import MAX_FRAME_SECONDS
from fpcore.media.video import DecodeLevel, FrameHeader, LumaFrame, VideoReader, open_video

_LAYOUT_MARGIN_SECONDS = 180.0  # around a block; a camera is on for most of that time
_LAYOUT_SAMPLE_COUNT = 9
_MAX_EVENT_GAP_SECONDS = 0.5  # between two changes of one event, such as the steps of a slow fade
_MIN_SEEK_SECONDS = 2.5  # decoding through a shorter gap is cheaper than seeking
_TINT_THRESHOLD_LEVELS = 6  # for the change of a cell's mean
_TINT_KERNEL = np.ones((2, 3), np.uint8)  # the smallest block of cells that counts as tinted
_MIN_CHANGED_PIXELS = 3
_MIN_DIRECTION_FRACTION = 0.9  # of a region's pixels

# A tick is one blink of a caret, or one update of a clock.
_MAX_TICK_INTERVAL_SECONDS = 1.7
_MIN_TICK_SERIES_SECONDS = 0.9
_MAX_TICK_HEIGHT_FRACTION = 0.08  # of the frame's height: one line of text
_MAX_TICK_WIDTH_FRACTION = 0.2  # also of the frame's height: a clock
_EDGE_TOLERANCE_FRACTION = 0.2  # of a region's width


@dataclass(frozen=True)
class _ChangedRegion:
    """A rectangle of the frame, in pixels, that changed during `span`."""

    span: Span
    left: int
    top: int
    right: int
    bottom: int
    direction: int  # 1 if it became brighter, -1 if darker, 0 if both

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def has_same_right_edge(self, other: _ChangedRegion) -> bool:
        """Return whether `other` ends at the same position on the same line.

        A caret and a clock's last digit keep their position, whereas typing advances.
        """
        is_same_line = self.top < other.bottom and other.top < self.bottom
        tolerance = 1 + _EDGE_TOLERANCE_FRACTION * min(self.width, other.width, self.height)
        return is_same_line and abs(self.right - other.right) <= tolerance


def scan_changes(request: ScanRequest) -> list[Span]:
    """Return the spans of `request.spans` during which the content changes."""
    if not request.spans:
        return []
    layout_span = request.block.pad(_LAYOUT_MARGIN_SECONDS).intersect(Span(0, request.duration))
    if request.moving_spans:
        start = layout_span.start
    else:
        start = request.spans[0].start - CAMERA_CONTEXT_SECONDS
    every_frame = request.settings.every_frame
    with open_video(request.url, request.stream_index, every_frame, start) as reader:
        layout = []
        if request.moving_spans:
            layout = detect_motion_regions(reader, layout_span, [], _LAYOUT_SAMPLE_COUNT)
        grid = Grid(*reader.shape)
        if all(CameraRegionMonitor(region, grid).is_inset for region in layout):
            context_seconds = 2 * _MAX_TICK_INTERVAL_SECONDS
        else:
            context_seconds = CAMERA_CONTEXT_SECONDS
        windows = merge_spans(
            (span.pad(context_seconds) for span in request.spans), _MIN_SEEK_SECONDS
        )
        changes = [
            span for window in windows for span in _scan_window(reader, window, layout, request)
        ]
    return subtract_spans(
        merge_spans(changes, _MAX_EVENT_GAP_SECONDS), subtract_spans(windows, request.spans)
    )


def _scan_window(
    reader: VideoReader, window: Span, layout: Sequence[MotionRegion], request: ScanRequest
) -> list[Span]:
    """Return the span of each change in `window`, which is some requested spans with context."""

    def choose_decode_level(time: float) -> DecodeLevel:
        if request.settings.every_frame:
            return DecodeLevel.ALL
        return (
            DecodeLevel.PERSISTENT
            if overlaps_any(request.spans, Span(time, time))
            else DecodeLevel.MINIMAL
        )

    grid = Grid(*reader.shape)
    cameras = [CameraRegionMonitor(region, grid) for region in layout]
    camera_by_region: dict[_ChangedRegion, CameraRegionMonitor | None] = {}
    reference: _ReferenceFrame | None = None
    previous: LumaFrame | None = None
    undecoded_times: list[float] = []
    padded_spans = merge_spans(
        span.pad(_MAX_EVENT_GAP_SECONDS)
        for span in request.spans
        if span.compute_overlap(window) > 0
    )
    has_requested_change = False
    for frame in reader.read_frames(Span(max(0.0, window.start), window.end), choose_decode_level):
        if isinstance(frame, FrameHeader):
            undecoded_times.append(frame.time)
            continue
        # A skipped frame may have been the first to show the change.
        earliest_time = min([frame.time, *undecoded_times])
        undecoded_times = [time for time in undecoded_times if time > frame.time]
        if previous is not None and frame.time > window.start:
            if reference is None:
                threshold = request.settings.difference_threshold
                reference = _ReferenceFrame(previous.luma, grid, threshold)
            span = Span(max(previous.time, earliest_time - MAX_FRAME_SECONDS), frame.time)
            is_requested = overlaps_any(padded_spans, span)
            # The context is needed only for ticks and camera samples, and a camera has no ticks.
            ignored_boxes = [] if is_requested else [camera.box for camera in cameras]
            for region, cells in reference.detect_changes(frame, span, ignored_boxes):
                covering = (camera for camera in cameras if camera.cells[cells].mean() >= 0.5)
                camera_by_region[region] = next(covering, None)
                has_requested_change |= is_requested
            if frame.time > padded_spans[-1].end and not has_requested_change:
                break
            for camera in cameras:
                camera.process_frame(frame.time, frame.luma)
        previous = frame
    active_spans = {camera: merge_spans(camera.active_spans) for camera in cameras}
    regions = [
        region
        for region, camera in camera_by_region.items()
        if camera is None or overlaps_any(active_spans[camera], region.span)
    ]
    return [region.span.intersect(window) for region in _remove_ticks(regions, grid)]


class _ReferenceFrame:
    """Each region of the frame as it was when it last changed, so that slow changes accumulate."""

    def __init__(self, luma: Image, grid: Grid, threshold: int) -> None:
        self._luma = luma.copy()
        self._grid = grid
        self._threshold = threshold
        self._cell_means = grid.compute_cell_means(luma)
        self._stale_boxes: Sequence[Box] = []  # where `_cell_means` is older than `_luma`

    def detect_changes(
        self, frame: LumaFrame, span: Span, ignored_boxes: Sequence[Box]
    ) -> Iterator[tuple[_ChangedRegion, BoolArray]]:
        """Yield each region of `frame` that differs by more than coding noise, with its cells.

        The reference is updated in those regions and in `ignored_boxes`.
        """
        grid, luma = self._grid, frame.luma
        # A keyframe re-encodes the whole frame, which changes every edge slightly.
        noise_factor = 2 if frame.is_keyframe else 1
        if ignored_boxes:
            self._stale_boxes = ignored_boxes
        for box in ignored_boxes:
            self._luma[box] = luma[box]
        max_difference, changed_cells = grid.compare_frames(luma, self._luma, self._threshold)
        if max_difference <= _TINT_THRESHOLD_LEVELS:
            return
        cell_means = grid.compute_cell_means(luma)
        for cell_box in map(grid.to_cell_box, self._stale_boxes):
            self._cell_means[cell_box] = cell_means[cell_box]
        self._stale_boxes = []

        for box in grid.find_boxes(changed_cells):
            if region := self._compare_box(luma, box, span, noise_factor):
                self._update_box(box, luma, cell_means)
                yield region, grid.select_cells(changed_cells, box)

        mean_difference = cv2.absdiff(cell_means, self._cell_means)
        is_shifted = mean_difference > noise_factor * _TINT_THRESHOLD_LEVELS
        is_tinted = cv2.morphologyEx(is_shifted.view(np.uint8), cv2.MORPH_OPEN, _TINT_KERNEL) > 0
        if is_tinted.any():
            for box in grid.find_boxes(is_tinted):
                y, x = box
                direction = _get_direction(cell_means[is_tinted], self._cell_means[is_tinted])
                region = _ChangedRegion(span, x.start, y.start, x.stop, y.stop, direction)
                self._update_box(box, luma, cell_means)
                yield region, grid.select_cells(is_tinted, box)

        if frame.is_keyframe:
            self._luma[:] = luma
            self._cell_means = cell_means

    def _compare_box(
        self, luma: Image, box: Box, span: Span, noise_factor: int
    ) -> _ChangedRegion | None:
        """Return the bounds of the changed pixels in `box`, or None if there are too few."""
        current, stored = luma[box], self._luma[box]
        excess = cv2.max(
            compute_range_excess(current, stored), compute_range_excess(stored, current)
        )
        is_changed = excess > noise_factor * self._threshold
        if np.count_nonzero(is_changed) < noise_factor * _MIN_CHANGED_PIXELS:
            return None
        left, top, width, height = cv2.boundingRect(is_changed.view(np.uint8))
        left += box[1].start
        top += box[0].start
        direction = _get_direction(current[is_changed], stored[is_changed])
        return _ChangedRegion(span, left, top, left + width, top + height, direction)

    def _update_box(self, box: Box, luma: Image, cell_means: Image) -> None:
        cell_box = self._grid.to_cell_box(box)
        self._cell_means[cell_box] = cell_means[cell_box]
        self._luma[box] = luma[box]


def _get_direction(current: Image, previous: Image) -> int:
    """Return 1 if nearly all of `current` is brighter than `previous`, -1 if darker, else 0."""
    brighter_fraction = np.mean(current > previous)
    if brighter_fraction > _MIN_DIRECTION_FRACTION:
        return 1
    return -1 if brighter_fraction < 1 - _MIN_DIRECTION_FRACTION else 0


def _remove_ticks(regions: Sequence[_ChangedRegion], grid: Grid) -> list[_ChangedRegion]:
    """Return `regions` without the blinks of a caret and the updates of a clock."""
    ticks: set[_ChangedRegion] = set()
    taskbar_height = TASKBAR_HEIGHT_FRACTION * grid.height
    times = [region.span.end for region in regions]
    for first, *rest in _group_by_position(regions, grid):
        time = first.span.end
        is_periodic = len(rest) >= 2 and rest[-1].span.end - time >= _MIN_TICK_SERIES_SECONDS
        is_fade = first.direction != 0 and all(r.direction == first.direction for r in rest)
        if is_periodic and not is_fade:
            ticks.update(rest)
            # A typed letter ends where the caret then blinks, but is wider.
            if first.width <= np.median([region.width for region in rest]) + 1:
                ticks.add(first)
        elif first.bottom <= taskbar_height or first.top >= grid.height - taskbar_height:
            start_index = bisect_left(times, time - _MAX_TICK_INTERVAL_SECONDS)
            end_index = bisect_right(times, time + _MAX_TICK_INTERVAL_SECONDS)
            if end_index - start_index == 1:  # an isolated update: a clock that shows only minutes
                ticks.add(first)
    return [region for region in regions if region not in ticks]


def _group_by_position(regions: Sequence[_ChangedRegion], grid: Grid) -> list[list[_ChangedRegion]]:
    """Group the tick-sized `regions` into series that repeat at one position."""
    closed_series: list[list[_ChangedRegion]] = []
    open_series: list[list[_ChangedRegion]] = []
    for region in regions:
        if (
            region.height > _MAX_TICK_HEIGHT_FRACTION * grid.height
            or region.width > _MAX_TICK_WIDTH_FRACTION * grid.height
        ):
            continue
        cutoff_time = region.span.end - _MAX_TICK_INTERVAL_SECONDS
        closed_series += [series for series in open_series if series[-1].span.end < cutoff_time]
        open_series = [series for series in open_series if series[-1].span.end >= cutoff_time]
        for series in open_series:
            if series[0].has_same_right_edge(region):
                series.append(region)
                break
        else:
            open_series.append([region])
    return closed_series + open_series
