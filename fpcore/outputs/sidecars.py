"""The files that accompany a cleaned recording: captions, chat and exports."""

from collections.abc import Iterator
from dataclasses import replace

from fpcore.core.cut_list import CutList
from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.hashing import hash_bytes
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import Span, TimeMap
from fpcore.filesystem import files
from fpcore.formats import chat, exports
from fpcore.formats.captions import cue_retiming, file_naming
from fpcore.formats.captions.cue_text import FillerPosition
from fpcore.media.recording import Recording
from fpcore.outputs.publication import StagedFile, check_not_source
from fpcore.store.lectures import FilePaths
from fpcore.store.manifests import PublishedFile, Role


def stage_data(
    template: PublishedFile, url: str, role: Role, data: bytes, overwrite: bool
) -> StagedFile:
    """Return a staged file that has the same source and redactions as `template`."""
    return StagedFile(replace(template, url=url, role=role, hash=hash_bytes(data)), data, overwrite)


def stage_sidecars(
    paths: FilePaths,
    recording: Recording,
    cuts: CutList,
    options: ProcessingOptions,
    template: PublishedFile,
) -> Iterator[StagedFile | Diagnostic]:
    """Yield the retimed copy of each sidecar, and a diagnostic for whatever the copies lack."""
    time_map = TimeMap(cuts.get_spans("cut"), recording.info.duration)
    for sidecar in paths.sidecars:
        name, url = files.get_name(sidecar.url), paths.get_sidecar_output(sidecar)
        suffix = file_naming.get_caption_suffix(recording.name, name)
        is_chat = file_naming.is_chat(name)
        if is_chat and not options.chat:
            yield Diagnostic("chat_not_requested", f"{name} is not copied", "pass --chat", False)
            continue
        try:
            check_not_source(sidecar.url, url)
            data = files.read_bytes(sidecar.url)
            if is_chat:
                data, warning = _retime_chat(data, name, time_map, cuts)
            else:
                data, warning = _retime_captions(data, name, suffix or "", time_map, cuts)
        except (ValueError, UnhemError) as error:
            yield Diagnostic("sidecar_lost", f"{name} could not be carried over: {error}")
            continue
        # Every Zoom directory has the same names, so an existing file may be another's source.
        yield stage_data(template, url, "sidecar", data, options.overwrite and bool(suffix))
        if warning:
            yield warning


def _retime_chat(
    data: bytes, name: str, time_map: TimeMap, cuts: CutList
) -> tuple[bytes, Diagnostic | None]:
    if cuts.redactions:
        # Its times count from the start of the meeting, which the recording does not tell.
        raise ValueError("it may contain messages from a redacted passage")
    data, omitted_count = chat.retime_chat(data, time_map)
    cause = f"{omitted_count} messages of {name} were left out, as not addressed to everyone"
    return data, Diagnostic("private_messages", cause, is_warning=False) if omitted_count else None


def _retime_captions(
    data: bytes, name: str, suffix: str, time_map: TimeMap, cuts: CutList
) -> tuple[bytes, Diagnostic | None]:
    fillers = [
        FillerPosition((cut.filler.start + cut.filler.end) / 2, cut.action != "keep")
        for cut in cuts.cuts
        if cut.kind == "filler"
    ]
    language = file_naming.parse_suffix_language(suffix)
    data, dropped_cues = cue_retiming.retime_captions(
        data, time_map, cuts.redactions, fillers, language
    )
    times = ", ".join(map(_format_span, dropped_cues))
    cause = f"{name} loses the cues at {times}, since a redaction takes part of each"
    return data, Diagnostic("cues_dropped", cause) if dropped_cues else None


def _format_span(span: Span) -> str:
    return "-".join(f"{time // 60:.0f}:{time % 60:04.1f}" for time in (span.start, span.end))


def stage_exports(
    paths: FilePaths,
    recording: Recording,
    cuts: CutList,
    options: ProcessingOptions,
    template: PublishedFile,
) -> Iterator[StagedFile | Diagnostic]:
    """Yield each export in `options`, and its diagnostics."""
    for export_format in options.exports:
        url = paths.get_export_output(export_format)
        name = files.get_name(url)
        check_not_source(paths.source, url)
        try:
            export = exports.FORMATS[export_format][1](
                exports.ExportInput.from_recording(recording, cuts, False)
            )
        except UnhemError as error:
            yield replace(
                error.diagnostic, cause=f"{name} is not written: {error.diagnostic.cause}"
            )
            continue
        yield stage_data(template, url, "export", export.data, options.overwrite)
        for note in export.warnings:
            yield replace(note, cause=f"{name}: {note.cause}", is_warning=False)
