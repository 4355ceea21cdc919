"""Replaces a set of output files together with their manifest."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.store.layout import Store
from fpcore.store.lectures import find_lectures
from fpcore.store.manifests import (
    Manifest,
    PublishedFile,
    find_claimant,
    get_standalone_id,
    load_manifest,
    save_claim,
    save_manifest,
)

OVERWRITE_HINT = "move it away, choose another --out, or pass --overwrite"


@dataclass(frozen=True)
class StagedFile:
    """An output that is ready to be committed."""

    entry: PublishedFile
    content: bytes | str | None  # data, the URL of a temporary file, or None to keep the file
    may_overwrite: bool = False  # a file that unhem did not write


@dataclass(frozen=True)
class ExistingFile:
    """What is at an output's URL."""

    url: str
    stat: files.Stat | None
    claimant: str | None
    versions: Sequence[PublishedFile]  # that the claimant lists; two after an interrupted commit

    @classmethod
    def load(cls, url: str, store: Store) -> ExistingFile:
        claimant = find_claimant(url, store)
        entries = load_manifest(claimant, store).files if claimant else ()
        # A migrated entry may lack its URL. It is then the only one of its manifest.
        return cls(url, files.stat(url), claimant, [e for e in entries if e.url in (url, "")])

    @cached_property
    def hash(self) -> str:
        return files.hash_file(self.url) if self.stat else ""

    @cached_property
    def entry(self) -> PublishedFile | None:
        """The manifest's entry, if the file is as unhem wrote it."""
        if self.stat is None:
            return None
        for version in self.versions:
            if version.signature == self.stat.signature:
                return version
        return next((version for version in self.versions if version.hash == self.hash), None)

    def has_content(self, content_hash: str) -> bool:
        return bool(content_hash) and content_hash == (self.entry.hash if self.entry else self.hash)


def check_not_source(source: str, output: str) -> None:
    if files.is_same_file(source, output):
        raise create_source_error(output)


def create_source_error(url: str) -> UnhemError:
    cause = f"{url} is a source, which is never written to"
    return UnhemError(cause, "choose another --out", "wrong_output_directory")


@contextmanager
def reserve_staging_url(url: str, fingerprint: str, store: Store) -> Iterator[str]:
    """Yield a URL that all workers can write, and from which `url` can be replaced atomically."""
    suffix = PurePath(url).suffix
    if not files.is_remote(url):
        with files.temporary_path(url, suffix) as path:
            yield path.as_posix()
        return
    staging_url = store.get_scratch_directory(fingerprint, uuid.uuid4().hex + suffix)
    try:
        yield staging_url
    finally:
        files.remove_file(staging_url)


def get_lock_ids(manifest_id: str, urls: Sequence[str], store: Store) -> set[str]:
    """Return the ids to lock before `manifest_id` commits `urls`."""
    claimants = files.map_urls(lambda url: find_claimant(url, store), urls)
    # Two manifests that compete for a new output share the lock of its URL.
    first_claimant = claimants[0] or get_standalone_id(hash_values(urls[0]))
    return {manifest_id, first_claimant, *filter(None, claimants)}


