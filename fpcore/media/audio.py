"""Decoding audio to sample positions on the recording's timeline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from math import nan

import av
import numpy as np
from av.audio.stream import AudioStream
from av.stream import Stream

from fpcore.core.arrays import SAMPLE_RATE, FloatArray
from fpcore.core.timeline import Span
from fpcore.media.container import (
    discard_other_streams,
    get_origin_seconds,
    get_tick_seconds,
    seek_keyframe,
)
from fpcore.media.container_pool import open_for_chunk

PREROLL_SECONDS = 0.5  # decoders need earlier packets: overlap, bit reservoir, prediction
# A timestamp this close to the running sample count is a rounding error, not a gap.
_MAX_JITTER_SECONDS = 0.03
_MIN_BLOCK_SAMPLES = 1 << 16
AudioBlock = tuple[int, FloatArray]  # the position of the first sample, and (channels, samples)


def _is_raw_aac(stream: Stream) -> bool:
    codec = stream.cctx
    return codec is not None and codec.name == "aac" and bool(codec.extradata)


def create_aac_decoder(stream: AudioStream) -> av.AudioCodecContext:
    """Return a new decoder for `stream`. A used one's noise substitution depends on its history."""
    decoder = av.AudioCodecContext.create("aac", "r")
    decoder.extradata = stream.cctx.extradata
    return decoder


def get_channel_layout(stream: AudioStream) -> av.AudioLayout:
    """Return the layout of `stream`, or the default for its channel count if it declares none.

    A WAV file may omit the layout, but an encoder requires one.
    """
    is_declared = "channels" not in stream.cctx.layout.name
    return stream.cctx.layout if is_declared else av.AudioLayout(f"{stream.cctx.channels}c")


@dataclass(slots=True)
class SampleCounter:
    """Counts the samples of a gapless run of audio, because timestamps may be rounded."""

    start_time: float = nan
    sample_rate: int = 1
    sample_count: int = 0

    @property
    def next_sample_time(self) -> float:
        return self.start_time + self.sample_count / self.sample_rate

    def is_contiguous(self, time: float) -> bool:
        """Return whether a frame that starts at `time` continues the run."""
        jitter = time - self.start_time - self.sample_count / self.sample_rate
        return abs(jitter) <= _MAX_JITTER_SECONDS


class AudioBlockBuffer:
    """Decodes packets into long blocks of planar floats. A gap in the timestamps ends a block.

    Converting frame by frame would cost more in Python overhead than the decoding does.
    """

    def __init__(self, stream: AudioStream, origin_seconds: float, sample_rate: int) -> None:
        self.counter = SampleCounter(0.0)
        self._decoder = create_aac_decoder(stream) if _is_raw_aac(stream) else stream.cctx
        self._tick_seconds = get_tick_seconds(stream)
        self._origin_seconds = origin_seconds
        self._sample_rate = sample_rate
        self._layout = get_channel_layout(stream)
        self._pending_error: av.FFmpegError | None = None
        self._is_in_run = False
        self._fifo = av.AudioFifo()
        self._resampler = av.AudioResampler()
        self._position = 0

    def start_run(self, counter: SampleCounter) -> None:
        """Discard the buffered samples, and continue at `counter.next_sample_time`."""
        self._fifo = av.AudioFifo()
        self._resampler = av.AudioResampler("fltp", self._layout, self._sample_rate, threads=1)
        run_start = round(counter.start_time * self._sample_rate)
        self._position = run_start + counter.sample_count * self._sample_rate // counter.sample_rate
        self._is_in_run = True
        self.counter = replace(counter)

    def decode(self, packet: av.Packet[AudioStream]) -> list[AudioBlock]:
        """Decode `packet` and return the blocks that it completes."""
        try:
            frames = self._decoder.decode(packet)
        except av.FFmpegError as error:
            # Junk before the first packet and tags after the last one lose no audio, so the error
            # is raised only if it lies between two valid packets.
            self._pending_error = error if self._is_in_run else None
            return []
        if frames and self._pending_error:
            # Decoders report corruption with many different error codes.
            raise av.InvalidDataError(self._pending_error.errno or 0, "its audio can't be decoded")
        blocks: list[AudioBlock] = []
        for frame in frames:
            if frame.pts is None:
                time = self.counter.next_sample_time
            else:
                time = frame.pts * self._tick_seconds - self._origin_seconds
            frame.pts = None
            continues_run = self._is_in_run and self.counter.is_contiguous(time)
            if not (continues_run and self._try_append(frame)):
                blocks += self.flush()
                self.start_run(SampleCounter(time, frame.sample_rate))
                self._fifo.write(frame)
            self.counter.sample_count += frame.samples
        if self._fifo.samples >= _MIN_BLOCK_SAMPLES:
            blocks += self._resample_frame(self._fifo.read())
        return blocks

    def decode_remaining(self, packets: Iterable[av.Packet[AudioStream]]) -> Iterator[AudioBlock]:
        """Yield the blocks of `packets`, which must extend to the end of the stream, and flush."""
        for packet in packets:
            yield from self.decode(packet)
        yield from self.flush()

    def flush(self) -> Iterator[AudioBlock]:
        if self._fifo.samples:
            yield from self._resample_frame(self._fifo.read())
        if self._is_in_run:
            yield from self._resample_frame(None)
        self._is_in_run = False

    def _try_append(self, frame: av.AudioFrame) -> bool:
        try:
            self._fifo.write(frame)
        except ValueError:  # the sample rate or the channel layout changed mid-stream
            return False
        return True

    def _resample_frame(self, frame: av.AudioFrame | None) -> Iterator[AudioBlock]:
        for resampled in self._resampler.resample(frame):
            yield self._position, get_frame_samples(resampled)
            self._position += resampled.samples


