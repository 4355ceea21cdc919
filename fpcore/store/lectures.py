"""Lecture records, their index and their table rows. Only `fpcore.lectures` writes them."""

import datetime
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from typing import Literal

from fpcore.core.cut_list import LIST_SUFFIX, CutList
from fpcore.core.errors import Diagnostic, UnhemError, describe_error
from fpcore.core.hashing import hash_values
from fpcore.core.name_matching import normalize_name
from fpcore.core.options import ExportFormat, ProcessingOptions
from fpcore.core.take import Take
from fpcore.core.timeline import ClockMapping
from fpcore.filesystem import files
from fpcore.formats.captions import file_naming
from fpcore.formats.text import sanitize_text
from fpcore.store import schemas
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, try_read_table, write_table
from fpcore.store.records import Record, load_record, save_record

State = Literal["failed", "held", "changed", "waiting", "done"]
_NO_TAKE = Take("")


@dataclass(frozen=True)
class Sidecar:
    """A caption or chat file that belongs to a source."""

    url: str
    signature: str  # its `Stat.signature`
    content_id: str = field(default="", compare=False)


@dataclass(frozen=True)
class FilePaths:
    """One source file of a lecture, and where its results go."""

    source: str
    cut_list: str = ""
    output: str = ""
    sidecars: tuple[Sidecar, ...] = ()

    @property
    def name(self) -> str:
        return sanitize_text(files.get_name(self.source))

    @property
    def mirrored_output(self) -> str:
        """The output's name, with those of its directories that mirror the source's."""
        *source_parts, _ = self.source.split("/")
        *output_parts, path = self.output.split("/")
        while output_parts[-1:] == source_parts[-1:] and output_parts != source_parts:
            path = f"{source_parts.pop()}/{path}"
            output_parts.pop()
        return path

    def get_sidecar_output(self, sidecar: Sidecar) -> str:
        """Return the URL of the retimed copy. Zoom's files, such as chat.txt, keep their names."""
        name = files.get_name(sidecar.url)
        if suffix := file_naming.get_caption_suffix(files.get_name(self.source), name):
            return files.strip_suffix(self.output) + suffix
        return files.get_parent(self.output) + name

    def get_export_output(self, export_format: ExportFormat) -> str:
        """Return a URL that is named after the cut list, whose name no other source shares."""
        from fpcore.formats.exports import FORMATS  # slow to import

        return self.cut_list.removesuffix(LIST_SUFFIX) + FORMATS[export_format][0]


@dataclass(frozen=True)
class PlanRef:
    snapshot: str  # a name in `cut_list_snapshots`
    options_key: str  # `Lecture.planning_key` when the plan was made
    view_takes: tuple[str, ...] = ()


@dataclass(frozen=True)
class LectureFile(FilePaths):
    """A source file as it was last read."""

    signature: str = ""  # its `Stat.source_signature`
    fingerprints: tuple[str, ...] = ()  # of the files that contained `take`, the current one last
    take: Take = _NO_TAKE
    stream_hash: str = ""  # of the packets of all streams
    content_id: str = ""  # what approvals name; it changes when `stream_hash` does
    duration: float = 0.0
    date: datetime.date | None = None
    log_take: Take = _NO_TAKE  # the main file's take, whose log has the decisions on this file
    sync: ClockMapping = field(
        default_factory=ClockMapping
    )  # from the times of `log_take` to this file's
    plan: PlanRef | None = None  # of a main file
    written_list: str = ""  # the snapshot of the last cut list that unhem wrote

    @property
    def fingerprint(self) -> str:
        return self.fingerprints[-1] if self.fingerprints else ""

    @property
    def paths(self) -> FilePaths:
        return FilePaths(self.source, self.cut_list, self.output, self.sidecars)

    def matches_list(self, cut_list: CutList) -> bool:
        """Return whether `cut_list` is for this take. A list that names no recording always is."""
        return cut_list.take == self.take.id or cut_list.fingerprint in (None, *self.fingerprints)


