"""Re-encoding video at a constant frame rate. Each frame shows the source time of its audio.

Segments are encoded concurrently, each to its own file, and then concatenated by packet.
"""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from math import inf

import av
import av.filter
from av.container import InputContainer, OutputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from fpcore.core.timeline import (
    MIN_VISIBLE_SECONDS,
    Span,
    TimeMap,
    merge_spans,
    overlaps_any,
    subtract_spans,
    sum_durations,
)
from fpcore.filesystem import files
from fpcore.media.container import (
    Packet,
    demux_from_keyframe,
    discard_other_streams,
    get_frame_rate,
    get_origin_seconds,
    get_tick_seconds,
    open_media,
)
from fpcore.rendering.video.encoders import (
    INTERLACED_FLAGS,
    VideoEncoderConfig,
    copy_colour_properties,
)

_MIN_SEGMENT_SECONDS = 6
_MAX_SEGMENT_SECONDS = 60
_TARGET_SEGMENT_COUNT = 8
_MIN_SEEK_SECONDS = 20.0  # decoding through a shorter gap is cheaper than seeking
_TimedFrame = tuple[float, av.VideoFrame | None]  # (inf, None) marks the end of the stream


@dataclass(frozen=True)
class VideoEncodeJob:
    url: str
    stream_index: int
    config: VideoEncoderConfig
    fps: Fraction
    time_map: TimeMap
    fallback_reason: str | None  # why the stream can't be retimed; None if encoding was requested

    @classmethod
    def from_stream(
        cls,
        url: str,
        stream: VideoStream,
        output: OutputContainer,
        time_map: TimeMap,
        fallback_reason: str | None,
    ) -> VideoEncodeJob:
        config = VideoEncoderConfig.from_stream(url, stream, output)
        return cls(url, stream.index, config, get_frame_rate(stream), time_map, fallback_reason)

    @property
    def segments(self) -> list[range]:
        """The output frame indices of each segment."""
        duration = self.time_map.output_duration
        frame_count = max(1, round(duration * self.fps))
        segment_seconds = max(duration / _TARGET_SEGMENT_COUNT, _MIN_SEGMENT_SECONDS)
        segment_seconds = min(segment_seconds, _MAX_SEGMENT_SECONDS)
        segment_count = min(frame_count, max(1, round(duration / segment_seconds)))
        boundaries = (frame_count * index // segment_count for index in range(segment_count + 1))
        return [range(start, stop) for start, stop in pairwise(boundaries)]

    def encode(self, segment_index: int, output_url: str) -> None:
        config = self.config
        source_times = [
            self.time_map.get_source_time((frame_index + 0.5) / self.fps)
            for frame_index in self.segments[segment_index]
        ]
        with (
            open_media(self.url) as container,
            files.atomic_write(output_url) as path,
            av.open(str(path), "w", "nut") as output,
        ):
            stream = container.streams[self.stream_index]
            output_stream = output.add_stream(config.codec, self.fps, dict(config.options))
            assert isinstance(stream, VideoStream)
            assert isinstance(output_stream, VideoStream)
            encoder = output_stream.cctx
            encoder.width, encoder.height = config.size
            encoder.pix_fmt = config.pixel_format
            copy_colour_properties(stream, encoder)
            stream.cctx.thread_count = encoder.thread_count = 1
            discard_other_streams(container, stream)
            frames = _sample_frames(
                container, stream, source_times, float(self.fps), self.time_map.hidden_spans
            )
            for index, frame in enumerate(map(_pad_to_even_size, frames)):
                frame.pts = index
                frame.time_base = 1 / self.fps
                frame.pict_type = PictureType.NONE
                output.mux(output_stream.encode(frame))
            output.mux(output_stream.encode(None))


def _pad_to_even_size(frame: av.VideoFrame) -> av.VideoFrame:
    # Scaling by one pixel instead would blur all text.
    if frame.width % 2 == frame.height % 2 == 0:
        return frame
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1)
    )
    filters = graph.add("format", "yuv444p"), graph.add("pad", "ceil(iw/2)*2:ceil(ih/2)*2")
    graph.link_nodes(source, *filters, graph.add("buffersink")).configure()
    graph.vpush(frame)
    return graph.vpull()


