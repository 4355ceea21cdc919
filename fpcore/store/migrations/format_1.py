"""From store format 1 to 2.

Format 1 had one log for all copies of a recording. Each lecture gets a copy of it, and the old
files stay. The recording's fingerprint is its take's id until the lecture's next run.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.hashing import hash_values
from fpcore.core.name_matching import normalize_name
from fpcore.core.take import Take
from fpcore.decisions.log import Decision, DecisionLog
from fpcore.decisions.resolve import apply_decisions
from fpcore.filesystem import files
from fpcore.store import schemas
from fpcore.store.cut_list_snapshots import save_snapshot
from fpcore.store.decision_log import copy_entries, list_all_log_files, read_entries
from fpcore.store.layout import Store
from fpcore.store.migrations.format_2 import RECORD_KEY, get_history_url, get_receipt_url
from fpcore.store.parquet import build_table, read_row, try_read_table, write_table
from fpcore.store.tables import cast_to_schema

_RENDER_VERSION = 2  # in the keys of format 1's receipts
type _Row = dict[str, Any]


def migrate_store(store: Store) -> None:
    path_keys_by_recording = _convert_sightings(store)
    logs = {
        directory.rpartition("=")[2]: read_entries(urls)
        for directory, urls in list_all_log_files(store).items()
        if files.get_name(directory).startswith("recording=")
    }
    tables_by_recording = defaultdict(list)
    for name in files.list_names(store.get_lecture_row_url()):
        lecture_id = name.removesuffix(".parquet")
        if (table := try_read_table(store.get_lecture_row_url(lecture_id))) is not None:
            tables_by_recording[table["recording"][0].as_py()].append((lecture_id, table))
    for recording, tables in tables_by_recording.items():
        entries = logs.pop(recording, [])
        if len(tables) > 1:
            entries = _filter_approvals(entries)
        for lecture_id, table in tables:
            is_converted = RECORD_KEY in (table.schema.metadata or {})
            if not (is_converted or files.exists(store.get_lecture_url(lecture_id))):
                record = _convert_row(lecture_id, table.to_pylist()[0], entries, store)
                metadata = {RECORD_KEY: json.dumps(record, default=str)}
                write_table(
                    store.get_lecture_row_url(lecture_id), table.replace_schema_metadata(metadata)
                )
    # These logs have no lecture. They go to the paths at which the recording was seen, or else to
    # the first file that contains it.
    for recording, entries in logs.items():
        for lecture_id in path_keys_by_recording[recording] or [recording]:
            copy_entries(_filter_approvals(entries), store.get_log_url(recording, lecture_id))
            record = _create_record(lecture_id, recording, {"source": ""})
            url = get_history_url(store, "takes", recording, f"{lecture_id}.json")
            files.write_bytes(url, json.dumps(record).encode())
    _cast_tables(store)
    _move_adapters(store)
    for directory in ("sightings", "finished", "renders"):
        files.remove(store.get_cache_directory(directory))


def _cast_tables(store: Store) -> None:
    """Add the missing columns and replace NaN by NULL, since a table must have one schema."""
    for name, schema in schemas.TABLES.items():
        for path in files.list_files(store.get_table_url(name)):
            url = f"{store.get_table_url(name)}/{path}"
            if (
                not files.get_name(path).startswith(".")
                and (old := try_read_table(url)) is not None
            ):
                new = cast_to_schema(old, schema.with_metadata(old.schema.metadata or {}))
                if not new.equals(old):
                    write_table(url, new)


def _move_adapters(store: Store) -> None:
    """Move lecturers' models, whose directory names were hashed with the names' spaces."""
    for path in files.list_files(store.get_adapters_url()):
        data = files.read_bytes(url := f"{store.get_adapters_url()}/{path}")
        try:
            lecturer = json.loads(data)["lecturer"]
        except ValueError, KeyError:  # a damaged file must not block the migration
            continue
        if (
            new_url := f"{store.get_adapters_url(normalize_name(lecturer))}/{files.get_name(path)}"
        ) != url:
            files.write_bytes(new_url, data)
            files.remove(url)


def _convert_sightings(store: Store) -> dict[str, list[str]]:
    """Return the hashes of the paths of each recording, and store them for `forget`."""
    path_keys = defaultdict(list)
    for path in files.list_files(directory := store.get_cache_directory("sightings")):
        if row := read_row(f"{directory}/{path}"):
            path_key = files.get_name(path).partition(".")[0]
            path_keys[row["fingerprint"]].append(path_key)
            table = build_table(schemas.FINGERPRINT, [row | {"source": path_key}])
            write_table(store.get_fingerprint_url(path_key, row["fingerprint"]), table)
    return path_keys


def _create_record(lecture_id: str, recording: str | None, job: _Row) -> _Row:
    recordings = [recording] if recording else []
    return {"id": lecture_id, "job": job, "take": {"id": recording or ""}, "recordings": recordings}


def _convert_row(lecture_id: str, row: _Row, entries: Sequence[Decision], store: Store) -> _Row:
    job = {name: row[name] for name in ("source", "cut_list", "output", "course", "date")}
    job["options"] = json.loads(row["options"]) | {"lecturer": row["lecturer"]}
    if not job["output"]:
        job["output"] = files.get_parent(job["cut_list"]) + files.get_name(job["source"])
    record = _create_record(lecture_id, row["recording"], job | {"captions": None})
    record |= {name: row[name] for name in ("error", "state", "duration", "found", "cut", "saved")}
    if row["recording"]:
        record["plan"] = _convert_review(record, entries, store)
    return record


def _filter_approvals(entries: Sequence[Decision]) -> list[Decision]:
    return [entry for entry in entries if entry.verdict != "approve"]


def _convert_review(record: _Row, entries: Sequence[Decision], store: Store) -> str:
    """Copy the log, and return the snapshot of the plan that was approved or rendered."""
    job, recording = record["job"], record["take"]["id"]
    is_muted = job["options"].get("mute")
    decisions = DecisionLog(entries, Take(recording)).active_decisions
    receipt_url = get_receipt_url(job["output"], store)
    receipt = try_read_table(receipt_url)
    receipt_key = None if receipt is None else receipt["key"][0].as_py()
    subjects = {entry.subject for entry in entries}

    def get_listed_cuts(plan: CutList) -> CutList:
        # Format 1 muted the plan first, and the decisions only when it rendered.
        return apply_decisions(plan.convert_to_mutes() if is_muted else plan, decisions)

    def get_rendered_cuts(plan: CutList) -> CutList:
        cuts = get_listed_cuts(plan)
        return cuts.convert_to_mutes(mute_redactions=True) if is_muted else cuts

    def was_rendered(plan: CutList) -> bool:
        cuts = get_rendered_cuts(plan)
        reviewed_spans = [
            {"start": cut.start, "end": cut.end}
            for cut in cuts.cuts
            if cut.action == "cut" and cut.reviewed
        ]
        video = job["options"].get("video", "retime")
        return receipt_key == hash_values(
            _RENDER_VERSION, recording, cuts.edits_key, reviewed_spans, video
        )

    plan = max(
        _load_plans(record, store),
        key=lambda plan: (get_listed_cuts(plan).edits_key in subjects, was_rendered(plan)),
        default=None,
    )
    edits_key = None
    if plan:
        listed_key, edits_key = get_listed_cuts(plan).edits_key, get_rendered_cuts(plan).edits_key
        entries = [replace(e, subject=edits_key) if e.subject == listed_key else e for e in entries]
    if receipt is not None:
        columns = {
            "source": record["id"],
            "edits": edits_key if plan and was_rendered(plan) else "",
        }
        receipt = receipt.drop_columns([name for name in columns if name in receipt.column_names])
        for name, value in columns.items():
            receipt = receipt.append_column(name, [[value]])
        write_table(receipt_url, receipt)
    copy_entries(entries, store.get_log_url(recording, record["id"]))
    return save_snapshot(plan, store) if plan else ""


def _load_plans(record: _Row, store: Store) -> list[CutList]:
    """Return the plan in the `cuts` table, then those in the cache."""
    recording = record["take"]["id"]
    directory = store.get_cache_directory("cuts", recording)
    cached_urls = [f"{directory}/{name}" for name in files.list_names(directory)]
    tables = map(try_read_table, [store.get_table_url("cuts", recording), *cached_urls])
    return [
        CutList(
            source=files.get_name(record["job"]["source"]),
            fingerprint=recording,
            duration=record["duration"] and round(record["duration"], 3),
            model=table["model"][0].as_py() if len(table) else None,
            cuts=list(map(Cut.model_validate, table.to_pylist())),
        )
        for table in tables
        if table is not None
    ]
