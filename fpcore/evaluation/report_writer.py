"""An evaluation as files: scores.json, errors.csv and precision-recall.png."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from math import isfinite

from matplotlib.figure import Figure

from fpcore.detectors.base import MIN_LISTED_SCORE
from fpcore.evaluation.metrics import Estimate, EvaluationItem, list_errors
from fpcore.evaluation.thresholds import compute_pr_curve
from fpcore.filesystem import files
from fpcore.formats.text import format_csv
from fpcore.plots.image import save_figure


def write_report(
    directory: str,
    systems: Mapping[str, Sequence[EvaluationItem]],
    columns: Mapping[str, Mapping[str, Estimate]],
) -> None:
    """Write the report to `directory`; errors.csv lists the errors of the first of `systems`."""
    values = {
        column: {
            title: {name: x if isfinite(x) else None for name, x in asdict(estimate).items()}
            for title, estimate in estimates.items()
        }
        for column, estimates in columns.items()
    }
    files.write_bytes(f"{directory}/scores.json", json.dumps(values, indent=1).encode())
    files.write_bytes(f"{directory}/errors.csv", _format_errors(next(iter(systems.values()))))
    save_figure(_plot_pr_curves(systems), f"{directory}/precision-recall.png")


def _format_score(score: float | None) -> float | str:
    return "" if score is None else round(score, 4)


def _format_errors(items: Sequence[EvaluationItem]) -> bytes:
    errors = (
        [e.recording, round(e.span.start, 3), round(e.span.end, 3), e.kind, _format_score(e.score)]
        for e in list_errors(items)
    )
    return format_csv([["recording", "start", "end", "kind", "score"], *errors])


def _plot_pr_curves(systems: Mapping[str, Sequence[EvaluationItem]]) -> Figure:
    figure = Figure(figsize=(5.5, 4.5), layout="constrained")
    axes = figure.subplots()
    lines = []
    for items in systems.values():
        curve = compute_pr_curve(
            [item.labelled for item in items], [item.detections for item in items]
        )
        listed_count = int((curve.score >= MIN_LISTED_SCORE).sum())
        marker_indices = [listed_count - 1] if listed_count else []
        lines += axes.plot(curve.recall, curve.precision, marker="o", markevery=marker_indices)
    axes.set(xlim=(0, 1.01), ylim=(0, 1.01), xlabel="Recall", ylabel="Precision")
    axes.set_title("Any overlap; the dot is a score of 0.5")
    axes.grid(alpha=0.3)
    for text in axes.legend(lines, list(systems), loc="lower left").get_texts():
        text.set_parse_math(False)
    return figure
