"""A lecture's state and warnings, for `status`, the page, the reports and the batch planner."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fpcore.core.errors import Diagnostic, UnhemError, describe_error
from fpcore.core.hashing import hash_values
from fpcore.core.timeline import Span, TimeMap, merge_spans, subtract_spans
from fpcore.filesystem import files
from fpcore.lectures.review import Review, load_review
from fpcore.planning.summary import count_fillers
from fpcore.store.decision_log import list_all_log_files, list_log_files, load_log
from fpcore.store.fingerprints import find_fingerprint
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, LectureFile, State, Status, list_lectures, save_lecture
from fpcore.store.manifests import Manifest, PublishedFile, find_claimant, load_manifest

OUTDATED_OUTPUT = "outdated_output"
_ROUNDING_SECONDS = 0.002
_REMUX_SHIFT_SECONDS = 0.1
type LogListing = Mapping[str, Sequence[str]]


def is_in_output_location(entry: PublishedFile, lecture: Lecture) -> bool:
    """Return whether `entry` lies beside the lecture's outputs, and is not a copy elsewhere."""
    return any(files.get_parent(entry.url) == files.get_parent(f.output) for f in lecture.files)


def is_orphaned(entry: PublishedFile, lecture: Lecture) -> bool:
    """Return whether `entry` is in the output directory, and its source has left the lecture."""
    has_source = any(entry.source_key == hash_values(file.source) for file in lecture.files)
    return not has_source and files.is_within(entry.url, lecture.output_directory)


def lacks_redaction(entry: PublishedFile, review: Review, store: Store) -> bool:
    """Return whether the published file `entry` contains a passage that is now redacted."""
    if entry.role == "cut_list":
        return False
    lecture = review.lecture
    is_replaceable = is_in_output_location(entry, lecture)
    for file in lecture.files:
        if entry.take_id == file.take.id:
            return not _omits_spans(entry, file, review.get_file_cuts(file).redactions)
    for file in lecture.files:
        if is_replaceable and entry.source_key == hash_values(file.source):
            return _lacks_former_redaction(entry, file, review, store)
    return False


def _lacks_former_redaction(
    entry: PublishedFile, file: LectureFile, review: Review, store: Store
) -> bool:
    """Check the output of a take that `file` has replaced, in the times of that take."""
    lecture = review.lecture
    former = next((each for each in lecture.former_files if each.take.id == entry.take_id), None)
    if former is None:
        return not _omits_spans(entry, file, review.get_file_cuts(file).redactions)
    former_redactions = load_log(former.log_take, lecture.id, store).redactions
    former_ids = {decision.id for decision in former_redactions}
    decisions = (*review.log.redactions, *review.pending_decisions)
    if any(decision.is_redaction and decision.id not in former_ids for decision in decisions):
        return True
    bounds = Span(0, former.duration)
    spans = [
        former.sync.to_view_span(each.cut.span).intersect(bounds) for each in former_redactions
    ]
    return not _omits_spans(entry, former, merge_spans(span for span in spans if span.duration > 0))


def _omits_spans(entry: PublishedFile, file: LectureFile, spans: Sequence[Span]) -> bool:
    tolerance = _ROUNDING_SECONDS if entry.fingerprint == file.fingerprint else _REMUX_SHIFT_SECONDS
    return not subtract_spans(spans, (span.pad(tolerance) for span in entry.redactions))


def must_withdraw(entry: PublishedFile, review: Review, store: Store) -> bool:
    """Return whether a run deletes `entry` even if it cannot publish a new version."""
    lecture = review.lecture
    is_unredacted = is_in_output_location(entry, lecture) and lacks_redaction(entry, review, store)
    return is_unredacted or is_orphaned(entry, lecture)


def refresh_status(
    lecture: Lecture,
    store: Store,
    stat: files.StatFunction = files.stat,
    logs: LogListing | None = None,
) -> Lecture:
    """Return `lecture` with its present status. If its files are unchanged, none is read.

    To save requests for many lectures, pass a `stat` and `logs` that are based on one listing.
    """
    if not lecture.main.take.id:  # it failed before its audio was read
        return replace(lecture, status=Status("failed", error=lecture.error))

    def list_signatures(published_urls: Sequence[str]) -> list[str | None]:
        sources = (stat(file.source) for file in lecture.files)
        sidecar_urls = (sidecar.url for file in lecture.files for sidecar in file.sidecars)
        urls = (*sidecar_urls, *(file.cut_list for file in lecture.files), *published_urls)
        return [each.source_signature if each else None for each in (*sources, *map(stat, urls))]

    signatures = list_signatures(lecture.status.published_urls)
    log_url = store.get_log_url(lecture.main.take.id, lecture.id)
    try:
        log_files = list_log_files(log_url) if logs is None else list(logs.get(log_url, ()))
        if hash_values(signatures, log_files) == lecture.status.stamp:
            return lecture
        manifest = load_manifest(lecture.id, store)
        published_urls = tuple(dict.fromkeys(entry.url for entry in manifest.files))
        # Taken before the files are read, so that a concurrent change invalidates it.
        stamp = hash_values(list_signatures(published_urls), log_files)
        status = _compute_status(load_review(lecture, store), manifest, stat, store)
    except (UnhemError, OSError) as error:
        diagnostic = describe_error(error, lecture.main.name)
        status = replace(lecture.status, state="failed", error=diagnostic, stamp="")
        return replace(lecture, status=status)
    return replace(lecture, status=replace(status, published_urls=published_urls, stamp=stamp))