def commit_files(
    manifest: Manifest,
    staged_files: Sequence[StagedFile],
    is_obsolete: Callable[[PublishedFile], bool],
    store: Store,
) -> tuple[Manifest, list[str]]:
    """Publish `staged_files`, and delete the other files of `manifest` that are obsolete.

    `manifest` has the previous `files`, and the new values of its other fields. The caller holds
    the locks of `get_lock_ids`. Return the saved manifest, and the URLs that were written or
    deleted. If a media file or export cannot be replaced, raise before anything changes.
    """
    warnings = list(manifest.warnings)
    entries: list[PublishedFile] = []
    writes: list[StagedFile] = []
    unclaimed_urls = []
    for staged in staged_files:
        new = staged.entry
        existing = ExistingFile.load(new.url, store)
        if staged.content is None and new.role == "media" and not existing.entry:
            raise _create_conflict_error(new.url)
        if staged.content is None or existing.has_content(new.hash):
            signature = existing.stat.signature if existing.stat and new.hash else ""
            entries.append(replace(new, signature=signature))
        elif _may_replace(existing, staged, manifest.id, store):
            writes.append(staged)
        elif new.role != "sidecar":
            raise _create_conflict_error(new.url)
        else:
            # A user's corrections of the captions stay, and are current while the cuts are.
            versions = existing.versions if existing.claimant == manifest.id else ()
            entries += versions
            if all(version.hash != new.hash for version in versions):
                cause = f"{new.url} isn't as unhem wrote it, so it stays, with times that don't fit"
                warnings.append(Diagnostic("stale_captions", cause, OVERWRITE_HINT))
            continue
        if existing.claimant != manifest.id:
            unclaimed_urls.append(new.url)
            manifest = replace(
                manifest,
                files=(*manifest.files, *(replace(v, url=new.url) for v in existing.versions)),
            )

    staged_urls = {staged.entry.url for staged in staged_files}
    deletions = []
    for url in dict.fromkeys(entry.url for entry in manifest.files if entry.url not in staged_urls):
        existing = ExistingFile.load(url, store)
        if existing.claimant != manifest.id:
            continue
        if existing.stat is None:
            files.remove_file(store.get_claim_url(hash_values(url)))
        elif not any(map(is_obsolete, [existing.entry] if existing.entry else existing.versions)):
            entries += existing.versions
        elif existing.entry:
            deletions.append(url)
        else:
            entries += existing.versions
            if existing.versions[0].role != "cut_list":
                cause = f"{url} is out of date, but was changed outside unhem"
                warnings.append(Diagnostic("modified_output", cause, "delete it yourself"))

    if writes or deletions or unclaimed_urls:
        # With both versions of each file on record, the next run recognizes whatever a crash left.
        both_versions = (*manifest.files, *entries, *(staged.entry for staged in writes))
        save_manifest(replace(manifest, files=tuple(dict.fromkeys(both_versions)), key=""), store)
    for url in unclaimed_urls:
        save_claim(url, manifest.id, store)
    for url in deletions:
        files.remove_file(url)
        files.remove_file(store.get_claim_url(hash_values(url)))
    entries += map(_write_file, writes)
    changed_urls = [*deletions, *(staged.entry.url for staged in writes)]
    for url in {files.get_parent(url): url for url in changed_urls}.values():
        files.remove_stale_temporaries(url)

    entries.sort(key=lambda entry: entry.url)
    manifest = replace(manifest, files=tuple(entries), warnings=tuple(dict.fromkeys(warnings)))
    if manifest != load_manifest(manifest.id, store):
        save_manifest(manifest, store)
    return manifest, changed_urls


def transfer_files(source_url: str, old_id: str, new_id: str, store: Store) -> None:
    """Add the outputs of `source_url` from one manifest to another. The caller locks both."""
    entries = [
        entry
        for entry in load_manifest(old_id, store).files
        if entry.source_key == hash_values(source_url) and find_claimant(entry.url, store) == old_id
    ]
    if entries:
        manifest = load_manifest(new_id, store)
        save_manifest(replace(manifest, files=(*manifest.files, *entries), key=""), store)
        for entry in entries:
            save_claim(entry.url, new_id, store)


def _may_replace(
    existing: ExistingFile, staged: StagedFile, manifest_id: str, store: Store
) -> bool:
    if existing.stat is None or existing.stat.size == 0:
        return True
    old, new = existing.entry, staged.entry
    if old is None:
        real_url = files.resolve_symlinks(existing.url)
        for lecture in find_lectures([hash_values(real_url)], store):
            if any(file.source == real_url for file in lecture.files):
                raise create_source_error(existing.url)
        return staged.may_overwrite
    is_same_source = (
        old.source_key == new.source_key
        or old.take_id == new.take_id
        or old.fingerprint == new.fingerprint
    )
    return staged.may_overwrite or is_same_source or existing.claimant == manifest_id


def _create_conflict_error(url: str) -> UnhemError:
    cause = f"{url} exists, and isn't as unhem last wrote it for this recording"
    return UnhemError(cause, OVERWRITE_HINT, "output_conflict")


def _write_file(staged: StagedFile) -> PublishedFile:
    url = staged.entry.url
    if isinstance(staged.content, str):
        files.move_file(staged.content, url)
    else:
        files.write_bytes(url, staged.content or b"")
    return replace(staged.entry, signature=files.get_stat_signature(url) or "")
