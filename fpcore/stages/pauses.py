"""Plans cuts for the silences in which no microphone is active and no video changes."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from fpcore.core.cut_list import CutList
from fpcore.core.hashing import hash_values
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import ClockMapping, Span, merge_spans
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features.frames import FRAME_RATE
from fpcore.features.silence import ActivityFeatures, compute_activity_features
from fpcore.media.recording import Recording
from fpcore.planning.pauses import (
    AudioActivity,
    detect_audio_activity,
    find_word_spans,
    plan_silences,
)
from fpcore.stages.align import AlignedView, list_aligned_files
from fpcore.stages.features import Chunk, create_features_ref, extend_to_one_frame, read_tracks
from fpcore.stages.gate import GateQuery, scan_video_spans
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.parquet import read_table


def plan_pauses(
    plan: CutList,
    main: Recording,
    views: Sequence[AlignedView],
    options: ProcessingOptions,
    context: ExecutionContext,
) -> StageResult[CutList]:
    """Return `plan` with the additional cuts for `options.max_pause` and `options.trim`."""
    recordings = list_aligned_files(main, views)
    audio_results = [
        (_load_activity_features(recording, context), clock_mapping)
        for recording, clock_mapping in recordings
        if recording.info.audio_streams
    ]
    main_result, _ = audio_results[0]
    speech_spans = find_word_spans(main_result.value, plan)
    activities = [
        _detect_activity(result.value, clock_mapping, speech_spans, plan.get_spans("cut"))
        for result, clock_mapping in audio_results
    ]
    silence_plan = plan_silences(speech_spans, activities, plan, options.max_pause, options.trim)
    video_results = [
        _scan_video_changes(recording, clock_mapping, silence_plan.scan_spans, context)
        for recording, clock_mapping in recordings
    ]
    changes = merge_spans(span for result in video_results for span in result.value)
    cuts = sorted([*plan.cuts, *silence_plan.create_cuts(changes)], key=lambda cut: cut.span)
    is_audio_cached = all(result.cached for result, _ in audio_results)
    is_video_cached = all(result.cached for result in video_results)
    return StageResult(plan.model_copy(update={"cuts": cuts}), is_audio_cached and is_video_cached)


def _scan_video_changes(
    recording: Recording,
    clock_mapping: ClockMapping,
    spans: Sequence[Span],
    context: ExecutionContext,
) -> StageResult[list[Span]]:
    """Return the video changes of `recording` within `spans`, both in the main file's time."""
    full_span = Span(0, recording.info.duration)
    view_spans = [clock_mapping.to_view_span(span) for span in spans]
    requested_spans = [span for span in view_spans if span.compute_overlap(full_span) > 0]
    if not requested_spans:
        return StageResult([], cached=True)
    result = scan_video_spans(recording, requested_spans, context, query=GateQuery.CHANGES)
    return StageResult(
        [clock_mapping.to_main_span(span) for span in result.value.changes], result.cached
    )


def _detect_activity(
    features: ActivityFeatures,
    clock_mapping: ClockMapping,
    speech_spans: Sequence[Span],
    cut_spans: Sequence[Span],
) -> AudioActivity:
    """Return the audio activity in one file's `features`. All spans are in the main file's time."""
    activity = detect_audio_activity(
        features,
        [clock_mapping.to_view_span(span) for span in speech_spans],
        [clock_mapping.to_view_span(span) for span in cut_spans],
    )
    return AudioActivity(
        [clock_mapping.to_main_span(span) for span in activity.speech_events],
        [clock_mapping.to_main_span(span) for span in activity.other_events],
    )


def _load_activity_features(
    recording: Recording, context: ExecutionContext
) -> StageResult[ActivityFeatures]:
    """Return the activity features of the whole `recording`, computing the missing chunks."""
    chunks = create_features_ref(recording, "mel").chunks
    key = hash_values(get_stage_version("features"), chunks)
    url = partial(context.store.get_cache_url, "silence", recording.fingerprint, key)
    calls = {url(chunk.number): partial(_compute_chunk_table, recording, chunk) for chunk in chunks}
    is_cached = context.compute_missing(recording, "sound", calls)
    table = pa.concat_tables(map(read_table, calls))
    return StageResult(
        ActivityFeatures(*(table[name].to_numpy() for name in schemas.SILENCE.names)), is_cached
    )


def _compute_chunk_table(recording: Recording, chunk: Chunk) -> pa.Table:
    """Return each activity feature's maximum over all channels, for the frames of `chunk.core`."""
    span = extend_to_one_frame(chunk.span)
    channels = (channel for track in read_tracks(recording, span) for channel in track)
    maxima = np.max([compute_activity_features(channel) for channel in channels], axis=0)
    first_frame = round((chunk.core.start - span.start) * FRAME_RATE)
    frame_count = max(1, round(chunk.core.duration * FRAME_RATE))
    columns = maxima[:, first_frame : first_frame + frame_count].astype(np.float32)
    return pa.table(list(columns), schemas.SILENCE)
