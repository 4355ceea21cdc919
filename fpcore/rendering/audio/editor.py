"""Audio that can't be spliced by packet: it is decoded, edited and re-encoded as a stream."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import OutputContainer

from fpcore.media.audio import AudioBlock, AudioBlockBuffer, create_audio_frame, get_channel_layout
from fpcore.media.container import (
    Packet,
    discard_other_streams,
    get_codec_name,
    get_tick_seconds,
    open_media,
)
from fpcore.rendering.audio.crossfade import CrossfadePlan
from fpcore.rendering.audio.packets import flush_encoder
from fpcore.rendering.track import supports_codec

# FFmpeg's native Opus and Vorbis encoders are experimental.
_ENCODERS_BY_CODEC = {"opus": "libopus", "vorbis": "libopus", "mp3": "libmp3lame"}
# With the bit reservoir, an MP3 packet's data could start in the packets before a splice point.
_ENCODER_OPTIONS = {"libmp3lame": {"reservoir": "0"}}
_MIN_CHANNEL_BIT_RATE = 48_000  # what a second-generation encoding needs
_MAX_CHANNEL_BIT_RATE = 160_000
_MAX_BITS_PER_SAMPLE = 4
_MAX_BLOCK_SAMPLES = 1 << 16


class AudioEditor:
    """Applies `plan` to source blocks, and yields gapless output blocks from sample `start` on."""

    def __init__(self, channel_count: int, plan: CrossfadePlan, start: int = 0) -> None:
        self._plan = plan
        self._buffer = np.zeros((channel_count, 0), np.float32)
        self._buffer_start = start  # the output position of the first sample in `_buffer`
        self._output_end = start  # the output position at which the last source block ends

    def edit_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Mix in `blocks`, and yield the output that no later block can change."""
        plan = self._plan
        fade_samples = 2 * plan.half_fade_samples
        for position, samples in blocks:
            yield from self._emit_until(plan.map_position(position) - fade_samples)
            self._output_end = plan.map_position(position + samples.shape[1])
            self._extend_buffer(self._output_end + fade_samples)
            plan.mix_samples(samples, position, self._buffer, self._buffer_start)

    def edit_remaining(self, blocks: Iterable[AudioBlock]) -> Iterator[AudioBlock]:
        """Yield all remaining output. `blocks` must extend to the end of the source."""
        yield from self.edit_blocks(blocks)
        yield from self._emit_until(self._output_end)

    def _extend_buffer(self, end: int) -> None:
        missing_samples = end - self._buffer_start - self._buffer.shape[1]
        if missing_samples > 0:
            self._buffer = np.pad(self._buffer, ((0, 0), (0, missing_samples)))

    def _emit_until(self, end: int) -> Iterator[AudioBlock]:
        while self._buffer_start < end:
            sample_count = min(end - self._buffer_start, _MAX_BLOCK_SAMPLES)
            self._extend_buffer(self._buffer_start + sample_count)
            samples = self._buffer[:, :sample_count]
            self._buffer = self._buffer[:, sample_count:]
            self._plan.mix_room_tone(samples, self._buffer_start)
            yield self._buffer_start, samples
            self._buffer_start += sample_count


def _select_codec(stream: AudioStream, output: OutputContainer) -> av.Codec:
    """Return the encoder for the codec of `stream` if possible, else for the format's default."""
    source_codec = get_codec_name(stream)
    candidates = [output.default_audio_codec]
    if supports_codec(output, stream, source_codec):
        candidates.insert(0, source_codec)
    for name in candidates:
        with suppress(ValueError):  # FFmpeg has only a decoder for it
            return av.Codec(_ENCODERS_BY_CODEC.get(name, name), "w")
    return av.Codec("aac", "w")


