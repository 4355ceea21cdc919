"""Encoded audio packets: flushing them from an encoder, and storing them until they are muxed."""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, cast

import av
import numpy as np
import pyarrow as pa
from av.packet import PacketSideData, packet_sidedata_type_from_literal

from fpcore.filesystem import files
from fpcore.media.audio import create_audio_frame
from fpcore.media.container import Packet

MAX_ENCODER_DELAY_PACKETS = 64  # LAME has the longest look-ahead, 50 packets


class AudioPacket(NamedTuple):
    """An audio packet as a plain, serializable value."""

    pts: int
    duration: int
    data: bytes
    # Side data with the sample counts to drop at each end, which a muxer writes to its headers.
    skip_samples: bytes | None

    @classmethod
    def from_av_packet(cls, packet: Packet) -> AudioPacket:
        skip_samples = None
        if packet.has_sidedata("skip_samples"):
            skip_samples = bytes(packet.get_sidedata("skip_samples"))
        return cls(packet.pts or 0, packet.duration or 0, bytes(packet), skip_samples)

    def to_av_packet(self) -> Packet:
        packet = av.Packet(len(self.data))  # allocates the padding that decoders read into
        packet.update(self.data)
        packet.pts = packet.dts = self.pts
        packet.duration = self.duration
        packet.is_keyframe = True
        if self.skip_samples:
            _set_skip_samples(packet, self.skip_samples)
        return packet


def _set_skip_samples(packet: Packet, payload: bytes) -> None:
    side_data_type = packet_sidedata_type_from_literal("skip_samples")
    side_data = cast(Any, PacketSideData)(side_data_type, len(payload))
    side_data.update(payload)
    packet.set_sidedata(side_data)


def save_packets(packets: Iterable[AudioPacket], url: str) -> None:
    table = pa.table(list(zip(*packets, strict=True)), AudioPacket._fields)
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_file(buffer, table.schema) as writer:
        writer.write_table(table)
    files.write_bytes(url, buffer.getvalue().to_pybytes())


def load_packets(url: str) -> list[AudioPacket]:
    table = pa.ipc.open_file(files.read_bytes(url)).read_all()
    return list(map(AudioPacket, *(column.to_pylist() for column in table.columns), strict=True))


def flush_encoder(
    encoder: av.AudioCodecContext, layout: av.AudioLayout, input_rate: int, input_end: int
) -> Iterator[Packet]:
    """Yield the packets that `encoder` still buffers.

    `layout` and `input_rate` describe the frames that it was given, which end at sample
    `input_end`. FFmpeg's flush buffer is too small for LAME, so LAME is drained with silence.
    """
    if encoder.name != "libmp3lame":
        yield from encoder.encode(None)
        return
    frame_size = encoder.frame_size
    output_end = round(input_end * encoder.sample_rate / input_rate)
    silence_samples = MAX_ENCODER_DELAY_PACKETS * frame_size * input_rate // encoder.sample_rate
    silence = np.zeros((layout.nb_channels, silence_samples))
    for packet in encoder.encode(create_audio_frame(silence, layout, input_rate, input_end)):
        remaining_samples = output_end - (packet.pts or 0)
        if 0 < remaining_samples < frame_size:
            packet.duration = remaining_samples
            _set_skip_samples(packet, struct.pack("<IIH", 0, frame_size - remaining_samples, 0))
        if remaining_samples > 0:
            yield packet
