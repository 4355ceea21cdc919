"""Exports of cuts that a lecture platform applies to its own copy of the recording."""

import json
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import ceil, floor
from xml.etree import ElementTree

from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.timeline import Span, TimeMap, merge_spans, overlaps_any, subtract_spans
from fpcore.formats.exports.base import ExportInput, ExportResult

# By default, Opencast drops a kept segment of this length or less, and ignores a shorter cut.
_OPENCAST_MIN_SECONDS = 2.0
_SEGMENT_MARGIN_SECONDS = 0.01
_MAX_AUDIO_LAG_SECONDS = 0.01  # not noticeable
_EPSILON_SECONDS = 1e-6
_OPENCAST_SETTINGS = (
    "set segments.min.duration, segments.min.cut.duration, audio.fade and video.fade to 0 in "
    "org.opencastproject.videoeditor.impl.VideoEditorServiceImpl.cfg"
)
_EVERY_CUT_REMEDY = "then export with --every-cut"
_PANOPTO_NAMESPACE = "http://tempuri.org/UniversalCaptureSpecification/v1"


def export_opencast(source: ExportInput) -> ExportResult:
    """Return the kept segments as Opencast's cut marks."""
    warnings = _check_mutes(source, "Opencast")
    requested_cuts = source.time_map.cuts
    if source.every_cut:
        segments = _quantize_segments(source.time_map.kept_spans, source)
        cause = f"Opencast will delete speech unless you {_OPENCAST_SETTINGS}"
        warnings.append(Diagnostic("opencast_deletes_speech", cause))
    else:
        cuts, segments = _fit_to_default_settings(source)
        applied_count = sum(cut.duration >= _OPENCAST_MIN_SECONDS for cut in cuts)
        if applied_count < len(requested_cuts):
            cause = (
                f"with its default settings Opencast makes {applied_count} of the "
                f"{len(requested_cuts)} cuts. For all of them, {_OPENCAST_SETTINGS}"
            )
            warnings.append(Diagnostic("opencast_settings", cause, _EVERY_CUT_REMEDY))
    if not segments:
        raise UnhemError(f"the cuts leave nothing of {source.name}; shorten them")
    marks = [
        {"begin": round(segment.start * 1000), "duration": round(segment.duration * 1000)}
        for segment in segments
    ]
    return ExportResult(json.dumps(marks, indent=1).encode(), tuple(warnings))


def export_panopto(source: ExportInput) -> ExportResult:
    """Return the `Cuts` element of a manifest, per Panopto's Universal Capture Specification."""
    warnings = _check_mutes(source, "Panopto")
    spans_ms = [Span(round(c.start * 1000), round(c.end * 1000)) for c in source.time_map.cuts]
    spans_ms += [
        Span(_floor_milliseconds(span.start), -_floor_milliseconds(-span.end))
        for span in _get_required_spans(source)
    ]
    root = ElementTree.Element("Cuts", xmlns=_PANOPTO_NAMESPACE)
    for span_ms in merge_spans(spans_ms):
        cut = ElementTree.SubElement(root, "Cut")
        ElementTree.SubElement(cut, "Start").text = f"PT{span_ms.start / 1000:.3f}S"
        ElementTree.SubElement(cut, "Duration").text = f"PT{span_ms.duration / 1000:.3f}S"
    ElementTree.indent(root)
    return ExportResult(ElementTree.tostring(root, "utf-8", xml_declaration=True), tuple(warnings))


def _check_mutes(source: ExportInput, platform: str) -> list[Diagnostic]:
    """Return a warning about the mutes that `platform` can't apply; raise if one is a redaction."""
    if audible_spans := subtract_spans(source.get_redactions("mute"), source.time_map.cuts):
        raise UnhemError(
            f"{platform} can't mute, so it would publish the redaction at "
            f"{_format_span(audible_spans[0])} of {source.name}; "
            'change its action to "cut", or upload the cleaned recording'
        )
    mute_count = len(source.cut_list.get_spans("mute"))
    cause = f"{platform} can't mute, so {mute_count} mutes are left out"
    return [Diagnostic("mutes_omitted", cause)] if mute_count else []


def _get_required_spans(source: ExportInput) -> list[Span]:
    """Return all redactions. `_check_mutes` has verified that cuts cover the muted ones."""
    return merge_spans([*source.get_redactions("cut"), *source.get_redactions("mute")])


