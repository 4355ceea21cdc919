"""The input and the result of an export function."""

from dataclasses import dataclass, replace
from fractions import Fraction

from fpcore.core.cut_list import Action, CutList
from fpcore.core.errors import Diagnostic
from fpcore.core.timeline import Span, TimeMap, merge_spans
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.media.container import find_timecode, get_frame_rate, open_media, to_fraction
from fpcore.media.probe import MediaInfo
from fpcore.media.recording import Recording
from fpcore.rendering.video.encoders import FrameProperties

_NTSC_FACTOR = Fraction(1000, 1001)
_MAX_RATE_ROUNDING_ERROR = 2e-4  # relative; 2997/100 stands for 30000/1001


@dataclass(frozen=True)
class ExportInput:
    url: str
    info: MediaInfo
    cut_list: CutList
    frame_rate: Fraction = Fraction(50)  # without video, only the grid of the cuts
    timecode: str | None = None  # of the recording's first frame
    every_cut: bool = False  # the platform is configured for short cuts
    channel_counts: tuple[int, ...] = ()  # of each audio track
    frame_size: tuple[int, int] = (0, 0)  # width and height after the display rotation
    pixel_aspect_ratio: Fraction = Fraction(1)

    @classmethod
    def from_recording(
        cls, recording: Recording, cut_list: CutList, every_cut: bool
    ) -> ExportInput:
        """Read the stream parameters of `recording`, and return them with `cut_list`."""
        info = recording.info
        with open_media(recording.media_url) as container:
            channel_counts = tuple(
                stream.cctx.channels
                for stream in container.streams.audio
                if stream.index in info.audio_streams
            )
            source = cls(
                recording.url, info, cut_list, every_cut=every_cut, channel_counts=channel_counts
            )
            if not info.video_streams:
                return source
            (stream,) = (s for s in container.streams.video if s.index == info.video_streams[0])
            matrix = FrameProperties.load(recording.media_url, stream.index).display_matrix
            is_rotated = matrix is not None and abs(matrix[1]) > abs(matrix[0])
            width, height = stream.cctx.width, stream.cctx.height
            return replace(
                source,
                frame_rate=_snap_to_ntsc(get_frame_rate(stream, max_fps=240)),
                timecode=find_timecode(container),
                frame_size=(height, width) if is_rotated else (width, height),
                pixel_aspect_ratio=to_fraction(stream.sample_aspect_ratio) or Fraction(1),
            )

    @property
    def name(self) -> str:
        return sanitize_text(files.get_name(self.url))

    @property
    def time_map(self) -> TimeMap:
        return TimeMap(self.cut_list.get_spans("cut"), self.info.duration)

    def get_redactions(self, action: Action) -> list[Span]:
        """Return the union of the redactions with `action`, clipped to the recording."""
        bounds = Span(0.0, self.info.duration)
        spans = (
            cut.span.intersect(bounds)
            for cut in self.cut_list.cuts
            if cut.is_redaction and cut.action == action
        )
        return merge_spans(span for span in spans if span.duration > 0)


def _snap_to_ntsc(rate: Fraction) -> Fraction:
    ntsc_rate = round(rate / _NTSC_FACTOR) * _NTSC_FACTOR
    return ntsc_rate if abs(ntsc_rate / rate - 1) < _MAX_RATE_ROUNDING_ERROR else rate


@dataclass(frozen=True)
class ExportResult:
    data: bytes
    warnings: tuple[Diagnostic, ...] = ()
