"""Aligns the recordings of one event in time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from math import ceil

import numpy as np
import pyarrow as pa

from fpcore.core.arrays import FloatArray
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import ClockMapping, Span, split_duration
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.features import onset_alignment as alignment
from fpcore.features.frames import FRAME_RATE, estimate_speech_level_db
from fpcore.features.onset_alignment import SegmentMatch
from fpcore.filesystem import files
from fpcore.media.recording import Recording
from fpcore.stages.features import (
    Chunk,
    FeaturesRef,
    create_features_ref,
    extract_chunks,
    extract_features,
    load_mel,
)
from fpcore.stages.ingest import ingest_recording, load_cached_recording
from fpcore.stages.packet_scan import scan_recording
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store
from fpcore.store.offsets import load_offsets
from fpcore.store.parquet import (
    build_table,
    is_valid_parquet,
    read_table,
    try_read_table,
    write_table,
)

MAX_DURATION_DIFFERENCE_SECONDS = 2.0  # between a video without audio and its lecture
_SIGNATURE_CHUNK_COUNT = 4  # 16 minutes, of which two files must share a third
_SEGMENT_SECONDS = 10.0
_SEARCH_MARGIN_SECONDS = 0.3
_MAX_SILENT_DBFS = -75  # a track without a microphone never exceeds it
# A segment has speech if this fraction of it is within this range of the speech level.
_MIN_SPEECH_FRACTION = 0.2
_SPEECH_RANGE_DB = 10
_EDITED_KEY = b"unhem.edited"


@dataclass(frozen=True)
class AlignedView:
    recording: Recording  # with its take
    sync: ClockMapping = field(default_factory=ClockMapping)  # from the main file's times


@dataclass(frozen=True)
class AlignmentResult:
    sync: ClockMapping | None = None  # None unless the two stay in sync throughout
    is_same_event: bool = False
    shares_audio: bool = False  # a substantial passage matches
    clarity_difference_db: float = 0.0  # positive if the first file's audio is clearer


def list_aligned_files(
    main: Recording, views: Sequence[AlignedView]
) -> list[tuple[Recording, ClockMapping]]:
    """Return every file of a lecture with its mapping from the main file's times."""
    return [(main, ClockMapping()), *((view.recording, view.sync) for view in views)]


def has_selected_audio(recording: Recording, options: ProcessingOptions) -> bool:
    """Return whether `recording` has the track and channel of `options`. A view may lack them."""
    info = recording.info
    has_channel = (options.channel or 1) <= (info.channels or 0) or len(info.audio_streams) > 1
    return has_channel and (options.track or 1) <= len(info.audio_streams)


def select_available_audio(recording: Recording, options: ProcessingOptions) -> Recording:
    if not has_selected_audio(recording, options):
        return recording
    return recording.select_audio(options.track, options.channel)


def load_signature(
    recording: Recording, is_complete: bool, context: ExecutionContext
) -> FloatArray:
    """Return the onset signature of the first minutes, or a complete one. Silence has none."""
    if recording.speech_stream is None:
        return np.zeros(0)
    features = create_features_ref(recording, "mel")
    selected = features.chunks if is_complete else features.chunks[:_SIGNATURE_CHUNK_COUNT]
    url = context.store.get_cache_url("opening", recording.fingerprint, features.key, len(selected))
    if (table := try_read_table(url)) is None:
        extract_chunks(features, selected, context)
        call = partial(_compute_signature, features, selected, context.store)
        (table,) = context.map_chunks(recording.url, "sound", [call])
        write_table(url, table)
    if not len(table) and selected != features.chunks:
        return load_signature(recording, True, context)
    return np.asarray(table["onset"].to_numpy())


def is_silent(recording: Recording, context: ExecutionContext) -> bool:
    return not len(load_signature(recording, False, context))


def _load_levels(features: FeaturesRef, span: Span, store: Store) -> FloatArray:
    return alignment.compute_band_levels(load_mel(features, span, store))