def _fit_to_default_settings(source: ExportInput) -> tuple[list[Span], list[Span]]:
    """Return the cuts and kept segments that are safe with Opencast's default settings.

    Raise UnhemError if Opencast would ignore a redaction, or drop speech that is next to one.
    """
    cuts = source.time_map.cuts
    redactions = _get_required_spans(source)
    other_cuts = [cut for cut in cuts if not overlaps_any(redactions, cut)]
    # An overlapping filler cut can make a redaction long enough, or bring it too near another.
    extended_redactions = [cut for cut in cuts if overlaps_any(redactions, cut)]
    for required_cuts in (extended_redactions, redactions):
        selected_cuts = _select_cuts(required_cuts, other_cuts, source)
        kept_spans = TimeMap(selected_cuts, source.info.duration).kept_spans
        segments = _quantize_segments(kept_spans, source)
        conflict = _find_conflict(segments, redactions)
        if conflict is None:
            return selected_cuts, segments
    raise UnhemError(
        f"with its default settings Opencast can't apply every redaction of {source.name}: "
        f"{conflict}. Widen the redaction, or upload the cleaned recording, or "
        f"{_OPENCAST_SETTINGS}",
        _EVERY_CUT_REMEDY,
        "opencast_settings",
    )


def _select_cuts(
    required: Sequence[Span], optional: Sequence[Span], source: ExportInput
) -> list[Span]:
    """Return the `required` cuts, and the `optional` ones that leave no short segment.

    Of two optional cuts that are too near each other, the longer one is selected.
    """
    boundary_shift = 2 / float(source.frame_rate)  # each of two boundaries may move by a frame
    min_gap = _OPENCAST_MIN_SECONDS + _SEGMENT_MARGIN_SECONDS + boundary_shift
    selected: list[Span] = []
    for cut in optional:
        if 0 < cut.start < min_gap or 0 < source.info.duration - cut.end < min_gap:
            continue
        if overlaps_any(required, cut.pad(min_gap + boundary_shift)):
            continue
        if not selected or cut.start - selected[-1].end >= min_gap:
            selected.append(cut)
        elif cut.duration > selected[-1].duration:
            selected[-1] = cut
    return sorted([*required, *selected])


def _find_conflict(segments: Sequence[Span], redactions: Sequence[Span]) -> str | None:
    """Return why Opencast's default settings would mishandle `redactions`, or None."""
    if not redactions:
        return None
    for segment in segments:
        if segment.duration <= _OPENCAST_MIN_SECONDS + _EPSILON_SECONDS:
            return (
                "it deletes a segment that lasts 2 s or less, "
                f"so the speech at {_format_span(segment)} would be lost"
            )
    for before, after in pairwise(segments):
        gap = Span(before.end, after.start)
        # Without a tolerance, as Opencast subtracts the same floating-point seconds.
        if gap.duration < _OPENCAST_MIN_SECONDS and overlaps_any(redactions, gap):
            return f"it ignores a cut under 2 s, so {_format_span(gap)} would be published"
    return None


def _quantize_segments(kept_spans: Sequence[Span], source: ExportInput) -> list[Span]:
    """Return `kept_spans` on frame boundaries and in whole milliseconds, outside all redactions.

    Opencast rounds each segment's video up to whole frames, and its audio to milliseconds. Once
    the audio lags noticeably, each boundary takes the frame for which the segment loses least.
    """
    redactions = _get_required_spans(source)
    grid_rate = float(source.frame_rate) if source.info.video_streams else 1000.0
    segments = []
    audio_lag = 0.0
    for span in kept_spans:
        candidates = [
            candidate
            for candidate in _list_grid_spans(span, grid_rate)
            if not overlaps_any(redactions, _truncate_span(candidate).pad(-_EPSILON_SECONDS))
        ]
        if not candidates:
            # Truncation to milliseconds moves the first frame's time back into the redaction.
            start = (ceil(span.start * grid_rate - 1e-6) + 1) / grid_rate
            candidates = [Span(start, floor(span.end * grid_rate + 1e-6) / grid_rate)]
        segment = candidates[0]
        if audio_lag >= _MAX_AUDIO_LAG_SECONDS:
            segment = min(candidates, key=lambda each: (_get_truncation_loss(each), -each.duration))
        audio_lag += _get_truncation_loss(segment)
        segments.append(_truncate_span(segment))
    return [segment for segment in segments if segment.duration > 0]


def _list_grid_spans(span: Span, grid_rate: float) -> Iterator[Span]:
    """Yield `span` with each boundary rounded down and up to the grid, the nearest first."""

    def get_neighbours(time: float) -> list[float]:
        indices = sorted({floor(time * grid_rate + 1e-6), ceil(time * grid_rate - 1e-6)})
        return sorted((index / grid_rate for index in indices), key=lambda each: abs(each - time))

    for start, end in product(get_neighbours(span.start), get_neighbours(span.end)):
        yield Span(start, end)


def _truncate_span(span: Span) -> Span:
    """Round the start and duration down, so a mark includes its first frame and no later one."""
    start_ms = _floor_milliseconds(span.start)
    return Span(start_ms / 1000, (start_ms + _floor_milliseconds(span.duration)) / 1000)


def _get_truncation_loss(span: Span) -> float:
    return round(span.duration - _floor_milliseconds(span.duration) / 1000, 5)


def _floor_milliseconds(seconds: float) -> int:
    return floor((seconds + _EPSILON_SECONDS) * 1000)


def _format_span(span: Span) -> str:
    return f"{span.start:.2f}-{span.end:.2f} s"
