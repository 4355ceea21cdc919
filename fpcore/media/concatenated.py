"""Files that were concatenated byte by byte, as with `cat`. Each segment's timestamps restart.

Seeking in such a file is ambiguous, so it is read from a remuxed copy with continuous timestamps.
"""

import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from pathlib import Path

import av
from av.container import InputContainer

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.media.container import Packet, get_format_name, get_tick_seconds, open_media
from fpcore.media.probe import is_playable

_MAX_REORDER_SECONDS = 0.25  # a larger backward jump of the timestamps starts a new segment
# The formats of which FFmpeg reads all segments, each with the format of the remuxed copy.
_REMUX_FORMATS = {
    "mpegts": "mpegts",
    "mpeg": "vob",
    "ogg": "ogg",
    "matroska": "matroska",
    "flac": "matroska",
}
# The formats of which FFmpeg reads only the first segment.
_HEADER_PATTERNS = {
    "mov": rb"\0\0\0[\x10-\x40]ftyp[ -~]{4}",
    "wav": rb"RIFF....WAVEfmt ",
    "flv": rb"FLV\x01[\x01\x04\x05]\0\0\0\x09",
    "avi": rb"RIFF....AVI LIST",
}
_MAX_TRAILER_BYTES = 1 << 26  # searched for another header after the last packet
_READ_BLOCK_BYTES = 1 << 23
_SEARCH_OVERLAP_BYTES = 32  # more than the longest pattern
# Captures the channels, sample rate, bit rates and block sizes, which determine the codebook.
_VORBIS_HEADER = re.compile(rb"\x01vorbis\0\0\0\0(.{18})", re.DOTALL)
_ID3V1_TAG_BYTES = 128
_ID3V2_HEADER_BYTES = 10
# Captures the size of the tag's body, at 7 bits per byte.
_ID3V2_HEADER = re.compile(rb"ID3[\x02-\x04]\x00[\x00\x10\x40\x80\xc0]([\x00-\x7f]{4})", re.DOTALL)


def plan_remux(url: str) -> Callable[[Path], None] | None:
    """Return a function that writes the remuxed copy to a path, or None if `url` needs no copy."""
    with open_media(url) as container:
        format_name = get_format_name(container)
        if format_name == "mp3":
            tag_ranges = _find_interior_id3_tags(url)
            return partial(_remux_without_tags, url, tag_ranges) if tag_ranges else None
        if format_name == "ogg":
            _check_single_codebook(url)
        if format_name not in _REMUX_FORMATS:
            return None
        offsets = _compute_segment_offsets(container)
    if len(offsets) == 1:
        return None
    return partial(_remux_segments, url, offsets, _REMUX_FORMATS[format_name])


def check_no_trailing_recording(url: str, format_name: str, last_packet_offset: int) -> None:
    """Raise if another recording, which FFmpeg would ignore, follows `last_packet_offset`."""
    if pattern := _HEADER_PATTERNS.get(format_name):
        with files.get_filesystem(url).open(url, "rb") as file:
            file.seek(last_packet_offset)
            if re.search(pattern, file.read(_MAX_TRAILER_BYTES), re.DOTALL):
                raise UnhemError(
                    f"{files.get_name(url)} has a second recording after the first, which players "
                    "ignore; clean the original files separately, or join them with ffmpeg's concat"
                )


def _get_playable_tick_seconds(container: InputContainer) -> dict[int, float]:
    return {
        stream.index: get_tick_seconds(stream)
        for stream in container.streams
        if is_playable(stream)
    }


