"""Encoding lossy audio in concurrent segments, each to its own file, and splicing them by packet.

All encoders align their packets to the output's first sample, so any one can continue where another
stops. Adjacent segments overlap, and are spliced where the error is smallest. The segments depend
only on the output's duration, so the result doesn't depend on the number of workers.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, gcd, inf, lcm

from av.audio.stream import AudioStream

from fpcore.core.timeline import Span, TimeMap
from fpcore.media.audio import PREROLL_SECONDS, create_audio_frame
from fpcore.media.container import Packet, get_tick_seconds, open_media
from fpcore.media.seek_index import (
    SampleCountMismatchError,
    SeekPoint,
    build_seek_index,
    decode_from_seek_point,
)
from fpcore.rendering.audio.crossfade import CrossfadePlan
from fpcore.rendering.audio.editor import AudioEditor, AudioEncoderConfig
from fpcore.rendering.audio.packets import (
    MAX_ENCODER_DELAY_PACKETS,
    AudioPacket,
    flush_encoder,
    load_packets,
    save_packets,
)
from fpcore.rendering.audio.splice_points import take_until_splice
from fpcore.rendering.track import SegmentSpliceError

MAX_SEGMENT_SECONDS = 120.0
# The encoders whose packets have a constant duration and, unlike FLAC's, no frame number. Each
# needs a warm-up: Opus to classify speech and music, and AAC for its rate control to converge.
_WARM_UP_SECONDS = {
    "aac": 20.0,
    "libopus": 5.0,
    "libmp3lame": 1.0,
    "mp2": 1.0,
    "ac3": 1.0,
    "eac3": 1.0,
}
_OVERLAP_PACKETS = 64
_MUX_BATCH_SECONDS = 1.0


@dataclass(frozen=True)
class AudioSegment:
    """A range of output samples, counted at the source's sample rate."""

    start: int
    stop: int | None  # None is the end of the stream
    seek_point: SeekPoint | None  # in the source, before `start`
    next_seek_point: SeekPoint | None  # that of the next segment, which this one verifies


@dataclass(frozen=True)
class AudioEncodeJob:
    url: str
    stream_index: int
    config: AudioEncoderConfig
    time_map: TimeMap
    mutes: Sequence[Span]
    segments: Sequence[AudioSegment]

    def encode(self, segment_index: int, output_url: str) -> None:
        try:
            packets = self._encode_segment(self.segments[segment_index])
            save_packets(map(AudioPacket.from_av_packet, packets), output_url)
        except SampleCountMismatchError:
            raise SegmentSpliceError from None

    def _encode_segment(self, segment: AudioSegment) -> Iterator[Packet]:
        encoder = self.config.create_encoder()
        with open_media(self.url) as container:
            stream = container.streams[self.stream_index]
            assert isinstance(stream, AudioStream)
            plan = CrossfadePlan.from_stream(self.url, stream, self.time_map, self.mutes)
            editor = AudioEditor(stream.cctx.channels, plan, segment.start)
            blocks = decode_from_seek_point(
                container, stream, segment.seek_point, segment.next_seek_point
            )
            end_position = segment.start
            for position, samples in editor.edit_remaining(blocks):
                if segment.stop is not None:
                    samples = samples[:, : segment.stop - position]
                frame = create_audio_frame(samples, encoder.layout, stream.cctx.rate, position)
                yield from encoder.encode(frame)
                end_position = position + samples.shape[1]
                if end_position == segment.stop:
                    return
            yield from flush_encoder(encoder, encoder.layout, stream.cctx.rate, end_position)


def _compute_boundaries(duration: float) -> list[float]:
    """Return the interior times that split `duration` into equal segments."""
    segment_count = ceil(duration / MAX_SEGMENT_SECONDS)
    return [duration * index / segment_count for index in range(1, segment_count)]


