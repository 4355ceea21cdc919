"""Vetoes the cuts that would remove audio which only a view has."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import pyarrow as pa

from fpcore.core.cut_list import CutList
from fpcore.core.hashing import hash_values
from fpcore.core.timeline import ClockMapping, Span
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features.bleed import detect_room_activity
from fpcore.media.recording import Recording
from fpcore.planning.plan import OTHER_SOUND, find_other_sound_spans, veto_cuts
from fpcore.stages.align import AlignedView, is_silent
from fpcore.stages.features import Chunk, FeaturesRef, create_features_ref, extract_chunks, load_mel
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, is_valid_parquet, read_table


def veto_crosstalk(
    plan: CutList, main: Recording, views: Sequence[AlignedView], context: ExecutionContext
) -> StageResult[CutList]:
    results = [_load_crosstalk(main, view, context) for view in views]
    spans = [span for result in results for span in result.value]
    return StageResult(
        veto_cuts(plan, spans, 0, OTHER_SOUND), all(result.cached for result in results)
    )


def _load_crosstalk(
    main: Recording, view: AlignedView, context: ExecutionContext
) -> StageResult[list[Span]]:
    if is_silent(view.recording, context):
        return StageResult([], cached=True)
    store = context.store
    main_features, view_features = (
        create_features_ref(main, "mel"),
        create_features_ref(view.recording, "mel"),
    )
    key = hash_values(get_stage_version("plan"), main_features.key, view_features.key, view.sync)
    calls = {
        store.get_cache_url("other_sound", view.recording.fingerprint, key, chunk.number): partial(
            _detect_crosstalk, main_features, view_features, view.sync, chunk, store
        )
        for chunk in main_features.chunks
    }
    if not all(map(is_valid_parquet, calls)):
        for features in (main_features, view_features):
            extract_chunks(features, features.chunks, context)
    cached = context.compute_missing(view.recording, "sound", calls)
    return StageResult(
        [Span(**row) for url in calls for row in read_table(url).to_pylist()], cached
    )


def _detect_crosstalk(
    main: FeaturesRef, view: FeaturesRef, sync: ClockMapping, chunk: Chunk, store: Store
) -> pa.Table:
    """Return the spans of audio that only the view's microphone, or its other tracks, have."""
    middle = (chunk.span.start + chunk.span.end) / 2
    view_span = chunk.span.shift(round(sync.to_view_time(middle) - middle, 2))
    main_mel, view_mel = load_mel(main, chunk.span, store), load_mel(view, view_span, store)
    flags = detect_room_activity(main_mel[: len(view_mel)], view_mel[: len(main_mel)])
    spans = find_other_sound_spans(flags, chunk.span.start)
    for view_chunk in view.chunks:
        if view_chunk.core.compute_overlap(view_span) > 0:
            flags = read_table(view.get_chunk_url(view_chunk, store), ["other_sound"])[
                "other_sound"
            ].to_numpy()
            spans += map(sync.to_main_span, find_other_sound_spans(flags, view_chunk.span.start))
    return build_table(
        schemas.SPANS, (asdict(span) for span in spans if span.compute_overlap(chunk.core) > 0)
    )
