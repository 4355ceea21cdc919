"""Exports of timelines for video editors.

A cut is rounded inward to whole frames, and a redaction outward. A mute is a gap in the audio.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import ceil, floor
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from fpcore.core.errors import Diagnostic
from fpcore.core.timeline import Span, subtract_spans
from fpcore.filesystem import files
from fpcore.formats.exports.base import ExportInput, ExportResult

_MAX_EDL_EVENTS = 999
_MAX_EDL_CHANNELS = 4
_MAX_TIMECODE_RATE = 60
_FCP7_PIXEL_ASPECT_NAMES = {0.9: "NTSC-601", 1.1: "PAL-601", 1.3: "HD-(1440x1080)"}
# By whether there is video, and then by the number of audio channels.
_EDL_TRACK_CODES = {False: ("", "A", "AA"), True: ("V", "B", "AA/V")}


@dataclass(frozen=True)
class _Clip:
    source_frame: int
    timeline_frame: int
    frame_count: int
    is_audible: bool


def _count_frames(source: ExportInput) -> int:
    return max(1, round(source.info.duration * source.frame_rate))


def _to_frame_spans(
    spans: Sequence[Span], redactions: Sequence[Span], source: ExportInput
) -> list[Span]:
    """Return the frames that lie inside `spans` or overlap `redactions`."""
    rate = float(source.frame_rate)
    frame_spans = [
        Span(floor(span.start * rate + 1e-6), ceil(span.end * rate - 1e-6)) for span in redactions
    ]
    for span in spans:
        end = floor(span.end * rate + 1e-6)
        if span.end >= source.info.duration:
            end += 1  # the last frame may be incomplete
        frame_spans.append(Span(ceil(span.start * rate - 1e-6), end))
    return [span for span in frame_spans if span.duration > 0]


def _split_into_clips(source: ExportInput) -> Iterator[_Clip]:
    cuts = _to_frame_spans(source.time_map.cuts, source.get_redactions("cut"), source)
    mutes = _to_frame_spans(
        source.cut_list.get_spans("mute"), source.get_redactions("mute"), source
    )
    kept_spans = subtract_spans([Span(0, _count_frames(source))], cuts)
    audible_spans = set(subtract_spans(kept_spans, mutes))
    timeline_frame = 0
    for span in sorted([*audible_spans, *subtract_spans(kept_spans, audible_spans)]):
        yield _Clip(int(span.start), timeline_frame, int(span.duration), span in audible_spans)
        timeline_frame += int(span.duration)


def _with_timecode_rate(source: ExportInput) -> ExportInput:
    """Return `source` at an integer or NTSC rate: 12.5 becomes 25, which preserves all times."""
    rate = source.frame_rate
    if rate.denominator in (1, 1001):
        return source
    integer_rate = rate.numerator if rate.numerator <= _MAX_TIMECODE_RATE else max(1, round(rate))
    return replace(source, frame_rate=Fraction(integer_rate))


def _get_timebase(source: ExportInput) -> int:
    """Return the number of frames that a timecode counts in a second."""
    return max(1, round(source.frame_rate))


def _get_drop_count(source: ExportInput) -> int:
    """Return how many frame numbers the timecode skips in each minute, except every tenth."""
    is_drop_frame = ";" in (source.timecode or "") and _get_timebase(source) % 30 == 0
    return _get_timebase(source) // 15 if is_drop_frame else 0


def _parse_first_frame(source: ExportInput) -> int:
    """Return the frame number of the recording's start timecode, or 0 if it has none."""
    match = re.fullmatch(r"(\d\d):(\d\d):(\d\d)[:;](\d+)", source.timecode or "")
    if not match:
        return 0
    hours, minutes, seconds, frames = map(int, match.groups())
    minutes += 60 * hours
    dropped_count = _get_drop_count(source) * (minutes - minutes // 10)
    return (60 * minutes + seconds) * _get_timebase(source) + frames - dropped_count


def _format_timecode(frame: int, source: ExportInput) -> str:
    if drop_count := _get_drop_count(source):
        frames_per_minute = 60 * _get_timebase(source) - drop_count
        ten_minutes, remainder = divmod(frame, 10 * frames_per_minute + drop_count)
        frame += drop_count * (
            9 * ten_minutes + max(0, remainder - drop_count) // frames_per_minute
        )
    seconds, frames = divmod(frame, _get_timebase(source))
    clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}{';' if drop_count else ':'}{frames:02}"


