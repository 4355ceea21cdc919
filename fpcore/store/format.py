"""Opens a store, creating it or migrating it to the current format."""

import json
import os

import platformdirs

from fpcore.core.errors import UsageError
from fpcore.filesystem import files
from fpcore.filesystem.locks import hold_lock
from fpcore.store.layout import Store

FORMAT = 3


def open_store(location: files.Location | None = None) -> Store:
    """Open the store at `location`, else at UNHEM_STORE, else in the user's data directory."""
    default = os.environ.get("UNHEM_STORE") or platformdirs.user_data_path("unhem") / "store"
    store = Store(files.normalize_url(location or default))
    try:
        if (stored_format := _read_format(store)) < FORMAT:
            _upgrade_store(store)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{store.url} can't be used as a store: {error}") from None
    if stored_format > FORMAT:
        raise UsageError(f"{store.url} has store format {stored_format}; upgrade unhem to open it")
    return store


def _read_format(store: Store) -> int:
    """Return the format number. Without a marker it is 1, since migrations are repeatable."""
    text = (files.read_optional(store.marker_url) or b"").strip()
    return int(json.loads(text)["format"]) if text else 1


def _upgrade_store(store: Store) -> None:
    if files.list_names(store.url):
        from fpcore.store.migrations import migrate_store

        with hold_lock(store.get_lock_url("migration")):
            if (stored_format := _read_format(store)) < FORMAT:
                migrate_store(store, stored_format)
    files.write_bytes(store.marker_url, json.dumps({"format": FORMAT}).encode())
