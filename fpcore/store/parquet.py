"""Parquet files that are written atomically and verified by checksum when read."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.filesystem import files

_CHECKSUM_KEY = b"unhem.check"


def is_valid_parquet(url: str) -> bool:
    """Return whether the file at `url` exists and passes its checksums."""
    return try_read_table(url) is not None


def read_metadata(url: str) -> dict[bytes, bytes] | None:
    """Return the schema metadata of the file at `url`, or None if it is missing or corrupt."""
    table = try_read_table(url)
    if table is None:
        return None
    return table.schema.metadata or {}


def read_table(url: str, columns: Sequence[str] | None = None) -> pa.Table:
    if (table := try_read_table(url, columns)) is None:
        raise UnhemError(f"{url} is missing or damaged; run it again")
    return table


def try_read_table(url: str, columns: Sequence[str] | None = None) -> pa.Table | None:
    """Return `columns` of the file at `url`, or None if it is missing or corrupt."""
    try:
        data = files.read_bytes(url)
    except FileNotFoundError:
        return None
    try:  # `data` is in memory, so any further error means corruption
        file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
        table = file.read(columns, use_threads=False)
        footer = file.metadata.metadata or {}
        schema = file.schema_arrow.with_metadata(table.schema.metadata or {})
        checksum = _compute_footer_checksum(schema, len(table))
    except OSError, ValueError, pa.ArrowException:
        return None
    is_format_1 = _CHECKSUM_KEY not in footer and b"ARROW:schema" in footer  # it has no checksum
    return table if is_format_1 or footer.get(_CHECKSUM_KEY) == checksum else None


def _compute_footer_checksum(schema: pa.Schema, row_count: int) -> bytes:
    """Return a hash of `schema` and `row_count`, which Parquet's page checksums don't cover."""
    entries = {
        key.decode(): value.decode()
        for key, value in (schema.metadata or {}).items()
        if key != _CHECKSUM_KEY
    }
    return hash_values(
        schema.names, [field.type.id for field in schema], entries, row_count
    ).encode()


def read_row(url: str) -> dict[str, Any] | None:
    """Return the first row of the file at `url`, or None if it is missing or corrupt."""
    table = try_read_table(url)
    return None if table is None else table.to_pylist()[0]


def build_table(schema: pa.Schema, values: Iterable[Mapping[str, Any]]) -> pa.Table:
    return pa.Table.from_pylist(list(values), schema)


def write_table(url: str, table: pa.Table, fsync: bool = False) -> None:
    """Replace `url` atomically by `table`. With `fsync`, the write survives a power failure."""
    write_tables(url, table.schema, [table], fsync)


def write_tables(
    url: str, schema: pa.Schema, tables: Iterable[pa.Table], fsync: bool = False
) -> None:
    """Replace `url` atomically by the concatenation of `tables`, holding one at a time."""
    # Dictionary encoding of floats costs more time than it saves space.
    dictionary_columns = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with files.atomic_write(url) as path:
        with pq.ParquetWriter(
            path, schema, use_dictionary=dictionary_columns, write_page_checksum=True
        ) as writer:
            row_count = 0
            for table in tables:
                writer.write_table(table)
                row_count += len(table)
            checksum = _compute_footer_checksum(schema, row_count)
            writer.add_key_value_metadata({_CHECKSUM_KEY: checksum})
        if fsync:
            with path.open("r+b") as file:
                os.fsync(file.fileno())