def export_edl(source: ExportInput) -> ExportResult:
    """Return a CMX 3600 edit decision list."""
    source = _with_timecode_rate(source)
    channel_count = sum(source.channel_counts)
    first_frame = _parse_first_frame(source)
    mode = "DROP FRAME" if _get_drop_count(source) else "NON-DROP FRAME"
    lines = [f"TITLE: {source.name[:70]}", f"FCM: {mode}", ""]
    event_count = 0
    for clip in _split_into_clips(source):
        audible_count = channel_count if clip.is_audible else 0
        track_code = _EDL_TRACK_CODES[bool(source.info.video_streams)][min(2, audible_count)]
        if not track_code:
            continue
        timecodes = " ".join(
            _format_timecode(frame, source)
            for start in (first_frame + clip.source_frame, clip.timeline_frame)
            for frame in (start, start + clip.frame_count)
        )
        event_count += 1
        lines.append(f"{event_count:03}  AX       {track_code:<5} C        {timecodes}")
        if audible_count > 2:
            lines.append("AUD  3    4" if audible_count > 3 else "AUD  3")
        lines += [f"* FROM CLIP NAME: {source.name}", ""]
    warnings = [
        f"import it at {float(source.frame_rate):.5g} frames a second, which an EDL can't state"
    ]
    if channel_count > _MAX_EDL_CHANNELS:
        warnings.append(
            f"an EDL has only the first {_MAX_EDL_CHANNELS} audio channels; try otio or fcp7"
        )
    if event_count > _MAX_EDL_EVENTS:
        warnings.append(
            f"it has {event_count} events and some editors read {_MAX_EDL_EVENTS}; try otio or fcp7"
        )
    return ExportResult(
        "\r\n".join(lines).encode(), tuple(Diagnostic("edl_limit", text) for text in warnings)
    )


def _build_otio_item(
    schema: str, name: str, source_range: object = None, **fields: object
) -> dict[str, object]:
    """Return an OpenTimelineIO stack, track, clip or gap: the common fields and `fields`."""
    common = {"OTIO_SCHEMA": schema, "metadata": {}, "name": name, "source_range": source_range}
    return common | {"effects": [], "markers": [], "enabled": True, "color": None} | fields


def export_otio(source: ExportInput) -> ExportResult:
    """Return an OpenTimelineIO timeline, as plain JSON: that library has no 3.14 wheels."""

    def build_time_range(start_frame: int, frame_count: int) -> object:
        time = {"OTIO_SCHEMA": "RationalTime.1", "rate": float(source.frame_rate)}
        return {
            "OTIO_SCHEMA": "TimeRange.1",
            "duration": time | {"value": float(frame_count)},
            "start_time": time | {"value": float(start_frame)},
        }

    first_frame = _parse_first_frame(source)
    media_reference = {
        "OTIO_SCHEMA": "ExternalReference.1",
        "metadata": {},
        "name": "",
        "available_range": build_time_range(first_frame, _count_frames(source)),
        "available_image_bounds": None,
        # Resolve 20 fails on a file:// URL.
        "target_url": source.url if files.is_remote(source.url) else str(Path(source.url)),
    }

    def build_track(kind: str, name: str, clip_metadata: dict[str, object]) -> object:
        children = []
        for clip in _split_into_clips(source):
            if clip.is_audible or kind == "Video":
                item = _build_otio_item(
                    "Clip.2",
                    source.name,
                    build_time_range(first_frame + clip.source_frame, clip.frame_count),
                    metadata=clip_metadata,
                    media_references={"DEFAULT_MEDIA": media_reference},
                    active_media_reference_key="DEFAULT_MEDIA",
                )
            else:
                item = _build_otio_item("Gap.1", "", build_time_range(0, clip.frame_count))
            children.append(item)
        return _build_otio_item("Track.1", name, children=children, kind=kind)

    tracks = [build_track("Video", "Video", {})] if source.info.video_streams else []
    for track_index, channel_count in enumerate(source.channel_counts):
        # OTIO has no standard field for the audio track of a file that a clip plays.
        channels = [
            {"Source Channel ID": channel, "Source Track ID": track_index}
            for channel in range(channel_count)
        ]
        clip_metadata: dict[str, object] = {"Resolve_OTIO": {"Channels": channels}}
        tracks.append(build_track("Audio", f"Audio {track_index + 1}", clip_metadata))
    timeline = {
        "OTIO_SCHEMA": "Timeline.1",
        "metadata": {},
        "name": source.name,
        "global_start_time": None,
        "tracks": _build_otio_item("Stack.1", "tracks", children=tracks),
    }
    return ExportResult(json.dumps(timeline, indent=4, ensure_ascii=False).encode(errors="replace"))


