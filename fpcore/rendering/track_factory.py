"""Choosing how each source stream is written: copied, spliced, retimed or re-encoded."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import PurePath

from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.video.stream import VideoStream

from fpcore.core.options import VideoMode
from fpcore.core.timeline import Span, TimeMap
from fpcore.media.container import get_codec_name, get_origin_seconds
from fpcore.media.probe import MediaInfo, is_playable, is_video
from fpcore.rendering.audio.aac import AAC_FRAME_SAMPLES, SplicedAacTrack, can_splice
from fpcore.rendering.audio.crossfade import CrossfadePlan
from fpcore.rendering.audio.editor import AudioEncoderConfig, EncodedAudioTrack, VorbisTrack
from fpcore.rendering.audio.segmented_encode import (
    AudioEncodeJob,
    SegmentedAudioTrack,
    plan_audio_segments,
)
from fpcore.rendering.auxiliary_streams import CopiedTrack
from fpcore.rendering.track import Edits, Track, supports_codec
from fpcore.rendering.video.constant_rate import SegmentedVideoTrack, VideoEncodeJob
from fpcore.rendering.video.encoders import FrameProperties
from fpcore.rendering.video.partial_reencode import PartiallyEncodedTrack, can_partially_encode
from fpcore.rendering.video.retime import RetimedVideoTrack

_MAX_SPLICED_MUTE_SECONDS = 30.0  # an AAC bridge is held in memory
# These store AAC without ADTS headers, and H.264 with length prefixes.
_FORMATS_WITH_RAW_PACKETS = {"mp4", "mov", "3gp", "matroska", "flv"}
_RETIMABLE_FORMATS = _FORMATS_WITH_RAW_PACKETS | {"webm", "mpegts", "asf"}
_AUDIO_ONLY_SUFFIXES = {
    ".m4a", ".mka", ".mp3", ".flac", ".ogg", ".oga", ".opus", ".aiff", ".aif", ".wma",
}  # fmt: skip
_OGG_FORMATS = {"ogg", "opus", "oga"}  # FFmpeg reads their cover art as a stream but can't write it
EncodeJob = VideoEncodeJob | AudioEncodeJob
EncodedSegments = Mapping[
    int, tuple[EncodeJob, Sequence[str]]
]  # by stream index, with the segments' URLs


def quantize_cuts_for_source(info: MediaInfo, cuts: Sequence[Span]) -> list[Span]:
    """Return `cuts` as they are rendered in the source's format, where AAC is cut by packet."""
    time_map = TimeMap(cuts, info.duration)
    is_raw_aac = info.audio_codec == "aac" and info.container in _FORMATS_WITH_RAW_PACKETS
    if is_raw_aac and info.sample_rate:
        return time_map.quantize_cuts(AAC_FRAME_SAMPLES / info.sample_rate).cuts
    return time_map.cuts


@dataclass(frozen=True)
class RenderConfig:
    """The inputs of one attempt to render a file, including the results of earlier attempts."""

    url: str  # of the source
    forced_format: str | None  # the source's format, if the output keeps it whatever its suffix
    edits: Edits
    video_mode: VideoMode
    uncopyable_streams: frozenset[int] = frozenset()  # streams that raised `NotCopyableError`
    encoded_segments: EncodedSegments = field(default_factory=dict)
    use_audio_segments: bool = True  # False after a `SegmentSpliceError`


