"""H.264 bitstream editing for retiming and partial re-encoding: levels and parameter sets."""

import re
from collections.abc import Iterator
from math import ceil
from typing import NamedTuple

from av.video.stream import VideoStream

# By level_idc, which is ten times the level (ITU-T H.264, table A-1).
_MAX_MACROBLOCKS_PER_SECOND = {
    10: 1485, 11: 3000, 12: 6000, 13: 11_880, 20: 11_880, 21: 19_800, 22: 20_250,
    30: 40_500, 31: 108_000, 32: 216_000, 40: 245_760, 41: 245_760, 42: 522_240,
    50: 589_824, 51: 983_040, 52: 2_073_600, 60: 4_177_920, 61: 8_355_840, 62: 16_711_680,
}  # fmt: skip
_HARDWARE_DECODER_LEVELS = (42, 51, 52)  # the common limits
_NAL_TYPE_MASK = 0x1F
_NAL_TYPE_IDR = 5
_NAL_TYPE_ACCESS_UNIT_DELIMITER = 9
_SPS_PREFIX = re.compile(rb"(?:^\x01.{7}|\x00\x00\x01)([\x27\x47\x67].{7})", re.DOTALL)


def _count_macroblocks(stream: VideoStream) -> int:
    return ceil(stream.cctx.width / 16) * ceil(stream.cctx.height / 16)


def _find_sps_prefix(stream: VideoStream) -> bytes | None:
    """Return the first 8 bytes of the sequence parameter set. The one at index 3 is level_idc."""
    match = _SPS_PREFIX.search(stream.cctx.extradata or b"")
    return match[1] if match and stream.cctx.name == "h264" else None


def find_max_fps(stream: VideoStream, required_fps: float) -> float | None:
    """Return the frame rate limit of the lowest usable level that allows `required_fps`.

    The usable levels are the stream's own and higher ones that hardware decoders commonly support,
    from 4.2 up. Return `required_fps` if none allows it, and None if `stream` isn't H.264.
    """
    sps_prefix = _find_sps_prefix(stream)
    if sps_prefix is None:
        return None
    source_level = sps_prefix[3]
    min_level = max(source_level, _HARDWARE_DECODER_LEVELS[0])
    for level, macroblock_rate in _MAX_MACROBLOCKS_PER_SECOND.items():
        if level >= min_level and level in (source_level, *_HARDWARE_DECODER_LEVELS):
            max_fps = macroblock_rate / _count_macroblocks(stream)
            if max_fps >= required_fps:
                return max_fps
    return required_fps


class LevelRewriter:
    """Raises the declared level of `stream`, if necessary, to the lowest one that allows `fps`."""

    def __init__(self, stream: VideoStream, fps: float) -> None:
        self._old_prefix = self._new_prefix = _find_sps_prefix(stream) or b""
        self.level_idc = 0
        if self._old_prefix:
            source_level = self._old_prefix[3]
            required_rate = fps * _count_macroblocks(stream)
            sufficient_levels = (
                level
                for level, macroblock_rate in _MAX_MACROBLOCKS_PER_SECOND.items()
                if level >= source_level and macroblock_rate >= required_rate
            )
            self.level_idc = next(sufficient_levels, source_level)
            self._new_prefix = self._replace_level_byte(self._old_prefix)

    @property
    def is_raised(self) -> bool:
        return self._new_prefix != self._old_prefix

    def rewrite_packet(self, data: bytes) -> bytes:
        return data.replace(self._old_prefix, self._new_prefix)

    def rewrite_extradata(self, extradata: bytes) -> bytes:
        extradata = self.rewrite_packet(extradata)
        is_configuration_record = extradata[0] == 1  # which repeats the level in its header
        return self._replace_level_byte(extradata) if is_configuration_record else extradata

    def _replace_level_byte(self, data: bytes) -> bytes:
        return data[:3] + bytes([self.level_idc]) + data[4:]


def split_nal_units(data: bytes) -> Iterator[bytes]:
    """Yield the NAL units of the packet `data`, in which each has a 4-byte length prefix."""
    while data:
        end = 4 + int.from_bytes(data[:4])
        yield data[4:end]
        data = data[end:]


def has_idr_slice(data: bytes) -> bool:
    return any(unit and unit[0] & _NAL_TYPE_MASK == _NAL_TYPE_IDR for unit in split_nal_units(data))


def prepend_nal_units(units: bytes, data: bytes) -> bytes:
    """Insert `units` at the start of the packet `data`, after any access unit delimiter."""
    has_delimiter = data[4] & _NAL_TYPE_MASK == _NAL_TYPE_ACCESS_UNIT_DELIMITER
    offset = 4 + int.from_bytes(data[:4]) if has_delimiter else 0
    return data[:offset] + units + data[offset:]


class _ConfigurationRecord(NamedTuple):
    """The variable part of an AVC configuration record (ISO 14496-15)."""

    sps_units: list[bytes]
    pps_units: list[bytes]
    trailer: bytes


def _parse_record(record: bytes) -> _ConfigurationRecord:
    unit_lists = []
    offset = 5
    for count_mask in (0x1F, 0xFF):
        unit_count = record[offset] & count_mask
        offset += 1
        units = []
        for _ in range(unit_count):
            end = offset + 2 + int.from_bytes(record[offset : offset + 2])
            units.append(record[offset + 2 : end])
            offset = end
        unit_lists.append(units)
    return _ConfigurationRecord(unit_lists[0], unit_lists[1], record[offset:])


def merge_parameter_sets(record: bytes, other_record: bytes) -> bytes:
    """Return `record` with the parameter sets of `other_record` appended, at the higher level."""
    first, second = _parse_record(record), _parse_record(other_record)
    result = record[:3] + bytes([max(record[3], other_record[3]), record[4]])
    for reserved_bits, units in (
        (0xE0, first.sps_units + second.sps_units),
        (0, first.pps_units + second.pps_units),
    ):
        result += bytes([reserved_bits | len(units)])
        result += b"".join(len(unit).to_bytes(2) + unit for unit in units)
    return result + first.trailer


def extract_parameter_sets(record: bytes) -> bytes:
    """Return the parameter sets of `record` as NAL units with 4-byte length prefixes."""
    parsed = _parse_record(record)
    return b"".join(len(unit).to_bytes(4) + unit for unit in parsed.sps_units + parsed.pps_units)
