"""Time spans, and the map from source time to output time. All times are in seconds."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from math import ceil, inf
from typing import NamedTuple

MIN_VISIBLE_SECONDS = (
    0.05  # a frame that stays visible for longer after a cut belongs to the kept content
)
MIN_CUE_OVERLAP_SECONDS = (
    0.02  # a caption cue that overlaps a cut by less has no word inside the cut
)
_MAX_JOIN_GAP_SECONDS = 0.04  # cuts at most this far apart form a single join in the video
# In moving video, the frames of a short cut are displayed within this distance of the join.
_MIN_MOTION_MARGIN_SECONDS = 0.02


@dataclass(frozen=True, order=True)
class Span:
    start: float
    end: float

    @property
    def duration(self) -> float:
        return self.end - self.start

    def compute_overlap(self, other: Span) -> float:
        """Return the seconds shared with `other`, or the negated gap if the spans are disjoint."""
        return min(self.end, other.end) - max(self.start, other.start)

    def pad(self, margin: float) -> Span:
        return Span(self.start - margin, self.end + margin)

    def shift(self, seconds: float) -> Span:
        return Span(self.start + seconds, self.end + seconds)

    def intersect(self, bounds: Span) -> Span:
        """Return the part inside `bounds`. Its duration is negative if the spans are disjoint."""
        return Span(max(self.start, bounds.start), min(self.end, bounds.end))


@dataclass(frozen=True)
class ClockMapping:
    """The linear mapping between the clock of a lecture's main file and that of a view."""

    offset: float = 0.0  # seconds by which the view starts after the main file
    drift: float = 0.0  # relative excess speed of the view's clock; 1e-4 is 100 ppm
    is_heard: bool = False  # True if estimated from the audio of both files, False if assumed

    def to_view_time(self, main_time: float) -> float:
        return (main_time - self.offset) * (1 + self.drift)

    def to_main_time(self, view_time: float) -> float:
        return view_time / (1 + self.drift) + self.offset

    def to_view_span(self, main_span: Span) -> Span:
        return Span(self.to_view_time(main_span.start), self.to_view_time(main_span.end))

    def to_main_span(self, view_span: Span) -> Span:
        return Span(self.to_main_time(view_span.start), self.to_main_time(view_span.end))


def merge_spans(spans: Iterable[Span], max_gap_seconds: float = 0.0) -> list[Span]:
    """Return the sorted union of `spans`, joining those at most `max_gap_seconds` apart."""
    union: list[Span] = []
    for span in sorted(spans):
        if union and span.start <= union[-1].end + max_gap_seconds:
            union[-1] = Span(union[-1].start, max(union[-1].end, span.end))
        else:
            union.append(span)
    return union


def overlaps_any(union: Sequence[Span], span: Span) -> bool:
    """Return whether `span` overlaps any span of `union`, which must be sorted and disjoint."""
    index = bisect_right(union, span.start, key=lambda other: other.end)
    return index < len(union) and union[index].start < span.end


def subtract_spans(spans: Iterable[Span], excluded: Iterable[Span]) -> list[Span]:
    """Return the sorted parts of `spans` that lie outside `excluded`."""
    remaining = []
    gaps = merge_spans(excluded)
    for span in merge_spans(spans):
        start = span.start
        index = bisect_right(gaps, span.start, key=lambda gap: gap.end)
        while index < len(gaps) and gaps[index].start < span.end:
            remaining.append(Span(start, gaps[index].start))
            start = gaps[index].end
            index += 1
        remaining.append(Span(start, span.end))
    return [span for span in remaining if span.duration > 0]


def sum_durations(spans: Iterable[Span]) -> float:
    return sum(span.duration for span in spans)


def split_duration(duration: float, chunk_seconds: float) -> list[Span]:
    """Split `duration` into spans of `chunk_seconds` from zero. The last one may be shorter."""
    chunk_count = max(1, ceil(duration / chunk_seconds))
    return [
        Span(index * chunk_seconds, min((index + 1) * chunk_seconds, duration))
        for index in range(chunk_count)
    ]


class _Knot(NamedTuple):
    """A breakpoint of the piecewise linear function from source time to removed seconds."""

    time: float
    removed: float


