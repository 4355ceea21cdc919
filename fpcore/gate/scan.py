"""Computes m(t), n(t) and p(t) for one block of a video stream."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray, find_runs
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.gate.activity import FrameActivity
from fpcore.gate.frame_tracker import LOOKBEHIND_SECONDS, FrameTracker, get_decode_span
from fpcore.gate.grid import Grid
from fpcore.gate.handwriting import compute_ink_areas, has_rejected_stroke
from fpcore.gate.motion_mask import compute_motion_mask
from fpcore.gate.motion_sampling import detect_motion_regions, sample_motion
from fpcore.gate.settings import GateSettings, ScanRequest
from fpcore.media.video import DecodeLevel, FrameHeader, VideoReader, open_video

_MAX_STROKE_GAP_SECONDS = 0.14  # a stroke that crosses older ink briefly changes nothing
_MIN_SCAN_SECONDS = 12.0  # that a motion mask needs
_MOTION_CONTEXT_SECONDS = 7.0  # on each side of a span, for a motion mask
_MIN_SEEK_SECONDS = 4.0  # decoding through a shorter gap is cheaper than seeking


def compute_change_probability(
    max_difference: FloatArray, changed_pixel_count: FloatArray, settings: GateSettings
) -> FloatArray:
    """Return p(t), the probability that each frame shows writing (Tsiaras et al., eq. 5).

    `max_difference` is m(t), the largest difference from the previous frame, from 0 to 255.
    `changed_pixel_count` is n(t).
    """
    difference_term = _apply_saturation(max_difference, settings.difference_scale)
    return difference_term * _apply_saturation(changed_pixel_count, settings.pixel_count_scale)


def _apply_saturation(values: FloatArray, scale: float) -> FloatArray:
    return np.asarray(1 - np.exp(-((values / scale) ** 2)))


@dataclass(frozen=True)
class _ScanResult:
    tracker: FrameTracker | None  # None if no frame could be decoded
    is_empty_by_time: dict[float, bool]  # for every frame: its packet is too small for a change
    max_difference_by_time: dict[float, int]  # for the decoded frames
    motion_mask: BoolArray | None  # None if it is to be computed from the tracked frames


def scan_block(url: str, stream_index: int, block: Span, settings: GateSettings) -> FrameActivity:
    """Return the activity of every frame with `block.start <= time < block.end`."""
    window = Span(max(0.0, min(block.start, block.end - _MIN_SCAN_SECONDS)), block.end)
    start = window.start - LOOKBEHIND_SECONDS
    with open_video(url, stream_index, settings.every_frame, start) as reader:
        result = _track_frames(reader, window, [block], None, settings)
        return _build_activity(result, [block], settings)


def scan_spans(request: ScanRequest) -> list[FrameActivity]:
    """Return the frame activity of those `request.spans` that may contain writing."""
    if not request.spans:
        return []
    settings = request.settings
    start = request.spans[0].start - _MOTION_CONTEXT_SECONDS - LOOKBEHIND_SECONDS
    activities = []
    with open_video(request.url, request.stream_index, settings.every_frame, start) as reader:
        mask_by_span = _find_candidate_spans(reader, request)
        for window in merge_spans(mask_by_span, _MIN_SEEK_SECONDS):
            spans = [span for span in mask_by_span if span.compute_overlap(window) > 0]
            motion_mask = np.any([mask_by_span[span] for span in spans], axis=0)
            result = _track_frames(reader, window, spans, motion_mask, settings)
            if (
                result.tracker is not None
                and has_rejected_stroke(result.tracker.persistent_changes, motion_mask.ravel())
                and overlaps_any(request.moving_spans, window)
            ):
                # The samples may have missed a camera. Rescan with enough context to mask it.
                context_start = max(0.0, window.start - _MOTION_CONTEXT_SECONDS)
                context = Span(context_start, window.end + _MOTION_CONTEXT_SECONDS)
                result = _track_frames(reader, context, spans, None, settings)
            activities.append(_build_activity(result, spans, settings))
    return activities


def _find_candidate_spans(reader: VideoReader, request: ScanRequest) -> dict[Span, BoolArray]:
    """Return the motion mask of each requested span whose sample doesn't rule out writing."""
    has_motion = bool(request.moving_spans)
    samples = [sample_motion(reader, span, stop_at_ink=not has_motion) for span in request.spans]
    layout = []
    if has_motion:
        end = request.block.end
        layout_span = Span(max(0.0, end - request.settings.block_seconds), end)
        layout = detect_motion_regions(reader, layout_span, samples)
    mask_by_span = {}
    for sample in samples:
        motion_mask = np.zeros(Grid(*reader.shape).shape, bool)
        for region in layout:
            if region.is_moving(sample):
                motion_mask |= region.box_cells
        if sample.may_contain_writing(motion_mask):
            mask_by_span[sample.span] = motion_mask
    return mask_by_span


