"""Retiming video: every packet is copied, and only its timestamps change."""

from collections.abc import Iterable, Sequence
from math import ceil, floor, inf

from av.container import OutputContainer
from av.video.stream import VideoStream

from fpcore.core.timeline import TimeMap
from fpcore.media.container import Packet, get_frame_rate, get_tick_seconds
from fpcore.rendering.track import NotCopyableError
from fpcore.rendering.video.h264 import LevelRewriter, find_max_fps

_OUTPUT_TICKS_PER_SECOND = 90_000  # fine enough to give accelerated frames distinct timestamps
_MAX_SOURCE_FPS = 120
_LEAD_FRAMES = 2
_MAX_LEAD_SECONDS = 0.075  # lip sync tolerates 80 ms
# The playback speeds that the H.264 level must allow at a cut.
_STATIC_SPEED = 2.0
_MOTION_SPEED = 4.0
_MIN_FRAME_SECONDS = 0.006  # H.264 allows 1/172 s, and Matroska counts milliseconds
_FORMATS_WITH_DTS = {"mp4", "mov", "3gp", "flv", "mpegts"}
# FFmpeg estimates the frame rate from the decoding times in this probe window at the start.
_PROBE_FRAMES = 104
_MPEGTS_PROBE_SECONDS = 8


class RetimedVideoTrack:
    """Copies a video stream, mapping its timestamps with `TimeMap.map_video_time`."""

    def __init__(
        self,
        stream: VideoStream,
        output: OutputContainer,
        time_map: TimeMap,
        origin_seconds: float,
        keyframe_times: Sequence[float],
    ) -> None:
        format_name = output.format.name
        self.output_stream = output.add_stream_from_template(stream, opaque=True)
        if stream.cctx.codec_tag == "hvc1" and format_name in ("mp4", "mov"):
            self.output_stream.cctx.codec_tag = "hvc1"  # Apple's players reject the default tag
        assert stream.time_base
        # An integer subdivision of the source's tick keeps the timestamps away from cuts exact.
        subdivision = max(1, round(_OUTPUT_TICKS_PER_SECOND * stream.time_base))
        self._time_base = self.output_stream.time_base = stream.time_base / subdivision
        self._tick_seconds = get_tick_seconds(stream)
        self._output_tick_seconds = float(self._time_base)
        self._origin_seconds = origin_seconds
        self._stream_index = stream.index
        self._keyframe_times = keyframe_times

        fps = float(get_frame_rate(stream, _MAX_SOURCE_FPS))
        required_speed = _MOTION_SPEED if time_map.has_motion else _STATIC_SPEED
        max_fps = find_max_fps(stream, fps * required_speed) or inf
        self._min_frame_seconds = max(_MIN_FRAME_SECONDS, ceil(1000 / max_fps) / 1000)
        max_speed = max(_STATIC_SPEED, floor(1000 / fps) / 1000 / self._min_frame_seconds)
        lead_seconds = min(_LEAD_FRAMES / fps, _MAX_LEAD_SECONDS)
        self._time_map = time_map.with_speed_limit(max_speed, lead_seconds)
        peak_fps = fps * self._time_map.peak_video_speed if time_map.cuts else 0
        self._level_rewriter = LevelRewriter(stream, peak_fps)
        if self._level_rewriter.is_raised:
            extradata = stream.cctx.extradata or b""
            self.output_stream.cctx.extradata = self._level_rewriter.rewrite_extradata(extradata)

        self._ticks_per_frame = round(1 / fps / self._time_base)
        self._probe_frame_count: float = _PROBE_FRAMES
        if format_name == "mpegts":
            self._probe_frame_count = max(_PROBE_FRAMES, _MPEGTS_PROBE_SECONDS * fps)
        probe_seconds = self._probe_frame_count / fps
        has_early_cut = self._time_map.map_video_time(probe_seconds) < probe_seconds
        # Buffers the packets of the probe window, if a cut would make their dts irregular.
        self._probe_packets: list[Packet] | None = None
        if has_early_cut and format_name in _FORMATS_WITH_DTS:
            self._probe_packets = []

        self._last_source_dts = -inf
        self._last_output_dts = -(1 << 60)
        self._awaits_keyframe = bool(keyframe_times)
        self._hidden_packets: list[Packet] = []

    def process_packet(self, packet: Packet) -> Iterable[Packet]:
        packets = self._convert_packet(packet)
        if self._probe_packets is None:
            return packets
        self._probe_packets += packets
        if len(self._probe_packets) < self._probe_frame_count:
            return ()
        return self._flush_probe_packets()

    def flush(self) -> Iterable[Packet]:
        remaining = list(self._flush_pending())
        return [*self._flush_probe_packets(), *remaining]

    def _flush_probe_packets(self) -> list[Packet]:
        """Return the buffered packets with dts at the source's frame rate. No dts moves later."""
        packets, self._probe_packets = self._probe_packets or [], None
        deadlines = (packet.pts if packet.dts is None else packet.dts for packet in packets)
        first_dts = min(
            ((dts or 0) - index * self._ticks_per_frame for index, dts in enumerate(deadlines)),
            default=0,
        )
        for index, packet in enumerate(packets):
            packet.dts = first_dts + index * self._ticks_per_frame
        return packets

    def _convert_packet(self, packet: Packet) -> Iterable[Packet]:
        if self._awaits_keyframe and not packet.is_keyframe:
            return ()  # nothing before the first keyframe can be decoded
        self._awaits_keyframe = False
        pts, dts = packet.pts, packet.dts
        if pts is None or (dts is not None and dts <= self._last_source_dts):
            raise NotCopyableError(self._stream_index)
        if dts is not None:
            self._last_source_dts = dts
        self._set_timestamps(packet, pts, dts, packet.duration)
        if self._level_rewriter.is_raised and packet.is_keyframe:
            packet.update(self._level_rewriter.rewrite_packet(bytes(packet)))
        # Packets that an edit list hides at the start stay hidden by their negative pts. Those it
        # hides at the end are dropped, unless a displayed frame follows and may depend on them.
        if packet.is_discard:
            self._hidden_packets.append(packet)
            return ()
        if not self._hidden_packets:
            return (packet,)
        packets, self._hidden_packets = [*self._hidden_packets, packet], []
        return packets

    def _flush_pending(self) -> Iterable[Packet]:
        """Return the packets that a subclass has buffered in `_convert_packet`."""
        return ()

    def _map_timestamp(self, timestamp: int) -> int:
        source_time = timestamp * self._tick_seconds - self._origin_seconds
        return round(self._time_map.map_video_time(source_time) / self._output_tick_seconds)

    def _set_timestamps(
        self, packet: Packet, pts: int, dts: int | None, duration: int | None
    ) -> None:
        """Set the output timestamps of `packet` from the source's `pts`, `dts` and `duration`."""
        output_pts = self._map_timestamp(pts)
        if duration:
            packet.duration = max(1, self._map_timestamp(pts + duration) - output_pts)
        if dts is not None:
            self._last_output_dts = max(self._map_timestamp(dts), self._last_output_dts + 1)
            packet.dts = self._last_output_dts
            output_pts = max(output_pts, self._last_output_dts)
        packet.pts = output_pts
        packet.stream = self.output_stream
        packet.time_base = self._time_base
