"""Applying cuts and mutes to samples, with a short crossfade at each join."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from av.audio.stream import AudioStream

from fpcore.core.arrays import FloatArray, IntArray
from fpcore.core.timeline import Span, TimeMap, merge_spans
from fpcore.rendering.audio.room_tone import RoomToneCache

_FADE_SECONDS = 0.03  # about the duration of a voice onset
_MAX_POSITION = 1 << 60


class _KeptSegment(NamedTuple):
    start: int
    end: int
    removed_samples: int  # before `start`


class _Mute(NamedTuple):
    output_start: int
    output_end: int
    source_time: float


class CrossfadePlan:
    """The edits of one audio stream. Positions are sample indices from the recording's 0:00."""

    def __init__(
        self,
        time_map: TimeMap,
        mutes: Sequence[Span],
        sample_rate: int,
        get_room_tone: Callable[[float], FloatArray],
    ) -> None:
        self._time_map = time_map
        self._sample_rate = sample_rate
        self._get_room_tone = get_room_tone
        # A fade extends this far on each side of its boundary.
        self.half_fade_samples = round(_FADE_SECONDS * sample_rate / 2)
        self._mutes = [
            _Mute(self._map_time(mute.start), self._map_time(mute.end), mute.start)
            for mute in merge_spans(mutes)
        ]
        self.gaps: list[tuple[int, int]] = []  # the source ranges that are cut or muted
        for gap in merge_spans([*time_map.cuts, *mutes]):
            start = round(gap.start * sample_rate)
            self.gaps.append((start, start + round(gap.duration * sample_rate)))
        starts = [-_MAX_POSITION] + [end for _, end in self.gaps]
        ends = [start for start, _ in self.gaps] + [_MAX_POSITION]
        removed_counts = [0] + [self._count_removed_samples(start) for start in starts[1:]]
        self._segments = list(map(_KeptSegment, starts, ends, removed_counts, strict=True))

    @classmethod
    def from_stream(
        cls, url: str, stream: AudioStream, time_map: TimeMap, mutes: Sequence[Span]
    ) -> CrossfadePlan:
        room_tones = RoomToneCache(url, stream.index, stream.cctx.rate, time_map.duration)
        return cls(time_map, mutes, stream.cctx.rate, room_tones)

    def map_position(self, source_position: int) -> int:
        """Return the output position of `source_position`."""
        index = bisect_right(self._segments, source_position, key=lambda segment: segment.start)
        segment = self._segments[index - 1]
        if source_position <= segment.end:
            return source_position - segment.removed_samples
        return self._map_time(source_position / self._sample_rate)

    def find_gaps(self, start: int, end: int) -> list[tuple[int, int]]:
        """Return the `gaps` that overlap the source range from `start` to `end`, fades included."""
        first = bisect_right(self.gaps, start - self.half_fade_samples, key=lambda gap: gap[1])
        stop = bisect_right(self.gaps, end + self.half_fade_samples, key=lambda gap: gap[0])
        return self.gaps[first:stop]

    def is_audible(self, start: int, end: int) -> bool:
        """Return whether any source sample from `start` to `end` contributes to the output."""
        return bool(self._find_segments(start, end))

    def mix_samples(
        self, samples: FloatArray, source_position: int, output: FloatArray, output_position: int
    ) -> None:
        """Add the kept parts of `samples` to `output`, with their fades.

        Both arrays are (channels, samples), starting at `source_position` and `output_position`.
        """
        half_fade = self.half_fade_samples
        source_end = source_position + samples.shape[1]
        for segment in self._find_segments(source_position, source_end):
            offset = output_position + segment.removed_samples  # the source position of `output`
            start = max(source_position, segment.start - half_fade, offset)
            stop = min(source_end, segment.end + half_fade, offset + output.shape[1])
            if start >= stop:
                continue
            kept = samples[:, start - source_position : stop - source_position]
            if start < segment.start + half_fade or stop > segment.end - half_fade:
                positions = np.arange(start, stop)
                kept = kept * self._compute_gain(positions - segment.start)
                kept = kept * self._compute_gain(segment.end - positions)
            output[:, start - offset : stop - offset] += kept

    def mix_room_tone(self, output: FloatArray, output_position: int) -> None:
        """Add the room tone of the mutes to `output`, which starts at `output_position`."""
        half_fade = self.half_fade_samples
        first = bisect_right(self._mutes, output_position - half_fade, key=lambda m: m.output_end)
        for mute in self._mutes[first:]:
            start = max(mute.output_start - half_fade, output_position)
            stop = min(mute.output_end + half_fade, output_position + output.shape[1])
            if start >= stop:
                return
            positions = np.arange(start, stop)
            tone = self._get_room_tone(mute.source_time)
            fade_in = self._compute_gain(positions - mute.output_start)
            fade_out = self._compute_gain(mute.output_end - positions)
            faded = fade_in * fade_out * tone[:, positions % tone.shape[1]]
            output[:, start - output_position : stop - output_position] += faded

    def _map_time(self, source_time: float) -> int:
        """Return the output position of `source_time`."""
        return round(self._time_map.map_audio_time(source_time) * self._sample_rate)

    def _count_removed_samples(self, position: int) -> int:
        time = (position + 2) / self._sample_rate  # beyond the rounding error at a cut's end
        return round((time - self._time_map.map_audio_time(time)) * self._sample_rate)

    def _find_segments(self, start: int, end: int) -> list[_KeptSegment]:
        first = bisect_right(self._segments, start - self.half_fade_samples, key=lambda s: s.end)
        stop = bisect_right(self._segments, end + self.half_fade_samples, key=lambda s: s.start)
        return self._segments[first:stop]

    def _compute_gain(self, distances: IntArray) -> FloatArray:
        """Return the raised-cosine gain at `distances`, in samples inside a boundary."""
        progress = np.clip(distances / self.half_fade_samples, -1, 1)
        return np.asarray(0.5 + 0.5 * np.sin(np.pi / 2 * progress))
