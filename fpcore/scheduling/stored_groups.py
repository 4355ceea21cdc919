"""Restores the grouping of files into lectures from the store, without reading any audio."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from fpcore.core.errors import UsageError
from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.formats.captions.file_naming import has_generic_name
from fpcore.lectures.inheritance import inherit_options
from fpcore.lectures.jobs import LectureGroup, LectureJob
from fpcore.scheduling.discovery import SourceFile, discover_recordings
from fpcore.scheduling.sidecars import attach_sidecars
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, find_lecture_ids, try_load_lecture


def restore_group(lecture: Lecture) -> LectureGroup:
    """Return the job of the lecture's last run, with the views and sidecars that exist now."""
    discovered = discover_recordings(file.source for file in lecture.files)
    paths = [lecture.main.paths, *(v.paths for v in lecture.views if files.stat(v.source))]
    job = LectureJob(
        tuple(paths), lecture.output_directory, lecture.options, lecture.course, lecture.date
    )
    names = (files.get_name(sidecar.url) for file in paths for sidecar in file.sidecars)
    neighbours = {url for file in discovered.values() for url in file.directory.recordings}
    separate = () if any(map(has_generic_name, names)) else neighbours
    job = attach_sidecars(job, {lecture.source: SourceFile("", None)} | discovered, separate)
    has_same_files = all(files.get_source_signature(f.source) == f.signature for f in lecture.files)
    return LectureGroup(job, lecture.is_grouped and has_same_files, lecture.warnings)


def load_lectures_at(sources: Iterable[str], store: Store) -> list[Lecture]:
    """Return the lectures that have one of `sources`."""
    urls = set(sources)
    lecture_ids = sorted(find_lecture_ids(map(hash_values, urls), store))
    lectures = (try_load_lecture(lecture_id, store) for lecture_id in lecture_ids)
    return [each for each in lectures if each and any(file.source in urls for file in each.files)]


def load_neighbours(discovered: Mapping[str, SourceFile], store: Store) -> list[Lecture]:
    """Return the lectures that the individually named files are part of, or may join."""
    named = {url: file for url, file in discovered.items() if file.is_named and file.stat}
    lectures = load_lectures_at(named, store)
    signatures = {f.source: f.signature for each in lectures if each.is_grouped for f in each.files}
    neighbour_urls = {
        neighbour
        for url, file in named.items()
        if file.stat and signatures.get(url) != file.stat.source_signature
        for neighbour in file.directory.recordings
    }
    lectures += load_lectures_at(neighbour_urls - named.keys(), store)
    return list({lecture.id: lecture for lecture in lectures}.values())


def discover_neighbours(
    discovered: Mapping[str, SourceFile], neighbours: Sequence[Lecture], output_directory: str
) -> dict[str, SourceFile]:
    """Return the other files of `neighbours` that have the named files' output directory.

    Their outputs must stay in sync with those of the named files.
    """
    prefixes = {
        files.get_parent(url): file.relative_path.removesuffix(files.get_name(url))
        for url, file in discovered.items()
        if file.is_named
    }
    relative_paths = {}
    for lecture in neighbours:
        prefix = next(
            (prefixes[d] for f in lecture.files if (d := files.get_parent(f.source)) in prefixes),
            "",
        )
        for file in lecture.files:
            path = prefix + files.get_name(file.source)
            is_adjacent = file.output == f"{output_directory}/{path}"
            if file.take.id and is_adjacent and file.source not in discovered:
                relative_paths[file.source] = path
    return {
        url: replace(file, relative_path=relative_paths[url], is_named=False)
        for url, file in discover_recordings(relative_paths).items()
        if file.stat and url in relative_paths
    }


def restore_groups(
    jobs: Sequence[LectureJob],
    discovered: Mapping[str, SourceFile],
    lectures: Iterable[Lecture],
    requested: Collection[str],
) -> list[LectureGroup]:
    """Merge `jobs`, which have one file each, into the `lectures` that they last formed."""
    remaining = {job.source: job for job in jobs}
    groups = list(_merge_jobs(remaining, discovered, lectures, requested))
    groups += map(LectureGroup, remaining.values())
    groups = [replace(group, job=attach_sidecars(group.job, discovered)) for group in groups]
    return sorted(groups, key=lambda group: group.job.source)


def _merge_jobs(
    remaining: dict[str, LectureJob],
    discovered: Mapping[str, SourceFile],
    lectures: Iterable[Lecture],
    requested: Collection[str],
) -> Iterator[LectureGroup]:
    """Yield each of `lectures` that is still intact, and remove its jobs from `remaining`."""
    for lecture in lectures:
        if not (lecture.main.take.id and all(file.source in remaining for file in lecture.files)):
            continue
        main, *views = jobs = [remaining[file.source] for file in lecture.files]
        has_one_owner = len({job.owner_key for job in jobs}) == 1
        if main.options.together != lecture.options.together or not has_one_owner:
            continue
        _check_lecturer(main, lecture, requested)
        stats = [discovered[remaining.pop(job.source).source].stat for job in jobs]
        is_unchanged = (
            [stat and stat.source_signature for stat in stats]
            == [f.signature for f in lecture.files]
            and main.main.output == lecture.main.output
            and inherit_options(main, [lecture]).owner_key == lecture.owner_key
        )
        yield LectureGroup(main.merge(views), lecture.is_grouped and is_unchanged)


def _check_lecturer(job: LectureJob, lecture: Lecture, requested: Collection[str]) -> None:
    """Raise if naming some files of `lecture` would take the others from their lecturer."""
    new_key, old_key = job.owner_key[1], lecture.owner_key[1]
    unnamed = [file.name for file in lecture.files if file.source not in requested]
    if new_key and old_key and new_key != old_key and 0 < len(unnamed) < len(lecture.files):
        raise UsageError(
            f"{unnamed[0]} is part of the same lecture, which is {lecture.lecturer}'s; name all "
            f"of its files to make it {job.options.lecturer}'s, or pass --apart"
        )