def _add_element(parent: Element, path: str, **fields: object) -> Element:
    """Add the nested elements of `path`, and return the innermost, with a child for each field."""
    for tag in path.split("/"):
        parent = SubElement(parent, tag)
    for tag, value in fields.items():
        SubElement(parent, tag.rstrip("_")).text = str(value)
    return parent


def _add_rate(element: Element, source: ExportInput) -> None:
    is_ntsc = source.frame_rate.denominator == 1001
    _add_element(element, "rate", timebase=_get_timebase(source), ntsc=str(is_ntsc).upper())


def _add_video_characteristics(parent: Element, path: str, source: ExportInput) -> None:
    width, height = source.frame_size
    aspect_name = _FCP7_PIXEL_ASPECT_NAMES.get(round(float(source.pixel_aspect_ratio), 1), "square")
    element = _add_element(parent, path, width=width, height=height, pixelaspectratio=aspect_name)
    _add_rate(element, source)


def _describe_file(file: Element, source: ExportInput) -> None:
    """Add the recording's URL, timecode and streams to the FCP7 element `file`."""
    url = source.url if files.is_remote(source.url) else Path(source.url).as_uri()
    for tag, value in {
        "name": source.name,
        "pathurl": url,
        "duration": _count_frames(source),
    }.items():
        SubElement(file, tag).text = str(value)
    _add_rate(file, source)
    first_frame = _parse_first_frame(source)
    timecode = _add_element(
        file,
        "timecode",
        string=_format_timecode(first_frame, source),
        frame=first_frame,
        displayformat="DF" if _get_drop_count(source) else "NDF",
    )
    _add_rate(timecode, source)
    media = _add_element(file, "media")
    if source.info.video_streams:
        _add_video_characteristics(media, "video/samplecharacteristics", source)
    for channel_count in source.channel_counts:
        audio = _add_element(media, "audio", channelcount=channel_count)
        _add_element(audio, "samplecharacteristics", depth=16, samplerate=source.info.sample_rate)


def export_fcp7(source: ExportInput) -> ExportResult:
    """Return a Final Cut Pro 7 XML sequence, which Premiere and Resolve import."""
    source = _with_timecode_rate(source)
    clips = list(_split_into_clips(source))
    root = Element("xmeml", version="5")
    frame_count = sum(clip.frame_count for clip in clips)
    sequence = _add_element(root, "sequence", name=source.name, duration=frame_count)
    _add_rate(sequence, source)
    media = _add_element(sequence, "media")
    tracks: list[tuple[str, int, Element]] = []
    if source.info.video_streams:
        video = _add_element(media, "video")
        _add_video_characteristics(video, "format/samplecharacteristics", source)
        tracks.append(("video", 1, _add_element(video, "track")))
    audio = _add_element(media, "audio")
    for channel in range(sum(source.channel_counts)):
        tracks.append(("audio", channel + 1, _add_element(audio, "track")))
    is_file_described = False
    for clip_index, clip in enumerate(clips):
        clip_tracks = [track for track in tracks if clip.is_audible or track[0] == "video"]
        for media_type, track_number, track in clip_tracks:
            item = _add_element(
                track,
                "clipitem",
                name=source.name,
                duration=_count_frames(source),
                start=clip.timeline_frame,
                end=clip.timeline_frame + clip.frame_count,
                in_=clip.source_frame,
                out=clip.source_frame + clip.frame_count,
            )
            item.set("id", f"{media_type}-{track_number}-{clip_index}")
            _add_rate(item, source)
            file = SubElement(item, "file", id="recording")
            if not is_file_described:
                _describe_file(file, source)
                is_file_described = True
            _add_element(item, "sourcetrack", mediatype=media_type, trackindex=track_number)
            # The links make the editor move a clip's audio and video together.
            for linked_type, linked_number, _ in clip_tracks:
                _add_element(
                    item,
                    "link",
                    linkclipref=f"{linked_type}-{linked_number}-{clip_index}",
                    mediatype=linked_type,
                    trackindex=linked_number,
                )
    indent(root)
    prolog = b'<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE xmeml>\n'
    return ExportResult(prolog + tostring(root, "utf-8"))
