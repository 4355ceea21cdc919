"""From store format 2 to 3.

Format 2 identified a lecture by its main file's path, and had a record for each take and view, and
a receipt for each output. Format 3 has one record and one manifest for each lecture.
"""

import datetime
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter

from fpcore.core.cut_list import CutList
from fpcore.core.errors import Diagnostic
from fpcore.core.hashing import hash_values
from fpcore.core.options import ProcessingOptions
from fpcore.core.take import Take
from fpcore.core.timeline import ClockMapping, Span
from fpcore.decisions.log import DecisionLog, format_approval
from fpcore.decisions.resolve import apply_decisions
from fpcore.filesystem import files
from fpcore.formats.captions import file_naming
from fpcore.store.cut_list_snapshots import load_snapshot
from fpcore.store.decision_log import copy_entries, load_log
from fpcore.store.fingerprints import find_fingerprint
from fpcore.store.layout import Store
from fpcore.store.lectures import (
    Lecture,
    LectureFile,
    PlanRef,
    Sidecar,
    Status,
    load_lecture,
    save_lecture,
)
from fpcore.store.manifests import (
    Manifest,
    PublishedFile,
    Role,
    get_standalone_id,
    save_claim,
    save_manifest,
)
from fpcore.store.parquet import read_metadata, read_row

RECORD_KEY = b"unhem.lecture"  # in the metadata of a row of the `lectures` table
type _Row = dict[str, Any]


def get_history_url(store: Store, *parts: str) -> str:
    return "/".join([store.url, "history", *parts])


def get_receipt_url(output_url: str, store: Store) -> str:
    return store.get_cache_directory("outputs", f"{hash_values(output_url)}.parquet")


def migrate_store(store: Store) -> None:
    takes_url = get_history_url(store, "takes")
    history: dict[str, list[_Row]] = defaultdict(list)
    paths = [path for path in sorted(files.list_files(takes_url)) if path.endswith(".json")]
    for data in files.map_urls(files.read_bytes, [f"{takes_url}/{path}" for path in paths]):
        if record := _parse_record(data):
            history[(record.get("part_of") or record)["id"]].append(record)
    row_ids = {
        name.removesuffix(".parquet") for name in files.list_names(store.get_table_url("lectures"))
    }

    def convert_lecture(row_url: str) -> None:
        lecture_id = files.strip_suffix(files.get_name(row_url))
        row = _parse_record((read_metadata(row_url) or {}).get(RECORD_KEY, b""))
        lecture = load_lecture(lecture_id, store)
        if lecture is None and (row or history[lecture_id]):
            lecture = _create_lecture(lecture_id, row, history[lecture_id], store)
        if lecture:
            save_lecture(lecture, store)

    files.map_urls(convert_lecture, list(map(store.get_lecture_row_url, row_ids | history.keys())))
    _convert_remaining_receipts(store)
    for url in (takes_url, get_history_url(store, "views"), store.get_cache_directory("outputs")):
        files.remove(url)


def _parse_record(data: bytes) -> _Row | None:
    try:
        record: _Row = json.loads(data)
    except ValueError:  # format 2 also skipped a damaged record
        return None
    return record


def _create_lecture(
    lecture_id: str, row: _Row | None, history: list[_Row], store: Store
) -> Lecture:
    """Save the manifest and approvals, and return the lecture. Without a `row` it is retired."""
    job = (row or history[-1])["job"]
    options = TypeAdapter(ProcessingOptions).validate_python(job.get("options", {}))
    lecture = Lecture(lecture_id, (), (), options, job.get("course"))
    lecture = replace(lecture, is_grouped=job.get("is_grouped", False))
    if row:
        main = _convert_file(row, lecture, store)
        views = [
            _convert_file(
                {"job": view | {"date": job["date"]}, "recordings": [view["recording"]]}
                | {"part_of": {"take": row["take"], "sync": view["sync"]}}
                | {name: view[name] for name in ("take", "identity", "duration")},
                lecture,
                store,
            )
            for view in job.get("views", ())
        ]
        error = Diagnostic("failed", row["error"]) if row["error"] else None
        lecture = replace(
            lecture,
            files=(main, *views),
            output_directory=main.output.removesuffix(f"/{main.mirrored_output}"),
            version=row.get("version", ""),
            error=error,
            status=Status(row["state"], row["found"], row["cut"], row["saved"], error),
        )
    current_takes = {file.take.id for file in lecture.files}
    former_files = [
        _convert_file(record, lecture, store)
        for record in history
        if record["take"]["id"] not in current_takes
    ]
    lecture = replace(lecture, former_files=tuple(former_files))
    logs = [load_log(file.log_take, lecture_id, store) for file in lecture.all_files]
    status = replace(lecture.status, has_redactions=any(log.redactions for log in logs))
    if row and lecture.main.take.id:
        _convert_approvals(lecture, logs[0], store)
        _convert_receipts(lecture, logs[0], store)
    return replace(lecture, status=status)