def _track_frames(
    reader: VideoReader,
    window: Span,
    requested_spans: Sequence[Span],
    motion_mask: BoolArray | None,
    settings: GateSettings,
) -> _ScanResult:
    """Decode `window`, in detail around `requested_spans`, and track the unmasked changes."""
    no_cells = np.zeros(Grid(*reader.shape).shape, bool)
    ignored_cells = no_cells if motion_mask is None else motion_mask
    decode_span = get_decode_span(window)
    padded_spans = merge_spans(span.pad(_MAX_STROKE_GAP_SECONDS) for span in requested_spans)
    tracker: FrameTracker | None = None

    def choose_decode_level(time: float) -> DecodeLevel:
        if settings.every_frame:
            return DecodeLevel.ALL
        if not overlaps_any(padded_spans, Span(time, time)):
            return DecodeLevel.MINIMAL
        if tracker is None or time < tracker.full_decode_deadline:
            return DecodeLevel.CHANGES
        return DecodeLevel.PERSISTENT

    is_empty_by_time: dict[float, bool] = {}
    max_difference_by_time: dict[float, int] = {}
    for frame in reader.read_frames(decode_span, choose_decode_level):
        if isinstance(frame, FrameHeader):
            is_empty_by_time[frame.time] = frame.is_empty
        elif tracker is None or frame.time < decode_span.start:
            threshold = settings.difference_threshold
            tracker = FrameTracker(window, requested_spans, frame, ignored_cells, threshold)
            max_difference_by_time[frame.time] = 0
        else:
            max_difference_by_time[frame.time] = tracker.process_frame(frame.time, frame.luma)
    if tracker is not None:
        tracker.end_scene()
    return _ScanResult(tracker, is_empty_by_time, max_difference_by_time, motion_mask)


def _measure_ink(result: _ScanResult) -> dict[float, float]:
    """Return n(t) by frame time, for the frames of `result` that have ink."""
    tracker = result.tracker
    if tracker is None:
        return {}
    windows = tracker.persistent_changes
    if result.motion_mask is None:
        mask_by_second = compute_motion_mask(tracker.changed_cells_by_second)
        seconds = [tracker.get_second_index(window.frames[0].time) for window in windows]
        masks = [mask_by_second[second].ravel() for second in seconds]
    else:
        masks = [result.motion_mask.ravel()] * len(windows)
    return compute_ink_areas(windows, masks, tracker.grid)


def _build_activity(
    result: _ScanResult, requested_spans: Sequence[Span], settings: GateSettings
) -> FrameActivity:
    """Return a row for each frame of `result` in `requested_spans`, decoded or not."""
    max_differences = result.max_difference_by_time
    ink_areas = _measure_ink(result)
    times = np.array(sorted(result.is_empty_by_time | max_differences))
    decoded_times = sorted(max_differences)
    is_decoded = np.isin(times, decoded_times)
    is_empty = np.array([result.is_empty_by_time.get(time, False) for time in times.tolist()], bool)
    # A skipped frame takes the values of the next decoded one, or the final zeros if it is empty.
    values = [(max_differences[time], ink_areas.get(time, 0)) for time in decoded_times] + [(0, 0)]
    value_indexes = np.where(is_empty & ~is_decoded, -1, np.searchsorted(decoded_times, times))
    max_difference, ink_area = np.array(values, np.float32)[value_indexes].T
    probability = compute_change_probability(max_difference, ink_area, settings)
    is_writing = probability > 0.5
    for (_, gap_start), (gap_end, _) in pairwise(find_runs(is_writing)):
        gap_seconds = times[gap_end] - times[gap_start - 1]
        is_writing[gap_start:gap_end] = gap_seconds <= _MAX_STROKE_GAP_SECONDS
    is_requested = np.any(
        [(times >= span.start - 1e-6) & (times < span.end - 1e-6) for span in requested_spans],
        axis=0,
    )
    columns: list[Any] = [times, max_difference, ink_area, probability, is_writing, is_decoded]
    return FrameActivity(*(column[is_requested] for column in columns))