@dataclass(frozen=True)
class AudioEncoderConfig:
    codec: str
    sample_rate: int
    layout: str
    sample_format: str
    bit_rate: int
    options: Mapping[str, str]

    @classmethod
    def from_stream(cls, stream: AudioStream, output: OutputContainer) -> AudioEncoderConfig:
        """Return the configuration closest to that of `stream` that `output` supports."""
        source = stream.cctx
        codec = _select_codec(stream, output)
        sample_rates = sorted(codec.audio_rates or [source.rate])
        sample_rate = next((rate for rate in sample_rates if rate >= source.rate), sample_rates[-1])
        sample_formats = [sample_format.name for sample_format in codec.audio_formats or ()]
        source_format = source.format.name if source.format else ""
        bit_rate = min(
            max(source.bit_rate or 0, _MIN_CHANNEL_BIT_RATE * source.channels),
            _MAX_CHANNEL_BIT_RATE * source.channels,
            _MAX_BITS_PER_SAMPLE * sample_rate * source.channels,
        )
        return cls(
            codec=codec.name,
            sample_rate=sample_rate,
            layout=get_channel_layout(stream).name,
            sample_format=source_format if source_format in sample_formats else sample_formats[0],
            bit_rate=bit_rate if codec.lossy else 0,
            options=_ENCODER_OPTIONS.get(codec.name, {}),
        )

    def add_stream(self, output: OutputContainer) -> AudioStream:
        stream = output.add_stream(self.codec, self.sample_rate)
        assert isinstance(stream, AudioStream)
        self._configure_encoder(stream.cctx)
        return stream

    def create_encoder(self) -> av.AudioCodecContext:
        encoder = av.CodecContext.create(self.codec, "w")
        assert isinstance(encoder, av.AudioCodecContext)
        self._configure_encoder(encoder)
        encoder.open()
        return encoder

    def _configure_encoder(self, encoder: av.AudioCodecContext) -> None:
        encoder.sample_rate = self.sample_rate
        encoder.layout = self.layout
        encoder.format = self.sample_format
        encoder.bit_rate = self.bit_rate
        encoder.thread_count = 1
        encoder.options = {**self.options}


class EncodedAudioTrack:
    """Re-encodes an entire audio stream with one encoder."""

    def __init__(
        self,
        stream: AudioStream,
        output_stream: AudioStream,
        plan: CrossfadePlan,
        origin_seconds: float,
    ) -> None:
        self.output_stream = output_stream
        self._source_rate = stream.cctx.rate
        self._buffer = AudioBlockBuffer(stream, origin_seconds, self._source_rate)
        self._editor = AudioEditor(stream.cctx.channels, plan)
        self._end_position = 0

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        return self._encode_blocks(self._editor.edit_blocks(self._buffer.decode(packet)))

    def flush(self) -> Iterable[Packet]:
        yield from self._encode_blocks(self._editor.edit_remaining(self._buffer.flush()))
        encoder = self.output_stream.cctx
        for packet in flush_encoder(encoder, encoder.layout, self._source_rate, self._end_position):
            packet.stream = self.output_stream
            yield packet

    def _encode_blocks(self, blocks: Iterable[AudioBlock]) -> Iterator[Packet]:
        for position, samples in blocks:
            self._end_position = position + samples.shape[1]
            frame = create_audio_frame(
                samples, self.output_stream.cctx.layout, self._source_rate, position
            )
            yield from self.output_stream.encode(frame)


class VorbisTrack:
    """Encodes a stream to a temporary file with libsndfile, because PyAV has no libvorbis."""

    def __init__(
        self,
        url: str,
        stream_index: int,
        output: OutputContainer,
        plan: CrossfadePlan,
        origin_seconds: float,
        stack: ExitStack,
    ) -> None:
        import soundfile

        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        with open_media(url) as container:
            stream = container.streams[stream_index]
            assert isinstance(stream, AudioStream)
            discard_other_streams(container, stream)
            sample_rate = stream.cctx.rate
            channel_count = stream.cctx.channels
            buffer = AudioBlockBuffer(stream, origin_seconds, sample_rate)
            blocks = buffer.decode_remaining(container.demux(stream))
            with soundfile.SoundFile(
                file, "w", sample_rate, channel_count, "VORBIS", format="OGG"
            ) as writer:
                for _, samples in AudioEditor(channel_count, plan).edit_remaining(blocks):
                    writer.write(samples.T)
            self._samples_per_tick = get_tick_seconds(stream) * sample_rate
            self._origin_samples = origin_seconds * sample_rate
        file.seek(0)
        encoded = stack.enter_context(av.open(file, "r"))
        self.output_stream = output.add_stream_from_template(encoded.streams.audio[0], opaque=True)
        self._packets = (packet for packet in encoded.demux() if packet.size)
        self._plan = plan
        self._last_output_pts = 0

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        source_position = round((packet.pts or 0) * self._samples_per_tick - self._origin_samples)
        output_position = self._plan.map_position(source_position)
        while self._last_output_pts < output_position:
            encoded = next(self._packets, None)
            if encoded is None:
                return
            self._last_output_pts = encoded.pts or 0
            encoded.stream = self.output_stream
            yield encoded

    def flush(self) -> Iterator[Packet]:
        for packet in self._packets:
            packet.stream = self.output_stream
            yield packet
