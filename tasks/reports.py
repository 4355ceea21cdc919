"""Markdown reports for the Prefect UI. File names and error messages are escaped."""

import base64
import re
from collections.abc import Mapping, Sequence
from itertools import groupby

from prefect.artifacts import create_markdown_artifact

from fpcore.formats.text import sanitize_text
from fpcore.lectures.jobs import LectureJob, Outcome
from fpcore.models.registry import ModelCard
from fpcore.planning.summary import count_fillers, format_duration
from fpcore.plots.timeline import render_timeline_svg
from fpcore.reporting.batch_report import DEGRADED, ReportRow

WORD_BREAK = "\N{ZERO WIDTH SPACE}"  # the UI drops <wbr>
_MAX_ROW_COUNT = 1000
_MAX_WORD_LENGTH = 48  # characters, in a window of 1280 pixels
_WORD_SEGMENT = (
    rf".{{1,{_MAX_WORD_LENGTH}}}$|.{{1,{_MAX_WORD_LENGTH - 1}}}[/_]|.{{{_MAX_WORD_LENGTH}}}"
)


def _escape_text(value: object) -> str:
    """Escape `value`, and allow breaks in long words, which would cover the UI's side panel."""
    words = (
        WORD_BREAK.join(re.findall(_WORD_SEGMENT, word)) if len(word) > _MAX_WORD_LENGTH else word
        for word in sanitize_text(str(value)).split(" ")
    )
    return re.sub(r"[!-/:-@\[-`{-~]", lambda match: f"&#{ord(match[0])};", " ".join(words))


def _format_list(values: Mapping[str, object]) -> str:
    return "\n".join(
        f"- **{_escape_text(name)}:** {_escape_text(value)}" for name, value in values.items()
    )


def report_lecture(job: LectureJob, outcome: Outcome) -> None:
    """Create a report in one column, since the UI gives it 600 pixels on a laptop."""
    assert outcome.cuts
    svg = render_timeline_svg(outcome.cuts, outcome.writing, outcome.duration or 0)
    image = base64.b64encode(svg.encode()).decode()
    owner = {"Course": job.course, "Lecturer": job.options.lecturer, "Date": job.date}
    values = {name: value for name, value in owner.items() if value} | dict(
        count_fillers(outcome.cuts)
    )
    values |= {"Saved": format_duration(outcome.seconds_saved), "Model": outcome.cuts.model or ""}
    sections = [
        f"**{_escape_text(job.main.name)}**",
        f"![Fillers, writing and cuts](data:image/svg+xml;base64,{image})",
        _format_list(values),
        *(f"Note: {_escape_text(note)}" for note in outcome.notes),
    ]
    if outcome.outputs:  # as code, which scrolls, and can be copied as it is
        sections += ["Outputs:", "\n".join(f"    {sanitize_text(url)}" for url in outcome.outputs)]
    create_markdown_artifact("\n\n".join(sections), description="Lecture report")


def report_batch(
    counts: Mapping[str, int],
    report_rows: Sequence[ReportRow],
    warnings: Sequence[str],
    key: str,
    sources: Sequence[str],
) -> None:
    """Create the batch's report. With one source, paths are relative to it, as in deployments."""
    order = ("failed", "due", "waiting", "held", DEGRADED, "done", "cached")
    listed_rows = sorted(report_rows, key=lambda row: order.index(row.state))[:_MAX_ROW_COUNT]
    root = f"{sources[0]}/" if len(sources) == 1 else ""
    count_rows = map(str.title, counts), ["---"] * len(counts), map(str, counts.values())
    sections = ["\n".join(f"| {' | '.join(row)} |" for row in count_rows)]
    if warnings:
        sections += [
            "#### Warnings",
            "\n".join(f"- {_escape_text(w)}" for w in warnings[:_MAX_ROW_COUNT]),
        ]
    for state, group in groupby(listed_rows, lambda row: row.state):
        items = (
            f"- **{_escape_text(row.lecture.removeprefix(root))}**  \n  {_escape_text(row.text)}"
            for row in group
        )
        sections += [f"#### {state.title()}", "\n".join(item.rstrip() for item in items)]
    if omitted_count := len(report_rows) - len(listed_rows) + len(warnings[_MAX_ROW_COUNT:]):
        sections.append(f"And {omitted_count} more; see `unhem status` and `unhem run --dry-run`.")
    description = "Dry run" if "due" in counts else "Batch report"
    create_markdown_artifact("\n\n".join(sections), key=key, description=description)


def report_model(name: str, card: ModelCard) -> None:
    about = card.about
    values = {"Detector": card.detector, "Recordings": about["recordings"]}
    values |= {f"Labels, {kind}": count for kind, count in sorted(about["labels"].items())}
    for title, key in (("Cross-validated", "cross_validated"), ("The default model", "default")):
        if scores := about.get(key):
            values[title] = ", ".join(
                f"{metric.replace('_', ' ')} {value:g}" for metric, value in scores.items()
            )
    for strength, score in card.cut_scores.items():
        values[f"Cuts when {strength}"] = (
            "never" if score is None else f"from a score of {score:.2f}"
        )
    create_markdown_artifact(
        f"### {_escape_text(name)}\n\n{_format_list(values)}", description="Model report"
    )
