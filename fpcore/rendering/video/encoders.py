"""Video encoder settings that hardware decoders accept and that keep the source's appearance."""

import struct
from dataclasses import dataclass
from fractions import Fraction
from itertools import batched
from typing import Any, cast

import av
from av.container import OutputContainer
from av.sidedata.sidedata import Type as SideData
from av.video.stream import VideoStream

from fpcore.media.container import open_media

INTERLACED_FLAGS = "+ildct+ilme"
# AVI stores no presentation times, so readers would have to guess those of a modern codec.
_ENCODERS_BY_FORMAT = {
    "avi": "mpeg4",
    "mpeg": "mpeg2video",
    "webm": "libvpx-vp9",
    "ogg": "libvpx",
    "ogv": "libvpx",
}
_DEFAULT_ENCODER_OPTIONS = {"qmin": "2", "qmax": "3"}
_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "18", "x264-params": "stitchable=1"},
    "libx265": {"preset": "veryfast", "crf": "20"},
    "libvpx-vp9": {"crf": "24", "b": "0", "deadline": "realtime", "cpu-used": "6"},
    "libvpx": {
        "crf": "8",
        "b": "20M",
        "deadline": "realtime",
        "cpu-used": "6",
        "auto-alt-ref": "0",
    },
}
_X265_PARAMETERS = "log-level=none:pools=none:frame-threads=1:open-gop=0:info=0:repeat-headers=1"
_TEN_BIT_ENCODERS = {"libx265", "libvpx-vp9"}
_INTERLACING_ENCODERS = {"libx264", "mpeg2video", "mpeg4"}
_HDR_TRANSFER_CHARACTERISTICS = (16, 18)  # PQ and HLG


@dataclass(frozen=True)
class FrameProperties:
    """The properties of a video stream that are available only from a decoded frame."""

    is_interlaced: bool = False
    display_matrix: tuple[int, ...] | None = None  # rotation and mirroring
    hdr_parameters: str = ""  # the mastering display and the light levels, in x265's syntax

    @classmethod
    def load(cls, url: str, stream_index: int) -> FrameProperties:
        with open_media(url) as container:
            stream = container.streams[stream_index]
            assert isinstance(stream, VideoStream)
            frame = next(container.decode(stream), None)
        if frame is None:
            return cls()
        matrix_data = _get_side_data(frame, SideData.DISPLAYMATRIX)
        matrix = struct.unpack("9i", matrix_data) if matrix_data else None
        return cls(frame.interlaced_frame, matrix, _format_hdr_parameters(frame))


def _get_side_data(frame: av.VideoFrame, kind: SideData) -> bytes:
    side_data = frame.side_data.get(kind)
    return b"" if side_data is None else bytes(cast(Any, side_data))


def _format_hdr_parameters(frame: av.VideoFrame) -> str:
    parameters = ""
    if display := _get_side_data(frame, SideData.MASTERING_DISPLAY_METADATA):
        *coordinates, min_luminance, max_luminance = (
            Fraction(numerator, denominator or 1)
            for numerator, denominator in struct.iter_unpack("2i", display[:80])
        )
        red, green, blue, white = (
            f"({round(x * 50_000)},{round(y * 50_000)})"
            for x, y in batched(coordinates, 2, strict=True)
        )
        luminance = f"({round(max_luminance * 10_000)},{round(min_luminance * 10_000)})"
        parameters += f":master-display=G{green}B{blue}R{red}WP{white}L{luminance}"
    if light_levels := _get_side_data(frame, SideData.CONTENT_LIGHT_LEVEL):
        parameters += ":max-cll={},{}".format(*struct.unpack("2I", light_levels[:8]))
    return parameters


def _select_codec(source: av.VideoCodecContext, bit_depth: int, output: OutputContainer) -> str:
    if codec := _ENCODERS_BY_FORMAT.get(output.format.name):
        return codec
    is_hdr = source.color_trc in _HDR_TRANSFER_CHARACTERISTICS
    prefers_hevc = is_hdr or (source.name == "hevc" and bit_depth > 8)
    candidates = ["libx265", "libx264"] if prefers_hevc else ["libx264"]
    for codec in candidates:
        if output.format.name == "mpegts" or codec in output.supported_codecs:
            return codec
    return output.default_video_codec


@dataclass(frozen=True)
class VideoEncoderConfig:
    codec: str
    pixel_format: str
    size: tuple[int, int]
    frame_properties: FrameProperties
    options: dict[str, str]
    warnings: tuple[str, ...]  # one for each property of the source that the encoding loses

    @classmethod
    def from_stream(
        cls, url: str, stream: VideoStream, output: OutputContainer
    ) -> VideoEncoderConfig:
        """Return the configuration closest to that of `stream` that `output` supports."""
        source = stream.cctx
        properties = FrameProperties.load(url, stream.index)
        bit_depth = source.format.components[0].bits if source.format else 8
        codec = _select_codec(source, bit_depth, output)
        options = dict(_ENCODER_OPTIONS.get(codec, _DEFAULT_ENCODER_OPTIONS))
        warnings = []

        pixel_format = "yuv420p"
        if bit_depth > 8 and codec in _TEN_BIT_ENCODERS:
            pixel_format = "yuv420p10le"
        elif bit_depth > 8:
            warnings.append(f"the video was converted from {bit_depth} to 8 bits")
        if source.pix_fmt and "420" not in source.pix_fmt:
            warnings.append("the video's colour was subsampled to 4:2:0")

        size = source.width + source.width % 2, source.height + source.height % 2
        if size != (source.width, source.height):
            warnings.append("the video was padded to an even size")

        if properties.is_interlaced and codec in _INTERLACING_ENCODERS:
            options["flags"] = INTERLACED_FLAGS
        elif properties.is_interlaced:
            warnings.append("the video is no longer marked as interlaced")

        if codec == "libx265":
            options["x265-params"] = _X265_PARAMETERS + properties.hdr_parameters
        elif properties.hdr_parameters:
            warnings.append("the video lost its HDR display metadata")
        return cls(codec, pixel_format, size, properties, options, tuple(warnings))

    @property
    def reorder_delay_frames(self) -> int:
        """The number of frames by which decoding precedes presentation."""
        return 2 if self.codec in ("libx264", "libx265") else 0


def copy_colour_properties(source: VideoStream, encoder: av.VideoCodecContext) -> None:
    """Copy the colour description and the pixel aspect ratio of `source` to `encoder`."""
    for name in ("color_range", "colorspace", "color_primaries", "color_trc"):
        setattr(encoder, name, getattr(source.cctx, name))
    if source.sample_aspect_ratio:
        encoder.sample_aspect_ratio = source.sample_aspect_ratio
