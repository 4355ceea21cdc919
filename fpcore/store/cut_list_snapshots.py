"""Copies of each plan and of each cut list that unhem wrote or imported, to detect edits."""

from functools import lru_cache

from fpcore.core.cut_list import CutList
from fpcore.core.errors import UnhemError
from fpcore.filesystem import files
from fpcore.formats import cut_list_file
from fpcore.store.layout import Store


def get_snapshot_name(fingerprint: str | None, checksum: str | None) -> str:
    """Return the name, or "" unless both arguments are hashes: they can come from a user's list."""
    return f"{fingerprint}/{checksum}" if cut_list_file.is_hash(fingerprint, checksum) else ""


def save_snapshot(cut_list: CutList, store: Store) -> str:
    """Store `cut_list`, and return its name."""
    name = get_snapshot_name(cut_list.fingerprint, cut_list_file.compute_checksum(cut_list))
    if load_snapshot(name, store) is None:
        files.write_bytes(store.get_snapshot_url(name), cut_list_file.serialize_cut_list(cut_list))
    return name


def load_snapshot(name: str, store: Store) -> CutList | None:
    """Return the cut list, or None if it is missing or damaged."""
    url = store.get_snapshot_url(name)
    signature = name and files.get_stat_signature(url)
    return _load_cached(url, signature) if signature else None


@lru_cache(maxsize=64)
def _load_cached(url: str, signature: str) -> CutList | None:
    try:
        file = cut_list_file.parse_cut_list(files.read_bytes(url), files.get_name(url))
    except UnhemError:
        return None
    return None if file.is_edited else file.cut_list
