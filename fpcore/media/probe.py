"""Reading a recording's streams and duration, and checking that it isn't truncated."""

from dataclasses import dataclass

import av
from av.container import InputContainer
from av.stream import Disposition, Stream

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.media.container import (
    get_codec_name,
    get_format_name,
    get_origin_seconds,
    get_tick_seconds,
    open_media,
)

TAIL_SECONDS = 10.0  # read at the end of a file to find its last packets
_MAX_HOURS = 24
_MAX_FRAME_PIXELS = 8192 * 4320
_HEADER_TOLERANCE_SECONDS = 1.0  # between the measured duration and that in a header
_ESTIMATE_TOLERANCE_SECONDS = 0.05  # between the measured duration and FFmpeg's estimate
# FFmpeg estimates the duration of all other formats.
_FORMATS_WITH_DURATION_HEADER = {"mov", "matroska", "flv", "avi", "asf", "flac"}


@dataclass(frozen=True)
class MediaInfo:
    container: str
    duration: float
    audio_streams: tuple[int, ...]
    video_streams: tuple[int, ...]
    audio_codec: str | None = None
    sample_rate: int | None = None
    channels: int | None = None
    video_codec: str | None = None
    width: int | None = None
    height: int | None = None


def is_video(stream: Stream) -> bool:
    """Return whether `stream` is a video stream other than cover art."""
    return stream.type == "video" and not stream.disposition & Disposition.attached_pic


def is_playable(stream: Stream) -> bool:
    """Return whether `stream` is decodable audio or video. MPEG-TS can list an empty stream."""
    if not (codec := stream.cctx):
        return False
    if isinstance(codec, av.AudioCodecContext):
        return bool(codec.channels and codec.sample_rate)
    return is_video(stream) and isinstance(codec, av.VideoCodecContext) and bool(codec.width)


def probe_media(url: str) -> MediaInfo:
    """Return the properties of the recording at `url`. Raise if it is truncated or too large."""
    name = files.get_name(url)
    with open_media(url) as container:
        audio_streams = list(filter(is_playable, container.streams.audio))
        video_streams = list(filter(is_playable, container.streams.video))
        if not audio_streams and not video_streams:
            raise UnhemError(f"{name} has no audio or video stream; check that it plays")
        if any(video.cctx.width * video.cctx.height > _MAX_FRAME_PIXELS for video in video_streams):
            raise UnhemError(f"{name} has a video stream larger than 8K; scale it down")
        duration = _measure_duration(container, url)
        audio = audio_streams[0] if audio_streams else None
        video = video_streams[0] if video_streams else None
        return MediaInfo(
            container=get_format_name(container),
            duration=round(duration, 6),
            audio_streams=tuple(stream.index for stream in audio_streams),
            video_streams=tuple(stream.index for stream in video_streams),
            audio_codec=get_codec_name(audio) if audio else None,
            sample_rate=audio.cctx.rate if audio else None,
            channels=audio.cctx.channels if audio else None,
            video_codec=get_codec_name(video) if video else None,
            width=video.cctx.width if video else None,
            height=video.cctx.height if video else None,
        )


def _measure_duration(container: InputContainer, url: str) -> float:
    """Return the declared duration if the last packets confirm it, else the measured one."""
    name = files.get_name(url)
    format_name = get_format_name(container)
    declared = (container.duration or 0) / av.time_base
    if format_name == "matroska":  # its header stores the end time, not the duration
        declared -= max(0.0, get_origin_seconds(container))
    # An MP3 starts after zero only if a header declares its delay, and thus its duration too.
    has_mp3_header = format_name == "mp3" and get_origin_seconds(container) > 0
    is_from_header = format_name in _FORMATS_WITH_DURATION_HEADER or has_mp3_header
    if is_from_header:
        _check_max_duration(name, declared)
    measured = max(read_stream_end_times(container, declared - TAIL_SECONDS).values(), default=0.0)
    if not measured:
        with open_media(url) as reopened:
            measured = max(read_stream_end_times(reopened, 0).values(), default=0.0)
    if not measured or (is_from_header and measured < declared - _HEADER_TOLERANCE_SECONDS):
        raise UnhemError(
            f"{name} is cut short: it ends at {measured:.0f} s of {declared:.0f} s; copy it again"
        )
    _check_max_duration(name, measured)
    tolerance = _HEADER_TOLERANCE_SECONDS if is_from_header else _ESTIMATE_TOLERANCE_SECONDS
    return declared if declared and abs(measured - declared) < tolerance else measured


def _check_max_duration(name: str, duration: float) -> None:
    if duration > _MAX_HOURS * 3600:
        raise UnhemError(f"{name} is longer than {_MAX_HOURS} hours; split it")


def read_stream_end_times(
    container: InputContainer, start: float, always_seek: bool = False
) -> dict[int, float]:
    """Return the end time of each stream that has a packet from `start` on, by stream index.

    If `start` isn't positive, read from the current position unless `always_seek` is set.
    """
    origin_seconds = get_origin_seconds(container)
    end_times: dict[int, float] = {}
    try:
        if start > 0 or always_seek:
            container.seek(int((start + origin_seconds) * av.time_base))
        for packet in container.demux():
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None and not packet.is_corrupt:
                index = packet.stream_index
                end_timestamp = timestamp + (packet.duration or 0)
                end_time = (
                    end_timestamp * get_tick_seconds(container.streams[index]) - origin_seconds
                )
                end_times[index] = max(end_times.get(index, 0.0), end_time)
    except av.FFmpegError:
        pass  # the file's usable content ends at the last readable packet
    return end_times