def _convert_file(record: _Row, lecture: Lecture, store: Store) -> LectureFile:
    """Return a file whose content ids are the fingerprint and signatures that were approved."""
    job, take = record["job"], Take(**record["take"])
    parent = record.get("part_of") or {"take": record["take"], "sync": {}}
    fingerprints = tuple(filter(None, record["recordings"]))
    signature, captions = record.get("identity", ""), job.get("captions", [])
    with files.suppress_storage_errors():
        # A lecture that has not run since format 1 has neither.
        stat = files.stat(job["source"]) if job["source"] and not signature else None
        if stat and find_fingerprint(job["source"], stat.signature, store) in fingerprints:
            signature = stat.source_signature
        if captions is None:
            captions = _list_captions(job["source"])
    view_takes = tuple(view["take"]["id"] for view in job.get("views", ()))
    options = TypeAdapter(ProcessingOptions).validate_python(job.get("options", {}))
    planning_key = replace(lecture, options=options).planning_key
    return LectureFile(
        job["source"],
        job.get("cut_list", ""),
        job.get("output", ""),
        tuple(Sidecar(url, identity, identity) for url, identity in captions or ()),
        signature=signature,
        fingerprints=fingerprints,
        take=take,
        content_id=fingerprints[-1] if fingerprints else "",
        duration=record.get("duration") or 0.0,
        date=datetime.date.fromisoformat(job["date"]) if job.get("date") else None,
        log_take=Take(**parent["take"]),
        sync=TypeAdapter(ClockMapping).validate_python(parent["sync"]),
        plan=PlanRef(record["plan"], planning_key, view_takes) if record.get("plan") else None,
        written_list=record.get("written", ""),
    )


def _list_captions(source: str) -> list[tuple[str, str]]:
    directory, _, source_name = source.rpartition("/")
    names = filter(file_naming.can_be_retimed, files.list_names(directory))
    urls = (
        f"{directory}/{n}"
        for n in file_naming.match_captions([source_name], names).get(source_name, ())
    )
    return [(url, files.get_stat_signature(url) or "") for url in urls]


def _convert_approvals(lecture: Lecture, log: DecisionLog, store: Store) -> None:
    """Add a scoped approval for each one that applies to the lecture's present files."""
    subjects = {approval.subject for approval in log.approvals}
    view_takes = {view.take.id for view in lecture.views}
    if view_takes <= subjects:
        approvals = [
            replace(
                approval,
                id=f"{approval.id}-3",
                subject=format_approval(approval.subject or "", lecture.approval_scope),
            )
            for approval in log.approvals
            if approval.subject not in view_takes and " " not in (approval.subject or "")
        ]
        copy_entries(approvals, store.get_log_url(log.take.id, lecture.id))


def _convert_receipts(lecture: Lecture, log: DecisionLog, store: Store) -> None:
    plan = load_snapshot(lecture.main.plan.snapshot, store) if lecture.main.plan else None
    cuts = apply_decisions(
        (plan or CutList(cuts=[])).rebase_to_take(log.take), log.active_decisions
    )
    if lecture.options.mute:
        cuts = cuts.convert_to_mutes()
    receipt = read_row(get_receipt_url(lecture.main.output, store)) or {}
    is_current = receipt.get("edits") == cuts.edits_key
    published_files = []
    for file in lecture.files:
        bounds = Span(0, file.duration)
        spans = (file.sync.to_view_span(span).intersect(bounds) for span in cuts.redactions)
        redactions = tuple(span for span in spans if span.duration > 0 and is_current)
        for url, role in _list_outputs(file, lecture.options):
            receipt = read_row(get_receipt_url(url, store)) or {}
            if role == "cut_list":
                receipt = {"source": hash_values(file.source), "fingerprint": file.fingerprint}
            if receipt.get("source") == hash_values(file.source) and not receipt.get("custom"):
                # Format 2 could not remove a redacted passage from a chat.
                is_chat = role == "sidecar" and file_naming.is_chat(files.get_name(url))
                published = _convert_receipt(url, role, receipt)
                published_files.append(replace(published, redactions=() if is_chat else redactions))
                save_claim(url, lecture.id, store)
    media = {(file.url, file.fingerprint) for file in published_files}
    is_current &= all((file.output, file.fingerprint) in media for file in lecture.files)
    key = lecture.get_publication_key(cuts) if is_current else ""
    manifest = Manifest(
        lecture.id, tuple(published_files), key, lecture.owner_key, len(log.entries)
    )
    save_manifest(manifest, store)


def _list_outputs(file: LectureFile, options: ProcessingOptions) -> Iterator[tuple[str, Role]]:
    yield file.output, "media"
    yield file.cut_list, "cut_list"
    for export_format in options.exports:
        yield file.get_export_output(export_format), "export"
    for sidecar in file.sidecars:
        yield file.get_sidecar_output(sidecar), "sidecar"


def _convert_receipt(url: str, role: Role, receipt: _Row) -> PublishedFile:
    return PublishedFile(
        url,
        role,
        receipt.get("source") or "",
        receipt.get("fingerprint") or "",
        receipt.get("take") or "",
        hash=receipt.get("key", ""),  # of a file that is not media; it matches no other
        signature=receipt.get("identity") or "",
        key=receipt.get("key", ""),
        edits_key=receipt.get("edits") or "",
        removed_seconds=receipt.get("removed") or 0.0,
        warnings=tuple(Diagnostic("render", note) for note in receipt.get("notes") or ()),
        is_custom=bool(receipt.get("custom")),
    )


def _convert_remaining_receipts(store: Store) -> None:
    """Give each other output a manifest. A receipt has only the hash of its output's URL."""
    claimed_keys = set(files.list_names(store.get_claim_url()))
    for name in files.list_names(store.get_cache_directory("outputs")):
        output_key = name.removesuffix(".parquet")
        if output_key not in claimed_keys and (
            row := read_row(store.get_cache_directory("outputs", name))
        ):
            manifest_id = get_standalone_id(output_key)
            save_manifest(Manifest(manifest_id, (_convert_receipt("", "media", row),)), store)
            files.write_bytes(store.get_claim_url(output_key), manifest_id.encode())