class TrackFactory:
    """Creates the output track of each source stream, and collects warnings and encoding jobs."""

    def __init__(
        self,
        config: RenderConfig,
        source: InputContainer,
        output: OutputContainer,
        stack: ExitStack,
    ) -> None:
        self.warnings: list[str] = []
        self.pending_jobs: list[EncodeJob] = []  # must run before the next attempt
        self._config = config
        self._source = source
        self._output = output
        self._stack = stack
        self._origin_seconds = get_origin_seconds(source)
        self._format_name = output.format.name

        edits = config.edits
        self.time_map = TimeMap(edits.cuts, edits.duration, edits.motion_spans, edits.dropped_spans)
        self._spliced_indices: set[int] = set()
        if aac_streams := self._find_spliceable_streams():
            # The cuts can lie on the packet grid of only one sample rate.
            sample_rate = aac_streams[0].cctx.rate
            self.time_map = self.time_map.quantize_cuts(AAC_FRAME_SAMPLES / sample_rate)
            indices = {stream.index for stream in aac_streams if stream.cctx.rate == sample_rate}
            self._spliced_indices = indices - config.uncopyable_streams

    def create_track(self, stream: Stream) -> Track | None:
        """Return the output track of `stream`, or None with a warning if it has none."""
        track: Track | None = None
        if isinstance(stream, AudioStream):
            if not is_playable(stream):
                self.warnings.append(f"stream {stream.index} (audio) is empty, and was omitted")
                return None
            track = self._create_audio_track(stream)
        elif isinstance(stream, VideoStream) and is_playable(stream):
            track = self._create_video_track(stream)
        elif (
            not is_video(stream)
            and self._can_copy(stream)
            and self._format_name not in _OGG_FORMATS
        ):
            redactions = self._config.edits.redacted_spans
            track = CopiedTrack(
                stream, self._output, self.time_map, self._origin_seconds, redactions
            )
        if track is None and not self._is_regenerated_by_muxer(stream):
            self.warnings.append(f"stream {stream.index} ({stream.type}) could not be carried over")
        return track

    def _find_spliceable_streams(self) -> list[AudioStream]:
        mutes = self._config.edits.mutes
        has_long_mute = any(mute.duration > _MAX_SPLICED_MUTE_SECONDS for mute in mutes)
        if has_long_mute or self._format_name not in _FORMATS_WITH_RAW_PACKETS:
            return []
        return list(filter(can_splice, filter(is_playable, self._source.streams.audio)))

    def _is_regenerated_by_muxer(self, stream: Stream) -> bool:
        """Return whether `stream` is an MP4 data stream for the chapters or the timecode."""
        if stream.type != "data":
            return False
        if "timecode" in stream.metadata:
            return stream.frames <= 1 and "Time" in stream.metadata.get("handler_name", "Time")
        return bool(self._source.chapters())

    def _can_copy(self, stream: Stream) -> bool:
        if stream.type == "attachment":
            return self._format_name == "matroska"
        codec = get_codec_name(stream)
        return bool(codec) and supports_codec(self._output, stream, codec)

    def _create_audio_track(self, stream: AudioStream) -> Track:
        url = self._config.url
        plan = CrossfadePlan.from_stream(url, stream, self.time_map, self._config.edits.mutes)
        if stream.index in self._spliced_indices:
            return SplicedAacTrack(stream, self._output, plan, self._origin_seconds)
        # libsndfile doesn't map more than two channels to Vorbis's channel order.
        if (
            get_codec_name(stream) == "vorbis"
            and stream.cctx.channels <= 2
            and self._can_copy(stream)
        ):
            return VorbisTrack(
                url, stream.index, self._output, plan, self._origin_seconds, self._stack
            )
        encoder_config = AudioEncoderConfig.from_stream(stream, self._output)
        output_stream = encoder_config.add_stream(self._output)
        self.warnings += _describe_audio_conversions(stream, output_stream)
        if self._config.use_audio_segments:
            if stream.index in self._config.encoded_segments:
                job, segment_urls = self._config.encoded_segments[stream.index]
                assert isinstance(job, AudioEncodeJob)
                return SegmentedAudioTrack(
                    stream, output_stream, job, segment_urls, self._origin_seconds
                )
            self._queue_audio_job(stream.index, encoder_config)
        return EncodedAudioTrack(stream, output_stream, plan, self._origin_seconds)

    def _queue_audio_job(self, stream_index: int, encoder_config: AudioEncoderConfig) -> None:
        """Append a job to `pending_jobs` if the stream can be encoded in segments."""
        url, mutes = self._config.url, self._config.edits.mutes
        if segments := plan_audio_segments(url, stream_index, encoder_config, self.time_map):
            job = AudioEncodeJob(url, stream_index, encoder_config, self.time_map, mutes, segments)
            self.pending_jobs.append(job)

    def _create_video_track(self, stream: VideoStream) -> Track | None:
        """Return None if the output is audio-only, or if `stream` must be encoded first."""
        config, output, time_map = self._config, self._output, self.time_map
        suffix = PurePath(output.name).suffix.lower()
        is_audio_only = output.default_video_codec == "none" or suffix in _AUDIO_ONLY_SUFFIXES
        if is_audio_only and not config.forced_format:
            return None
        if stream.index in config.encoded_segments:
            job, segment_urls = config.encoded_segments[stream.index]
            assert isinstance(job, VideoEncodeJob)
            if job.fallback_reason:
                self.warnings.append(f"the video was re-encoded, because {job.fallback_reason}")
            self.warnings += job.config.warnings
            return SegmentedVideoTrack(stream, output, job, segment_urls, self._origin_seconds)
        is_exact = config.video_mode is VideoMode.EXACT
        fallback_reason = None if is_exact else self._find_fallback_reason(stream)
        if is_exact or fallback_reason:
            job = VideoEncodeJob.from_stream(config.url, stream, output, time_map, fallback_reason)
            self.pending_jobs.append(job)
            return None
        keyframe_times = config.edits.keyframe_times[stream.index]
        if time_map.hidden_spans:
            is_interlaced = FrameProperties.load(config.url, stream.index).is_interlaced
            return PartiallyEncodedTrack(
                stream, output, time_map, self._origin_seconds, keyframe_times, is_interlaced
            )
        return RetimedVideoTrack(stream, output, time_map, self._origin_seconds, keyframe_times)

    def _find_fallback_reason(self, stream: VideoStream) -> str | None:
        """Return why `stream` must be fully re-encoded, or None if it can be retimed."""
        if self._format_name not in _RETIMABLE_FORMATS or not self._can_copy(stream):
            return "this format can't be retimed"
        is_copyable = stream.index not in self._config.uncopyable_streams
        has_raw_packets = self._format_name in _FORMATS_WITH_RAW_PACKETS
        can_drop_frames = is_copyable and has_raw_packets and can_partially_encode(stream)
        if self.time_map.hidden_spans and not can_drop_frames:
            return "the frames of a cut must be removed"
        return None if is_copyable else "its timestamps are irregular"


def _describe_audio_conversions(source: AudioStream, output: AudioStream) -> list[str]:
    """Return a warning for each of codec, sample rate and AAC profile that differs in `output`."""
    conversions = [
        (get_codec_name(source), get_codec_name(output)),
        (f"{source.cctx.rate} Hz", f"{output.cctx.rate} Hz"),
    ]
    profile = source.cctx.profile or "LC"
    if get_codec_name(source) == get_codec_name(output) == "aac" and profile != "LC":
        conversions.append((profile, "AAC-LC"))
    return [
        f"audio stream {source.index} was converted from {before} to {after}"
        for before, after in conversions
        if before != after
    ]