def _demux_segments(container: InputContainer) -> Iterator[tuple[int, Packet]]:
    """Yield each packet with its segment's index. Boundaries are detected per stream."""
    tick_seconds = _get_playable_tick_seconds(container)
    segment_indices = defaultdict[int, int](int)
    last_timestamps: dict[int, int] = {}
    next_timestamps: dict[int, int] = {}
    for packet in container.demux():
        if not packet.size:
            continue
        index = packet.stream_index
        if index not in tick_seconds:
            yield max(segment_indices.values(), default=0), packet
            continue
        if packet.pts is None and isinstance(packet.stream, av.AudioStream):
            # FLAC's parser can't find the frame boundaries just before a second header.
            frames = (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
            seconds = sum(frame.samples / frame.sample_rate for frame in frames)
            packet.pts = packet.dts = next_timestamps.get(index, 0)
            packet.duration = round(seconds / tick_seconds[index])
        timestamp = packet.pts if packet.dts is None else packet.dts
        if timestamp is not None:
            backward_jump = last_timestamps.get(index, timestamp) - timestamp
            if backward_jump * tick_seconds[index] > _MAX_REORDER_SECONDS:
                segment_indices[index] += 1
            last_timestamps[index] = timestamp
            next_timestamps[index] = timestamp + (packet.duration or 0)
        yield segment_indices[index], packet


def _compute_segment_offsets(container: InputContainer) -> list[float]:
    """Return the seconds to add to each segment so that it starts where the previous one ends."""
    starts = defaultdict[int, float](lambda: inf)
    ends = defaultdict[int, float](lambda: -inf)
    ticks_by_stream = _get_playable_tick_seconds(container)
    for segment, packet in _demux_segments(container):
        tick_seconds = ticks_by_stream.get(packet.stream_index)
        if packet.pts is not None and tick_seconds:
            end_pts = packet.pts + (packet.duration or 0)
            starts[segment] = min(starts[segment], packet.pts * tick_seconds)
            ends[segment] = max(ends[segment], end_pts * tick_seconds)
    offsets = [0.0]
    for segment in range(1, len(starts)):
        offsets.append(offsets[-1] + ends[segment - 1] - starts[segment])
    return offsets


def _check_single_codebook(url: str) -> None:
    # A Vorbis stream stores one codebook, and a segment decodes to noise with another's.
    if len({match[1] for _, match in _search_file(url, _VORBIS_HEADER)}) > 1:
        raise UnhemError(
            f"{files.get_name(url)} is concatenated from files that were encoded differently; "
            "clean them separately, or convert it"
        )


def _remux_segments(url: str, offsets: list[float], format_name: str, output_path: Path) -> None:
    """Copy `url` to `output_path`, adding `offsets[i]` seconds to the timestamps of segment i."""
    options = {"fflags": "+bitexact"}
    with (
        open_media(url) as source,
        av.open(str(output_path), "w", format_name, container_options=options) as output,
    ):
        output.metadata.update(source.metadata)
        output_streams = {}
        for stream in source.streams:
            if is_playable(stream) or (stream.cctx and stream.type != "audio"):
                output_stream = output.add_stream_from_template(stream, opaque=True)
                output_stream.metadata.update(stream.metadata)
                output_stream.disposition = stream.disposition
                output_streams[stream.index] = output_stream
        last_dts: dict[int, int] = {}
        for segment, packet in _demux_segments(source):
            index = packet.stream_index
            if index not in output_streams:
                continue
            offset_ticks = round(offsets[segment] / get_tick_seconds(source.streams[index]))
            if packet.pts is not None:
                packet.pts += offset_ticks
            if packet.dts is not None:
                packet.dts += offset_ticks
                if index in last_dts:
                    packet.dts = max(packet.dts, last_dts[index] + 1)
                last_dts[index] = packet.dts
                if packet.pts is not None:
                    packet.pts = max(packet.pts, packet.dts)
            packet.stream = output_streams[index]
            output.mux_one(packet)


def _search_file(url: str, pattern: re.Pattern[bytes]) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each match of `pattern` with its byte offset. Blocks overlap, so a match may repeat."""
    with files.get_filesystem(url).open(url, "rb") as file:
        overlap = b""
        while block := file.read(_READ_BLOCK_BYTES):
            block_offset = file.tell() - len(block) - len(overlap)
            for match in pattern.finditer(overlap + block):
                yield block_offset + match.start(), match
            overlap = block[-_SEARCH_OVERLAP_BYTES:]


def _find_interior_id3_tags(url: str) -> list[range]:
    """Return the byte ranges of the tags between MP3 segments, which decode as corrupt audio."""
    tag_ranges = []
    previous_end = leading_tags_end = 0
    with files.get_filesystem(url).open(url, "rb") as file:
        for start, match in _search_file(url, _ID3V2_HEADER):
            body_size = sum(byte << 7 * i for i, byte in enumerate(reversed(match[1])))
            end = start + _ID3V2_HEADER_BYTES + body_size
            file.seek(end)
            if start < previous_end or not file.read(3).startswith((b"\xff", b"ID3", b"\0")):
                continue  # inside another tag, or audio data that happens to match the pattern
            if start == leading_tags_end:
                leading_tags_end = end
            else:
                # The previous segment may end with an ID3v1 tag.
                id3v1_start = max(previous_end, start - _ID3V1_TAG_BYTES)
                file.seek(id3v1_start)
                tag_ranges.append(range(id3v1_start if file.read(3) == b"TAG" else start, end))
            previous_end = end
    return tag_ranges


def _remux_without_tags(url: str, tag_ranges: list[range], output_path: Path) -> None:
    with (
        files.temporary_path(str(output_path)) as stripped_path,
        files.get_filesystem(url).open(url, "rb") as source,
    ):
        with stripped_path.open("wb") as stripped:
            for tag_range in tag_ranges:
                while (remaining_bytes := tag_range.start - source.tell()) > 0:
                    stripped.write(source.read(min(remaining_bytes, _READ_BLOCK_BYTES)))
                source.seek(tag_range.stop)
            shutil.copyfileobj(source, stripped)
        # Remuxing writes a header that declares the total duration.
        _remux_segments(str(stripped_path), [0.0], "mp3", output_path)