def get_frame_samples(frame: av.AudioFrame) -> FloatArray:
    """Return the planar float `frame` as a (channels, samples) array."""
    return np.asarray(frame.to_ndarray(), np.float32)


def create_audio_frame(
    samples: FloatArray, layout: av.AudioLayout, sample_rate: int, position: int
) -> av.AudioFrame:
    """Return a frame of the (channels, samples) array `samples`, starting at sample `position`."""
    planes = np.ascontiguousarray(samples, np.float32)
    frame = av.AudioFrame.from_ndarray(planes, "fltp", layout.name)
    frame.sample_rate = sample_rate
    frame.pts = position
    frame.time_base = Fraction(1, sample_rate)
    return frame


def read_audio(
    url: str, stream_index: int, span: Span, sample_rate: int = SAMPLE_RATE
) -> FloatArray:
    """Return exactly `span` as a (channels, samples) array, with zeros in the stream's gaps."""
    span_start = round(span.start * sample_rate)
    span_stop = round(span.end * sample_rate)
    will_seek = span.start > 2 * PREROLL_SECONDS
    with open_for_chunk(
        url, stream_index, will_seek, lambda opened: _is_raw_aac(opened.streams[stream_index])
    ) as container:
        stream = container.streams[stream_index]
        assert isinstance(stream, AudioStream)
        output = np.zeros((stream.cctx.channels, span_stop - span_start), np.float32)
        origin_seconds = get_origin_seconds(container)
        tick_seconds = get_tick_seconds(stream)
        buffer = AudioBlockBuffer(stream, origin_seconds, sample_rate)

        def copy_blocks(blocks: Iterable[AudioBlock]) -> None:
            for position, samples in blocks:
                start = max(position, span_start)
                stop = min(position + samples.shape[1], span_stop)
                if start < stop:
                    in_span = samples[:, start - position : stop - position]
                    output[:, start - span_start : stop - span_start] = in_span

        discard_other_streams(container, stream)
        if will_seek:
            seek_keyframe(container, stream, span.start - 2 * PREROLL_SECONDS)
        for packet in container.demux(stream):
            if (packet.pts or 0) * tick_seconds - origin_seconds > span.end + PREROLL_SECONDS:
                break
            copy_blocks(buffer.decode(packet))
        copy_blocks(buffer.flush())
    return output if np.isfinite(output.sum()) else np.nan_to_num(output, posinf=0.0, neginf=0.0)
