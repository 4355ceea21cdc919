"""Offsets that users gave to `render` for views that cannot be aligned by their audio."""

from dataclasses import dataclass

from fpcore.filesystem import files
from fpcore.store.layout import Store
from fpcore.store.records import Record, load_record, save_record


@dataclass(frozen=True)
class ManualOffset(Record):
    seconds: float  # by which the recording started after the other one
    edits: str  # the `edits_key` of the cuts that were rendered with it


def save_offset(recording: str, other_recording: str, offset: ManualOffset, store: Store) -> None:
    save_record(store.get_offset_url(recording, other_recording), offset)


def load_offsets(recording: str, store: Store) -> dict[str, ManualOffset]:
    """Return the offsets of `recording`, by the fingerprint of the other recording."""
    offsets = {}
    for name in files.list_names(store.get_offset_url(recording)):
        other_recording = name.removesuffix(".json")
        if offset := load_record(store.get_offset_url(recording, other_recording), ManualOffset):
            offsets[other_recording] = offset
    return offsets
