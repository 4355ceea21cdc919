"""Loads a recording's features, and saves them as plots."""

from pyarrow.compute import field

from fpcore.core.errors import UnhemError, UsageError
from fpcore.core.timeline import Span
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem.files import normalize_url
from fpcore.plots import image
from fpcore.plots.recording import plot_audio_features, plot_gate_features
from fpcore.stages.features import read_speech
from fpcore.stages.gate import GateQuery, load_scanned_frames, scan_video_spans
from fpcore.stages.ingest import ingest_recording

_MIN_PLOT_SECONDS = 0.05
_MAX_AUDIO_PLOT_SECONDS = 120


def save_audio_plot(source: str, span: Span, output: str, context: ExecutionContext) -> None:
    recording = ingest_recording(normalize_url(source), context).value
    span = _clip_span(span, recording.info.duration)
    if span.duration > _MAX_AUDIO_PLOT_SECONDS:
        raise UsageError(
            f"--start to --end is {span.duration:.1f} s, "
            f"but an audio plot shows at most {_MAX_AUDIO_PLOT_SECONDS} s"
        )
    samples = read_speech(recording, span).samples
    image.save_figure(
        plot_audio_features(samples, span.start, recording.name), normalize_url(output)
    )


def save_gate_plot(source: str, span: Span, output: str, context: ExecutionContext) -> None:
    recording = ingest_recording(normalize_url(source), context).value
    if not recording.info.video_streams:
        raise UnhemError(f"{recording.name} has no video; try `unhem plot sound`")
    span = _clip_span(span, recording.info.duration)
    scan_video_spans(recording, None, context, query=GateQuery.WRITING)
    is_selected = (field("time") >= span.start) & (field("time") <= span.end)
    is_selected &= field("stream") == recording.info.video_streams[0]
    _, frames = load_scanned_frames(recording, context.store)
    image.save_figure(
        plot_gate_features(frames.filter(is_selected), recording.name), normalize_url(output)
    )


def _clip_span(span: Span, duration: float) -> Span:
    """Return `span` limited to `duration`, or raise if it is then too short."""
    span = span.intersect(Span(0, duration))
    if span.duration < _MIN_PLOT_SECONDS:
        raise UsageError(f"--start must be before --end, and before the end at {duration:.1f} s")
    return span
