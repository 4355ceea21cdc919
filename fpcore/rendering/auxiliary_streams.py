"""Copying of the streams and metadata other than audio and video: subtitles, data and chapters."""

import re
from collections.abc import Iterable, Sequence

from av.container import InputContainer, OutputContainer
from av.stream import Stream

from fpcore.core.rolling_captions import RepeatTracker
from fpcore.core.timeline import (
    MIN_CUE_OVERLAP_SECONDS,
    Span,
    TimeMap,
    merge_spans,
    overlaps_any,
    subtract_spans,
    sum_durations,
)
from fpcore.media.container import Packet, get_codec_name, get_tick_seconds

_MIN_CHAPTER_SECONDS = 0.05  # rounding a cut to audio packets can leave this much of a chapter
_TEXT_CODECS = {"subrip", "srt", "webvtt", "text", "mov_text", "ass", "ssa"}
_ASS_FIELDS_BEFORE_TEXT = 8


class CopiedTrack:
    """Copy packets with their timestamps mapped like the audio's, without redacted subtitles."""

    def __init__(
        self,
        stream: Stream,
        output: OutputContainer,
        time_map: TimeMap,
        origin_seconds: float,
        redactions: Sequence[Span],
    ) -> None:
        self.output_stream = output.add_stream_from_template(stream, opaque=True)
        self._redactions = merge_spans(redactions) if stream.type == "subtitle" else []
        self._time_map = time_map
        self._origin_seconds = origin_seconds
        self._tick_seconds = get_tick_seconds(stream)
        self._codec = get_codec_name(stream)
        self._repeat_tracker = RepeatTracker()
        # A subtitle without a duration is displayed until the next one, so it waits for that.
        self._pending: list[tuple[Packet, float]] = []

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        packet.stream = self.output_stream
        if packet.pts is None:
            return () if self._redactions else (packet,)
        if not self._redactions:
            return self._retime_packet(packet, packet.pts)
        start = self._to_seconds(packet.pts)
        ready = []
        if self._pending and start > self._pending[0][1]:
            ready = self._flush_pending(start)
        if not packet.duration:
            self._pending.append((packet, start))
            return ready
        end = self._to_seconds(packet.pts + packet.duration)
        return ready + self._flush_pending(end) + self._filter_packet(packet, Span(start, end))

    def flush(self) -> Iterable[Packet]:
        return self._flush_pending(self._time_map.duration)

    def _flush_pending(self, end: float) -> list[Packet]:
        pending, self._pending = self._pending, []
        return [
            ready
            for packet, start in pending
            for ready in self._filter_packet(packet, Span(start, max(start, end)))
        ]

    def _filter_packet(self, packet: Packet, span: Span) -> list[Packet]:
        """Return `packet` retimed, unless it is displayed during a redaction or repeats one."""
        is_redacted = overlaps_any(
            self._redactions, span.pad(-min(MIN_CUE_OVERLAP_SECONDS, span.duration / 3))
        )
        text = _decode_subtitle_text(bytes(packet), self._codec)
        repeats = self._repeat_tracker.find_redacted_repeats(text, span, lambda _: is_redacted)
        if is_redacted or repeats or packet.pts is None:
            return []
        return self._retime_packet(packet, packet.pts)

    def _retime_packet(self, packet: Packet, pts: int) -> list[Packet]:
        """Return `packet` with output timestamps, unless the cuts remove all of its duration."""
        start = self._map_timestamp(pts)
        if packet.duration:
            end = self._map_timestamp(pts + packet.duration)
            if start == end:
                return []
            packet.duration = end - start
        packet.pts = packet.dts = start
        return [packet]

    def _to_seconds(self, timestamp: int) -> float:
        return timestamp * self._tick_seconds - self._origin_seconds

    def _map_timestamp(self, timestamp: int) -> int:
        return round(
            self._time_map.map_audio_time(self._to_seconds(timestamp)) / self._tick_seconds
        )


def _decode_subtitle_text(payload: bytes, codec: str) -> str:
    """Return the text of a subtitle packet without tags, or "" if `codec` isn't a text codec."""
    if codec not in _TEXT_CODECS:
        return ""
    if codec == "mov_text":  # a 16-bit length, the text, and then style boxes
        payload = payload[2 : 2 + int.from_bytes(payload[:2])]
    text = payload.decode(errors="replace")
    if codec in ("ass", "ssa"):
        text = re.sub(r"\\[Nn]", "\n", text.split(",", _ASS_FIELDS_BEFORE_TEXT)[-1])
    return re.sub(r"<[^<>]*>|\{\\[^{}]*\}", "", text)


def copy_chapters(
    source: InputContainer,
    output: OutputContainer,
    time_map: TimeMap,
    redactions: Sequence[Span] = (),
) -> None:
    """Copy the chapters of `source`, retimed, except those that are cut or redacted entirely."""
    removed_spans = [*time_map.cuts, *redactions]
    chapters = []
    for chapter in source.chapters():
        tick_seconds = float(chapter["time_base"] or 1)
        span = Span(chapter["start"] * tick_seconds, chapter["end"] * tick_seconds)
        remaining_seconds = sum_durations(subtract_spans([span], removed_spans))
        chapter["start"] = round(time_map.map_audio_time(span.start) / tick_seconds)
        chapter["end"] = round(time_map.map_audio_time(span.end) / tick_seconds)
        is_removed = remaining_seconds < min(_MIN_CHAPTER_SECONDS, span.duration - 1e-6)
        if chapter["end"] > chapter["start"] and not is_removed:
            chapters.append(chapter)
    output.set_chapters(chapters)
