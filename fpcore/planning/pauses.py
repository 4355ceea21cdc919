"""Which silences are shortened, and by how much.

A pause lies between two of the lecturer's words. It is shortened only if it has no activity.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fpcore.core.arrays import BoolArray, find_runs
from fpcore.core.cut_list import PAUSE, Cut, CutList
from fpcore.core.timeline import Span, merge_spans, overlaps_any, subtract_spans, sum_durations
from fpcore.features.frames import FRAME_RATE, SILENCE_DB, estimate_speech_level_db
from fpcore.features.silence import ActivityFeatures
from fpcore.planning.plan import MIN_CUT_SECONDS

VIDEO_CHANGE = "the picture changes"  # a reason to keep a pause
# Levels below the speech level.
_WORD_DEPTH_DB = 14
_FILLER_TAIL_DEPTH_DB = 20
_BREATH_DEPTH_DB = 30
_STEADY_EVENT_DEPTH_DB = 35
_NOISY_ROOM_DEPTH_DB = 42
_INAUDIBLE_DEPTH_DB = 50

_ROOM_MARGIN_DB = 10
_MIN_SIGNAL_DB = SILENCE_DB + 20
_MIN_VOICED_HARMONICITY = 0.3
_MAX_EVENT_GAP_FRAMES = 8
_MAX_CLICK_FRAMES = 8
_MAX_BREATH_FRAMES = 120
_TYPING_WINDOW_FRAMES = 150
_MIN_KEY_PRESS_COUNT = 3  # this many faint events in that window count as activity
_SPEECH_RADIUS_SECONDS = 0.8  # an event this close to speech belongs to it
_FILLER_TAIL_SECONDS = 0.15  # by which a filler's faint boundaries may exceed its cut
_FADE_ONSET_SECONDS = 0.3  # the gate may miss this much of the beginning of a slow fade
_TRIM_MARGIN_SECONDS = 0.5
_READING_SECONDS = 3.0  # trimming leaves this much after the last video change


@dataclass(frozen=True)
class AudioActivity:
    """A file's audio events, without room noise, removed fillers and isolated faint events."""

    speech_events: list[Span]  # the words, with their tails and the adjacent breaths
    other_events: list[Span]  # a distant voice, typing, chalk, music


def find_word_spans(features: ActivityFeatures, plan: CutList) -> list[Span]:
    """Return the spans that are about as loud as the lecturer, and that `plan` does not cut."""
    min_word_db = max(
        estimate_speech_level_db(features.foreground_db) - _WORD_DEPTH_DB, _MIN_SIGNAL_DB
    )
    loud_runs = find_runs(features.foreground_db > min_word_db)
    spans = [_to_span(start, end) for start, end in loud_runs if end - start > _MAX_CLICK_FRAMES]
    # The remainder of each filler counts, so that a decision on it never affects a pause cut.
    spans += (cut.filler for cut in plan.cuts if cut.label != PAUSE)
    return [span for span in subtract_spans(spans, plan.get_spans("cut")) if span.duration > 0.015]


def detect_audio_activity(
    features: ActivityFeatures, words: Sequence[Span], removed: Sequence[Span]
) -> AudioActivity:
    """Return the activity in a file's `features`, given its `words` and `removed` fillers."""
    level_db, foreground_db, harmonicity = features
    frame_count = len(level_db)
    speech_db = estimate_speech_level_db(foreground_db)
    signal_db = level_db[level_db > _MIN_SIGNAL_DB]
    room_db = np.percentile(signal_db, 5) if len(signal_db) else _MIN_SIGNAL_DB
    is_active = foreground_db > max(speech_db - _INAUDIBLE_DEPTH_DB, _MIN_SIGNAL_DB)
    is_active |= level_db > max(speech_db - _STEADY_EVENT_DEPTH_DB, room_db + _ROOM_MARGIN_DB)
    is_tail = _mark_frames([span.pad(_FILLER_TAIL_SECONDS) for span in removed], frame_count)
    is_tail &= foreground_db < speech_db - _FILLER_TAIL_DEPTH_DB
    is_active &= ~(_mark_frames(removed, frame_count) | is_tail)
    speech_regions = [span.pad(_SPEECH_RADIUS_SECONDS) for span in (*words, *removed)]
    is_near_speech = _mark_frames(speech_regions, frame_count)

    def is_click_or_breath(start: int, end: int) -> bool:
        event_db = foreground_db[start:end]
        is_loud = np.sum(event_db > speech_db - _BREATH_DEPTH_DB) > _MAX_CLICK_FRAMES
        if is_loud or harmonicity[start:end].max() > _MIN_VOICED_HARMONICITY:
            return False
        # In a noisy room, a voice near the noise floor is indistinguishable from a breath.
        is_noisy_room = room_db > speech_db - _NOISY_ROOM_DEPTH_DB
        is_masked = is_noisy_room and event_db.max() < room_db + _ROOM_MARGIN_DB
        return end - start <= (_MAX_CLICK_FRAMES if is_masked else _MAX_BREATH_FRAMES)

    distant_runs = find_runs(is_active & ~is_near_speech, _MAX_EVENT_GAP_FRAMES)
    other_events = [_to_span(*run) for run in distant_runs if not is_click_or_breath(*run)]
    later_runs = distant_runs[_MIN_KEY_PRESS_COUNT - 1 :]
    for (first, _), (last, end) in zip(distant_runs, later_runs, strict=False):
        if last - first <= _TYPING_WINDOW_FRAMES and not is_near_speech[first:end].any():
            other_events.append(_to_span(first, end))
    speech_events = [
        _to_span(start, end)
        for start, end in find_runs(is_active, _MAX_EVENT_GAP_FRAMES)
        if is_near_speech[start:end].any()
    ]
    return AudioActivity(subtract_spans(speech_events, removed), other_events)