@dataclass(frozen=True)
class Status:
    """The result of `lectures.status.refresh_status`, valid while `stamp` matches the files."""

    state: State = "waiting"
    found: int | None = None
    cut: int | None = None
    saved: float | None = None
    error: Diagnostic | None = None
    warnings: tuple[Diagnostic, ...] = ()
    has_redactions: bool = False
    published_urls: tuple[str, ...] = ()
    stamp: str = ""


@dataclass(frozen=True)
class Lecture(Record):
    id: str
    files: tuple[LectureFile, ...]  # the main file first; empty if the lecture is retired
    former_files: tuple[LectureFile, ...] = ()  # their takes may return
    options: ProcessingOptions = field(default_factory=ProcessingOptions)
    course: str | None = None
    output_directory: str = ""
    is_grouped: bool = False  # its files were compared with the others in their directory
    required_decisions: tuple[str, ...] = ()  # ids of redactions; it is held if its log lacks one
    training_after: str = ""  # the decisions up to this id were made for another lecturer
    version: str = ""  # of the stages and the model that made its plan
    warnings: tuple[Diagnostic, ...] = ()  # about its sources
    error: Diagnostic | None = None  # of its last run
    status: Status = Status()

    @property
    def main(self) -> LectureFile:
        return self.files[0]

    @property
    def views(self) -> tuple[LectureFile, ...]:
        return self.files[1:]

    @property
    def all_files(self) -> tuple[LectureFile, ...]:
        return *self.files, *self.former_files

    @property
    def source(self) -> str:
        return self.main.source

    @property
    def lecturer(self) -> str | None:
        return self.options.lecturer

    @property
    def date(self) -> datetime.date | None:
        return self.main.date

    @property
    def owner_key(self) -> tuple[str, str]:
        return get_owner_key(self.course, self.lecturer)

    @property
    def title(self) -> str:
        return format_title(self.course, self.lecturer, self.main)

    @property
    def approval_scope(self) -> str:
        """The hash of all that an approval covers besides the cuts. Its input is frozen."""
        contents = [
            (file.content_id, sorted(sidecar.content_id for sidecar in file.sidecars))
            for file in self.files
        ]
        return hash_values(self.owner_key, contents[0], sorted(contents[1:]), self.options.chat)

    @property
    def planning_key(self) -> str:
        """The hash of the options that determine the plan. Its input is frozen."""
        options = self.options
        pauses = (None, False) if options.mute else (options.max_pause, options.trim)
        audio = options.track, options.channel
        return hash_values(options.model, options.gate, options.strength, audio, pauses)

    @property
    def is_planned(self) -> bool:
        """Whether its plan was made for its current options and views."""
        plan = self.main.plan
        view_takes = tuple(view.take.id for view in self.views)
        return bool(plan and (plan.options_key, plan.view_takes) == (self.planning_key, view_takes))

    def get_publication_key(self, cuts: CutList) -> str:
        """Return the hash of the inputs of a publication with `cuts`. Its input is frozen."""
        inputs = [
            (file.output, file.fingerprint, file.sync.offset, [s.url for s in file.sidecars])
            for file in self.files
        ]
        redactions = [(span.start, span.end) for span in cuts.redactions]
        formats = self.options.video, self.options.exports
        return hash_values(self.approval_scope, inputs, cuts.edits_key, redactions, formats)


def get_owner_key(course: str | None, lecturer: str | None) -> tuple[str, str]:
    """Return the normalized names. Each is empty if it is unknown."""
    return normalize_name(course or ""), normalize_name(lecturer or "")


def format_title(course: str | None, lecturer: str | None, main: FilePaths) -> str:
    return sanitize_text(" / ".join(filter(None, (course, lecturer, main.name))))


def get_redaction_index_key(source: str) -> str:
    """Return the index key of the lectures with redactions in the directory of `source`."""
    return hash_values("redactions", files.get_parent(source))


def get_index_keys(lecture: Lecture) -> set[str]:
    keys = set()
    for file in lecture.all_files:
        keys |= {hash_values(file.source), file.take.id, *file.fingerprints}
        if lecture.status.has_redactions:
            keys.add(get_redaction_index_key(file.source))
    return keys - {""}


