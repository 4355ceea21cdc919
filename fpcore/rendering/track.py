"""The interface of an output track, the edits that it applies, and its errors."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from av.container import OutputContainer
from av.stream import Stream

from fpcore.core.timeline import Span
from fpcore.media.container import Packet, get_codec_name


@dataclass(frozen=True)
class Edits:
    cuts: Sequence[Span]
    mutes: Sequence[Span]
    duration: float
    motion_spans: Sequence[Span] = ()  # the cuts during which the video moves, and may show a face
    dropped_spans: Sequence[Span] = ()  # the cuts whose frames must not appear in the output
    redacted_spans: Sequence[
        Span
    ] = ()  # the cuts and mutes whose words must not appear in subtitles
    keyframe_times: Mapping[int, Sequence[float]] = field(default_factory=dict)  # by stream index


def supports_codec(output: OutputContainer, stream: Stream, codec: str) -> bool:
    """Return whether the format of `output` can store `stream` encoded with `codec`.

    Some muxers don't list their codecs, but a format supports the codec that was read from it.
    """
    # Only the first name counts: MOV supports more codecs than MP4, and Matroska more than WebM.
    is_same_format = output.format.name == stream.container.format.name.split(",")[0]
    return (is_same_format and codec == get_codec_name(stream)) or codec in output.supported_codecs


class Track(Protocol):
    """Consumes the packets of one source stream in order, and returns packets to mux."""

    @property
    def output_stream(self) -> Stream: ...

    def process_packet(self, packet: Packet) -> Iterable[Packet]: ...

    def flush(self) -> Iterable[Packet]: ...


class NotCopyableError(Exception):
    """A stream can't be edited by packet, as with irregular timestamps, and must be re-encoded."""

    def __init__(self, stream_index: int) -> None:
        super().__init__(stream_index)
        self.stream_index = stream_index


class SegmentSpliceError(Exception):
    """The segments of an audio stream can't be spliced, so a single encoder must encode it."""
