"""The video gate, with two Parquet files for each block: its frames, and its changes.

The cache keys don't depend on the audio. A file holds the spans that were requested so far, and no
span is computed twice.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass
from enum import Flag, auto
from functools import partial
from math import ceil, floor

import numpy as np
import pyarrow as pa

from fpcore.core.hashing import hash_values
from fpcore.core.timeline import (
    Span,
    merge_spans,
    overlaps_any,
    split_duration,
    subtract_spans,
    sum_durations,
)
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.gate.activity import find_writing_spans
from fpcore.gate.settings import GateSettings, ScanRequest
from fpcore.media.packet_scan import VideoPacketIndex
from fpcore.media.recording import Recording
from fpcore.stages.packet_scan import load_video_indexes
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, try_read_table, write_table

_DEFAULT_SETTINGS = GateSettings()
_SCANNED_SPANS_METADATA_KEY = b"unhem.watched"
_CHANGES_SCHEMA = pa.schema([("start", pa.float64()), ("end", pa.float64())])
_GRID_STEPS_PER_SECOND = 16  # scanned spans start and end on this grid
_NOMINAL_FRAME_RATE = 30
MAX_FULL_SCAN_PIXELS = 1.5e9  # a video with no more pixels in all is decoded in about a second


class GateQuery(Flag):
    """The results that a caller needs. Each is computed and cached separately."""

    WRITING = auto()
    CHANGES = auto()
    BOTH = WRITING | CHANGES


@dataclass(frozen=True)
class GateResult:
    writing: tuple[Span, ...] = ()  # handwriting
    scanned_seconds: float | None = None  # the scanned seconds; None if there is no video to scan
    changes: tuple[Span, ...] = ()  # in which anything is written, typed or shown


def scan_video_spans(
    recording: Recording,
    requested_spans: Sequence[Span] | None,
    context: ExecutionContext,
    settings: GateSettings = _DEFAULT_SETTINGS,
    query: GateQuery = GateQuery.BOTH,
) -> StageResult[GateResult]:
    """Return the writing and the changes within `requested_spans`, over all video streams.

    Scan the whole video if `requested_spans` is None or the video is cheap to decode.
    """
    info = recording.info
    if not info.video_streams:
        return StageResult(GateResult(), cached=True)
    full_span = Span(0, ceil(info.duration))
    pixel_count = (info.width or 0) * (info.height or 0) * _NOMINAL_FRAME_RATE * full_span.end
    if requested_spans is None or pixel_count <= MAX_FULL_SCAN_PIXELS:
        requested_spans = [full_span]
    spans = merge_spans(_round_to_grid(span).intersect(full_span) for span in requested_spans)
    tables, is_cached = _load_or_scan_blocks(recording, spans, context, settings, query)

    frames = pa.concat_tables([schemas.VIDEO_FRAMES.empty_table(), *tables[GateQuery.WRITING]])
    times, is_writing = frames["time"].to_numpy(), frames["writing"].to_numpy()
    writing = []
    for stream_index in info.video_streams:
        in_stream = frames["stream"].to_numpy() == stream_index
        writing += find_writing_spans(times[in_stream], is_writing[in_stream])
    changes = [Span(**row) for table in tables[GateQuery.CHANGES] for row in table.to_pylist()]
    unrequested_spans = subtract_spans([full_span], spans)
    result = GateResult(
        tuple(subtract_spans(writing, unrequested_spans)),
        min(sum_durations(spans), info.duration),
        tuple(subtract_spans(changes + writing, unrequested_spans)),
    )
    return StageResult(result, cached=is_cached)


def load_scanned_frames(recording: Recording, store: Store) -> tuple[str, pa.Table]:
    """Return a key that changes with the scanned spans, and every frame scanned so far."""
    blocks = _iter_blocks(recording, _DEFAULT_SETTINGS, store, GateQuery.WRITING)
    tables = [table for url, _, _ in blocks if (table := try_read_table(url)) is not None]
    spans_key = hash_values([_get_scanned_spans(table) for table in tables])
    key = f"{_compute_cache_key(_DEFAULT_SETTINGS)}.{spans_key}"
    return key, pa.concat_tables([schemas.VIDEO_FRAMES.empty_table(), *tables])


def _load_or_scan_blocks(
    recording: Recording,
    spans: Sequence[Span],
    context: ExecutionContext,
    settings: GateSettings,
    query: GateQuery,
) -> tuple[dict[GateQuery, list[pa.Table]], bool]:
    """Return the tables of the blocks that overlap `spans`, and whether all were cached."""
    tables: dict[tuple[GateQuery, str], pa.Table] = {}
    calls, scan_seconds = {}, {}
    packet_indexes = None
    for kind in query:
        scan_missing = _scan_missing_frames if kind is GateQuery.WRITING else _scan_missing_changes
        for url, stream_index, block in _iter_blocks(recording, settings, context.store, kind):
            block_spans = [
                span.intersect(block) for span in spans if span.compute_overlap(block) > 0
            ]
            if not block_spans:
                continue
            tables[kind, url] = stored = try_read_table(url)
            missing_spans = subtract_spans(block_spans, _get_scanned_spans(stored))
            if not missing_spans:
                continue
            packet_indexes = packet_indexes or load_video_indexes(recording, context)
            request = _create_request(
                recording,
                stream_index,
                block,
                missing_spans,
                packet_indexes[stream_index],
                settings,
            )
            compute_table = partial(scan_missing, request, stored, missing_spans)
            calls[kind, url] = partial(_compute_and_store, recording, url, compute_table)
            scan_seconds[kind, url] = sum_durations(request.spans)
    # Longest first, so that no long scan runs alone at the end.
    order = sorted(calls, key=lambda key: -scan_seconds[key])
    results = context.with_low_priority().map_chunks(
        recording.url, "video", [calls[key] for key in order]
    )
    # Another run may replace a block at any time, so the results aren't read back from the store.
    tables.update(zip(order, results, strict=True))
    tables_by_kind: dict[GateQuery, list[pa.Table]] = {kind: [] for kind in GateQuery.BOTH}
    for (kind, _), table in tables.items():
        tables_by_kind[kind].append(table)
    return tables_by_kind, not calls


def _compute_cache_key(settings: GateSettings) -> str:
    return hash_values(get_stage_version("gate"), settings.to_key_fields())


def _iter_blocks(
    recording: Recording, settings: GateSettings, store: Store, kind: GateQuery
) -> Iterator[tuple[str, int, Span]]:
    """Yield the cache URL, video stream index and span of each block."""
    blocks = split_duration(ceil(recording.info.duration), settings.block_seconds)
    key = _compute_cache_key(settings)
    suffix = "-changes" if kind is GateQuery.CHANGES else ""
    for stream_index in recording.info.video_streams:
        for block_index, block in enumerate(blocks):
            part = f"{stream_index}-{block_index}{suffix}"
            yield store.get_cache_url("gate", recording.fingerprint, key, part), stream_index, block


def _round_to_grid(span: Span) -> Span:
    steps = _GRID_STEPS_PER_SECOND
    return Span(floor(span.start * steps) / steps, ceil(span.end * steps) / steps)


def _create_request(
    recording: Recording,
    stream_index: int,
    block: Span,
    missing_spans: list[Span],
    packet_index: VideoPacketIndex,
    settings: GateSettings,
) -> ScanRequest:
    """Return a request for `missing_spans`, except where `packet_index` shows static video."""
    spans = merge_spans(
        map(_round_to_grid, subtract_spans(missing_spans, packet_index.static_spans))
    )
    settles = packet_index.is_static_around(spans)
    moving_spans = [span for span, is_static in zip(spans, settles, strict=True) if not is_static]
    return ScanRequest(
        recording.media_url,
        stream_index,
        recording.info.duration,
        block,
        spans,
        moving_spans,
        settings,
    )


def _compute_and_store(
    recording: Recording, url: str, compute_table: Callable[[], pa.Table]
) -> pa.Table:
    import cv2  # not needed for a cached run, nor for an audio-only recording

    cv2.setNumThreads(1)  # the blocks already run concurrently
    table = compute_table()
    recording.check_unchanged()
    write_table(url, table)
    return table


def _scan_missing_frames(
    request: ScanRequest, stored: pa.Table | None, missing_spans: Sequence[Span]
) -> pa.Table:
    """Return the block's `stored` frames, extended to cover `missing_spans`."""
    from fpcore.gate.scan import scan_block, scan_spans

    if sum_durations(missing_spans) > request.block.duration / 2:
        activities = [
            scan_block(request.url, request.stream_index, request.block, request.settings)
        ]
        missing_spans = [request.block]
    else:
        activities = scan_spans(request)
    new_tables = [schemas.VIDEO_FRAMES.empty_table()]
    scanned_spans = _get_scanned_spans(stored)
    for activity in activities:
        # Earlier results take precedence, or a wider request would change a lecture's cuts.
        was_scanned = np.array(
            [overlaps_any(scanned_spans, Span(time, time).shift(1e-6)) for time in activity.time],
            bool,
        )
        columns = {"stream": np.full(len(was_scanned), request.stream_index), **asdict(activity)}
        columns["writing"] = activity.writing & ~was_scanned
        table = pa.table(columns, schemas.VIDEO_FRAMES)
        if stored is not None:
            table = table.filter(~np.isin(activity.time, stored["time"]))
        new_tables.append(table)
    table = _extend_block(stored, new_tables, missing_spans)
    return table.take(np.argsort(table["time"].to_numpy()))


def _scan_missing_changes(
    request: ScanRequest, stored: pa.Table | None, missing_spans: Sequence[Span]
) -> pa.Table:
    """Return the block's `stored` changes, extended to cover `missing_spans`."""
    from fpcore.gate.changes import scan_changes

    new_table = build_table(_CHANGES_SCHEMA, map(asdict, scan_changes(request)))
    return _extend_block(stored, [new_table], missing_spans)


def _extend_block(
    stored: pa.Table | None, new_tables: Sequence[pa.Table], new_spans: Sequence[Span]
) -> pa.Table:
    """Append `new_tables` to `stored`, and add `new_spans` to the scanned spans in its metadata."""
    table = pa.concat_tables([*new_tables] if stored is None else [stored, *new_tables])
    scanned_spans = merge_spans([*_get_scanned_spans(stored), *new_spans])
    encoded_spans = json.dumps([astuple(span) for span in scanned_spans])
    return table.replace_schema_metadata({_SCANNED_SPANS_METADATA_KEY: encoded_spans})


def _get_scanned_spans(table: pa.Table | None) -> list[Span]:
    if table is None:
        return []
    return [Span(*pair) for pair in json.loads(table.schema.metadata[_SCANNED_SPANS_METADATA_KEY])]