def find_lecture_ids(keys: Iterable[str], store: Store) -> set[str]:
    """Return the ids under the index `keys`. The index can name more lectures than match."""
    listings = files.map_urls(files.list_names, [store.get_index_url(key) for key in keys])
    return {name for names in listings for name in names if not name.startswith(".")}


def load_lecture(lecture_id: str, store: Store) -> Lecture | None:
    return load_record(store.get_lecture_url(lecture_id), Lecture)


def try_load_lecture(lecture_id: str, store: Store) -> Lecture | None:
    """Return None also for an unreadable record, so that only its own lecture's run fails."""
    with suppress(UnhemError, OSError):
        return load_lecture(lecture_id, store)
    return None


def find_lectures(keys: Iterable[str], store: Store) -> list[Lecture]:
    lectures = (load_lecture(each, store) for each in sorted(find_lecture_ids(keys, store)))
    return list(filter(None, lectures))


@lru_cache(maxsize=100_000)
def _load_cached(url: str, signature: str) -> Lecture | None:
    return load_record(url, Lecture)


def list_lectures(store: Store, include_retired: bool = False) -> list[Lecture]:
    """Return all lectures by source. An unreadable record is listed as a failed lecture."""
    directory = store.get_lecture_url()
    listing = files.list_files(directory).items()
    stats = {f"{directory}/{name}": stat for name, stat in listing if not name.startswith(".")}

    def load_or_describe(url: str) -> Lecture | None:
        try:
            return _load_cached(url, stats[url].source_signature)
        except (UnhemError, OSError) as error:
            diagnostic = describe_error(error, url)
            lecture_id = files.strip_suffix(files.get_name(url))
            status = Status("failed", error=diagnostic)
            return Lecture(lecture_id, (LectureFile(url),), error=diagnostic, status=status)

    lectures = filter(None, files.map_urls(load_or_describe, list(stats)))
    selected = (lecture for lecture in lectures if lecture.files or include_retired)
    return sorted(selected, key=lambda lecture: lecture.all_files[0].source)


def save_lecture(lecture: Lecture, store: Store) -> None:
    """Write the record, index and row of `lecture`. The caller holds the lecture's lock.

    The index grows before the record and shrinks after it, so a crash never hides a lecture.
    """
    previous = load_lecture(lecture.id, store)
    if previous is None or asdict(lecture) != asdict(previous):
        old_keys = get_index_keys(previous) if previous else set()
        new_keys = get_index_keys(lecture)
        files.map_urls(
            lambda url: files.write_bytes(url, b""),
            [store.get_index_url(key, lecture.id) for key in new_keys - old_keys],
        )
        if lecture.all_files:
            save_record(store.get_lecture_url(lecture.id), lecture)
        else:
            files.remove_file(store.get_lecture_url(lecture.id))
        for key in old_keys - new_keys:
            files.remove_file(store.get_index_url(key, lecture.id))
    _save_row(lecture, store)


def serialize_lecture(lecture: Lecture) -> dict[str, object]:
    """Return the values of the lecture's table row."""
    main, status = lecture.main, lecture.status
    return {
        "source": main.source,
        "recording": main.fingerprint or None,
        "course": lecture.course,
        "lecturer": lecture.lecturer,
        "date": lecture.date,
        "state": status.state,
        "error": status.error and status.error.message,
        "cut_list": main.cut_list,
        "output": main.output,
        "options": json.dumps(asdict(lecture.options)),
        "duration": main.duration or None,
        "found": status.found,
        "cut": status.cut,
        "saved": status.saved,
        "views": [files.to_utf8(view.source) for view in lecture.views],
        "warnings": [
            {"code": w.code, "message": files.to_utf8(w.message)} for w in status.warnings
        ],
    }


def _save_row(lecture: Lecture, store: Store) -> None:
    url = store.get_lecture_row_url(lecture.id)
    if not lecture.files:
        files.remove_file(url)
        return
    row = {
        name: files.to_utf8(value) if isinstance(value, str) else value
        for name, value in serialize_lecture(lecture).items()
    }
    existing = try_read_table(url)
    if existing is None or existing.to_pylist() != [row]:
        write_table(url, build_table(schemas.LECTURES, [row]))