def _sample_frames(
    container: InputContainer,
    stream: VideoStream,
    times: Sequence[float],
    fps: float,
    hidden_spans: Sequence[Span],
) -> Iterator[av.VideoFrame]:
    """Yield the frame that is displayed at each of the sorted source `times`.

    The first frame also covers earlier times. A frame that is visible only within `hidden_spans`
    is replaced with its predecessor.
    """
    index = 0
    for span in merge_spans((Span(time, time) for time in times), _MIN_SEEK_SECONDS):
        frames = _decode_frames(container, stream, span.start, fps)
        displayed = None
        for time, frame in _drop_hidden_frames(frames, hidden_spans):
            displayed = displayed or frame
            if displayed is None:
                raise av.InvalidDataError(0, "its video can't be decoded")
            while index < len(times) and times[index] < time and times[index] <= span.end:
                yield displayed
                index += 1
            if time > span.end:
                break
            displayed = frame


def _decode_frames(
    container: InputContainer, stream: VideoStream, start: float, fps: float
) -> Iterator[_TimedFrame]:
    """Yield the frames from the keyframe before `start` on, with their times.

    A time within one tick of the `fps` grid is snapped to it. Matroska rounds times to
    milliseconds, which would otherwise skip some frames and repeat others.
    """
    origin_seconds = get_origin_seconds(container)
    tick_seconds = get_tick_seconds(stream)
    first_time = (stream.start_time or 0) * tick_seconds - origin_seconds
    for packet in demux_from_keyframe(container, stream, start):
        if packet.pts is None:
            packet.pts = packet.dts
        for frame in stream.cctx.decode(packet):
            if frame.pts is not None:
                time = frame.pts * tick_seconds - origin_seconds
                grid_time = first_time + round((time - first_time) * fps) / fps
                yield grid_time if abs(grid_time - time) <= tick_seconds else time, frame
    yield inf, None


def _drop_hidden_frames(
    frames: Iterable[_TimedFrame], hidden_spans: Sequence[Span]
) -> Iterator[_TimedFrame]:
    for (time, frame), (next_time, _) in pairwise(frames):
        if overlaps_any(hidden_spans, Span(time, time + 1e-6)):
            display_span = Span(time, min(next_time, 1e9))
            if sum_durations(subtract_spans([display_span], hidden_spans)) <= MIN_VISIBLE_SECONDS:
                continue
        yield time, frame
    yield inf, None


class SegmentedVideoTrack:
    """Emits the encoded segments at the pace of the source's packets, so that tracks interleave."""

    def __init__(
        self,
        stream: VideoStream,
        output: OutputContainer,
        job: VideoEncodeJob,
        segment_urls: Sequence[str],
        origin_seconds: float,
    ) -> None:
        with av.open(io.BytesIO(files.read_bytes(segment_urls[0]))) as first_segment:
            self.output_stream = output.add_stream_from_template(
                first_segment.streams.video[0], opaque=True
            )
        self.output_stream.time_base = 1 / job.fps
        self.output_stream.cctx.framerate = job.fps
        if job.config.codec == "libx265" and output.format.name in ("mp4", "mov"):
            self.output_stream.cctx.codec_tag = "hvc1"  # Apple's players reject the default tag
        if job.config.options.get("flags") == INTERLACED_FLAGS:
            self.output_stream.cctx.field_order = stream.cctx.field_order
        self.output_stream.set_display_matrix(job.config.frame_properties.display_matrix)
        self._job = job
        self._origin_seconds = origin_seconds
        self._tick_seconds = get_tick_seconds(stream)
        self._frame_count = 0
        self._packets = self._concatenate_segments(segment_urls)

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        source_time = (packet.dts or 0) * self._tick_seconds - self._origin_seconds
        output_time = self._job.time_map.map_audio_time(source_time)
        while self._frame_count < output_time * self._job.fps:
            encoded = next(self._packets, None)
            if encoded is None:
                return
            yield encoded

    def flush(self) -> Iterable[Packet]:
        return self._packets

    def _concatenate_segments(self, segment_urls: Sequence[str]) -> Iterator[Packet]:
        fps = self._job.fps
        for segment, url in zip(self._job.segments, segment_urls, strict=True):
            with av.open(io.BytesIO(files.read_bytes(url)), "r") as container:
                frames_per_tick = get_tick_seconds(container.streams[0]) * fps
                first_pts = None
                for packet in container.demux():
                    if not packet.size or packet.pts is None:
                        continue
                    if first_pts is None:
                        first_pts = packet.pts
                    packet.pts = segment.start + round((packet.pts - first_pts) * frames_per_tick)
                    packet.dts = self._frame_count - self._job.config.reorder_delay_frames
                    packet.duration = 1
                    packet.stream = self.output_stream
                    packet.time_base = 1 / fps
                    self._frame_count += 1
                    yield packet
            if self._frame_count != segment.stop:
                raise OSError(
                    f"an encoded video segment ends at frame {self._frame_count}, "
                    f"expected {segment.stop}"
                )