def plan_audio_segments(
    url: str, stream_index: int, config: AudioEncoderConfig, time_map: TimeMap
) -> list[AudioSegment]:
    """Return the overlapping segments of a stream, or [] if it is short or can't be split."""
    if config.codec not in _WARM_UP_SECONDS or time_map.output_duration <= MAX_SEGMENT_SECONDS:
        return []
    with open_media(url) as container:
        stream = container.streams[stream_index]
        assert isinstance(stream, AudioStream)
        source_rate = stream.cctx.rate
        seek_points = build_seek_index(container, stream)
    if not seek_points:
        return []
    boundaries = _compute_boundaries(
        time_map.map_audio_time(seek_points[-1].counter.next_sample_time)
    )
    if not boundaries:
        return []

    # Each encoder starts at a packet boundary that is a whole sample at both sample rates.
    frame_size = config.create_encoder().frame_size
    output_rate = config.sample_rate
    output_alignment = lcm(frame_size, output_rate // gcd(source_rate, output_rate))
    alignment = output_alignment * source_rate // output_rate
    start_times = (max(0.0, time - _WARM_UP_SECONDS[config.codec]) for time in boundaries)
    starts = [0, *(int(time * source_rate) // alignment * alignment for time in start_times)]
    overrun_seconds = (_OVERLAP_PACKETS + MAX_ENCODER_DELAY_PACKETS) * frame_size / output_rate
    stops = [*(round((time + overrun_seconds) * source_rate) for time in boundaries), None]

    def find_seek_point(start: int) -> SeekPoint | None:
        max_time = time_map.get_source_time(start / source_rate - PREROLL_SECONDS) - PREROLL_SECONDS
        index = bisect_right(seek_points, max_time, key=lambda p: p.counter.next_sample_time)
        return seek_points[index - 1] if start and index else None

    points = list(map(find_seek_point, starts))
    return list(map(AudioSegment, starts, stops, points, [*points[1:], None], strict=True))


class SegmentedAudioTrack:
    """Emits the encoded segments at the pace of the source's packets, so that tracks interleave."""

    def __init__(
        self,
        stream: AudioStream,
        output_stream: AudioStream,
        job: AudioEncodeJob,
        segment_urls: Sequence[str],
        origin_seconds: float,
    ) -> None:
        self.output_stream = output_stream
        self._job = job
        self._tick_seconds = get_tick_seconds(stream)
        self._origin_seconds = origin_seconds
        self._packets = self._splice_segments(segment_urls)
        self._last_output_pts = -inf
        self._next_batch_source_pts = -inf

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        pts = packet.pts or 0
        if pts < self._next_batch_source_pts:
            return ()
        self._next_batch_source_pts = pts + _MUX_BATCH_SECONDS / self._tick_seconds
        output_time = self._job.time_map.map_audio_time(
            pts * self._tick_seconds - self._origin_seconds
        )
        return self._emit_until((output_time + _MUX_BATCH_SECONDS) * self._job.config.sample_rate)

    def flush(self) -> Iterable[Packet]:
        return self._emit_until(inf)

    def _emit_until(self, position: float) -> Iterator[Packet]:
        time_base = Fraction(1, self._job.config.sample_rate)
        while self._last_output_pts < position and (stored := next(self._packets, None)):
            self._last_output_pts = stored.pts
            packet = stored.to_av_packet()
            packet.stream = self.output_stream
            packet.time_base = time_base
            yield packet

    def _splice_segments(self, segment_urls: Sequence[str]) -> Iterator[AudioPacket]:
        encoder = self._job.config.create_encoder()
        current = load_packets(segment_urls[0])
        for following in map(load_packets, segment_urls[1:]):
            overlap_stop = bisect_right(following, current[-1].pts, key=lambda packet: packet.pts)
            overlap_start = max(0, overlap_stop - _OVERLAP_PACKETS)
            before_splice = take_until_splice(
                current[-_OVERLAP_PACKETS:], following[overlap_start:overlap_stop], encoder
            )
            yield from current[:-_OVERLAP_PACKETS]
            yield from before_splice
            current = following[overlap_start + len(before_splice) :]
        yield from current
