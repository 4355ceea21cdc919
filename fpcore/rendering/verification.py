"""Checks that an output is complete, before it is published."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from av.container import InputContainer
from av.stream import Stream

from fpcore.core.errors import UnhemError
from fpcore.core.timeline import TimeMap
from fpcore.filesystem import files
from fpcore.media.container import Packet, get_tick_seconds, open_media
from fpcore.media.probe import TAIL_SECONDS, is_video, read_stream_end_times
from fpcore.rendering.muxer import describe_lost_tags

_AUDIO_TOLERANCE_SECONDS = 0.5
_VIDEO_TOLERANCE_SECONDS = 1.5
_FILE_TOLERANCE_SECONDS = 1.5
_MAX_EARLY_END_SECONDS = 1.0  # a source stream that ends earlier than this isn't compared
_MIN_DURATION_RATIO = 0.97  # a container that counts milliseconds may overstate each packet


class SampleCountCheck:
    """Compares the audio read with the audio written, by packet duration instead of timestamp."""

    def __init__(self, audio_streams: Iterable[Stream]) -> None:
        # All dictionaries are keyed by source stream index.
        self._input_tick_seconds = {
            stream.index: get_tick_seconds(stream) for stream in audio_streams
        }
        self._output_tick_seconds: dict[int, float] = {}
        self._input_ticks = defaultdict[int, int](int)
        self._output_ticks = defaultdict[int, int](int)
        self._previous_durations: dict[int, int] = {}

    def count_input(self, index: int, packet: Packet) -> None:
        if index in self._input_tick_seconds and not packet.is_discard:
            # In MP4, the duration of the packet before a gap includes the gap.
            duration = packet.duration or 0
            self._input_ticks[index] += min(duration, self._previous_durations.get(index, 0))
            self._previous_durations[index] = duration

    def count_output(self, index: int, packet: Packet) -> None:
        if index in self._input_tick_seconds:
            self._output_ticks[index] += packet.duration or 0
            if index not in self._output_tick_seconds:
                self._output_tick_seconds[index] = float(packet.time_base or 0)

    def verify_counts(self, source_url: str, time_map: TimeMap) -> None:
        """Raise if any stream lost more audio than `time_map` removes."""
        for index, tick_seconds in self._input_tick_seconds.items():
            expected = self._input_ticks[index] * tick_seconds - time_map.removed_seconds
            actual = self._output_ticks[index] * self._output_tick_seconds.get(index, 0)
            if actual < expected * _MIN_DURATION_RATIO - _AUDIO_TOLERANCE_SECONDS:
                raise _create_error(source_url, f"{actual:.1f} s of audio", f"{expected:.1f} s")


def _create_error(source_url: str, actual: str, expected: str) -> UnhemError:
    return UnhemError(
        f"{files.get_name(source_url)} gives {actual} where {expected} are due, "
        "so it is damaged; copy it again"
    )


def verify_output(
    source_url: str, output_path: str, stream_indices: Sequence[int], time_map: TimeMap
) -> list[str]:
    """Raise unless the output has the source's `stream_indices`, each with its expected duration.

    Return warnings about the tags that the output lacks.
    """
    duration = time_map.output_duration
    with open_media(source_url) as source, open_media(output_path) as output:
        warnings = describe_lost_tags(source, output)
        source_ends = _read_end_times(source, time_map.duration)
        output_ends = _read_end_times(output, duration)
        for kind in ("audio", "video", "subtitle"):
            inputs = [
                index for index in _list_stream_indices(source, kind) if index in stream_indices
            ]
            outputs = _list_stream_indices(output, kind)
            if len(inputs) != len(outputs):
                raise _create_error(source_url, f"{len(outputs)} {kind} streams", str(len(inputs)))
            if kind == "subtitle":
                continue
            for input_index, output_index in zip(inputs, outputs, strict=True):
                source_end = source_ends.get(input_index, 0)
                output_end = output_ends.get(output_index, 0)
                _verify_stream_end(source_url, kind, source_end, output_end, time_map)
    actual = max(output_ends.values(), default=0.0)
    has_all_streams = len(stream_indices) >= len(source_ends)
    if has_all_streams and abs(actual - duration) > _FILE_TOLERANCE_SECONDS:
        raise _create_error(source_url, f"{actual:.1f} s", f"{duration:.1f} s")
    return warnings


def _verify_stream_end(
    source_url: str, kind: str, source_end: float, output_end: float, time_map: TimeMap
) -> None:
    # Static video needs no frame just before a cut that extends to the end of the recording.
    if kind == "video" and time_map.kept_spans[-1].end < time_map.duration:
        return
    if source_end < time_map.duration - _MAX_EARLY_END_SECONDS:
        return
    expected = time_map.map_audio_time(source_end)
    tolerance = _VIDEO_TOLERANCE_SECONDS if kind == "video" else _AUDIO_TOLERANCE_SECONDS
    if abs(output_end - expected) > tolerance:
        raise _create_error(source_url, f"{output_end:.1f} s of {kind}", f"{expected:.1f} s")


def _list_stream_indices(container: InputContainer, kind: str) -> list[int]:
    """Return the indices of the streams whose type is `kind`, excluding cover art."""
    return [
        stream.index
        for stream in container.streams
        if stream.type == kind and (kind != "video" or is_video(stream))
    ]


def _read_end_times(container: InputContainer, duration: float) -> dict[int, float]:
    end_times = read_stream_end_times(container, duration - TAIL_SECONDS)
    return end_times or read_stream_end_times(container, 0, always_seek=True)
