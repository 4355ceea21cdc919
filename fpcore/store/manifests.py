"""Manifests, which list the files that unhem has written outside the store."""

from dataclasses import dataclass
from typing import Literal

from fpcore.core.errors import Diagnostic
from fpcore.core.hashing import hash_values
from fpcore.core.timeline import Span
from fpcore.filesystem import files
from fpcore.store.layout import Store
from fpcore.store.records import Record, load_record, save_record

Role = Literal["media", "sidecar", "export", "cut_list"]


@dataclass(frozen=True)
class PublishedFile:
    url: str
    role: Role
    source_key: str  # the hash of its source's URL
    fingerprint: str  # of its source
    take_id: str
    hash: str = ""  # of its bytes
    signature: str = ""  # its `Stat.signature`, which saves hashing it again
    key: str = ""  # the hash of the inputs of a media file
    edits_key: str = ""
    redactions: tuple[Span, ...] = ()  # that it omits, in its source's times
    removed_seconds: float = 0.0
    warnings: tuple[Diagnostic, ...] = ()  # from rendering it
    is_custom: bool = False  # it differs from what cleaning its lecture writes


@dataclass(frozen=True)
class Manifest(Record):
    """A lecture's publication, or that of one `render` or `export` command."""

    id: str  # the lecture's id, or the result of `get_standalone_id`
    files: tuple[PublishedFile, ...] = ()  # during a commit, both versions of each file
    key: str = ""  # `Lecture.get_publication_key`; empty until a commit completes
    owner_key: tuple[str, str] = ("", "")
    decision_count: int = 0
    warnings: tuple[Diagnostic, ...] = ()


def get_standalone_id(output_key: str) -> str:
    """Return the id of a command's manifest, from the hash of its output's URL."""
    return hash_values("output", output_key)


def load_manifest(manifest_id: str, store: Store) -> Manifest:
    return load_record(store.get_manifest_url(manifest_id), Manifest) or Manifest(manifest_id)


def save_manifest(manifest: Manifest, store: Store) -> None:
    save_record(store.get_manifest_url(manifest.id), manifest)


def find_claimant(url: str, store: Store) -> str | None:
    """Return the id of the manifest whose commit last wrote the output `url`."""
    data = files.read_optional(store.get_claim_url(hash_values(url)))
    return data.decode() if data else None


def save_claim(url: str, manifest_id: str, store: Store) -> None:
    files.write_bytes(store.get_claim_url(hash_values(url)), manifest_id.encode())