def _compute_signature(features: FeaturesRef, selected: Sequence[Chunk], store: Store) -> pa.Table:
    energies = (
        read_table(features.get_chunk_url(c, store), ["energy"])["energy"].to_numpy()
        for c in selected
    )
    if max(energy.max(initial=_MAX_SILENT_DBFS) for energy in energies) <= _MAX_SILENT_DBFS:
        return schemas.ONSET_SIGNATURE.empty_table()
    chunk_levels = (_load_levels(features, chunk.core, store) for chunk in selected)
    signatures = [alignment.compute_signature(levels) for levels in chunk_levels if len(levels)]
    return pa.table([np.concatenate(signatures).astype(np.float16)], schemas.ONSET_SIGNATURE)


def compare_at_offset(
    first: Recording, second: Recording, offset: float, context: ExecutionContext
) -> AlignmentResult:
    """Compare all their audio, given that `second` started about `offset` seconds later."""
    store = context.store
    pair = create_features_ref(first, "mel"), create_features_ref(second, "mel")
    key = hash_values(get_stage_version("align"), pair[0].key, pair[1].key, offset)
    url = store.get_cache_url("places", second.fingerprint, key)
    if (table := try_read_table(url)) is None:
        for features in pair:
            extract_chunks(features, features.chunks, context)
        shared = Span(offset, offset + second.info.duration).intersect(Span(0, first.info.duration))
        calls = [
            partial(_match_segments, *pair, chunk.core.intersect(shared), offset, store)
            for chunk in pair[0].chunks
            if chunk.core.compute_overlap(shared) > _SEARCH_MARGIN_SECONDS
        ]
        matches = [
            match
            for result in context.map_chunks(second.url, "aligning", calls)
            for match in result
        ]
        table = build_table(schemas.SEGMENT_MATCHES, map(asdict, matches))
        sync = alignment.fit_clock_mapping(matches)
        if (
            sync
            and context.map_chunks(
                second.url, "aligning", [partial(_is_edited, *pair, sync, store)]
            )[0]
        ):
            table = table.replace_schema_metadata({_EDITED_KEY: ""})
        write_table(url, table)
    matches = [SegmentMatch(**row) for row in table.to_pylist()]
    clarity_differences = [match.clearer for match in matches if match.offset is not None]
    is_edited = _EDITED_KEY in (table.schema.metadata or {})
    return AlignmentResult(
        None if is_edited else alignment.fit_clock_mapping(matches),
        alignment.is_same_event(matches),
        bool(clarity_differences),
        float(np.median(clarity_differences or [0])),
    )


def _match_segments(
    first: FeaturesRef, second: FeaturesRef, span: Span, offset: float, store: Store
) -> list[SegmentMatch]:
    margin_seconds = round(_SEARCH_MARGIN_SECONDS + alignment.MAX_DRIFT * span.end, 2)
    margin = round(margin_seconds * FRAME_RATE)
    first_levels = _load_levels(first, span, store)
    second_levels = _load_levels(second, span.shift(-offset).pad(margin_seconds), store)
    first_onsets, second_onsets = map(alignment.compute_onsets, (first_levels, second_levels))
    first_speech, second_speech = (
        peaks > estimate_speech_level_db(peaks) - _SPEECH_RANGE_DB
        for peaks in (first_levels.max(axis=1), second_levels.max(axis=1))
    )
    matches = []
    for segment in split_duration(
        span.duration, span.duration / ceil(span.duration / _SEGMENT_SECONDS) + 1e-6
    ):
        start, end = round(segment.start * FRAME_RATE), round(segment.end * FRAME_RATE)
        in_first, in_second = slice(start, end), slice(start + margin, end + margin)
        lag = alignment.estimate_lag(
            first_onsets[in_first], second_onsets[start : end + 2 * margin]
        )
        speech_fraction = min(first_speech[in_first].mean(), second_speech[in_second].mean())
        matches.append(
            SegmentMatch(
                span.start + (segment.start + segment.end) / 2,
                None if lag is None else offset + margin_seconds - lag,
                alignment.compute_clarity_db(first_levels[in_first])
                - alignment.compute_clarity_db(second_levels[in_second]),
                bool(speech_fraction > _MIN_SPEECH_FRACTION),
            )
        )
    return matches


