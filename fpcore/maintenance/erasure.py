"""Erases all that a store holds of some lectures, including their decisions."""

import datetime
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.name_matching import normalize_name
from fpcore.filesystem import files
from fpcore.formats.cut_list_file import is_hash
from fpcore.lectures.commit import remove_former_files
from fpcore.maintenance.inventory import StoreInventory
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile, list_lectures
from fpcore.store.manifests import Manifest, get_standalone_id, load_manifest
from fpcore.store.parquet import read_row


@dataclass(frozen=True)
class LectureFilter:
    """A lecture must match every field that is set."""

    names: Sequence[str] = ()  # files, directories or fingerprints
    lecturer: str | None = None
    since: datetime.date | None = None
    until: datetime.date | None = None

    @property
    def has_only_names(self) -> bool:
        return self.lecturer is None and not (self.since or self.until)

    def matches_file(self, lecture: Lecture, file: LectureFile) -> bool:
        """Return whether the lecturer and the date match."""
        if self.lecturer is not None and lecture.owner_key[1] != normalize_name(self.lecturer):
            return False
        if file.date is None:
            return not (self.since or self.until)
        return (self.since or file.date) <= file.date <= (self.until or file.date)


@dataclass(frozen=True)
class ErasurePlan:
    sources: list[str]  # of the selected lectures
    copies: list[str]  # the sources of other lectures, for which a recording's analysis stays
    content_urls: set[str]
    record_urls: set[str]  # by which the others are found, so they are erased last
    former_takes: dict[str, set[str]]  # to remove from the lectures that stay, by lecture id
    inventory: StoreInventory
    store: Store

    @property
    def file_count(self) -> int:
        return len(self.content_urls) + len(self.record_urls)

    def execute(self) -> None:
        error = self.inventory.erase_files(self.content_urls)
        if not error and self.former_takes:
            for lecture_id, take_ids in self.former_takes.items():
                remove_former_files(lecture_id, take_ids, self.store)
            locations = (self.store.get_lecture_url, self.store.get_lecture_row_url)
            urls = [get_url(each) for each in self.former_takes for get_url in locations]
            error = StoreInventory(self.store).erase_files(urls, keep_latest=True)
        if error := error or self.inventory.erase_files(self.record_urls):
            raise UnhemError(f"not everything was erased: {error}. Correct that and run this again")


@dataclass(frozen=True)
class _Records:
    """The files that relate a store's contents to paths and people."""

    lectures: list[Lecture]
    manifests: list[Manifest]
    fingerprints: dict[str, dict[str, Any]]  # rows by their path in the store
    first_sources: dict[str, str]  # from which each fingerprint was ingested

    @classmethod
    def load(cls, store: Store, with_first_sources: bool) -> _Records:
        def load_rows(directory: str) -> dict[str, dict[str, Any]]:
            urls = [f"{directory}/{path}" for path in files.list_files(directory)]
            rows = zip(urls, files.map_urls(read_row, urls), strict=True)
            return {url.removeprefix(store.url): row for url, row in rows if row}

        ingested = load_rows(store.get_cache_directory("ingest")) if with_first_sources else {}
        names = files.list_names(store.get_manifest_url())
        return cls(
            list_lectures(store, include_retired=True),
            [load_manifest(name.removesuffix(".json"), store) for name in names if name[0] != "."],
            load_rows(store.get_fingerprint_url()),
            {path.split("/")[-2]: row["source"] for path, row in ingested.items()},
        )

    @staticmethod
    def list_directories(store: Store) -> tuple[str, ...]:
        return (
            store.get_lecture_url(),
            store.get_manifest_url(),
            store.get_fingerprint_url(),
            store.get_cache_directory("ingest"),
        )


