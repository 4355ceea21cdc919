"""Tracks changes frame by frame, with little more than a second of video in memory."""

from bisect import bisect_right
from collections.abc import Sequence
from math import ceil, floor, inf

import numpy as np

from fpcore.core.arrays import BoolArray, Image
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.gate.grid import Grid, dilate_cells
from fpcore.gate.persistent_changes import PersistentChanges, TrackedFrame, find_persistent_changes
from fpcore.media.video import LumaFrame

_WINDOW_SECONDS = 0.25  # the frames of one window are analyzed together
# A change must still be present at both of these delays after its window.
_SETTLE_DELAY_SECONDS = 0.35
_CONFIRM_DELAY_SECONDS = 0.8
_MIN_IDLE_SECONDS = 3.0  # a change in a cell that was static this long is an onset
_FULL_DECODE_SECONDS = 0.6  # every frame is decoded for this long after an onset
_SCENE_CUT_CELL_FRACTION = 0.01  # onsets in more cells than this indicate a new slide
_CAMERA_HISTORY_SECONDS = 10
_MIN_CAMERA_ACTIVE_SECONDS = 5
_CAMERA_MARGIN_CELLS = 6
LOOKBEHIND_SECONDS = 3 * _WINDOW_SECONDS


def get_decode_span(span: Span) -> Span:
    """Return the span of the frames that are needed to analyze those in `span`."""
    start = floor(span.start / _WINDOW_SECONDS) * _WINDOW_SECONDS
    end = ceil(span.end / _WINDOW_SECONDS) * _WINDOW_SECONDS
    return Span(start - 2 * _WINDOW_SECONDS, end + _CONFIRM_DELAY_SECONDS)


class FrameTracker:
    """Collects the changed cells of each second of `span`, and the persistent changes.

    `persistent_changes` has one entry for each window that changes within `requested_spans`.
    """

    def __init__(
        self,
        span: Span,
        requested_spans: Sequence[Span],
        first_frame: LumaFrame,
        ignored_cells: BoolArray,
        threshold: int,
    ) -> None:
        self.grid = Grid(*first_frame.luma.shape)
        self.persistent_changes: list[PersistentChanges] = []
        self.changed_cells_by_second = np.zeros((floor(span.duration) + 1, *self.grid.shape), bool)
        self.full_decode_deadline = -inf
        self._span = span
        self._threshold = threshold
        self._tracked_cells = ~ignored_cells
        # The end of a stroke can be recognized only together with the preceding window.
        self._requested_spans = merge_spans(
            Span(requested.start - _WINDOW_SECONDS, requested.end) for requested in requested_spans
        )
        self._last_change_times = np.full(self.grid.shape, -inf)
        no_cells = np.zeros(self.grid.shape, bool)
        # Only frames with a change are buffered; each represents the static frames after it.
        self._scene_frames = [TrackedFrame(first_frame.time, first_frame.luma, no_cells)]
        self._analyzed_count = 1
        self._camera_second = -1
        self._camera_cells: BoolArray = no_cells

    def get_second_index(self, time: float) -> int:
        """Return the index of `time` in `changed_cells_by_second`, clamped to its range."""
        return min(max(0, floor(time - self._span.start)), len(self.changed_cells_by_second) - 1)

    def process_frame(self, time: float, luma: Image) -> int:
        """Add the next frame, and return m(t), the maximum of the difference image (eq. 4)."""
        self._analyze_windows(max_start=time - _WINDOW_SECONDS - _CONFIRM_DELAY_SECONDS)
        max_difference, changed_cells = self.grid.compare_frames(
            luma, self._scene_frames[-1].luma, self._threshold
        )
        changed_cells = changed_cells & self._tracked_cells
        if not changed_cells.any():
            return max_difference
        second = self.get_second_index(time)
        onset_cells = changed_cells & (self._last_change_times < time - _MIN_IDLE_SECONDS)
        onset_count = np.count_nonzero(onset_cells)
        if onset_count and (onset_cells & ~self._estimate_camera_cells(second)).any():
            self.full_decode_deadline = time + _FULL_DECODE_SECONDS
        # Without the copy, `luma` would pin the decoder's frame, whose pool never shrinks.
        frame = TrackedFrame(time, luma.copy(), changed_cells)
        if onset_count > _SCENE_CUT_CELL_FRACTION * changed_cells.size:
            # Ink needn't outlast its slide, so nothing is compared across this frame.
            self.end_scene()
            self._scene_frames.append(frame)
            self.end_scene()
        else:
            self._scene_frames.append(frame)
            self.changed_cells_by_second[second] |= changed_cells
        self._last_change_times[changed_cells] = time
        return max_difference

    def end_scene(self) -> None:
        """Analyze all buffered frames, and keep only the last."""
        self._analyze_windows(max_start=inf)
        self._scene_frames = self._scene_frames[-1:]
        self._analyzed_count = 1

    def _estimate_camera_cells(self, second: int) -> BoolArray:
        """Return a rough camera mask from the seconds before `second`. It only saves decoding."""
        if self._camera_second != second:
            recent = self.changed_cells_by_second[max(0, second - _CAMERA_HISTORY_SECONDS) : second]
            is_active = recent.sum(axis=0, dtype=np.uint8) >= _MIN_CAMERA_ACTIVE_SECONDS
            self._camera_second = second
            self._camera_cells = dilate_cells(is_active, _CAMERA_MARGIN_CELLS)
        return self._camera_cells

    def _find_frame_index(self, time: float) -> int:
        """Return the index of the buffered frame that is displayed at `time`."""
        return max(0, bisect_right(self._scene_frames, time, key=lambda frame: frame.time) - 1)

    def _analyze_windows(self, max_start: float) -> None:
        """Analyze the pending windows that start by `max_start`, and release their old frames."""
        frames = self._scene_frames
        while self._analyzed_count < len(frames):
            first = self._analyzed_count
            start = floor(frames[first].time / _WINDOW_SECONDS) * _WINDOW_SECONDS
            if start > max_start:
                return
            end = start + _WINDOW_SECONDS
            last = max(self._find_frame_index(end - 1e-6), first)
            baseline = min(self._find_frame_index(start - _WINDOW_SECONDS), first - 1)
            settled = max(self._find_frame_index(end + _SETTLE_DELAY_SECONDS), last)
            confirming = max(self._find_frame_index(end + _CONFIRM_DELAY_SECONDS), last)
            if overlaps_any(self._requested_spans, Span(start, end)):
                changes = find_persistent_changes(
                    frames[baseline : settled + 1],
                    range(first - baseline, last + 1 - baseline),
                    frames[confirming].luma,
                    self.grid,
                    self._threshold,
                )
                self.persistent_changes.append(changes)
            del frames[:baseline]
            self._analyzed_count = last + 1 - baseline
