"""Decoding the luma plane of video frames, without a copy or a colour conversion."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from enum import Enum, auto
from itertools import chain
from math import inf
from threading import Semaphore
from typing import Literal, NamedTuple

import cv2
import numpy as np
from av.codec.context import Flags2
from av.container import InputContainer
from av.error import InvalidDataError
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from fpcore.core.arrays import Image
from fpcore.core.timeline import Span
from fpcore.media.container import (
    Packet,
    demux_from_keyframe,
    discard_other_streams,
    get_max_empty_packet_bytes,
    get_origin_seconds,
    get_tick_seconds,
    trim_heap,
)
from fpcore.media.container_pool import open_for_chunk

# Larger frames are downscaled to about this size, which bounds the memory. The factor is an
# integer, because OpenCV takes longer to scale by any other than the decoder takes to decode.
_TARGET_FRAME_PIXELS = 1920 * 1080
# An "empty" frame only repeats the previous one, so its packet is close to the smallest.
_MAX_EMPTY_SIZE_RATIO = 1.2
# In a frame with fewer lines, even the smallest packet may blend in some handwriting.
_MIN_HEIGHT_TO_SKIP_EMPTY = 720
_CHANGE_ONSET_SECONDS = 0.5  # the first change may occur this long after an empty frame
_FORMATS_WITH_LUMA_PLANE = {
    "yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p", "nv12", "gray",
}  # fmt: skip
_high_resolution_limiter = Semaphore(2)  # readers per process; reading 4K takes 150 MiB


class FrameHeader(NamedTuple):
    """The properties of a frame that are known without decoding it."""

    time: float
    is_empty: bool  # the packet is too small to contain a change


class LumaFrame(NamedTuple):
    time: float
    luma: Image
    is_keyframe: bool


class DecodeLevel(Enum):
    """Which frames must be decoded."""

    ALL = auto()
    CHANGES = auto()  # every frame that contains a change
    PERSISTENT = auto()  # only frames whose content later frames still show
    MINIMAL = auto()  # just enough to keep decoding, and to locate motion


@contextmanager
def open_video(url: str, stream_index: int, bit_exact: bool, start: float) -> Iterator[VideoReader]:
    """Open a video stream of `url` for reading from the time `start` on.

    Unless `bit_exact` is set, B-frames are decoded without the loop filter.
    """
    with (
        open_for_chunk(url, (stream_index, bit_exact), start > 0, _is_low_resolution) as container,
        nullcontext() if _is_low_resolution(container) else _high_resolution_limiter,
    ):
        stream = container.streams[stream_index]
        assert isinstance(stream, VideoStream)
        discard_other_streams(container, stream)
        decoder = stream.cctx
        if not decoder.is_open:
            decoder.thread_count = 1  # decoding blocks concurrently is more efficient
            # Few frames are predicted from a B-frame, so its deblocking errors hardly propagate.
            decoder.options = {} if bit_exact else {"skip_loop_filter": "bidir"}
        yield VideoReader(stream, is_at_start=start <= 0)
    trim_heap()


def _is_low_resolution(container: InputContainer) -> bool:
    return all(
        stream.cctx.width * stream.cctx.height <= 2 * _TARGET_FRAME_PIXELS
        for stream in container.streams.video
    )


class VideoReader:
    """Decodes an open video stream to luma frames that all have the same `shape`."""

    def __init__(self, stream: VideoStream, is_at_start: bool) -> None:
        assert isinstance(stream.container, InputContainer)
        self._stream = stream
        self._container = stream.container
        self._decoder = stream.cctx
        self._is_at_start = is_at_start
        self._origin_seconds = get_origin_seconds(self._container)
        self._tick_seconds = get_tick_seconds(stream)
        width, height = self._decoder.width, self._decoder.height
        self._downscale_factor = max(1, round((width * height / _TARGET_FRAME_PIXELS) ** 0.5))
        self.shape = height // self._downscale_factor, width // self._downscale_factor

    def read_frames(
        self, span: Span, get_decode_level: Callable[[float], DecodeLevel]
    ) -> Iterator[LumaFrame | FrameHeader]:
        """Yield the frames from the keyframe before `span` to its end.

        Each frame yields a `FrameHeader`, and later a `LumaFrame` unless the level that
        `get_decode_level` returns for its time lets the decoder skip it.
        """
        decoder = self._decoder
        max_empty_size = get_max_empty_packet_bytes(self._stream)
        # An H.264 decoder substitutes a copy of the previous frame for a missing reference, so it
        # can skip even an empty B-frame that is a reference.
        max_skip: Literal["BIDIR", "NONREF"] = "BIDIR" if decoder.name == "h264" else "NONREF"
        min_size = inf
        last_empty_time = -inf
        for time, packet in self._demux_packets(span.start):
            decode_time = time if packet.dts is None else self._to_seconds(packet.dts)
            if decode_time > span.end:
                break
            min_size = min(min_size, packet.size)
            is_empty = (
                min_size <= max_empty_size and packet.size <= _MAX_EMPTY_SIZE_RATIO * min_size
            )
            if is_empty:
                last_empty_time = time
            match get_decode_level(time):
                case DecodeLevel.ALL:
                    decoder.skip_frame = "DEFAULT"
                case DecodeLevel.CHANGES:
                    is_minimal = is_empty and packet.size == min_size
                    can_skip = is_minimal and decoder.height >= _MIN_HEIGHT_TO_SKIP_EMPTY
                    decoder.skip_frame = "NONREF" if can_skip else "DEFAULT"
                case DecodeLevel.PERSISTENT if not is_empty:
                    is_onset = time < last_empty_time + _CHANGE_ONSET_SECONDS
                    decoder.skip_frame = "DEFAULT" if is_onset else "NONREF"
                case _:
                    decoder.skip_frame = max_skip
            if not packet.is_discard:
                yield FrameHeader(time, is_empty)
            yield from self._decode_packet(packet)
        yield from self._decode_packet(None)

    def read_difference_frames(self, span: Span) -> Generator[LumaFrame | None]:
        """Yield a few frames from just before `span` to just after it, then None if any is missing.

        The frames are valid only for locating their differences from one another. H.264 is decoded
        without the frames since the keyframe, which are most of the cost. The decoder starts from
        a grey frame instead, on which only the changes appear.
        """
        decoder = self._decoder
        is_h264 = decoder.name == "h264"
        max_time = -inf
        packets: list[Packet] = []
        for time, packet in self._demux_packets(span.start):
            if not is_h264:
                packets.append(packet)
            elif time > max_time:  # not a B-frame
                if time <= span.start:
                    packets.clear()
                packets.append(packet)
            max_time = max(max_time, time)
            if max_time >= span.end:
                break
        decoder.skip_frame = "DEFAULT" if is_h264 else "NONREF"
        original_flags = decoder.flags2
        decoder.flags2 = original_flags | Flags2.show_all
        decoded_count = 0
        try:
            for frame in chain.from_iterable(map(self._decode_packet, (*packets, None))):
                decoded_count += 1
                yield frame
        except InvalidDataError:
            decoded_count = 0
        finally:
            decoder.flags2 = original_flags
            decoder.flush_buffers()
        if not decoded_count or (is_h264 and decoded_count < len(packets)):
            yield None

    def _to_seconds(self, timestamp: int) -> float:
        return timestamp * self._tick_seconds - self._origin_seconds

    def _demux_packets(self, start: float) -> Iterator[tuple[float, Packet]]:
        """Yield each packet from the keyframe before `start` on, with its presentation time."""
        if not self._is_at_start:
            start = max(start, 1e-6)  # `demux_from_keyframe` seeks only for a positive time
        self._is_at_start = False
        for packet in demux_from_keyframe(self._container, self._stream, start):
            if packet.pts is None:
                packet.pts = packet.dts
            if packet.pts is not None and packet.size:
                yield self._to_seconds(packet.pts), packet

    def _decode_packet(self, packet: Packet | None) -> Iterator[LumaFrame]:
        for frame in self._decoder.decode(packet):
            if frame.pts is not None:
                luma = _extract_luma(frame, self.shape[::-1], self._downscale_factor)
                yield LumaFrame(self._to_seconds(frame.pts), luma, frame.key_frame)


def _extract_luma(frame: VideoFrame, size: tuple[int, int], downscale_factor: int) -> Image:
    """Return the luma plane of `frame`, scaled to the (width, height) `size`."""
    if frame.format.name not in _FORMATS_WITH_LUMA_PLANE:
        frame = frame.reformat(format="gray")
    plane = frame.planes[0]
    luma = np.frombuffer(memoryview(plane), np.uint8).reshape(-1, plane.line_size)
    height = frame.height - frame.height % downscale_factor
    width = frame.width - frame.width % downscale_factor
    luma = luma[:height, :width]
    if (frame.width, frame.height) == size:
        return luma
    return cv2.resize(luma, size, interpolation=cv2.INTER_AREA)