class _RemovalCurve:
    """The seconds removed up to each source time, interpolated linearly between `knots`."""

    def __init__(self, knots: Sequence[_Knot]) -> None:
        self.knots = knots
        self._times = [knot.time for knot in knots]

    def get_removed_seconds(self, time: float) -> float:
        # Called for every packet, where np.interp on a scalar is several times slower.
        index = bisect_right(self._times, time)
        if index == 0:
            return 0.0
        start, start_removed = self.knots[index - 1]
        if index == len(self.knots):
            return start_removed
        end, end_removed = self.knots[index]
        return start_removed + (end_removed - start_removed) * (time - start) / (end - start)


class TimeMap:
    """Maps each source time to its output time after `cuts` are removed.

    `map_audio_time` jumps over each cut. `map_video_time` equals it away from the joins, but skips
    no frame: it runs at double speed from half a cut's duration before the cut to half a duration
    after it. Through a cut that overlaps `motion_spans` it runs faster, at up to `max_speed`. Over
    a cut that overlaps `dropped_spans` it jumps as the audio does.
    """

    def __init__(
        self,
        cuts: Iterable[Span],
        duration: float,
        motion_spans: Sequence[Span] = (),
        dropped_spans: Sequence[Span] = (),
        max_speed: float = inf,
    ) -> None:
        self.duration = duration
        self._motion_spans = merge_spans(motion_spans)
        self._dropped_spans = merge_spans(dropped_spans)
        self._max_speed = max_speed
        bounds = Span(0.0, duration)
        self.cuts = [
            cut for cut in merge_spans(cut.intersect(bounds) for cut in cuts) if cut.duration > 0
        ]

        self.removed_seconds = 0.0
        audio_knots = []
        for cut in self.cuts:
            audio_knots.append(_Knot(cut.start, self.removed_seconds))
            self.removed_seconds += cut.duration
            audio_knots.append(_Knot(cut.end, self.removed_seconds))
        self._audio_curve = _RemovalCurve(audio_knots)

        joins = merge_spans(self.cuts, _MAX_JOIN_GAP_SECONDS)
        dropped_joins = [join for join in joins if overlaps_any(self._dropped_spans, join)]
        # The source spans of which the output must show no frame.
        self.hidden_spans = merge_spans(self._dropped_spans + dropped_joins)
        self._video_curve = _RemovalCurve(self._compute_video_knots(joins))

    def _compute_video_knots(self, joins: Sequence[Span]) -> list[_Knot]:
        """Return two knots per join: the ends of its speed-up window. Windows never overlap."""
        midpoints = [(previous.end + join.start) / 2 for previous, join in pairwise(joins)]
        limits = pairwise([0.0, *midpoints, self.duration])
        knots = []
        for join, (min_start, max_end) in zip(joins, limits, strict=False):
            window = self._get_speedup_window(join).intersect(Span(min_start, max_end))
            knots += [
                _Knot(time, time - self.map_audio_time(time)) for time in (window.start, window.end)
            ]
        return knots

    def _get_speedup_window(self, join: Span) -> Span:
        if overlaps_any(self._dropped_spans, join):
            return join
        if overlaps_any(self._motion_spans, join):
            margin = join.duration / 2 / (self._max_speed - 1)
            return join.pad(max(_MIN_MOTION_MARGIN_SECONDS, margin))
        return join.pad(join.duration / 2)

    @property
    def kept_spans(self) -> list[Span]:
        return subtract_spans([Span(0.0, self.duration)], self.cuts)

    @property
    def output_duration(self) -> float:
        return self.duration - self.removed_seconds

    @property
    def has_motion(self) -> bool:
        return any(overlaps_any(self._motion_spans, cut) for cut in self.cuts)

    @property
    def peak_video_speed(self) -> float:
        """The highest ratio of source time to output time in the video, excluding jumps."""
        speeds = []
        for start, end in pairwise(self._video_curve.knots):
            source_seconds = end.time - start.time
            output_seconds = source_seconds - (end.removed - start.removed)
            if output_seconds > 1e-9:
                speeds.append(source_seconds / output_seconds)
        return max(speeds, default=1.0)

    def map_audio_time(self, source_time: float) -> float:
        return source_time - self._audio_curve.get_removed_seconds(source_time)

    def map_video_time(self, source_time: float) -> float:
        return source_time - self._video_curve.get_removed_seconds(source_time)

    def get_source_time(self, output_time: float) -> float:
        """Return the source time of the audio that plays at `output_time`."""
        cut_count = bisect_right(
            self.cuts, output_time, key=lambda cut: self.map_audio_time(cut.start)
        )
        if cut_count == 0:
            return output_time
        return output_time + self._audio_curve.knots[2 * cut_count - 1].removed

    def with_speed_limit(self, max_speed: float, lead_seconds: float) -> TimeMap:
        """Return a copy whose video never runs more than `max_speed` times as fast as the source.

        The video also runs `lead_seconds` ahead just after each join; see `_add_video_lead`.
        """
        limited = TimeMap(
            self.cuts, self.duration, self._motion_spans, self._dropped_spans, max_speed
        )
        knots = limited._add_video_lead(lead_seconds)
        limited._video_curve = _RemovalCurve(_limit_speed(knots, max_speed, self.duration))
        return limited

    def _add_video_lead(self, lead_seconds: float) -> list[_Knot]:
        """Return video knots that leave each join `lead_seconds` early, then run at half speed.

        A transcoder drops frames only once it is two frames behind. Without the lead it would stay
        behind permanently.
        """
        windows = list(batched(self._video_curve.knots, 2, strict=True))
        next_starts = [start.time for start, _ in windows[1:]] + [self.duration]
        knots = []
        for (start, end), next_start in zip(windows, next_starts, strict=False):
            knots.append(start)
            is_jump = overlaps_any(self._dropped_spans, Span(start.time, end.time))
            if next_start - end.time > 2 * lead_seconds and not is_jump:
                knots.append(_Knot(end.time + lead_seconds, end.removed + lead_seconds))
                knots.append(_Knot(end.time + 2 * lead_seconds, end.removed))
            else:
                knots.append(end)
        return knots

    def quantize_cuts(self, step_seconds: float) -> TimeMap:
        """Return a map in which each cut's duration is a multiple of `step_seconds`.

        Each cut compensates for the rounding error of the previous ones, so captions and views stay
        aligned with this map for any number of cuts.
        """
        quantized: list[Span] = []
        rounding_error = 0.0
        max_ends = [cut.start - step_seconds for cut in self.cuts[1:]] + [self.duration]
        for cut, max_end in zip(self.cuts, max_ends, strict=False):
            min_start = quantized[-1].end + step_seconds / 2 if quantized else 0.0
            bounds = Span(min_start, max(max_end, cut.end))
            step_count = min(
                round((cut.duration + rounding_error) / step_seconds),
                ceil(cut.duration / step_seconds - 1e-6),
                int(bounds.duration / step_seconds + 1e-6),
            )
            cut_seconds = step_count * step_seconds
            rounding_error += cut.duration - max(0.0, cut_seconds)
            if cut_seconds <= 0:
                continue
            # At either end of the recording, the uncut remainder stays adjacent to the speech.
            if cut.start == 0:
                start = cut.start
            elif cut.end == self.duration:
                start = cut.start + (cut.duration - cut_seconds)
            else:
                start = cut.start + (cut.duration - cut_seconds) / 2
            start = max(bounds.start, min(start, bounds.end - cut_seconds))
            quantized.append(Span(start, start + cut_seconds))
        return TimeMap(quantized, self.duration, self._motion_spans, self._dropped_spans)


def _limit_speed(targets: Sequence[_Knot], max_speed: float, duration: float) -> list[_Knot]:
    """Return knots that follow `targets` at no more than `max_speed`.

    Where a cut's window is too short for that speed, the video lags and then catches up.
    """
    if not targets:
        return []
    max_slope = 1 - 1 / max_speed
    knots = [targets[0]]
    final_target = _Knot(3 * duration, targets[-1].removed)  # leaves time to catch up
    for start, end in pairwise([*targets, final_target]):
        if end.time <= start.time:
            continue
        lag = start.removed - knots[-1].removed
        slope = (end.removed - start.removed) / (end.time - start.time)
        if slope > 1 - 1e-9:  # a jump over dropped frames
            knots.append(_Knot(end.time, end.removed - lag))
            continue
        if lag > 0 and slope < max_slope:
            catch_up_time = start.time + lag / (max_slope - slope)
            if catch_up_time < end.time:
                removed = start.removed + slope * (catch_up_time - start.time)
                knots.append(_Knot(catch_up_time, removed))
        max_removed = knots[-1].removed + max_slope * (end.time - knots[-1].time)
        knots.append(_Knot(end.time, min(end.removed, max_removed)))
    return knots
