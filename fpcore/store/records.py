"""JSON records with a frozen schema.

Unknown fields are errors, so a renamed field cannot silently load as its default. To rename one,
give it a pydantic alias with its stored name. tests/fixtures/records-3.json pins the schema.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from fpcore.core.errors import UnhemError
from fpcore.filesystem import files


class Record:
    """The base of a dataclass that is stored."""

    __pydantic_config__ = ConfigDict(extra="forbid")


_get_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


def load_record[T: Record](url: str, record_type: type[T]) -> T | None:
    """Return the record at `url`, or None if there is no such file."""
    if (data := files.read_optional(url)) is None:
        return None
    try:
        record: T = _get_adapter(record_type).validate_python(json.loads(data))
    except ValueError:
        raise UnhemError(
            f"the record {url} is damaged", "restore it from a backup", "damaged_record"
        ) from None
    return record


def save_record(url: str, record: Record) -> None:
    # Unlike pydantic's encoder, `json` accepts file names that are not valid Unicode.
    content = _get_adapter(type(record)).dump_python(record, by_alias=True)
    files.write_bytes(url, json.dumps(content, default=str).encode(), fsync=True)
