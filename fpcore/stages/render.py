"""Renders a cleaned recording, its captions and its exports. Nothing is published yet."""

import uuid
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from pathlib import PurePath

from fpcore.core.cut_list import CutList
from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.options import ProcessingOptions, VideoMode
from fpcore.core.timeline import ClockMapping, Span, merge_spans, overlaps_any, subtract_spans
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.media.packet_scan import VideoPacketIndex
from fpcore.media.recording import Recording
from fpcore.outputs.publication import OVERWRITE_HINT, ExistingFile, StagedFile, check_not_source
from fpcore.outputs.sidecars import stage_exports, stage_sidecars
from fpcore.rendering.recording import RenderFallback, RenderResult, write_tracks
from fpcore.rendering.track import Edits, SegmentSpliceError
from fpcore.rendering.track_factory import (
    EncodedSegments,
    EncodeJob,
    RenderConfig,
    quantize_cuts_for_source,
)
from fpcore.stages.gate import GateQuery, scan_video_spans
from fpcore.stages.packet_scan import load_video_indexes
from fpcore.store.artifacts import get_stage_version
from fpcore.store.lectures import FilePaths
from fpcore.store.manifests import PublishedFile
from fpcore.store.offsets import load_offsets

_MAX_RETIMED_CUT_SECONDS = 3.0  # a longer cut is no filler, so its frames are dropped
_MAX_MOVING_CUT_SECONDS = 1.2  # a longer cut would show a moving face for more than 80 ms
_CUTS_PER_CALL = 8


@dataclass(frozen=True)
class RenderRequest:
    paths: FilePaths
    recording: Recording
    cuts: CutList
    spans: Sequence[Span]  # to remove
    options: ProcessingOptions
    staging_url: str
    is_custom: bool = False  # cleaning its lecture gives another output, and must not replace it


@dataclass(frozen=True)
class RenderOutput:
    files: Sequence[StagedFile]  # the media file first
    diagnostics: Sequence[Diagnostic]

    @property
    def removed_seconds(self) -> float:
        return self.files[0].entry.removed_seconds


def get_view_spans(
    main: Recording, cuts: CutList, view: Recording, sync: ClockMapping
) -> list[Span]:
    """Return the main file's cuts as it rounds them, in the view's times, to keep both in sync."""
    bounds = Span(0.0, view.info.duration)
    spans = (
        sync.to_view_span(span).intersect(bounds)
        for span in quantize_cuts_for_source(main.info, cuts.get_spans("cut"))
    )
    return [span for span in spans if span.duration > 0]


def render_recording(
    request: RenderRequest, context: ExecutionContext
) -> StageResult[RenderOutput]:
    paths, recording, cuts = request.paths, request.recording, request.cuts
    check_not_source(recording.url, paths.output)
    template = PublishedFile(
        paths.output,
        "media",
        hash_values(recording.url),
        recording.fingerprint,
        recording.take.id,
        redactions=tuple(cuts.redactions),
    )
    media = _stage_media(request, template, context)
    arguments = paths, recording, cuts, request.options, template
    results = [
        media,
        *media.entry.warnings,
        *stage_sidecars(*arguments),
        *stage_exports(*arguments),
    ]
    output = RenderOutput(
        [result for result in results if isinstance(result, StagedFile)],
        [result for result in results if isinstance(result, Diagnostic)],
    )
    return StageResult(output, cached=media.content is None)


def _stage_media(
    request: RenderRequest, template: PublishedFile, context: ExecutionContext
) -> StagedFile:
    recording, cuts, options = request.recording, request.cuts, request.options
    manual_spans = [cut.span for cut in cuts.cuts if cut.action == "cut" and not cut.is_automatic]
    key = hash_values(
        get_stage_version("render"),
        recording.fingerprint,
        cuts.edits_key,
        request.spans,
        manual_spans,
        cuts.redactions,
        options.video,
    )
    existing = ExistingFile.load(template.url, context.store).entry
    if existing and existing.key == key:
        is_custom = request.is_custom and existing.is_custom
        entry = replace(existing, source_key=template.source_key, is_custom=is_custom)
        return StagedFile(replace(entry, url=template.url, redactions=template.redactions), None)
    if existing and existing.is_custom and not (request.is_custom or options.overwrite):
        # `render --offset` writes a view's output in advance, and that one may be replaced.
        offsets = load_offsets(recording.fingerprint, context.store).values()
        if all(offset.edits != existing.edits_key for offset in offsets):
            cause = f"{template.url} was rendered with other cuts or options"
            raise UnhemError(cause, OVERWRITE_HINT, "output_conflict")
    # An output with its source's extension gets its source's format, even if that name is wrong.
    has_same_suffix = (
        PurePath(template.url).suffix.lower() == PurePath(recording.url).suffix.lower()
    )
    container = recording.info.container if has_same_suffix else None
    edits = _plan_edits(request, manual_spans, context)
    result, content_hash = _render_media(
        RenderConfig(recording.media_url, container, edits, options.video), request, context
    )
    entry = replace(
        template,
        hash=content_hash,
        key=key,
        edits_key=cuts.edits_key,
        removed_seconds=result.removed_seconds,
        warnings=tuple(Diagnostic("render", note) for note in result.warnings),
        is_custom=request.is_custom,
    )
    return StagedFile(entry, request.staging_url, options.overwrite)


