"""The cuts that a user passes to `render` or `export`, and the commit of their results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import isfinite
from os import PathLike

from pydantic import ValidationError

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.errors import Diagnostic, UnhemError, UsageError
from fpcore.core.hashing import hash_values
from fpcore.core.take import Take
from fpcore.core.timeline import ClockMapping, subtract_spans
from fpcore.decisions.classification import CutClassifier
from fpcore.decisions.cut_list_diff import remove_rejected_cuts
from fpcore.decisions.log import DecisionLog
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem import files
from fpcore.formats import cut_list_file
from fpcore.lectures.commit import update_lecture
from fpcore.lectures.lookup import StoredFile, find_by_source, find_by_take, list_stored_files
from fpcore.lectures.resolution import create_mismatch_error
from fpcore.lectures.retiming import retime_cuts, retime_entries
from fpcore.lectures.review import Review, check_within_duration, load_review
from fpcore.media.recording import Recording
from fpcore.outputs.publication import StagedFile, commit_files, get_lock_ids
from fpcore.store.cut_list_snapshots import get_snapshot_name, load_snapshot
from fpcore.store.layout import Store
from fpcore.store.locks import lock_ids
from fpcore.store.manifests import find_claimant, get_standalone_id, load_manifest
from fpcore.store.offsets import ManualOffset, save_offset
from fpcore.store.parquet import try_read_table

type CutsInput = CutList | files.Location | Iterable[tuple[float, float]]
_ROUNDING_SECONDS = 0.002


def get_list_url(cuts: CutsInput) -> str | None:
    return files.normalize_url(cuts) if isinstance(cuts, str | PathLike) else None


def load_user_cuts(
    cuts: CutsInput, recording: Recording, offset: float | None, context: ExecutionContext
) -> CutList:
    """Return `cuts` in the times of `recording`, each classified as a filler or a redaction.

    With an `offset`, they are for another file, which started that many seconds earlier.
    """
    if offset is not None and not isfinite(offset):
        raise UsageError("the offset must be a number of seconds")
    store = context.store
    url, stored = None, None
    if isinstance(cuts, str | PathLike):
        url = files.normalize_url(cuts)
        stored = (
            find_by_take(recording, context, url) if offset is None else _find_owner(url, store)
        )
        cut_list = _load_list(url, stored, store)
        if stored and offset is None and stored.file.matches_list(cut_list):
            cut_list = cut_list.model_copy(update={"take": recording.take.id})
    elif isinstance(cuts, CutList):
        cut_list = cuts
    else:
        try:
            pairs = [{"start": start, "end": end} for start, end in cuts]
            cut_list = CutList.model_validate({"cuts": pairs})
        except ValidationError as error:
            cause = cut_list_file.format_validation_error(error)
            raise UnhemError(f"the cuts aren't valid: {cause}") from None
    detections = _load_cached_plans(cut_list.fingerprint or recording.fingerprint, store)
    if url and stored and stored.is_current:
        detections += load_review(stored.lecture, store).get_file_cuts(stored.file).cuts
    classified_cuts = list(map(CutClassifier(detections).classify_cut, cut_list.cuts))
    if offset is not None:
        shifted_cuts = list(
            retime_cuts(classified_cuts, ClockMapping(offset).to_view_time, recording.info.duration)
        )
        if classified_cuts and not shifted_cuts:
            raise UnhemError(f"with an offset of {offset:g} s no cut falls within {recording.name}")
        return CutList(model=cut_list.model, cuts=shifted_cuts)
    if cut_list.take != recording.take.id and cut_list.fingerprint not in (
        None,
        recording.fingerprint,
    ):
        raise create_mismatch_error(cut_list, recording.name, "its cut list")
    check_within_duration(cut_list, recording.info.duration, recording.name)
    cut_list = cut_list.model_copy(update={"cuts": classified_cuts})
    return cut_list.rebase_to_take(recording.take) if cut_list.take else cut_list


def _load_cached_plans(fingerprint: str, store: Store) -> list[Cut]:
    """Return the cuts of every plan that the cache has for the recording."""
    directory = store.get_cache_directory("cuts", fingerprint)
    names = files.list_names(directory) if cut_list_file.is_hash(fingerprint) else []
    tables = (try_read_table(f"{directory}/{name}") for name in names)
    return [Cut.model_validate(row) for t in tables if t is not None for row in t.to_pylist()]


def _load_list(url: str, stored: StoredFile | None, store: Store) -> CutList:
    """Return the lecture's current cuts for its own list. Any other list gains no cut."""
    list_file = cut_list_file.read_cut_list(url)
    cut_list = list_file.cut_list
    if not (stored and stored.is_current and stored.lecture.main.plan):
        return cut_list
    file = stored.file
    if not file.matches_list(cut_list):
        return cut_list
    review = load_review(stored.lecture, store)
    current = review.get_file_cuts(file)
    if files.is_same_file(url, file.cut_list):
        return current
    entries = retime_entries(
        review.log.rebased_entries, file.sync.to_view_time, file.duration, None
    )
    base = load_snapshot(get_snapshot_name(cut_list.fingerprint, list_file.checksum), store)
    return remove_rejected_cuts(
        cut_list.rebase_to_take(file.take),
        base and base.rebase_to_take(file.take),
        current,
        DecisionLog(list(entries), Take(file.take.id)),
    )