def plan_erasure(store: Store, selection: LectureFilter) -> ErasurePlan:
    """Return what to erase. Nothing changes until the plan is executed.

    A file or a fingerprint selects its recording, and so every copy of it. A directory, a lecturer
    and dates select lectures, and leave other copies complete.
    """
    inventory = StoreInventory(store)
    paths = [files.normalize_url(name) for name in selection.names]
    with_first_sources = selection.has_only_names and not all(map(files.stat, paths))
    current = _Records.load(store, with_first_sources)
    with inventory.restore_deleted(_Records.list_directories(store)) as deleted_store:
        deleted = _Records.load(deleted_store, with_first_sources)
    lectures = [*current.lectures, *deleted.lectures]
    fingerprint_rows = deleted.fingerprints | current.fingerprints
    named = _find_named_fingerprints(selection.names, lectures, list(fingerprint_rows.values()))

    def is_selected(lecture: Lecture, file: LectureFile) -> bool:
        is_named = _is_within_any(file.source, paths) or not named.isdisjoint(file.fingerprints)
        return selection.matches_file(lecture, file) and (not paths or is_named)

    erased_files: list[LectureFile] = []
    kept_files: list[LectureFile] = []
    erased_ids, former_takes = set(), {}
    for lecture in lectures:
        selected = [file for file in lecture.all_files if is_selected(lecture, file)]
        # A lecture goes with its views, and with the earlier takes at its paths.
        if selected and (not lecture.files or any(file in lecture.files for file in selected)):
            erased_ids.add(lecture.id)
            selected = list(lecture.all_files)
        elif selected:
            former_takes[lecture.id] = {file.take.id for file in selected}
        erased_files += selected
        kept_files += (file for file in lecture.all_files if file not in selected)

    # The paths of the store's files contain these hashes.
    hashes = {each for file in erased_files for each in _get_hashes(file)}
    sources = {file.source for file in erased_files}
    if selection.has_only_names:  # also what was only trained on, measured or plotted
        sources |= {
            *paths,
            *(f"{path}/{name}" for path in paths for name in files.list_files(path)),
        }
        first_sources = deleted.first_sources | current.first_sources
        hashes |= named | {
            each for each, url in first_sources.items() if _is_within_any(url, paths)
        }
    source_keys = set(map(hash_values, sources - {file.source for file in kept_files}))
    hashes |= {
        row["fingerprint"] for row in fingerprint_rows.values() if row.get("source") in source_keys
    }
    copies = {file.source for file in kept_files if hashes & _get_hashes(file)}
    hashes -= {"", *(each for file in kept_files for each in _get_hashes(file))}
    kept_ids = {lecture.id for lecture in lectures} - erased_ids
    hashes |= erased_ids | (source_keys - kept_ids)
    for manifest in (*current.manifests, *deleted.manifests):
        is_derived = any({e.fingerprint, e.source_key} & hashes for e in manifest.files)
        if manifest.id in erased_ids or (is_derived and manifest.id not in kept_ids):
            output_keys = {hash_values(entry.url) for entry in manifest.files}
            hashes |= {manifest.id, *map(get_standalone_id, output_keys)}
            claims = ((key, files.read_optional(store.get_claim_url(key))) for key in output_keys)
            hashes |= {key for key, claim in claims if claim in (None, manifest.id.encode())}
    hashes |= {get_standalone_id(hash_values(file.cut_list)) for file in erased_files}

    urls = {
        url
        for url in inventory.urls
        if not hashes.isdisjoint(re.split(r"[/=.]", url.removeprefix(store.url)))
    }
    urls |= {
        store.url + path
        for path, row in fingerprint_rows.items()
        if row["fingerprint"] in hashes or row.get("source") in source_keys
    }
    if selection.lecturer and not (selection.names or selection.since or selection.until):
        urls.update(_find_adapters(selection.lecturer, inventory, store))
    record_urls = {url for url in urls if _is_within_any(url, _Records.list_directories(store))}
    main_sources = {file.source for file in erased_files if file.take.id in ("", file.log_take.id)}
    return ErasurePlan(
        sorted(main_sources),
        sorted(copies),
        urls - record_urls,
        record_urls,
        former_takes,
        inventory,
        store,
    )


def _find_named_fingerprints(
    names: Sequence[str], lectures: Sequence[Lecture], fingerprint_rows: Sequence[dict[str, Any]]
) -> set[str]:
    """Return what each named file contains and last contained, with all retags of those takes."""
    stored_files = [file for lecture in lectures for file in lecture.all_files]
    named: set[str] = set()
    for name in names:
        url = files.normalize_url(name)
        fingerprints = {files.hash_file(url)} if files.stat(url) else set(filter(is_hash, [name]))
        for lecture in lectures:
            fingerprints.update(
                each for f in lecture.files if f.source == url for each in f.fingerprints
            )
        named |= fingerprints or {
            row["fingerprint"] for row in fingerprint_rows if row.get("source") == hash_values(url)
        }
    return named.union(*(f.fingerprints for f in stored_files if named & set(f.fingerprints)))


def _get_hashes(file: LectureFile) -> set[str]:
    return {file.take.id, *file.fingerprints} - {""}


def _is_within_any(url: str, directories: Sequence[str]) -> bool:
    return any(files.is_within(url, directory) for directory in directories)


def _find_adapters(lecturer: str, inventory: StoreInventory, store: Store) -> Iterator[str]:
    """Yield the files of the models that were fitted to the lecturer's decisions."""
    directories = set()
    for url in inventory.current:
        if files.is_within(url, store.get_adapters_url()) and url.endswith(".json"):
            with suppress(ValueError, KeyError):
                if normalize_name(json.loads(files.read_bytes(url))["lecturer"]) == normalize_name(
                    lecturer
                ):
                    directories.add(files.get_parent(url))
    return (url for url in inventory.urls if files.get_parent(url) in directories)
