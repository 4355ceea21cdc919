"""Exports of a cut list for other programs. A new format is a function and a line in `FORMATS`.

An export function applies every redaction in full, or raises UnhemError.
"""

from collections.abc import Callable
from pathlib import PurePath

from fpcore.core.errors import UsageError
from fpcore.core.options import ExportFormat
from fpcore.filesystem import files
from fpcore.formats.exports import annotations, editors, platforms
from fpcore.formats.exports.base import ExportInput, ExportResult

__all__ = ["FORMATS", "ExportInput", "ExportResult", "infer_export_format"]
FORMATS: dict[ExportFormat, tuple[str, Callable[[ExportInput], ExportResult]]] = {
    ExportFormat.AUDACITY: (".txt", annotations.export_audacity),
    ExportFormat.TEXTGRID: (".TextGrid", annotations.export_textgrid),
    ExportFormat.CSV: (".csv", annotations.export_csv),
    ExportFormat.OTIO: (".otio", editors.export_otio),
    ExportFormat.FCP7: (".xml", editors.export_fcp7),
    ExportFormat.EDL: (".edl", editors.export_edl),
    ExportFormat.OPENCAST: (".opencast.json", platforms.export_opencast),
    ExportFormat.PANOPTO: (".panopto.xml", platforms.export_panopto),
}


def infer_export_format(url: str) -> ExportFormat:
    """Return the format with the longest suffix that `url` ends in."""
    name = PurePath(url).name.lower()
    matches = [key for key, (suffix, _) in FORMATS.items() if name.endswith(suffix.lower())]
    if not matches:
        raise UsageError(f"the suffix of {files.get_name(url)} matches no format; pass --format")
    return max(matches, key=lambda key: len(FORMATS[key][0]))