def _is_edited(first: FeaturesRef, second: FeaturesRef, sync: ClockMapping, store: Store) -> bool:
    def load_onsets(features: FeaturesRef) -> FloatArray:
        chunk_levels = (_load_levels(features, chunk.core, store) for chunk in features.chunks)
        return np.concatenate(
            [alignment.compute_onsets(each) for each in chunk_levels if len(each)]
        )

    first_onsets, second_onsets = load_onsets(first), load_onsets(second)
    return alignment.has_displaced_passage(
        first_onsets, second_onsets, sync.to_view_time
    ) or alignment.has_displaced_passage(second_onsets, first_onsets, sync.to_main_time)


def compare_pair(
    first: Recording, second: Recording, is_complete: bool, context: ExecutionContext
) -> AlignmentResult:
    """Compare them at an unknown offset, which is at most minutes unless `is_complete`."""
    signatures = [load_signature(each, is_complete, context) for each in (first, second)]
    for _, _, offset in alignment.find_candidate_pairs(signatures, [0]):
        return compare_at_offset(first, second, offset, context)
    return AlignmentResult()


def compare_with_earlier(
    fingerprint: str,
    url: str | None,
    options: ProcessingOptions,
    recording: Recording,
    context: ExecutionContext,
) -> AlignmentResult:
    """Compare `recording` with the earlier one that has `fingerprint`, and is at `url` if anywhere.

    Of a deleted file, only its cached features are left, or after pruning its waveform envelope.
    """
    store = context.store
    earlier = (
        ingest_recording(url, context).value
        if url
        else load_cached_recording("", "", fingerprint, store)
    )
    if earlier:
        features = create_features_ref(earlier := select_available_audio(earlier, options), "mel")
        if url or all(
            is_valid_parquet(features.get_chunk_url(chunk, store)) for chunk in features.chunks
        ):
            comparison = compare_pair(earlier, recording, True, context)
            if comparison.shares_audio:
                return comparison
    if recording.speech_stream is None:
        return AlignmentResult()
    envelope_url = extract_features(recording, "mel", context).value.get_envelope_url(store)
    envelope = read_table(envelope_url)["level"].to_numpy()
    for name in files.list_names(store.get_cache_directory("outline", fingerprint)):
        table = try_read_table(store.get_cache_directory("outline", fingerprint, name))
        if table is not None and alignment.have_same_envelope(table["level"].to_numpy(), envelope):
            return AlignmentResult(
                ClockMapping(is_heard=True), is_same_event=True, shares_audio=True
            )
    return AlignmentResult()


def align_views(
    main: Recording, urls: Sequence[str], options: ProcessingOptions, context: ExecutionContext
) -> StageResult[list[AlignedView]]:
    """Align each view by its audio, else by a manual offset, else with a file of its duration."""
    scans = [scan_recording(ingest_recording(url, context).value, context) for url in urls]
    views = [select_available_audio(scan.value, options) for scan in scans]
    is_forced = options.together is True
    syncs = [compare_pair(main, view, is_forced, context).sync for view in views]
    references = [AlignedView(main)]
    references += [AlignedView(view, sync) for view, sync in zip(views, syncs, strict=True) if sync]

    def assume_sync(view: Recording) -> ClockMapping:
        offsets = load_offsets(view.fingerprint, context.store)

        def get_duration_difference(reference: AlignedView) -> float:
            return abs(reference.recording.info.duration - view.info.duration)

        reference = min(
            references,
            key=lambda r: (r.recording.fingerprint not in offsets, get_duration_difference(r)),
        )
        offset = offsets.get(reference.recording.fingerprint)
        has_same_duration = get_duration_difference(reference) <= MAX_DURATION_DIFFERENCE_SECONDS
        if not (is_forced or offset or (has_same_duration and is_silent(view, context))):
            raise UnhemError(
                f"{view.name} no longer belongs with {main.name}; clean their directory again"
            )
        start_time = reference.sync.to_main_time(offset.seconds if offset else 0.0)
        return ClockMapping(round(start_time, 3), reference.sync.drift)

    aligned = [AlignedView(v, sync or assume_sync(v)) for v, sync in zip(views, syncs, strict=True)]
    return StageResult(aligned, cached=all(scan.cached for scan in scans))
