"""Writing all tracks of a recording in one pass, with the edits applied."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.media.container import demux_complete_packets, open_media
from fpcore.media.container_pool import close_idle_containers
from fpcore.rendering.auxiliary_streams import copy_chapters
from fpcore.rendering.muxer import convert_stream_tags, open_output
from fpcore.rendering.track import NotCopyableError, Track
from fpcore.rendering.track_factory import EncodeJob, RenderConfig, TrackFactory
from fpcore.rendering.verification import SampleCountCheck, verify_output

_MIN_OUTPUT_SECONDS = 0.05


@dataclass(frozen=True)
class RenderResult:
    removed_seconds: float  # after the cuts were quantized
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class RenderFallback:
    """The reasons why an attempt wrote no file, which the next attempt must resolve."""

    uncopyable_streams: frozenset[int] = frozenset()  # streams that can't be edited by packet
    pending_jobs: Sequence[EncodeJob] = ()  # encoding jobs that must run first


def write_tracks(
    config: RenderConfig, path: Path, display_name: str
) -> RenderResult | RenderFallback:
    """Render `config` to `path` and verify the file. Errors refer to it as `display_name`."""
    source_name = files.get_name(config.url)
    close_idle_containers()  # their indices would stay in memory in addition to that of `source`
    try:
        with ExitStack() as stack:
            source = stack.enter_context(open_media(config.url))
            output = stack.enter_context(
                open_output(path, display_name, source, config.url, config.forced_format)
            )
            factory = TrackFactory(config, source, output, stack)
            time_map = factory.time_map
            if time_map.cuts and time_map.output_duration < _MIN_OUTPUT_SECONDS:
                raise UnhemError(f"the cuts leave nothing of {source_name}; shorten them")
            tracks = _create_tracks(factory, source)
            if factory.pending_jobs:
                return RenderFallback(pending_jobs=factory.pending_jobs)
            copy_chapters(source, output, time_map, config.edits.redacted_spans)
            sample_counts = _mux_tracks(source, output, tracks)
            sample_counts.verify_counts(config.url, time_map)
    except NotCopyableError as error:
        return RenderFallback(uncopyable_streams=frozenset([error.stream_index]))
    except OSError as error:  # such as a full disk, which isn't a defect of the recording
        cause = error.strerror or str(error)
        raise OSError(error.errno, f"{display_name} can't be written: {cause}") from None
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", str(error))
        raise UnhemError(f"{source_name} can't be written as {display_name}: {cause}") from None
    tag_warnings = verify_output(config.url, str(path), list(tracks), time_map)
    return RenderResult(time_map.removed_seconds, (*factory.warnings, *tag_warnings))


def _create_tracks(factory: TrackFactory, source: InputContainer) -> dict[int, Track]:
    """Return the output tracks by source stream index."""
    tracks = {}
    for stream in source.streams:
        if track := factory.create_track(stream):
            tracks[stream.index] = track
            track.output_stream.metadata.update(convert_stream_tags(stream.metadata))
            track.output_stream.disposition = stream.disposition
    return tracks


def _mux_tracks(
    source: InputContainer, output: OutputContainer, tracks: Mapping[int, Track]
) -> SampleCountCheck:
    """Pass the packets of `source` through `tracks` to `output`, and return the audio counts."""
    counts = SampleCountCheck(stream for stream in source.streams.audio if stream.index in tracks)
    for packet in demux_complete_packets(source):
        index = packet.stream_index
        if packet.size and index in tracks:
            counts.count_input(index, packet)
            for output_packet in tracks[index].process_packet(packet):
                counts.count_output(index, output_packet)
                output.mux_one(output_packet)
    for index, track in tracks.items():
        for output_packet in track.flush():
            counts.count_output(index, output_packet)
            output.mux_one(output_packet)
    return counts
