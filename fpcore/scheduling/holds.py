"""Decides which files require approval. A hold never fails open because of a misspelt name.

`Review.is_held` and `lectures.commit` enforce the hold.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fpcore.config.path_pattern import PathFields, PathPattern
from fpcore.config.settings import Settings
from fpcore.core.name_matching import has_edit_distance_one, normalize_name
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureJob
from fpcore.scheduling.discovery import SourceFile, discover_recordings
from fpcore.store.layout import Store
from fpcore.store.records import Record, load_record, save_record

_MAX_NAMED_FILES = 50


def read_path_fields(
    settings: Settings, discovered: Mapping[str, SourceFile]
) -> dict[str, PathFields]:
    """Return what the pattern reads from each file's path below its source directory."""
    pattern = PathPattern(settings.pattern)
    return {
        url: pattern.parse_path(_get_relative_path(url, settings.sources) or file.relative_path)
        for url, file in discovered.items()
    }


def _get_relative_path(url: str, roots: Sequence[str]) -> str | None:
    return next(
        (url.removeprefix(f"{root}/") for root in roots if url.startswith(f"{root}/")), None
    )


@dataclass(frozen=True)
class HoldPolicy:
    settings: Settings
    paths: Mapping[str, PathFields]  # of every recording below the sources, by URL

    @cached_property
    def _held_courses(self) -> dict[str, str]:
        """The names of the held courses, by their normalized form."""
        settings = self.settings
        return {
            normalize_name(name): name
            for name in settings.courses
            if settings.get_options(name).hold
        }

    @cached_property
    def _configured_keys(self) -> set[str]:
        return set(map(normalize_name, self.settings.courses))

    @cached_property
    def _discovered_keys(self) -> set[str]:
        return {normalize_name(path.course) for path in self.paths.values() if path.course}

    def get_hold_reason(self, url: str) -> str | None:
        """Return why the file may belong to a held course, although no entry names its course."""
        path = self.paths[url]
        course_key = normalize_name(path.course or "")
        if not self._held_courses or course_key in self._configured_keys:
            return None
        if not course_key:
            return "its course can't be read"
        for key, name in self._held_courses.items():
            if key not in self._discovered_keys and has_edit_distance_one(key, course_key):
                return f"{path.course} may be the held course {name}"
            if not path.is_complete and key in map(normalize_name, url.split("/")):
                return f"it lies in a directory of the held course {name}"
        return None

    def list_warnings(self, urls: Iterable[str]) -> Iterator[str]:
        """Yield warnings on entries without recordings, and on `urls` that miss the pattern."""
        for name in self.settings.courses:
            if normalize_name(name) not in self._discovered_keys:
                yield f'[courses."{name}"] matches no recording{self._describe_similar(name)}'
        lecturer_keys = {normalize_name(path.lecturer or "") for path in self.paths.values()}
        for name in self.settings.lecturers:
            if normalize_name(name) not in lecturer_keys:
                yield f'[lecturers."{name}"] matches no recording'
        mismatches = [url for url in urls if not self.paths[url].is_complete]
        for url in mismatches[:_MAX_NAMED_FILES]:
            reason = self.get_hold_reason(url)
            consequence = f"; it is held, since {reason}" if reason else ""
            yield f"{url} doesn't fit the pattern {self.settings.pattern}{consequence}"
        if len(mismatches) > _MAX_NAMED_FILES:
            yield f"{len(mismatches) - _MAX_NAMED_FILES} more recordings don't fit the pattern"

    def _describe_similar(self, entry_name: str) -> str:
        similar = sorted(
            course
            for course in {path.course for path in self.paths.values() if path.course}
            if normalize_name(course) not in self._configured_keys
            and has_edit_distance_one(normalize_name(entry_name), normalize_name(course))
        )
        if not similar or normalize_name(entry_name) not in self._held_courses:
            return ""
        return f"; in case it is misspelt, {' and '.join(similar)} is held"


@dataclass(frozen=True)
class _StoredHolds(Record):
    """The settings that decide holds, for commands that have the store but not the settings."""

    settings: dict[str, Any]


def save_campus_holds(settings: Settings, store: Store) -> None:
    if settings.sources and settings.output:
        options = {"hold", "exports"}
        include: Any = dict.fromkeys(("sources", "output", "pattern"), True)
        include |= {"defaults": options, "courses": {"__all__": options}}
        record = _StoredHolds(settings.model_dump(mode="json", include=include))
        if load_record(url := store.get_hold_policy_url(settings.output), _StoredHolds) != record:
            save_record(url, record)


def apply_campus_holds(
    jobs: Sequence[LectureJob], settings: Settings, store: Store
) -> list[LectureJob]:
    """Return `jobs` with the owner and hold of any campus into whose output directory they write.

    The campuses are that of `settings`, and those that have run with `store`.
    """
    campuses = {}
    for name in files.list_names(store.get_hold_policy_url()):
        url = f"{store.get_hold_policy_url()}/{name}"
        if name.endswith(".json") and (record := load_record(url, _StoredHolds)):
            campuses[record.settings["output"]] = Settings.model_validate(record.settings)
    if settings.sources and settings.output:
        campuses[settings.output] = settings
    for directory, campus in campuses.items():
        jobs = [_apply_campus_hold(job, directory, campus) for job in jobs]
    return list(jobs)


def _apply_campus_hold(job: LectureJob, output_directory: str, settings: Settings) -> LectureJob:
    """Return `job` with the hold, owner and exports of a held course that it writes to."""
    output = files.rebase_on_roots(job.main.output, [output_directory])
    if job.options.hold is not None or not (
        output_path := _get_relative_path(output, [output_directory])
    ):
        return job
    pattern = PathPattern(settings.pattern)
    source = files.rebase_on_roots(job.source, settings.sources)
    fields = pattern.parse_path(_get_relative_path(source, settings.sources) or output_path)
    # Both the source's path and the output's can name a held course.
    courses = (fields.course, pattern.parse_path(output_path).course or fields.course)
    is_held = any(settings.get_options(course).hold for course in courses)
    if not is_held and HoldPolicy(settings, {source: fields}).get_hold_reason(source):
        # Whether an entry is misspelt depends on all the courses that have recordings.
        paths = read_path_fields(
            settings, discover_recordings(settings.sources, [output_directory])
        )
        is_held = bool(HoldPolicy(settings, paths | {source: fields}).get_hold_reason(source))
    if not is_held:
        return job
    options = replace(
        job.options,
        hold=True,
        exports=settings.get_options(fields.course).exports,
        lecturer=job.options.lecturer or fields.lecturer,
    )
    return replace(
        job,
        options=options,
        course=fields.course,
        date=fields.date,
        output_directory=output_directory,
    )
