"""The files of the decision logs. Each is written once and never modified."""

import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import lru_cache

from fpcore.core.errors import UnhemError
from fpcore.core.take import Take
from fpcore.decisions.log import Decision, DecisionLog
from fpcore.filesystem import files
from fpcore.store import schemas
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, try_read_table, write_table


def list_log_files(directory: str) -> list[str]:
    names = files.list_names(directory)
    return [f"{directory}/{name}" for name in names if not name.startswith(".")]


def list_all_log_files(store: Store) -> dict[str, list[str]]:
    """Return the files of every log by its directory, from one listing."""
    root = store.get_log_url()
    urls_by_directory = defaultdict(list)
    for path in sorted(files.list_files(root)):
        directory, _, name = f"{root}/{path}".rpartition("/")
        if not name.startswith("."):
            urls_by_directory[directory].append(f"{root}/{path}")
    return urls_by_directory


def load_log(take: Take, lecture_id: str, store: Store) -> DecisionLog:
    urls = list_log_files(store.get_log_url(take.id, lecture_id)) if take.id else []
    return DecisionLog(read_entries(urls), take)


def read_entries(urls: Sequence[str]) -> list[Decision]:
    by_id = {entry.id: entry for entries in files.map_urls(_read_file, urls) for entry in entries}
    return [by_id[entry_id] for entry_id in sorted(by_id)]


@lru_cache(maxsize=20_000)
def _read_file(url: str) -> list[Decision]:
    if (table := try_read_table(url)) is None:
        raise UnhemError(
            f"the review decision {url} is damaged", "restore it, or delete it", "damaged_record"
        )
    return [Decision(**row) for row in table.to_pylist()]


def append_entries(entries: Sequence[Decision], log: DecisionLog, directory: str) -> DecisionLog:
    """Save `entries` atomically. Their ids follow the last of `log`, even if the clock is wrong."""
    first_time_ns = time.time_ns()
    if log.entries:
        first_time_ns = max(first_time_ns, int(log.entries[-1].id.partition("-")[0]) + 1)
    saved_entries = [
        replace(entry, id=f"{time_ns}-{uuid.uuid4().hex[:8]}", sound_start=log.take.sound_start)
        for time_ns, entry in enumerate(entries, first_time_ns)
    ]
    _write_file(saved_entries, directory)
    return DecisionLog([*log.entries, *saved_entries], log.take)


def copy_entries(entries: Iterable[Decision], directory: str) -> None:
    """Add those of `entries` whose ids the log in `directory` lacks."""
    existing_ids = {entry.id for entry in read_entries(list_log_files(directory))}
    if missing_entries := [entry for entry in entries if entry.id not in existing_ids]:
        _write_file(missing_entries, directory)


def _write_file(entries: Sequence[Decision], directory: str) -> None:
    table = build_table(schemas.DECISION, map(asdict, entries))
    write_table(f"{directory}/{entries[0].id}.parquet", table, fsync=True)