def save_with_status(lecture: Lecture, store: Store) -> Lecture:
    """Recompute the status, and save the lecture. The caller holds its lock."""
    if lecture.files:
        lecture = refresh_status(replace(lecture, status=replace(lecture.status, stamp="")), store)
    save_lecture(lecture, store)
    return lecture


def _compute_status(
    review: Review, manifest: Manifest, stat: files.StatFunction, store: Store
) -> Status:
    lecture, cuts = review.lecture, review.cuts
    stats = {entry.url: stat(entry.url) for entry in manifest.files}
    existing = [entry for entry in manifest.files if stats[entry.url]]
    intact = {e for e in existing if (each := stats[e.url]) and e.signature == each.signature}
    warnings = [*lecture.warnings, *_list_publication_warnings(review, existing, intact, store)]
    outputs = [entry for entry in manifest.files if is_in_output_location(entry, lecture)]
    # Once the source is gone, nothing can restore its output.
    is_complete = stat(lecture.source) is None or all(
        entry in (intact if entry.role == "media" else existing) or entry.role == "cut_list"
        for entry in outputs
    )
    is_published = manifest.key == review.publication_key and is_complete
    is_unchanged = lecture.is_planned and all(_is_unchanged(f, stat, store) for f in lecture.files)
    state: State
    if lecture.error:
        state = "failed"
    elif is_unchanged and review.is_held:
        state = "held"
    elif is_unchanged and is_published:
        state = "done"
    else:
        state = "changed" if stat(lecture.main.output) else "waiting"
    if lecture.main.plan is None:
        return Status(state, error=lecture.error, has_redactions=bool(cuts.redactions))
    saved_seconds = TimeMap(cuts.get_spans("cut"), lecture.main.duration).removed_seconds
    if is_published:
        main_outputs = (e for e in outputs if e.url == lecture.main.output)
        saved_seconds = next((entry.removed_seconds for entry in main_outputs), saved_seconds)
        warnings += manifest.warnings
    counts = count_fillers(cuts)
    return Status(
        state,
        counts["Found"],
        counts["Cut"],
        round(saved_seconds, 3),
        lecture.error,
        tuple(dict.fromkeys(warnings)),
        bool(cuts.redactions),
    )


def _list_publication_warnings(
    review: Review, existing: Sequence[PublishedFile], intact: set[PublishedFile], store: Store
) -> Iterator[Diagnostic]:
    if review.missing_redactions:
        yield Diagnostic(
            "unconfirmed_redactions",
            "an earlier recording of it has redactions that can't be located in this one",
            "make them again if they are needed, and approve it in `unhem review`",
        )
    for entry in existing:
        is_withdrawn = entry in intact and must_withdraw(entry, review, store)
        if not (is_withdrawn or lacks_redaction(entry, review, store)):
            continue
        if find_claimant(entry.url, store) != review.lecture.id:
            continue
        if is_withdrawn:
            cause = f"{entry.url} is out of date until the next run or render"
            yield Diagnostic(OUTDATED_OUTPUT, cause)
        else:
            cause = f"{entry.url} contains a passage that was redacted later"
            yield Diagnostic("unredacted_copy", cause, "delete it")


def _is_unchanged(file: LectureFile, stat: files.StatFunction, store: Store) -> bool:
    """Return whether the source and its sidecars are as last read. A deleted source counts."""
    if (source_stat := stat(file.source)) is None:
        return True
    for sidecar in file.sidecars:
        sidecar_stat = stat(sidecar.url)
        if sidecar_stat is None or sidecar_stat.signature != sidecar.signature:
            return False
    signature = source_stat.source_signature
    return (
        signature == file.signature
        or find_fingerprint(file.source, signature, store) == file.fingerprint
    )


def try_list_logs(store: Store) -> LogListing | None:
    """Return the files of all logs, or None if an unreadable one must fail only its lecture."""
    with files.suppress_storage_errors():
        return list_all_log_files(store)
    return None


def refresh_statuses(
    lectures: Sequence[Lecture], store: Store, logs: LogListing | None = None
) -> list[Lecture]:
    """Return `lectures` with their present status, or their last if their files are unreachable."""
    by_url = {f"{lecture.source}#{lecture.id}": lecture for lecture in lectures}

    def refresh_if_reachable(url: str) -> Lecture:
        with files.suppress_storage_errors():
            return refresh_status(by_url[url], store, logs=logs)
        return by_url[url]

    return files.map_urls(refresh_if_reachable, list(by_url))


def list_current_lectures(store: Store) -> list[Lecture]:
    return refresh_statuses(list_lectures(store), store, try_list_logs(store))
