"""Finds the recordings and their sidecars below the paths that a user names."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import PurePath

from fpcore.core.errors import Diagnostic
from fpcore.filesystem import files, platform_paths
from fpcore.formats.captions import file_naming
from fpcore.store.lectures import Sidecar

# Only the files of a directory are selected by extension. A file that is named is always tried.
_VIDEO_SUFFIXES = ".mp4 .m4v .mov .mkv .webm .avi .flv .ts .mts .m2ts .wmv .mpg .mpeg .3gp .ogv"
_AUDIO_SUFFIXES = ".mp3 .m4a .aac .wav .flac .ogg .oga .opus .wma .aif .aiff .mka"
MEDIA_SUFFIXES = frozenset(f"{_VIDEO_SUFFIXES} {_AUDIO_SUFFIXES}".split())
_SYSTEM_DIRECTORIES = {
    "lost+found",
    "System Volume Information",
}  # only an administrator lists them


@dataclass(frozen=True)
class DirectoryListing:
    recordings: tuple[str, ...] = ()  # the URLs of all, whether requested or not
    unclaimed_sidecars: tuple[Sidecar, ...] = ()  # named after none of them


@dataclass(frozen=True)
class SourceFile:
    relative_path: str  # below the directory that was named
    stat: files.Stat | None  # None for a path without a recording, whose job then fails
    sidecars: tuple[Sidecar, ...] = ()
    is_named: bool = False  # the user named this file, not its directory
    unsupported_sidecars: tuple[str, ...] = ()  # named after it, in a format that is not retimed
    directory: DirectoryListing = field(default_factory=DirectoryListing, repr=False)
    error: Diagnostic | None = None  # why the path cannot be listed


def discover_recordings(
    sources: Iterable[files.Location], skip: Sequence[str] = ()
) -> dict[str, SourceFile]:
    """Return the recordings by URL, without the directories in `skip` that lie within a source."""

    @cache
    def index_directory(directory: str, extra_name: str | None) -> Callable[[str], SourceFile]:
        names = files.list_names(directory)
        return _index_directory(
            directory, names, lambda url: files.get_stat_signature(url) or "", extra_name
        )

    discovered: dict[str, SourceFile] = {}
    for source in map(files.normalize_url, sources):
        directory, _, name = source.rpartition("/")
        if stat := files.stat(source):
            source_file = index_directory(directory, None if _is_recording(name) else name)(name)
            matches = {source: replace(source_file, stat=stat, is_named=True)}
        else:
            matches = _scan_directory(source, skip) or {source: SourceFile(name, None)}
        discovered = matches | discovered
    return dict(sorted(discovered.items()))


def filter_excluded(
    discovered: Mapping[str, SourceFile], patterns: Sequence[str]
) -> dict[str, SourceFile]:
    """Drop the files that match a pattern such as `*_gallery_*`, or whose directories do."""

    def normalize_path(path: str) -> str:
        return unicodedata.normalize("NFC", path).casefold()

    globs = [
        f"*/{normalize_path(platform_paths.to_forward_slashes(p).strip('/'))}/*" for p in patterns
    ]
    return {
        url: file
        for url, file in discovered.items()
        if not any(fnmatchcase(f"/{normalize_path(file.relative_path)}/", glob) for glob in globs)
    }


def is_audio_file(url: str) -> bool:
    return PurePath(url).suffix.lower() in _AUDIO_SUFFIXES.split()


def _is_recording(name: str) -> bool:
    return PurePath(name).suffix.lower() in MEDIA_SUFFIXES and not name.startswith(".")


def _index_directory(
    directory: str,
    names: Sequence[str],
    get_signature: Callable[[str], str],
    extra_name: str | None = None,
) -> Callable[[str], SourceFile]:
    """Return a function that describes a recording of `directory`. `extra_name` counts as one."""
    recording_names = sorted({*filter(_is_recording, names), *filter(None, [extra_name])})
    sidecar_names = sorted(filter(file_naming.is_captions, names))
    names_by_recording = file_naming.match_captions(recording_names, sidecar_names)
    claimed_names = {name for claimed in names_by_recording.values() for name in claimed}

    def create_sidecar(name: str) -> Sidecar:
        return Sidecar(f"{directory}/{name}", get_signature(f"{directory}/{name}"))

    listing = DirectoryListing(
        tuple(f"{directory}/{name}" for name in recording_names),
        tuple(
            create_sidecar(name)
            if file_naming.has_generic_name(name)
            else Sidecar(f"{directory}/{name}", "")
            for name in sidecar_names
            if name not in claimed_names and not name.startswith(".")
        ),
    )

    def describe_recording(name: str) -> SourceFile:
        own_names = names_by_recording.get(name, [])
        sidecars = tuple(map(create_sidecar, filter(file_naming.can_be_retimed, own_names)))
        unsupported = (f"{directory}/{n}" for n in own_names if not file_naming.can_be_retimed(n))
        return SourceFile(name, None, sidecars, False, tuple(unsupported), listing)

    return describe_recording


def _scan_directory(root: str, skip: Sequence[str]) -> dict[str, SourceFile]:
    skipped = [url for url in skip if url != root and files.is_within(url, root)]
    discovered = {}

    def is_scanned(url: str) -> bool:
        is_hidden = "/." in url.removeprefix(root)
        return not (is_hidden or any(files.is_within(url, directory) for directory in skipped))

    def add_unreadable(error: OSError) -> None:
        url = platform_paths.to_forward_slashes(error.filename or root).rstrip("/")
        if is_scanned(url) and files.get_name(url) not in _SYSTEM_DIRECTORIES:
            diagnostic = Diagnostic(
                "unreadable", f"{url} can't be read: {files.describe_os_error(error)}"
            )
            relative_path = url.removeprefix(f"{root}/") if url != root else files.get_name(url)
            discovered[url] = SourceFile(relative_path, None, error=diagnostic)

    stats = {
        f"{root}/{path}": stat for path, stat in files.list_files(root, add_unreadable).items()
    }
    names_by_directory = defaultdict(list)
    for url in filter(is_scanned, stats):
        directory, _, name = url.rpartition("/")
        names_by_directory[directory].append(name)
    for directory, names in names_by_directory.items():
        describe_recording = _index_directory(directory, names, lambda url: stats[url].signature)
        for name in filter(_is_recording, names):
            url = f"{directory}/{name}"
            discovered[url] = replace(
                describe_recording(name),
                relative_path=url.removeprefix(f"{root}/"),
                stat=stats[url],
            )
    return discovered
