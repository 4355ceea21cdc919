"""Sample-accurate seeking: each sample gets the position that decoding from the start gives it.

Timestamps are too imprecise for that: Matroska rounds them, and those of a browser recording
jitter. So a first pass, which decodes very few packets, counts the samples before each seek point.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile
from math import inf

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from fpcore.media.audio import AudioBlock, AudioBlockBuffer, SampleCounter
from fpcore.media.container import (
    Packet,
    demux_complete_packets,
    discard_other_streams,
    get_origin_seconds,
    get_tick_seconds,
)

_SEEK_POINT_INTERVAL_SECONDS = 1.0
_DECODED_PREFIX_SECONDS = 2.0  # fully decoded, because a decoder drops samples at the start
_PREROLL_SEEK_POINTS = 4  # enough for a decoder to converge, even if the seek lands late


class SampleCountMismatchError(Exception):
    """The decoded samples don't agree with the seek index."""


@dataclass(frozen=True)
class SeekPoint:
    pts: int  # of a packet
    packet_size: int
    counter: SampleCounter  # its state just before that packet
    # The pts to seek to. It must be a packet's, or the WAV demuxer would shift the packets.
    preroll_pts: int | None


def build_seek_index(container: InputContainer, stream: AudioStream) -> list[SeekPoint]:
    """Return the seek points of `stream` in order, or [] unless its timestamps strictly increase.

    Packets that declare the same duration are assumed to contain the same number of samples.
    """
    discard_other_streams(container, stream)
    origin_seconds = get_origin_seconds(container)
    tick_seconds = get_tick_seconds(stream)
    sample_rate = stream.cctx.rate
    counter = SampleCounter()
    total_samples = 0
    previous_pts = next_point_pts = -inf
    samples_by_duration: dict[int | None, int] = {}
    points: list[SeekPoint] = []
    for packet in demux_complete_packets(container, stream):
        if not packet.size:
            continue
        pts = packet.pts
        if pts is None or pts <= previous_pts:
            return []
        previous_pts = pts
        if total_samples < _DECODED_PREFIX_SECONDS * sample_rate:
            frame_sizes = _decode_frame_sizes(stream, packet)
        else:
            if pts >= next_point_pts:
                has_preroll = len(points) >= _PREROLL_SEEK_POINTS
                preroll_pts = points[-_PREROLL_SEEK_POINTS].pts if has_preroll else None
                points.append(SeekPoint(pts, packet.size, replace(counter), preroll_pts))
                next_point_pts = pts + _SEEK_POINT_INTERVAL_SECONDS / tick_seconds
            if not samples_by_duration.get(packet.duration):
                decoded_sizes = _decode_frame_sizes(stream, packet)
                samples_by_duration[packet.duration] = sum(size for _, size in decoded_sizes)
            frame_sizes = [(pts, samples_by_duration[packet.duration])]
        for frame_pts, sample_count in frame_sizes:
            if frame_pts is not None:
                time = frame_pts * tick_seconds - origin_seconds
                if not counter.is_contiguous(time):
                    counter = SampleCounter(time, sample_rate)
            counter.sample_count += sample_count
            total_samples += sample_count
    return points


def _decode_frame_sizes(stream: AudioStream, packet: Packet) -> list[tuple[int | None, int]]:
    """Return the pts and the sample count of each frame in `packet`."""
    try:
        return [(frame.pts, frame.samples) for frame in stream.decode(packet)]
    except av.FFmpegError:
        return []  # the full decoding pass reports any corruption


def decode_from_seek_point(
    container: InputContainer,
    stream: AudioStream,
    start: SeekPoint | None,
    checkpoint: SeekPoint | None,
) -> Iterator[AudioBlock]:
    """Yield the blocks of `stream` from `start` on, or from its beginning if `start` is None.

    Raise `SampleCountMismatchError` if the sample count differs from that of the later
    `checkpoint`, or if the packet of either seek point is missing.
    """
    discard_other_streams(container, stream)
    buffer = AudioBlockBuffer(stream, get_origin_seconds(container), stream.cctx.rate)
    packets = demux_complete_packets(container, stream)
    if start and (preroll_pts := start.preroll_pts) is not None:
        container.seek(preroll_pts, stream=stream)
        packets = dropwhile(lambda packet: (packet.pts or 0) < preroll_pts, packets)
    for packet in packets:
        if start:
            if not _is_at_seek_point(packet, start):
                buffer.decode(packet)
                continue
            buffer.start_run(start.counter)
            start = None
        if checkpoint and _is_at_seek_point(packet, checkpoint):
            if buffer.counter != checkpoint.counter:
                raise SampleCountMismatchError
            checkpoint = None
        yield from buffer.decode(packet)
    if start or checkpoint:
        raise SampleCountMismatchError
    yield from buffer.flush()


def _is_at_seek_point(packet: Packet, point: SeekPoint) -> bool:
    """Return whether `packet` is that of `point`. Raise if `point` was passed without a match."""
    if packet.pts is None or packet.pts < point.pts:
        return False
    if (packet.pts, packet.size) != (point.pts, point.packet_size):
        raise SampleCountMismatchError
    return True