def _find_owner(list_url: str, store: Store) -> StoredFile | None:
    """Return the file whose list this is, or the only one whose list it can be a copy of."""
    cut_list = cut_list_file.read_cut_list(list_url).cut_list
    hashes = [
        each
        for each in (cut_list.take, cut_list.fingerprint)
        if each and cut_list_file.is_hash(each)
    ]
    claimant = find_claimant(list_url, store)
    source_keys = [e.source_key for e in load_manifest(claimant, store).files] if claimant else []
    matches = [
        stored
        for stored in list_stored_files([*hashes, *source_keys], store)
        if stored.is_current and stored.file.matches_list(cut_list)
    ]
    for stored in matches:
        if files.is_same_file(list_url, stored.file.cut_list):
            return stored
    return matches[0] if len(matches) == 1 and hashes else None


def save_manual_offset(
    recording: Recording, list_url: str, offset: ManualOffset, store: Store
) -> None:
    """Store `offset` if the list is a lecture's own, so that `recording` can become its view."""
    owner = _find_owner(list_url, store)
    if owner and files.is_same_file(list_url, owner.file.cut_list):
        save_offset(recording.fingerprint, owner.file.fingerprint, offset, store)
        if stored := find_by_source(recording.url, store):
            update_lecture(stored.lecture.id, store, is_grouped=False)


def commit_standalone(
    staged_files: Sequence[StagedFile],
    cuts: CutList,
    stored: StoredFile | None,
    requires_approval: bool,
    store: Store,
) -> list[Diagnostic]:
    """Publish the result of `render` or `export`, and return the warnings.

    `stored` is the source's lecture. Its own output cannot lose a redaction this way, and with
    `requires_approval` only approved `cuts` are written.
    """
    urls = [staged.entry.url for staged in staged_files]
    manifest_id = get_standalone_id(hash_values(urls[0]))
    lecture_ids = {stored.lecture.id} if stored else set()
    with lock_ids(lambda: get_lock_ids(manifest_id, urls, store) | lecture_ids, store):
        warnings = []
        is_approved = False
        if stored and stored.is_current:
            review = load_review(stored.lecture, store)
            warnings += _check_redactions(cuts, review, stored, urls[0])
            is_approved = review.get_file_cuts(stored.file).edits_key == cuts.edits_key and (
                review.log.has_approval(review.cuts, stored.lecture.approval_scope)
                and staged_files[0].entry.fingerprint == stored.file.fingerprint
            )
        if requires_approval and not is_approved:
            cause = f"{urls[0]} is among a held course's outputs, and these cuts aren't approved"
            raise UnhemError(cause, "choose another --out", "wrong_output_directory")
        manifest = replace(load_manifest(manifest_id, store), warnings=())
        manifest, _ = commit_files(manifest, staged_files, lambda entry: True, store)
    return [*warnings, *manifest.warnings]


def _check_redactions(
    cuts: CutList, review: Review, stored: StoredFile, url: str
) -> list[Diagnostic]:
    file = stored.file
    current = review.get_file_cuts(file).rebase_to_take(
        Take(file.take.id, cuts.sound_start or file.take.sound_start)
    )
    for action in ("cut", "mute"):
        redacted_spans = [
            cut.span for cut in current.cuts if cut.is_redaction and cut.action == action
        ]
        removed_spans = {*cuts.get_spans("cut"), *cuts.get_spans(action)}
        if missing := subtract_spans(
            redacted_spans, (s.pad(_ROUNDING_SECONDS) for s in removed_spans)
        ):
            cause = f"these cuts lack the redaction at {missing[0].start:.1f} s of {file.name}"
            if files.is_same_file(url, file.output):
                raise UnhemError(cause, "choose another --out", "wrong_output_directory")
            return [Diagnostic("unredacted_copy", cause)]
    return []
