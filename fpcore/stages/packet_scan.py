"""The cached packet scan: a recording's take, stream hash and video index."""

import json
from dataclasses import replace
from functools import partial

import pyarrow as pa

from fpcore.core.take import Take
from fpcore.core.timeline import Span
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.media.packet_scan import VideoPacketIndex, scan_packets
from fpcore.media.recording import Recording
from fpcore.stages.ingest import ingest_recording
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.parquet import build_table, read_table

_HASHES_KEY = b"unhem.hashes"


def scan_recording(recording: Recording, context: ExecutionContext) -> StageResult[Recording]:
    """Return `recording` with its take and stream hash. Raise if it is damaged."""
    table = _load_table(recording, context)
    take_id, audio_start, stream_hash = json.loads(table.value.schema.metadata[_HASHES_KEY])
    recording = replace(recording, take=Take(take_id, audio_start), stream_hash=stream_hash)
    return StageResult(recording, table.cached)


def load_scanned_recording(url: str, context: ExecutionContext) -> Recording:
    """Return the recording at `url`, with its take."""
    return scan_recording(ingest_recording(url, context).value, context).value


def load_video_indexes(
    recording: Recording, context: ExecutionContext
) -> dict[int, VideoPacketIndex]:
    """Return the packet index of each video stream."""
    return {
        row["stream"]: VideoPacketIndex(
            row["keyframes"], list(map(Span, row["starts"], row["ends"], strict=True))
        )
        for row in _load_table(recording, context).value.to_pylist()
    }


def _load_table(recording: Recording, context: ExecutionContext) -> StageResult[pa.Table]:
    url = context.store.get_cache_url("survey", recording.fingerprint, get_stage_version("survey"))
    cached = context.compute_missing(
        recording, "checking", {url: partial(_compute_table, recording)}
    )
    return StageResult(read_table(url), cached)


def _compute_table(recording: Recording) -> pa.Table:
    scan = scan_packets(recording)
    values = (
        {
            "stream": stream,
            "keyframes": index.keyframes,
            "starts": [span.start for span in index.static_spans],
            "ends": [span.end for span in index.static_spans],
        }
        for stream, index in scan.video_indexes.items()
    )
    hashes = json.dumps([scan.take.id, scan.take.sound_start, scan.stream_hash])
    return build_table(schemas.PACKET_INDEX, values).replace_schema_metadata({_HASHES_KEY: hashes})
