"""Finds the stored lecture of a file, by its path or by its take. Nothing here writes."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem import files
from fpcore.media.recording import Recording
from fpcore.stages.packet_scan import load_scanned_recording
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile, find_lectures


@dataclass(frozen=True)
class StoredFile:
    lecture: Lecture
    file: LectureFile

    @property
    def is_current(self) -> bool:
        return self.file in self.lecture.files

    @property
    def is_main(self) -> bool:
        return self.lecture.files[:1] == (self.file,)


def list_stored_files(keys: list[str], store: Store) -> list[StoredFile]:
    """Return every file of the lectures under the index `keys`: main files first, former last."""
    stored_files = [
        StoredFile(lecture, file)
        for lecture in find_lectures(keys, store)
        for file in (*lecture.files, *reversed(lecture.former_files))
    ]
    return sorted(stored_files, key=lambda stored: (not stored.is_current, not stored.is_main))


def find_by_source(source: str, store: Store) -> StoredFile | None:
    """Return the file that was last read at `source`, or else one that failed there."""
    matches = [
        s for s in list_stored_files([hash_values(source)], store) if s.file.source == source
    ]
    return max(matches, key=lambda stored: bool(stored.file.take.id), default=None)


def find_by_take(
    recording: Recording, context: ExecutionContext, cut_list: str = ""
) -> StoredFile | None:
    """Return the stored file with the take of `recording`: at its path, or where it moved from.

    A copy of a file is a new lecture, unless it has the same `cut_list`.
    """
    candidates = [
        stored
        for stored in list_stored_files([recording.take.id, recording.fingerprint], context.store)
        if stored.file.take.id == recording.take.id
        or recording.fingerprint in stored.file.fingerprints
    ]
    for stored in candidates:
        if stored.file.source == recording.url:
            return stored
    moved = [
        stored
        for stored in candidates
        if (cut_list and stored.file.cut_list == cut_list)
        or has_moved(stored.file, recording.url, context)
    ]
    # A take that was replaced counts only if this file cannot be a copy of another lecture's.
    latest = [stored for stored in moved if stored.is_current or not stored.lecture.files]
    if latest or len(moved) < len(candidates):
        moved = latest
    # When a directory with two copies moves, each must find its own lecture.
    return max(
        moved,
        key=lambda stored: SequenceMatcher(a=stored.file.source, b=recording.url).ratio(),
        default=None,
    )


def find_file(
    recording: Recording, context: ExecutionContext, cut_list: str = ""
) -> StoredFile | None:
    """Return the stored file from which `recording` inherits its course, lecturer and hold."""
    by_take = find_by_take(recording, context, cut_list)
    return by_take or find_by_source(recording.url, context.store)


def has_moved(file: LectureFile, new_url: str, context: ExecutionContext) -> bool:
    """Return whether `file` has left its path, or `new_url` reaches it through a link."""
    if files.is_remote(file.source) and not files.is_remote(new_url):
        return False  # work on local files never needs the network
    is_linked = (
        file.source != new_url
        and files.get_name(file.source) == files.get_name(new_url)
        and files.is_same_file(files.get_parent(file.source), files.get_parent(new_url))
    )
    return is_linked or not has_take_at(file.source, file, context)


def has_take_at(url: str, file: LectureFile, context: ExecutionContext) -> bool:
    """Return whether the file at `url` contains the take of `file`."""
    if not url or (signature := files.get_source_signature(url)) is None:
        return False
    if signature == file.signature:
        return True
    try:
        recording = load_scanned_recording(url, context)
    except UnhemError:
        return False
    return recording.take.id == file.take.id or recording.fingerprint == file.fingerprint


def find_renamed_source(file: LectureFile) -> str | None:
    """Return the URL of a file in the same directory that has the size and mtime of `file`."""
    directory = files.get_parent(file.source)
    urls = [directory + name for name in files.list_names(directory.rstrip("/"))]
    for url, identity in zip(urls, files.map_urls(files.get_stat_signature, urls), strict=True):
        if url != file.source and f"{file.signature}:".startswith(f"{identity}:"):
            return url
    return None
