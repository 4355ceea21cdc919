"""One pass over the packets, without decoding: damage, static video, and content hashes."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np
import xxhash

from fpcore.core.arrays import FloatArray
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.take import Take
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.filesystem import files
from fpcore.media.concatenated import check_no_trailing_recording
from fpcore.media.container import (
    MAX_FRAME_SECONDS,
    get_codec_name,
    get_max_empty_packet_bytes,
    get_origin_seconds,
    get_tick_seconds,
)
from fpcore.media.container_pool import open_for_chunk
from fpcore.media.recording import Recording

_MIN_STATIC_SECONDS = 0.3
# Neither a camera nor an on-screen clock is static for this long.
_MIN_REST_SECONDS = 1.5
_MAX_REST_DISTANCE_SECONDS = 10.0
# The headers of I-, P- and B-frames differ by this much. A larger frame may contain a change.
_MAX_HEADER_DIFFERENCE_BYTES = 10
_MAX_HEADER_RATIO = 1.4
_MIN_GAP_SECONDS = 0.1
_MAX_DAMAGE_DISTANCE_SECONDS = 2.0  # from a gap in the timestamps
# The container's own data between two packets.
_MAX_OVERHEAD_BYTES = 600
_MAX_OVERHEAD_RATIO = 0.1
# In these, padding or the byte order hides a loss. MPEG-TS counts its packets instead.
_MAX_OVERHEAD_BYTES_BY_FORMAT = {"asf": 4000, "mpegts": inf, "mpeg": inf, "mxf": inf, "mov": inf}


@dataclass(frozen=True)
class VideoPacketIndex:
    """The packet index of one video stream."""

    keyframes: Sequence[float]
    static_spans: Sequence[Span]  # in which no frame is large enough to change anything

    def is_static_around(self, spans: Sequence[Span]) -> list[bool]:
        """Return for each span whether the whole video is static both before and after it."""
        rests = [still for still in self.static_spans if still.duration >= _MIN_REST_SECONDS]
        return [
            overlaps_any(rests, Span(span.start - _MAX_REST_DISTANCE_SECONDS, span.start))
            and overlaps_any(rests, Span(span.end, span.end + _MAX_REST_DISTANCE_SECONDS))
            for span in spans
        ]


@dataclass(frozen=True)
class PacketScan:
    take: Take
    stream_hash: str  # of the packets of all streams; tags and timestamps do not affect it
    video_indexes: dict[int, VideoPacketIndex]  # by stream


def scan_packets(recording: Recording) -> PacketScan:
    """Scan `recording`, and raise where the demuxer silently skips damaged data.

    A recorder that pauses leaves a gap only in the timestamps. Damage also leaves one in the bytes.
    """
    url, info, speech_stream = recording.media_url, recording.info, recording.speech_stream
    hashes = defaultdict[int, xxhash.xxh3_128](xxhash.xxh3_128)
    video_packets = {index: array("d") for index in info.video_streams}
    audio_start = None
    gaps, loss_times = [], []
    max_overhead = _MAX_OVERHEAD_BYTES_BY_FORMAT.get(info.container, _MAX_OVERHEAD_BYTES)
    with open_for_chunk(url, "survey", False, lambda _: False) as container:
        start_time = get_origin_seconds(container)
        time_bases = [get_tick_seconds(stream) for stream in container.streams]
        checked_stream = (info.audio_streams or info.video_streams)[0]
        aac_streams = {s.index for s in container.streams.audio if get_codec_name(s) == "aac"}
        expected_time = last_position = inf
        bytes_since_position = max_position = 0
        for packet in container.demux():
            index, size = packet.stream_index, packet.size
            pts = packet.dts if packet.pts is None else packet.pts
            if pts is None or index >= len(time_bases):
                continue
            time = pts * time_bases[index] - start_time
            if size:
                data = memoryview(packet)
                hashes[index].update(_strip_adts_header(data) if index in aac_streams else data)
                if index == speech_stream and audio_start is None:
                    audio_start = round(time, 3)
                if index in video_packets and not packet.is_discard:
                    video_packets[index].extend((time, size, packet.is_keyframe))
            position = packet.pos
            max_position = max(max_position, position or 0)
            if packet.is_corrupt:
                loss_times.append(time)
            if index == checked_stream:
                if time > expected_time + _MIN_GAP_SECONDS:
                    gaps.append(Span(expected_time, time))
                expected_time = time + (packet.duration or 0) * time_bases[index]
                if position is not None and position != last_position:
                    max_distance = max_overhead + (1 + _MAX_OVERHEAD_RATIO) * bytes_since_position
                    if position - last_position > max_distance:
                        loss_times.append(time)
                    last_position, bytes_since_position = position, 0
            bytes_since_position += size
        # AVI has no timestamps, so the packets after a loss move up, and the gap is at the end.
        header_duration = container.streams[checked_stream].frames * time_bases[checked_stream]
        if info.container == "avi" and expected_time < header_duration - _MIN_GAP_SECONDS:
            gaps = [Span(0, header_duration)]
        padded_gaps = merge_spans(gap.pad(_MAX_DAMAGE_DISTANCE_SECONDS) for gap in gaps)
        for time in loss_times:
            if overlaps_any(padded_gaps, Span(time, time)):
                name = files.get_name(url)
                raise UnhemError(f"{name} is damaged at about {time:.0f} s; copy it again")
        check_no_trailing_recording(url, info.container, max_position)
        video_indexes = {
            index: _build_index(
                np.array(values).reshape(-1, 3),
                get_max_empty_packet_bytes(container.streams[index]),
                info.duration,
            )
            for index, values in video_packets.items()
        }
    take = recording.take
    if speech_stream is not None and audio_start is not None:
        take = Take(hashes[speech_stream].hexdigest(), audio_start)
    stream_hash = hash_values(sorted(state.hexdigest() for state in hashes.values()))
    return PacketScan(take, stream_hash, video_indexes)


def _strip_adts_header(packet: memoryview) -> memoryview:
    """Return the AAC frame without the header that a transport stream has and MP4 lacks."""
    if len(packet) > 7 and packet[0] == 0xFF and packet[1] >= 0xF0:
        return packet[7 if packet[1] & 1 else 9 :]
    return packet


def _build_index(packets: FloatArray, max_empty_bytes: float, duration: float) -> VideoPacketIndex:
    times, sizes, is_keyframe = packets.T
    min_size = sizes.min(initial=max_empty_bytes + 1)
    max_static_size = 0.0
    if min_size <= max_empty_bytes:
        max_static_size = min(min_size + _MAX_HEADER_DIFFERENCE_BYTES, min_size * _MAX_HEADER_RATIO)
    changes = np.flatnonzero((sizes > max_static_size) | (is_keyframe > 0))
    # A B-frame of any size can show the change of a later frame that is decoded before it.
    earliest_times = np.minimum.accumulate(times[::-1])[::-1]
    starts = np.r_[0, np.maximum.accumulate(times[changes])]
    ends = np.r_[earliest_times[changes] - MAX_FRAME_SECONDS, duration]
    is_long = ends - starts >= _MIN_STATIC_SECONDS
    stills = list(map(Span, starts[is_long].tolist(), ends[is_long].tolist(), strict=True))
    return VideoPacketIndex(np.sort(times[is_keyframe > 0]).tolist(), stills)
