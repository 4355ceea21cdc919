"""The output container: its format, the position of its index, and its tags."""

from collections.abc import Mapping
from pathlib import Path

import av
from av.container import InputContainer, OutputContainer

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.media.container import find_timecode, get_codec_name
from fpcore.media.probe import is_video

_MOV_FORMATS = {"mp4", "mov", "3gp"}
# Written with the MP4 muxer, because FFmpeg's muxer for these suffixes rejects cover art and HEVC.
_BRANDS_BY_SUFFIX = {".m4a": "M4A ", ".m4v": "M4V "}
_WEBM_CODECS = {"vp8", "vp9", "av1", "opus", "vorbis", "webvtt"}
# These tags describe the duration or the encoding of the source.
_STALE_TAG_PREFIXES = (
    "duration",
    "encoder",
    "number_of_",
    "bps",
    "itunsmpb",
    "_statistics",
    "major_brand",
    "minor_version",
    "compatible_brands",
    "vendor_id",
)
# Any other tag requires the `use_metadata_tags` flag, which stores keys by name.
_MOV_TAGS = {
    "title",
    "artist",
    "album",
    "date",
    "comment",
    "genre",
    "copyright",
    "location",
    "creation_time",
    "timecode",
}
_MP4_TAGS = _MOV_TAGS | {
    "album_artist",
    "composer",
    "description",
    "synopsis",
    "grouping",
    "lyrics",
    "show",
    "episode_id",
    "network",
    "keywords",
    "track",
    "disc",
    "media_type",
    "compilation",
    "gapless_playback",
    "hd_video",
    "season_number",
    "episode_sort",
    "location-eng",
}


def open_output(
    path: Path,
    display_name: str,
    source: InputContainer,
    source_url: str,
    forced_format: str | None,
) -> OutputContainer:
    """Open `path` with the tags of `source`, in `forced_format` or else its suffix's format."""
    suffix = path.suffix.lower()
    try:
        output = av.open(str(path), "w", _select_muxer(forced_format, suffix, source))
    except ValueError:
        raise UnhemError(
            f"{display_name} needs the extension of a media format, such as .mp4"
        ) from None
    format_name = output.format.name
    # Without dates and random ids, the same input always gives the same bytes.
    options = {"fflags": "+bitexact"}
    if format_name == "wav":
        options["rf64"] = "auto"
    if format_name == "mp4" and suffix in _BRANDS_BY_SUFFIX:
        options["brand"] = _BRANDS_BY_SUFFIX[suffix]
    output.metadata.update(_filter_portable_tags(source.metadata))
    if format_name in _MOV_FORMATS:
        timecode = find_timecode(source)
        if timecode and any(map(is_video, source.streams)):
            output.metadata["timecode"] = timecode  # the muxer creates a track from it
        options["movflags"] = _select_mov_flags(output, source, source_url)
    output.container_options.update(options)
    return output


def _select_muxer(forced_format: str | None, suffix: str, source: InputContainer) -> str | None:
    """Return the muxer for the demuxer name `forced_format`, or None to let FFmpeg use `suffix`."""
    match forced_format:
        case None:
            return "mp4" if suffix in _BRANDS_BY_SUFFIX else None
        case "mov" if suffix == ".3gp":
            return "3gp"
        case "mov":
            return "mov" if source.metadata.get("major_brand", "qt").startswith("qt") else "mp4"
        case "matroska" if suffix == ".webm":
            codecs = {get_codec_name(stream) for stream in source.streams if stream.cctx}
            return "webm" if codecs <= _WEBM_CODECS else "matroska"
        case "aac":
            return "adts"
    return forced_format


def _select_mov_flags(output: OutputContainer, source: InputContainer, source_url: str) -> str:
    flags = ""
    if source.format.name.startswith("mov") and _is_faststart(source_url):
        flags += "+faststart"
    standard_tags = _MOV_TAGS if output.format.name == "mov" else _MP4_TAGS
    has_cover_art = not all(map(is_video, source.streams.video))
    if output.metadata.keys() - standard_tags and not has_cover_art:  # this flag drops cover art
        flags += "+use_metadata_tags"
    return flags or "0"


def _is_faststart(url: str) -> bool:
    """Return whether the index (moov) of the MP4 at `url` precedes its media data (mdat)."""
    with files.get_filesystem(url).open(url, "rb") as file:
        while True:
            box_header: bytes = file.read(8)
            box_type = box_header[4:]
            if box_type in (b"moov", b"mdat", b""):
                return box_type == b"moov"
            file.seek(max(0, int.from_bytes(box_header[:4]) - 8), 1)


def _filter_portable_tags(metadata: Mapping[str, str]) -> dict[str, str]:
    return {
        key: value
        for key, value in metadata.items()
        if not key.lower().startswith(_STALE_TAG_PREFIXES)
    }


def convert_stream_tags(metadata: Mapping[str, str]) -> dict[str, str]:
    """Return the output tags for a source stream's `metadata`."""
    tags = _filter_portable_tags(metadata)
    if "name" in tags:  # FFmpeg reads an MP4 track's name as `name`, but writes it from `title`
        tags.setdefault("title", tags.pop("name"))
    return tags


def describe_lost_tags(source: InputContainer, output: InputContainer) -> list[str]:
    """Return a warning that names the tags of `source` that `output` lacks, or []."""
    source_keys = {key.lower() for key in _filter_portable_tags(source.metadata)}
    output_keys = {key.lower() for key in output.metadata}
    output_keys |= {key.lower() for stream in output.streams for key in stream.metadata}
    lost_keys = source_keys - output_keys
    if find_timecode(source) and output.streams.video and not find_timecode(output):
        lost_keys.add("timecode")
    if not lost_keys:
        return []
    return [f"these tags could not be carried over: {', '.join(sorted(lost_keys))}"]
