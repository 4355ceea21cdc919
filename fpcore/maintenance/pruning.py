"""Deletes superseded cache files, and retires the lectures whose files are gone."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fpcore.filesystem import files
from fpcore.lectures.commit import retire_lecture
from fpcore.maintenance.inventory import StoreInventory
from fpcore.store.artifacts import ARTIFACTS, Artifact
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures
from fpcore.store.tables import get_current_key

_SECONDS_PER_DAY = 86_400
_UNREGISTERED = Artifact("from an earlier release")


@dataclass(frozen=True)
class PruneResult:
    file_count: int
    size_bytes: int
    retired_sources: list[str]
    warnings: list[str]


def prune_store(
    store: Store, max_age_days: float | None, dry_run: bool, sources: Sequence[str] = ()
) -> PruneResult:
    """Prune `store`. A retired lecture keeps its decisions, which apply if its file returns."""
    inventory, lectures = StoreInventory(store), list_lectures(store)
    unmounted = [root for root in sources if not files.is_remote(root) and _is_empty(root)]
    warnings = [f"{root} is empty, as if not mounted, so its lectures stay" for root in unmounted]
    missing = _find_missing(lectures, unmounted)
    remaining = [lecture for lecture in lectures if lecture.id not in missing]
    unused = _list_fingerprints(missing.values()) - _list_fingerprints(remaining)
    views = {view.fingerprint for lecture in remaining for view in lecture.views}
    urls = set(_find_superseded(store, inventory.current, max_age_days, views, unused))
    size_bytes = sum(inventory.current[url].size for url in urls)
    if not dry_run:
        for lecture_id in missing:
            retire_lecture(lecture_id, store)
        # A bucket with versioning keeps every temporary file and lock.
        prefixes = (store.get_scratch_directory(), store.get_cache_directory("locks"))
        deleted_urls = {
            u for u in inventory.urls - inventory.current.keys() if u.startswith(prefixes)
        }
        if error := inventory.erase_files(urls | deleted_urls):
            warnings.append(f"not all of the space is free: {error}")
    return PruneResult(len(urls), size_bytes, [each.source for each in missing.values()], warnings)


def _list_fingerprints(lectures: Collection[Lecture]) -> set[str]:
    return {each for lecture in lectures for file in lecture.files for each in file.fingerprints}


def _is_empty(root: str) -> bool:
    return not (os.path.isfile(root) or files.list_names(root))


def _find_missing(lectures: Sequence[Lecture], unmounted: Sequence[str]) -> dict[str, Lecture]:
    """Return by id the lectures of which no file is left."""
    by_source = {
        lecture.source: lecture
        for lecture in lectures
        if not any(files.is_within(lecture.source, root) for root in unmounted)
    }

    def is_missing(source: str) -> bool:
        with files.suppress_storage_errors():
            return not any(files.stat(file.source) for file in by_source[source].files)
        return False

    results = zip(by_source.values(), files.map_urls(is_missing, list(by_source)), strict=True)
    return {lecture.id: lecture for lecture, result in results if result}


def _find_superseded(
    store: Store,
    stats: Mapping[str, files.Stat],
    max_age_days: float | None,
    views: Collection[str],
    unused: Collection[str],
) -> Iterator[str]:
    """Yield the URLs to delete. `views` and `unused` are fingerprints."""
    now = time.time()
    urls_by_key: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for url, stat in stats.items():
        age_seconds = now - stat.modified
        if files.get_name(url).startswith(files.TEMPORARY_PREFIX):
            if age_seconds > files.STALE_TEMPORARY_SECONDS:
                yield url
        elif url.startswith(f"{store.get_scratch_directory()}/"):
            if age_seconds > _SECONDS_PER_DAY:
                yield url
        elif parts := store.parse_cache_url(url):
            name, fingerprint, key = parts
            is_old = max_age_days is not None and age_seconds > max_age_days * _SECONDS_PER_DAY
            is_current = (
                fingerprint in views or store.get_table_url("recordings", fingerprint) in stats
            )
            is_bulky = ARTIFACTS.get(name, _UNREGISTERED).is_bulky
            if not is_current or (is_bulky and (is_old or fingerprint in unused)):
                yield url
            else:
                urls_by_key[name, fingerprint][key].append(url)
    for (name, fingerprint), versions in urls_by_key.items():
        artifact = ARTIFACTS.get(name, _UNREGISTERED)
        if len(versions) > 1 and not artifact.is_pairwise:
            table_key = (
                get_current_key(artifact.table, fingerprint, store) if artifact.table else ""
            )
            current_key = table_key.partition(".")[0]
            if current_key not in versions:
                current_key = max(
                    versions, key=lambda k: max(stats[u].modified for u in versions[k])
                )
            yield from (url for key, urls in versions.items() if key != current_key for url in urls)