def _mark_frames(spans: Sequence[Span], frame_count: int) -> BoolArray:
    flags = np.zeros(frame_count, bool)
    for span in spans:
        flags[max(0, round(span.start * FRAME_RATE)) : max(0, round(span.end * FRAME_RATE))] = True
    return flags


def _to_span(start_frame: int, end_frame: int) -> Span:
    return Span(start_frame / FRAME_RATE, end_frame / FRAME_RATE)


@dataclass(frozen=True)
class _Pause:
    scan_span: Span  # where the video must not change
    cuts: list[Span]


@dataclass(frozen=True)
class SilencePlan:
    """The silences that the audio allows to be cut, before the video is checked."""

    pauses: list[_Pause]
    active_span: Span | None  # from the first event to the last, if the rest is to be trimmed
    removed: list[Span]
    duration: float

    @property
    def scan_spans(self) -> list[Span]:
        """The spans in which the video must be scanned for changes."""
        spans = [pause.scan_span for pause in self.pauses]
        if active := self.active_span:
            if active.start > _TRIM_MARGIN_SECONDS:
                spans.append(Span(0, active.start))
            if active.end + _TRIM_MARGIN_SECONDS < self.duration:
                spans.append(Span(max(0, active.end - _READING_SECONDS), self.duration))
        return merge_spans(spans)

    def create_cuts(self, changes: Sequence[Span]) -> list[Cut]:
        """Return the cuts, given the ordered, disjoint `changes` of all videos in the scan."""
        cuts = [
            create_pause_cut(span, VIDEO_CHANGE if overlaps_any(changes, pause.scan_span) else None)
            for pause in self.pauses
            for span in pause.cuts
        ]
        if active := self.active_span:
            start = min([active.start, *(c.start for c in changes)]) - _TRIM_MARGIN_SECONDS
            end = max(
                [active.end + _TRIM_MARGIN_SECONDS, *(c.end + _READING_SECONDS for c in changes)]
            )
            trimmed = [s for s in (Span(0, start), Span(end, self.duration)) if s.duration > 0]
            remaining = subtract_spans(trimmed, self.removed)
            cuts += (create_pause_cut(s) for s in remaining if s.duration >= MIN_CUT_SECONDS)
        return cuts


def plan_silences(
    words: Sequence[Span],
    activities: Sequence[AudioActivity],
    plan: CutList,
    max_pause: float | None,
    trim: bool,
) -> SilencePlan:
    """Return the silences to cut. `activities` has an entry for each file, in the main's times."""
    removed = merge_spans(plan.get_spans("cut"))
    duration = plan.duration or 0.0
    other_events = merge_spans(span for activity in activities for span in activity.other_events)
    speech_events = (span for activity in activities for span in activity.speech_events)
    active_spans = merge_spans([*words, *other_events, *speech_events])
    silences = subtract_spans([Span(0, duration)], active_spans)
    pauses = []
    for before, after in pairwise(words):
        gap = Span(before.end, after.start)
        if max_pause is None or gap.duration <= max_pause or overlaps_any(other_events, gap):
            continue
        fillers = _select_starting_in(removed, gap)
        cuts = [
            cut
            for silence in _select_starting_in(silences, gap)
            for cut in iterate_excess(subtract_spans([silence], fillers), max_pause)
        ]
        if cuts:
            scan_end = max(gap.end, cuts[-1].end + _FADE_ONSET_SECONDS)
            pauses.append(_Pause(Span(gap.start, scan_end), cuts))
    active_span = Span(active_spans[0].start, active_spans[-1].end) if trim and words else None
    return SilencePlan(pauses, active_span, removed, duration)


def _select_starting_in(spans: Sequence[Span], bounds: Span) -> Sequence[Span]:
    first, end = (
        bisect_left(spans, time, key=lambda span: span.start) for time in (bounds.start, bounds.end)
    )
    return spans[first:end]


def iterate_excess(segments: Sequence[Span], max_seconds: float) -> Iterator[Span]:
    """Yield the cuts that leave `max_seconds` of a silence, which cuts divide into `segments`.

    The remainder adjoins the speech, half on each side if possible, so the cuts are contiguous.
    """
    if sum_durations(segments) - max_seconds < MIN_CUT_SECONDS:
        return
    if len(segments) == 1:
        yield segments[0].pad(-max_seconds / 2)
        return
    first, *inner, last = segments
    seconds_before = min(first.duration, max(max_seconds / 2, max_seconds - last.duration))
    seconds_after = min(last.duration, max_seconds - seconds_before)
    unused_seconds = max_seconds - seconds_before - seconds_after
    cuts = [Span(first.start + seconds_before, first.end)]
    for segment in inner:
        kept_seconds = min(unused_seconds, segment.duration)
        cuts.append(Span(segment.start + kept_seconds, segment.end))
        unused_seconds -= kept_seconds
    cuts.append(Span(last.start, last.end - seconds_after))
    yield from (cut for cut in cuts if cut.duration > 0.002)


def create_pause_cut(span: Span, reason: str | None = None) -> Cut:
    """Return the entry that cuts the silence `span`, or that keeps it for `reason`."""
    start = round(span.start, 3)
    end = round(span.end, 3)
    return Cut(
        start=start,
        end=end,
        filler_start=start,
        filler_end=end,
        label=PAUSE,
        score=1.0,
        action="keep" if reason else "cut",
        reason=reason,
    )
