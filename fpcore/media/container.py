"""Opening a recording, reading its stream properties, and seeking in it."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from itertools import chain
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Stream
from av.video.stream import VideoStream

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files

type Packet = av.Packet[Any]  # generic for type checkers only

MAX_FRAME_SECONDS = 0.1  # a screen recorder writes no frames while the screen is static
# Playlists (hls, dash, concat) are excluded because they would open other files and URLs.
_ALLOWED_FORMATS = (
    "mov,matroska,avi,flv,mpegts,mpeg,asf,mxf,mp3,aac,ac3,wav,w64,aiff,caf,flac,ogg,amr"
)
_DEFAULT_FPS = 30
_MAX_FPS = 60
_MPEG_REWIND_SECONDS = 5.0
_LARGE_INDEX_PACKETS = 100_000
_FRAME_HEADER_BYTES = 40
_EMPTY_FRAME_PIXELS_PER_BYTE = 25_000


@contextmanager
def open_media(url: str) -> Iterator[InputContainer]:
    """Open the recording at `url`. Report invalid data inside the block as an `UnhemError`."""
    name = files.get_name(url)
    with ExitStack() as stack:
        source = url
        try:
            if files.is_remote(url):
                source = stack.enter_context(files.get_filesystem(url).open(url, "rb"))
            container = av.open(source, container_options={"format_whitelist": _ALLOWED_FORMATS})
        except (FileNotFoundError, PermissionError) as error:
            raise UnhemError(f"{name} can't be opened: {files.describe_os_error(error)}") from None
        except av.FFmpegError:
            raise UnhemError(
                f"{name} is not a recording, or was cut short before its index was written; "
                "check that it plays"
            ) from None
        if count_indexed_packets(container) > _LARGE_INDEX_PACKETS:
            stack.callback(trim_heap)
        try:
            yield stack.enter_context(container)
        except av.InvalidDataError as error:
            raise UnhemError(f"{name} is damaged ({error.strerror}); copy it again") from None


def count_indexed_packets(container: InputContainer) -> int:
    """Return the number of packets in the index of `container`. Each takes about 45 bytes."""
    return sum(stream.frames for stream in container.streams)


def trim_heap() -> None:
    """Return freed heap memory to the operating system.

    glibc otherwise retains what each thread has freed: hundreds of MiB after ten hours of audio.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def get_format_name(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def discard_other_streams(container: InputContainer, selected: Stream) -> None:
    """Make the demuxer skip the bytes of every stream except `selected`."""
    for stream in container.streams:
        if stream.index != selected.index:
            stream.discard = Discard.all


def to_fraction(ratio: av.AVRational) -> Fraction:
    """Convert `ratio` to a `Fraction`, which is zero if `ratio` is unknown."""
    return Fraction(ratio.num, ratio.den) if ratio else Fraction(0)


def get_codec_name(stream: Stream) -> str:
    """Return the decoder-independent codec name of `stream`, or "" if it has no decoder."""
    return stream.cctx.codec.canonical_name if stream.cctx else ""


def get_frame_rate(stream: VideoStream, max_fps: int = _MAX_FPS) -> Fraction:
    """Return a constant frame rate for `stream`, whose actual rate may vary.

    A declared rate above `max_fps` is considered wrong and is replaced with `_MAX_FPS`.
    """
    fps = (
        to_fraction(stream.guessed_rate)
        or to_fraction(stream.average_rate)
        or Fraction(_DEFAULT_FPS)
    )
    return fps if fps <= max_fps else Fraction(_MAX_FPS)


def find_timecode(container: InputContainer) -> str | None:
    """Return the timecode of the first frame. Some cameras store it only in a data stream."""
    tag_sets = [
        *(stream.metadata for stream in container.streams.video),
        container.metadata,
        *(stream.metadata for stream in container.streams),
    ]
    for tags in tag_sets:
        for key, value in tags.items():
            if key.lower() == "timecode":
                return value
    return None


def get_origin_seconds(container: InputContainer) -> float:
    """Return the timestamp, in seconds, that a player displays as 0:00."""
    return (container.start_time or 0) / av.time_base


def get_tick_seconds(stream: Stream) -> float:
    """Return the seconds per timestamp unit of `stream`."""
    return float(stream.time_base or 0)


def seek_keyframe(container: InputContainer, stream: Stream, time: float) -> None:
    """Seek to the last keyframe of `stream` at or before `time`."""
    container.seek(
        int((time + get_origin_seconds(container)) / get_tick_seconds(stream)), stream=stream
    )


def demux_complete_packets(container: InputContainer, *streams: Stream) -> Iterator[Packet]:
    """Demux `streams`, omitting the truncated packet that a crashed recorder leaves at the end."""
    # MPEG-TS also flags a valid packet as corrupt where two files were concatenated.
    if container.format.name == "mpegts":
        return container.demux(*streams)
    return (packet for packet in container.demux(*streams) if not packet.is_corrupt)


def demux_from_keyframe(
    container: InputContainer, stream: VideoStream, time: float
) -> Iterator[Packet]:
    """Return the packets of `stream`, starting with a keyframe at or before `time`.

    In some formats a seek lands between keyframes, so it is repeated with a growing back-off.
    """
    backoff_seconds = 0.0
    while True:
        is_at_start = backoff_seconds >= time
        if not is_at_start:
            seek_keyframe(container, stream, time - backoff_seconds)
        elif time > 0:
            _seek_start(container, stream)
        packets = demux_complete_packets(container, stream)
        keyframe = next((packet for packet in packets if packet.is_keyframe), None)
        if keyframe is not None:
            keyframe_time = (keyframe.pts or keyframe.dts or 0) * get_tick_seconds(
                stream
            ) - get_origin_seconds(container)
            if keyframe_time <= time or is_at_start:
                return chain([keyframe], packets)
        elif is_at_start:
            return iter(())
        backoff_seconds = 2 * backoff_seconds + 2


def _seek_start(container: InputContainer, stream: Stream) -> None:
    # MPEG-TS and MPEG-PS seek by decoding time, which starts before 0:00.
    is_mpeg = container.format.name in ("mpegts", "mpeg")
    seek_keyframe(container, stream, -_MPEG_REWIND_SECONDS if is_mpeg else 0)


def get_max_empty_packet_bytes(stream: Stream) -> float:
    """Return the maximum size of a packet of `stream` that only repeats the previous frame."""
    assert isinstance(stream, VideoStream)
    pixel_count = stream.cctx.width * stream.cctx.height
    return _FRAME_HEADER_BYTES + pixel_count / _EMPTY_FRAME_PIXELS_PER_BYTE
