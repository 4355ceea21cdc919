"""The tables of current results, which data scientists read. A recording has a file in each."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from fpcore.filesystem import files
from fpcore.store.layout import Store
from fpcore.store.parquet import read_metadata, write_tables
from fpcore.store.schemas import TABLES

_INPUT_KEY_FIELD = b"unhem.key"


def get_current_key(name: str, recording: str, store: Store) -> str:
    """Return the key of the inputs of the recording's rows, or "" if it has no rows."""
    return (
        (read_metadata(store.get_table_url(name, recording)) or {})
        .get(_INPUT_KEY_FIELD, b"")
        .decode()
    )


def replace_rows(
    name: str, recording: str, key: str, chunks: Iterable[pa.Table], store: Store
) -> None:
    """Replace the recording's rows by `chunks`, which are not read if `key` is current."""
    if get_current_key(name, recording, store) != key:
        schema = TABLES[name].with_metadata({_INPUT_KEY_FIELD: key})
        cast_chunks = (cast_to_schema(chunk, schema) for chunk in chunks)
        write_tables(store.get_table_url(name, recording), schema, cast_chunks)


def cast_to_schema(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Return `table` with the columns of `schema`, and NULL for missing values.

    SQL skips NULL but not NaN, which makes `avg` NaN and `median` wrong without any error.
    """

    def cast_column(field: pa.Field) -> pa.Array | pa.ChunkedArray:
        if field.name not in table.column_names:
            return pa.nulls(len(table), field.type)
        values = table[field.name]
        if pa.types.is_floating(field.type) and (missing := np.isnan(values.to_numpy())).any():
            return pa.array(values.to_numpy(), field.type, mask=missing)
        return values

    return pa.Table.from_arrays(list(map(cast_column, schema)), schema=schema)


def delete_recording_rows(recording: str, names: Iterable[str], store: Store) -> None:
    """Delete the rows of `recording` from the tables in `names`."""
    for name in names:
        files.remove(store.get_table_url(name, recording).rpartition("/")[0])
