"""The stages that plan cuts from the audio, and veto them where the video shows handwriting."""

from itertools import groupby

import pyarrow as pa

from fpcore.core.cut_list import Cut, CutList
from fpcore.core.hashing import hash_values
from fpcore.core.options import Strength
from fpcore.core.timeline import ClockMapping, Span, overlaps_any, sum_durations
from fpcore.detectors.base import MIN_LISTED_SCORE
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.media.recording import Recording
from fpcore.planning.boundaries import EnergyContour
from fpcore.planning.joins import find_join_excess
from fpcore.planning.pauses import create_pause_cut
from fpcore.planning.plan import (
    WRITING,
    WRITING_MARGIN_SECONDS,
    find_other_sound_spans,
    plan_cut,
    veto_cuts,
)
from fpcore.stages.classify import DetectionsRef
from fpcore.stages.features import CHUNK_SECONDS
from fpcore.stages.gate import GateQuery, scan_video_spans
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.parquet import build_table, is_valid_parquet, read_table, write_table


def plan_cuts(
    detections: DetectionsRef, strength: Strength, context: ExecutionContext
) -> StageResult[CutList]:
    """Return the cut list for `detections` at `strength`, from the audio alone."""
    recording = detections.features.recording
    model = detections.model
    min_score = model.cut_scores[strength]
    key = hash_values(get_stage_version("plan"), detections.key, min_score, model.label)
    url = context.store.get_cache_url("cuts", recording.fingerprint, key)
    is_cached = is_valid_parquet(url)
    if not is_cached:
        write_table(url, _compute_cut_table(detections, min_score, context.store))
    cut_list = CutList(
        source=recording.name,
        fingerprint=recording.fingerprint,
        duration=round(recording.info.duration, 3),
        model=model.label,
        cuts=[Cut.model_validate(row) for row in read_table(url).to_pylist()],
    )
    return StageResult(cut_list, is_cached)


def gate_video(
    plan: CutList, recording: Recording, clock_mapping: ClockMapping, context: ExecutionContext
) -> StageResult[tuple[CutList, list[Span]]]:
    """Return `plan` with the vetoes of one video, and its writing, in the main file's times."""
    full_span = Span(0, recording.info.duration)
    view_spans = [
        clock_mapping.to_view_span(s.pad(WRITING_MARGIN_SECONDS)) for s in plan.get_spans("cut")
    ]
    requested_spans = [span for span in view_spans if span.compute_overlap(full_span) > 0]
    gate = scan_video_spans(recording, requested_spans, context, query=GateQuery.WRITING)
    writing_spans = [clock_mapping.to_main_span(span) for span in gate.value.writing]
    if gate.value.scanned_seconds is not None:
        scanned_seconds = round((plan.watched or 0) + gate.value.scanned_seconds, 3)
        writing_seconds = round((plan.writing or 0) + sum_durations(writing_spans), 3)
        plan = plan.model_copy(update={"watched": scanned_seconds, "writing": writing_seconds})
    return StageResult(
        (veto_cuts(plan, writing_spans, WRITING_MARGIN_SECONDS, WRITING), writing_spans),
        gate.cached,
    )


def _compute_cut_table(
    detections: DetectionsRef, min_score: float | None, store: Store
) -> pa.Table:
    features = detections.features
    cuts = []
    listed = detections.load(store, MIN_LISTED_SCORE)
    for index, fillers in groupby(listed, lambda filler: int(filler.span.start / CHUNK_SECONDS)):
        chunk = features.chunks[index]
        table = read_table(features.get_chunk_url(chunk, store), ["energy", "other_sound"])
        contour = EnergyContour(table["energy"].to_numpy(), chunk.span.start)
        other_sound = find_other_sound_spans(table["other_sound"].to_numpy(), chunk.span.start)
        chunk_cuts = [plan_cut(filler, contour, min_score, other_sound) for filler in fillers]
        removed = [cut.span for cut in chunk_cuts if cut.action == "cut"]
        cuts += chunk_cuts
        for span in find_join_excess(removed, contour):
            # The adjacent chunk plans the cuts outside the core, and must not overlap them.
            if span.intersect(chunk.core) == span and not overlaps_any(other_sound, span):
                cuts.append(create_pause_cut(span))
    cuts.sort(key=lambda cut: cut.filler)
    model_column = {"model": detections.model.label}
    return build_table(schemas.PLANNED_CUTS, (cut.model_dump() | model_column for cut in cuts))
