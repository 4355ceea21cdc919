"""Exports of every entry of a cut list, including the kept ones, as annotations of the source."""

import tempfile
from pathlib import Path
from typing import get_args

from fpcore.core.cut_list import Action, Cut
from fpcore.core.timeline import Span
from fpcore.formats.exports.base import ExportInput, ExportResult
from fpcore.formats.text import format_csv, sanitize_text

_COLUMNS = ("start", "end", "filler_start", "filler_end", "label", "score", "action", "reason")


def _sort_cuts(source: ExportInput) -> list[Cut]:
    return sorted(source.cut_list.cuts, key=lambda cut: cut.span)


def export_audacity(source: ExportInput) -> ExportResult:
    lines = []
    for cut in _sort_cuts(source):
        label = sanitize_text(cut.label or "cut")
        # A final word in parentheses is read back as the action, so a cut needs its own there.
        if cut.action != "cut" or label.rstrip().endswith(")"):
            label += f" ({cut.action})"
        lines.append(f"{cut.start:.6f}\t{cut.end:.6f}\t{label}\n")
    return ExportResult("".join(lines).encode())


def export_csv(source: ExportInput) -> ExportResult:
    rows = ([getattr(cut, name) for name in _COLUMNS] for cut in _sort_cuts(source))
    return ExportResult(format_csv([_COLUMNS, *rows]))


def export_textgrid(source: ExportInput) -> ExportResult:
    """Return one tier for each action. Intervals can't overlap, so the later one is trimmed."""
    from praatio import textgrid

    duration = source.info.duration
    grid = textgrid.Textgrid()
    for action in get_args(Action):
        entries: list[tuple[float, float, str]] = []
        for cut in _sort_cuts(source):
            span = cut.span.intersect(Span(entries[-1][1] if entries else 0.0, duration))
            if cut.action == action and span.duration > 0:
                entries.append((span.start, span.end, sanitize_text(cut.label or action)))
        grid.addTier(textgrid.IntervalTier(action, entries, 0, duration))
    with tempfile.TemporaryDirectory() as directory:  # praatio writes only local files
        path = Path(directory, "cuts")
        grid.save(str(path), "long_textgrid", includeBlankSpaces=True)
        return ExportResult(path.read_bytes())
