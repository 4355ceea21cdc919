"""Splicing AAC by packet: all packets are copied except for a short bridge over each join.

Cut durations are multiples of a packet, so the packets after a cut stay on the encoder's frame
grid. A bridge is the edited audio around a join, re-encoded. Each packet overlaps its neighbour by
half, and the aliasing cancels only if both encoders chose the same window there. So each end of a
bridge is the nearest packet boundary at which a trial decode gives the expected samples.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span, merge_spans
from fpcore.media.audio import create_aac_decoder, create_audio_frame, get_frame_samples
from fpcore.media.container import Packet, get_tick_seconds
from fpcore.rendering.audio.crossfade import CrossfadePlan
from fpcore.rendering.audio.editor import AudioEncoderConfig
from fpcore.rendering.track import NotCopyableError

AAC_FRAME_SAMPLES = 1024
_SEARCH_MARGIN_SAMPLES = 8 * AAC_FRAME_SAMPLES  # searched for a splice point on each side of a join
_ACCEPTABLE_ERROR_RATIO = 10 ** (-25 / 10)  # of error power to signal power; ends the search
_MIN_CHANNEL_BIT_RATE = 144_000  # generous, because a bridge is a second-generation encoding
_MAX_BITS_PER_SAMPLE = 5  # AAC allows 6
# With `qscale`, the encoder doesn't iterate on a packet that needs fewer bits than its budget.
_BRIDGE_ENCODER_OPTIONS = {
    "aac_coder": "fast",
    "aac_pns": "0",
    "aac_is": "0",
    "flags": "+bitexact+qscale",
    "global_quality": "120",
}


def can_splice(stream: AudioStream) -> bool:
    codec = stream.cctx
    is_aac_lc = (
        codec.name == "aac" and codec.profile == "LC" and codec.frame_size == AAC_FRAME_SAMPLES
    )
    return is_aac_lc and bool(codec.extradata) and codec.channels <= 2


def _create_bridge_config(source: av.AudioCodecContext) -> AudioEncoderConfig:
    bit_rate = max(source.bit_rate or 0, _MIN_CHANNEL_BIT_RATE * source.channels)
    bit_rate = min(bit_rate, _MAX_BITS_PER_SAMPLE * source.rate * source.channels)
    return AudioEncoderConfig(
        "aac", source.rate, source.layout.name, "fltp", bit_rate, _BRIDGE_ENCODER_OPTIONS
    )


class SplicedAacTrack:
    """Copies an AAC stream with the edits of `plan`. All positions are sample indices."""

    def __init__(
        self,
        stream: AudioStream,
        output: OutputContainer,
        plan: CrossfadePlan,
        origin_seconds: float,
    ) -> None:
        sample_rate = stream.cctx.rate
        self.output_stream = output.add_stream_from_template(stream)
        self._time_base = self.output_stream.time_base = Fraction(1, sample_rate)
        self._stream = stream
        self._plan = plan
        self._samples_per_tick = get_tick_seconds(stream) * sample_rate
        self._origin_samples = origin_seconds * sample_rate
        # The source ranges whose packets are buffered, because a bridge may replace them.
        self._bridge_ranges = deque(
            merge_spans(Span(*gap).pad(_SEARCH_MARGIN_SAMPLES) for gap in plan.gaps)
        )
        self._buffered: list[tuple[int, Packet]] = []  # with the source position of each
        self._next_position = -(1 << 60)
        self._decoder = create_aac_decoder(stream)
        self._bridge_config = _create_bridge_config(stream.cctx)

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        if packet.pts is None:
            raise NotCopyableError(self._stream.index)
        position = round(packet.pts * self._samples_per_tick - self._origin_samples)
        if abs(position - self._next_position) < AAC_FRAME_SAMPLES // 2:
            position = self._next_position  # the container rounded the timestamp
        elif self._buffered or position < self._next_position:
            raise NotCopyableError(self._stream.index)
        self._next_position = position + AAC_FRAME_SAMPLES
        output_packets: list[Packet] = []
        while self._bridge_ranges and position >= self._bridge_ranges[0].end:
            self._bridge_ranges.popleft()
            output_packets += self.flush()
        if self._bridge_ranges and position >= self._bridge_ranges[0].start:
            if len(self._buffered) > 1 and not self._affects_output(self._buffered[-1][0]):
                self._buffered.pop()  # keeps the memory constant during a long cut
            self._buffered.append((position, packet))
        else:
            output_packets.append(self._set_timestamps(packet, self._plan.map_position(position)))
        return output_packets

    def flush(self) -> Iterable[Packet]:
        buffered, self._buffered = self._buffered, []
        return list(self._build_bridge(buffered)) if buffered else []

    def _affects_output(self, position: int) -> bool:
        return self._plan.is_audible(position - AAC_FRAME_SAMPLES, position + 2 * AAC_FRAME_SAMPLES)

    def _set_timestamps(self, packet: Packet, output_position: int) -> Packet:
        # Only the last packet is shorter than a frame, to hide the encoder's padding.
        sample_count = round((packet.duration or 0) * self._samples_per_tick)
        packet.duration = (
            sample_count if 0 < sample_count < AAC_FRAME_SAMPLES * 0.9 else AAC_FRAME_SAMPLES
        )
        packet.stream = self.output_stream
        packet.time_base = self._time_base
        packet.pts = packet.dts = output_position
        return packet

    def _build_bridge(self, buffered: Sequence[tuple[int, Packet]]) -> Iterator[Packet]:
        """Yield the output packets that replace the `buffered` source packets."""
        plan = self._plan
        source_start = buffered[0][0]
        source_end = buffered[-1][0] + AAC_FRAME_SAMPLES
        output_start = plan.map_position(source_start)
        output_start -= (output_start - source_start) % AAC_FRAME_SAMPLES
        frame_count = -(
            (output_start - plan.map_position(source_end)) // AAC_FRAME_SAMPLES
        )  # rounded up
        if frame_count <= 0:
            return
        expected = np.zeros(
            (self._stream.cctx.channels, frame_count * AAC_FRAME_SAMPLES), np.float32
        )
        for position, packet in buffered:
            if self._affects_output(position):
                plan.mix_samples(self._decode_packet(packet), position, expected, output_start)
        plan.mix_room_tone(expected, output_start)

        # The source packets before and after the edit that no fade overlaps.
        gaps = plan.find_gaps(source_start, source_end)
        edit_start = (
            gaps[0][0] - plan.half_fade_samples if gaps else source_end + 2 * AAC_FRAME_SAMPLES
        )
        edit_end = gaps[-1][1] + plan.half_fade_samples if gaps else source_end
        head = [
            packet
            for position, packet in buffered
            if position + 2 * AAC_FRAME_SAMPLES <= edit_start
        ]
        tail = [packet for position, packet in buffered if position >= edit_end]
        packets = head
        if len(head) < frame_count:
            packets = self._splice_packets(head, tail, expected, is_track_start=source_start < 0)
        for index, packet in enumerate(packets):
            yield self._set_timestamps(packet, output_start + index * AAC_FRAME_SAMPLES)

    def _splice_packets(
        self, head: list[Packet], tail: list[Packet], expected: FloatArray, is_track_start: bool
    ) -> list[Packet]:
        """Return packets that decode to `expected`, reusing most of `head` and `tail`."""
        frame_count = expected.shape[1] // AAC_FRAME_SAMPLES
        encoded = self._encode_samples(expected)
        tail_start = frame_count - len(tail)
        original = dict(enumerate(head)) | dict(enumerate(tail, tail_start))
        # Both searches move away from the join. The start of the track needs no splice point.
        start_indices = range(0) if is_track_start else range(len(head), 1, -1)
        stop_indices = range(max(tail_start, 1), frame_count - 1)
        start_candidates = [(i, original[i - 1], encoded[i]) for i in start_indices]
        stop_candidates = [(i, encoded[i - 1], original[i]) for i in stop_indices]
        start = self._find_splice_point(start_candidates, expected, default=0)
        stop = self._find_splice_point(stop_candidates, expected, default=frame_count)
        return head[:start] + encoded[start:stop] + tail[stop - tail_start :]

    def _find_splice_point(
        self, candidates: Sequence[tuple[int, Packet, Packet]], expected: FloatArray, default: int
    ) -> int:
        """Return the frame index of the first acceptable candidate, or else of the best one.

        Each of `candidates` is a frame index with the packets before and after that boundary.
        """
        errors = {}
        for index, before, after in candidates:
            self._decode_packet(before)
            target = expected[:, index * AAC_FRAME_SAMPLES : (index + 1) * AAC_FRAME_SAMPLES]
            errors[index] = float(np.mean((self._decode_packet(after) - target) ** 2))
            if errors[index] <= _ACCEPTABLE_ERROR_RATIO * np.mean(target**2) + 1e-9:
                return index
        return min(errors, key=errors.__getitem__, default=default)

    def _decode_packet(self, packet: Packet) -> FloatArray:
        # The copy lacks the side data that makes the decoder skip the encoder's delay.
        (frame,) = self._decoder.decode(av.Packet(bytes(packet)))
        return get_frame_samples(frame)

    def _encode_samples(self, samples: FloatArray) -> list[Packet]:
        """Return packets such that the one at index i decodes to frame i of `samples`."""
        encoder = self._bridge_config.create_encoder()
        frame = create_audio_frame(samples, encoder.layout, self._bridge_config.sample_rate, 0)
        packets = [*encoder.encode(frame), *encoder.encode(None)][1:]
        for packet in packets:
            packet.duration = 0
        return packets