def _plan_edits(
    request: RenderRequest, manual_spans: Sequence[Span], context: ExecutionContext
) -> Edits:
    """Return the edits, with the cuts whose frames are dropped and those with moving video."""
    recording, cuts, spans = request.recording, request.cuts, request.spans
    indexes = load_video_indexes(recording, context)
    edits = Edits(
        spans, cuts.get_spans("mute"), recording.info.duration, redacted_spans=cuts.redactions
    )
    redacted_spans = merge_spans(
        cut.span for cut in cuts.cuts if cut.action == "cut" and cut.is_redaction
    )
    if not indexes or request.options.video is VideoMode.EXACT:
        return replace(edits, dropped_spans=redacted_spans)
    static_flags = zip(*(index.is_static_around(spans) for index in indexes.values()), strict=True)
    moving_spans = [span for span, flags in zip(spans, static_flags, strict=True) if not all(flags)]
    dropped_spans = [span for span in spans if span.duration > _MAX_RETIMED_CUT_SECONDS]
    if recording.info.video_codec == "h264":  # where dropping frames re-encodes only a few seconds
        long_spans = [span for span in moving_spans if span.duration > _MAX_MOVING_CUT_SECONDS]
        dropped_spans = merge_spans(dropped_spans + long_spans)
    remaining_spans = subtract_spans(redacted_spans, dropped_spans)
    dropped_spans += _find_transient_cuts(recording, remaining_spans, indexes, context)
    if unchecked_spans := subtract_spans(manual_spans, [*redacted_spans, *dropped_spans]):
        changes = scan_video_spans(
            recording, unchecked_spans, context, query=GateQuery.CHANGES
        ).value.changes
        dropped_spans += [span for span in unchecked_spans if overlaps_any(changes, span)]
    keyframes = {stream: index.keyframes for stream, index in indexes.items()}
    return replace(
        edits, motion_spans=moving_spans, dropped_spans=dropped_spans, keyframe_times=keyframes
    )


def _find_transient_cuts(
    recording: Recording,
    spans: Sequence[Span],
    indexes: Mapping[int, VideoPacketIndex],
    context: ExecutionContext,
) -> list[Span]:
    """Return those of `spans` in which the video shows something that it shows nowhere nearby."""
    if not spans:
        return []
    from fpcore.gate.transient_content import find_transient_cuts  # OpenCV is slow to import

    calls = []
    for stream, index in indexes.items():
        changing_spans = [span for span in spans if _may_change(span, index)]
        batches = batched(changing_spans, _CUTS_PER_CALL, strict=False)
        calls += [
            partial(find_transient_cuts, recording.media_url, stream, batch) for batch in batches
        ]
    return [span for result in context.map_chunks(recording.url, "video", calls) for span in result]


def _may_change(span: Span, index: VideoPacketIndex) -> bool:
    position = bisect_right(index.static_spans, span.start, key=lambda still: still.start)
    if position == 0:
        return True
    static_span = index.static_spans[position - 1]
    return static_span.end < span.end or static_span.start == span.start


def _render_media(
    attempt: RenderConfig, request: RenderRequest, context: ExecutionContext
) -> tuple[RenderResult, str]:
    """Copy the streams that can be copied. Each failed attempt re-encodes one more."""
    recording = request.recording
    scratch_url = context.store.get_scratch_directory(recording.fingerprint, uuid.uuid4().hex)
    output_name = files.get_name(request.paths.output)
    try:
        while True:
            try:
                call = partial(_write_media, attempt, recording, request.staging_url, output_name)
                (result,) = context.map_chunks(recording.url, "writing", [call])
                if not isinstance(result, RenderFallback):
                    return result
                encoded = _encode_streams(result.pending_jobs, recording, scratch_url, context)
                attempt = replace(
                    attempt,
                    uncopyable_streams=attempt.uncopyable_streams | result.uncopyable_streams,
                    encoded_segments={**attempt.encoded_segments, **encoded},
                )
            except SegmentSpliceError:
                attempt = replace(attempt, use_audio_segments=False)
    finally:
        files.remove(scratch_url)


def _encode_streams(
    encode_jobs: Sequence[EncodeJob],
    recording: Recording,
    scratch_url: str,
    context: ExecutionContext,
) -> EncodedSegments:
    """Encode the segments of all streams concurrently."""
    encoded, calls = {}, []
    for job in encode_jobs:
        urls = [f"{scratch_url}/{job.stream_index}-{index}" for index in range(len(job.segments))]
        calls += [partial(job.encode, index, url) for index, url in enumerate(urls)]
        encoded[job.stream_index] = job, urls
    context.map_chunks(recording.url, "encoding", calls)
    return encoded


def _write_media(
    attempt: RenderConfig, recording: Recording, staging_url: str, output_name: str
) -> tuple[RenderResult, str] | RenderFallback:
    """Write `staging_url`, and return the result with the file's hash."""
    files.remove_stale_temporaries(staging_url)
    with files.temporary_path(staging_url, PurePath(staging_url).suffix) as path:
        result = write_tracks(attempt, path, output_name)
        if isinstance(result, RenderFallback):
            return result
        recording.check_unchanged()
        content_hash = files.hash_file(str(path))
        files.move_file(str(path), staging_url)
    return result, content_hash
