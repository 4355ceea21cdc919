"""Retimed H.264 that drops the frames of some cuts. Only the affected GOPs are re-encoded.

The re-encoded frames have their own parameter sets, which are listed in the extradata after the
source's and are repeated at every keyframe.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from fpcore.core.timeline import MIN_VISIBLE_SECONDS, Span, TimeMap, overlaps_any, subtract_spans
from fpcore.media.container import Packet, get_frame_rate
from fpcore.rendering.track import NotCopyableError
from fpcore.rendering.video.encoders import INTERLACED_FLAGS, copy_colour_properties
from fpcore.rendering.video.h264 import (
    extract_parameter_sets,
    has_idr_slice,
    merge_parameter_sets,
    prepend_nal_units,
)
from fpcore.rendering.video.retime import RetimedVideoTrack

_X264_PROFILES = {
    "Constrained Baseline": "baseline",
    "Baseline": "baseline",
    "Main": "main",
    "High": "high",
}
_X264_PARAMETERS = "annexb=0:sps-id=9:bframes=0:keyint=infinite:scenecut=0:stitchable=1"
_DEFAULT_DECODE_LEAD_SECONDS = 0.5  # for a frame whose packet has no dts


def can_partially_encode(stream: VideoStream) -> bool:
    codec = stream.cctx
    record = codec.extradata or b""
    has_four_byte_lengths = len(record) > 6 and record[0] == 1 and record[4] & 3 == 3
    return codec.name == "h264" and codec.profile in _X264_PROFILES and has_four_byte_lengths


class PartiallyEncodedTrack(RetimedVideoTrack):
    """Re-encodes each GOP that overlaps `time_map.hidden_spans`, and retimes the others."""

    def __init__(
        self,
        stream: VideoStream,
        output: OutputContainer,
        time_map: TimeMap,
        origin_seconds: float,
        keyframe_times: Sequence[float],
        is_interlaced: bool,
    ) -> None:
        super().__init__(stream, output, time_map, origin_seconds, keyframe_times)
        self._stream = stream
        self._is_interlaced = is_interlaced
        encoder_record = self._create_encoder().extradata or b""
        source_record = self.output_stream.cctx.extradata or b""
        # A second SPS may have the encoder's id, from an earlier rendering with other settings.
        if not encoder_record.startswith(b"\1") or source_record[5] & 0x1F != 1:
            raise NotCopyableError(stream.index)
        merged_record = merge_parameter_sets(source_record, encoder_record)
        self.output_stream.cctx.extradata = merged_record
        self._parameter_sets = extract_parameter_sets(merged_record)

        # The state of the current GOP. If it is neither copied nor encoded, it is dropped.
        self._gop_span = Span(0, 0)
        self._is_copying = True
        self._encoder: av.VideoCodecContext | None = None
        self._encoded_frame_count = 0
        self._pending_dts: deque[int | None] = deque()  # of the frames inside the decoder
        self._pending_frame: av.VideoFrame | None = None  # decoded, but its end time is unknown
        # The source pts, dts and duration of the frames inside the encoder.
        self._pending_timestamps: deque[tuple[int, int, int]] = deque()

    def _create_encoder(self) -> av.VideoCodecContext:
        source = self._stream.cctx
        encoder = av.VideoCodecContext.create("libx264", "w")
        encoder.width, encoder.height = source.width, source.height
        encoder.pix_fmt = source.pix_fmt or ""
        encoder.framerate = get_frame_rate(self._stream)
        encoder.time_base = 1 / encoder.framerate
        encoder.thread_type = "FRAME"
        encoder.thread_count = 2  # a fixed count gives the same bytes on every machine
        copy_colour_properties(self._stream, encoder)
        encoder.options = {
            "preset": "veryfast",
            "crf": "17",
            "profile": _X264_PROFILES[source.profile or ""],
            "level": str(self._level_rewriter.level_idc),
            "flags": "+global_header" + (INTERLACED_FLAGS if self._is_interlaced else ""),
            "x264-params": _X264_PARAMETERS,
        }
        encoder.open()
        return encoder

    def _to_seconds(self, timestamp: int | None) -> float:
        if timestamp is None:
            raise NotCopyableError(self._stream_index)
        return timestamp * self._tick_seconds - self._origin_seconds

    def _convert_packet(self, packet: Packet) -> Iterable[Packet]:
        return map(self._attach_parameter_sets, self._copy_or_encode(packet))

    def _flush_pending(self) -> Iterable[Packet]:
        return map(self._attach_parameter_sets, self._finish_gop())

    def _attach_parameter_sets(self, packet: Packet) -> Packet:
        # Once FFmpeg has seen in-band parameter sets, a remux no longer inserts the extradata's.
        if not packet.is_keyframe:
            return packet
        extended = av.Packet(prepend_nal_units(self._parameter_sets, bytes(packet)))
        extended.pts, extended.dts, extended.duration = packet.pts, packet.dts, packet.duration
        extended.stream = self.output_stream
        extended.time_base = self._time_base
        extended.is_keyframe = True
        return extended

    def _copy_or_encode(self, packet: Packet) -> Iterator[Packet]:
        if packet.is_keyframe:
            yield from self._start_gop(packet)
        if self._is_copying:
            yield from super()._convert_packet(packet)
        elif self._encoder:
            if not packet.is_discard:
                self._pending_dts.append(packet.dts)
            yield from self._transcode_packet(packet)

    def _start_gop(self, keyframe: Packet) -> Iterator[Packet]:
        """Finish the previous GOP, and decide whether to copy, encode or drop the next one."""
        start = self._to_seconds(keyframe.pts)
        next_index = bisect_right(self._keyframe_times, start + 1e-6)
        is_last = next_index == len(self._keyframe_times)
        end = self._time_map.duration if is_last else self._keyframe_times[next_index]
        gop_span = Span(max(0.0, start), end)
        can_copy = not overlaps_any(self._time_map.hidden_spans, gop_span)
        if not (can_copy and self._is_copying):
            # In an open GOP, some frames are predicted from the previous GOP.
            if not has_idr_slice(bytes(keyframe)):
                raise NotCopyableError(self._stream_index)
            yield from self._finish_gop()
            if not can_copy and subtract_spans([gop_span], self._time_map.hidden_spans):
                self._encoder = self._create_encoder()
                self._encoded_frame_count = 0
        self._is_copying = can_copy
        self._gop_span = gop_span

    def _transcode_packet(self, packet: Packet | None) -> Iterator[Packet]:
        assert self._encoder
        for frame in self._stream.cctx.decode(packet):
            if (frame.width, frame.height) != (self._encoder.width, self._encoder.height):
                raise NotCopyableError(self._stream_index)
            yield from self._encode_pending_frame(self._to_seconds(frame.pts))
            self._pending_frame = frame

    def _encode_pending_frame(self, end: float) -> Iterator[Packet]:
        """Encode the pending frame, which is displayed until `end`, unless it is hidden."""
        frame, self._pending_frame = self._pending_frame, None
        if frame is None or frame.pts is None:
            return
        dts = self._pending_dts.popleft() if self._pending_dts else None
        start = self._to_seconds(frame.pts)
        if not self._is_frame_visible(start, end):
            return
        if dts is None:
            dts = frame.pts - round(_DEFAULT_DECODE_LEAD_SECONDS / self._tick_seconds)
        duration = round((end - start) / self._tick_seconds)
        self._pending_timestamps.append((frame.pts, min(frame.pts, dts), duration))
        assert self._encoder
        frame.pts = self._encoded_frame_count
        frame.time_base = self._encoder.time_base
        frame.pict_type = PictureType.NONE
        self._encoded_frame_count += 1
        yield from self._encode_frame(frame)

    def _is_frame_visible(self, start: float, end: float) -> bool:
        """Return whether the output includes the frame that is displayed from `start` to `end`."""
        visible_spans = subtract_spans(
            [Span(start, max(end, start + 1e-4))], self._time_map.hidden_spans
        )
        if not visible_spans:
            return False
        if visible_spans == [Span(start, end)]:
            return True
        # The first frame is kept however short it is, so that the video starts at 0:00.
        min_seconds = MIN_VISIBLE_SECONDS if self._time_map.map_audio_time(start) > 1e-6 else 0
        if visible_spans[0].start == start:
            # The frame starts before the cut, so it only needs a minimum distance to the next one.
            min_seconds = min(min_seconds, self._min_frame_seconds)
        return visible_spans[0].duration > min_seconds

    def _encode_frame(self, frame: av.VideoFrame | None) -> Iterator[Packet]:
        assert self._encoder
        for packet in self._encoder.encode(frame):
            self._set_timestamps(packet, *self._pending_timestamps.popleft())
            yield packet

    def _finish_gop(self) -> Iterator[Packet]:
        if self._encoder:
            yield from self._transcode_packet(None)
            yield from self._encode_pending_frame(self._gop_span.end)
            yield from self._encode_frame(None)
            self._stream.cctx.flush_buffers()
            self._pending_dts.clear()
            self._encoder = None
