"""The result of the last batch of each kind."""

from collections.abc import Iterator, Mapping

from fpcore.filesystem import files
from fpcore.store import schemas
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, read_row, write_table

STATES = tuple(schemas.BATCH.names)


def save_batch(kind: str, counts: Mapping[str, int], store: Store) -> None:
    write_table(store.get_batch_url(kind), build_table(schemas.BATCH, [counts]))


def list_last_batches(store: Store) -> Iterator[tuple[str, float, dict[str, int]]]:
    """Yield the kind of each batch, its end time, and its number of lectures in each state."""
    for name, stat in sorted(files.list_files(store.get_batch_url()).items()):
        kind = name.removesuffix(".parquet")
        if counts := read_row(store.get_batch_url(kind)):
            yield kind, stat.modified, counts
