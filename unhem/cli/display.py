"""Progress bars and tables. File names are printed as text, never as markup."""

import logging
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import partial
from math import floor, inf, isnan
from time import monotonic
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from fpcore.core.options import Strength
from fpcore.execution import progress
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.models.registry import ModelCard
from fpcore.planning.summary import format_duration
from fpcore.store.layout import Store
from unhem.cli.signals import exit_on_sigint, register_shutdown_callback

if TYPE_CHECKING:
    from fpcore.config.settings import ClusterSettings
    from fpcore.evaluation.metrics import Estimate, EvaluationItem
    from tasks.cluster import Backend

_MAX_ERROR_ROW_COUNT = 10
_MIN_PROGRESS_LINE_INTERVAL_SECONDS = 10
_REDIRECTED_WIDTH_COLUMNS = 200  # avoids line wrapping when stdout is not a terminal
stdout_console = Console(
    markup=False,
    emoji=False,
    highlight=False,
    width=None if sys.stdout.isatty() else _REDIRECTED_WIDTH_COLUMNS,
)
stderr_console = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)


@contextmanager
def show_progress_bars() -> Iterator[None]:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    progress_bars = Progress(
        *columns, console=stderr_console, transient=True, disable=not stderr_console.is_terminal
    )
    task_ids: dict[tuple[str, str], TaskID] = {}

    def update_progress(source: str, step: str, done: int, total: int) -> None:
        if (source, step) not in task_ids:
            title = f"{sanitize_text(files.get_name(source))}: {step}"
            task_ids[source, step] = progress_bars.add_task(
                title, total=total if total > 1 else None
            )
        progress_bars.update(task_ids[source, step], completed=done)
        if done == total:
            progress_bars.remove_task(task_ids.pop((source, step)))

    token = progress.progress_callback.set(update_progress)
    try:
        with progress_bars, exit_on_sigint():
            yield
    finally:
        progress.progress_callback.reset(token)


@contextmanager
def show_progress_lines() -> Iterator[None]:
    """Print a rate-limited progress line for each step if stderr is not a terminal."""
    completed_counts = Counter[str]()
    last_print_times: dict[str, float] = {}

    def update_progress(source: str, step: str, done: int, total: int) -> None:
        completed_counts[step] += done > 0
        if monotonic() - last_print_times.get(step, -inf) >= _MIN_PROGRESS_LINE_INTERVAL_SECONDS:
            last_print_times[step] = monotonic()
            suffix = (
                f"; {completed_counts[step]} parts done so far" if completed_counts[step] else ""
            )
            stderr_console.print(f"{sanitize_text(files.get_name(source))}: {step}{suffix}")

    token = progress.progress_callback.set(
        progress.progress_callback.get() if stderr_console.is_terminal else update_progress
    )
    try:
        yield
    finally:
        progress.progress_callback.reset(token)


@contextmanager
def start_orchestration(store: Store, cluster: ClusterSettings) -> Iterator[Backend]:
    """Start Prefect and Dask, and yield the backend. Show progress bars; logs go to the UI."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    # After Ctrl-C, Python's resource tracker releases Dask's semaphores and would log a warning.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    with ExitStack() as stack:
        stack.enter_context(exit_on_sigint())
        with stderr_console.status("Starting Prefect and Dask"):
            from tasks.runtime.services import cancel_runs, start_services

            # Dask logs errors from which it recovers, and a failed lecture reports its own error.
            for name in ("distributed", "distributed.client"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
            backend = stack.enter_context(start_services(store, cluster))
            register_shutdown_callback(partial(copy_context().run, cancel_runs))
        with show_progress_bars():
            yield backend


def print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(*(Column(title, overflow="fold") for title in titles), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*(sanitize_text(str(cell)) for cell in row))
    if rows:
        stdout_console.print(table)


def print_ignored_label_count(count: int) -> None:
    if count:
        stdout_console.print(
            f"{count} labels were ignored as no fillers; --filler WORD=uh adds a spelling."
        )


def print_training_result(name: str, card: ModelCard) -> None:
    metadata = card.about
    labels = ", ".join(f"{count} {kind}" for kind, count in sorted(metadata["labels"].items()))
    stdout_console.print(
        f"Trained {name} on {metadata['recordings']} recordings, {metadata['minutes']} min."
    )
    stdout_console.print(f"Labels: {labels}.")
    print_ignored_label_count(metadata["labels"].get("other", 0))
    stdout_console.print(f"Cross-validated: {_format_metrics(metadata['cross_validated'])}.")
    if default_metrics := metadata.get("default"):
        stdout_console.print(
            f"The default model on the same labels: {_format_metrics(default_metrics)}."
        )
    for strength in Strength:
        score = card.cut_scores[strength]
        rule = "never sure enough to cut" if score is None else f"cuts from a score of {score:.2f}"
        stdout_console.print(f"  {strength}: {rule}")
    stdout_console.print(_format_recommendation(name, card), soft_wrap=True)


def _format_metrics(metrics: Mapping[str, float]) -> str:
    text = "precision {precision:.2f}, recall {recall:.2f}, F1 {f1:.2f}".format_map(metrics)
    if "wrong_cuts" in metrics:
        text += f"; wrong cuts {metrics['wrong_cuts']}, fillers left in {metrics['left_in']}"
    return text


def _format_recommendation(name: str, card: ModelCard) -> str:
    """Return a recommendation for model `name`, based on its cross-validated metrics."""
    usable_strengths = [strength for strength in Strength if card.cut_scores[strength] is not None]
    if not usable_strengths:
        return (
            f"It can't clean a recording: --model {name} only lists its finds. "
            "For a model that cuts, train with --detector neural."
        )
    metrics = card.about["cross_validated"]
    baseline = card.about.get("default")
    if baseline and (metrics["cost"] >= baseline["cost"] or metrics["f1"] < baseline["f1"]):
        return f"It does no better than the default model. To try it anyway: --model {name}."
    option = "" if Strength.NORMAL in usable_strengths else f" --strength {usable_strengths[0]}"
    return f"Use it with --model {name}{option}."


def _format_estimate(title: str, estimate: Estimate) -> str:
    if isnan(estimate.value):
        return "-"
    digit_count = 3
    if title.endswith((", ms", "an hour")):
        digit_count = 1
    elif title == "words lost":
        digit_count = 0
    value, low, high = (
        f"{x:.{digit_count}f}" for x in (estimate.value, estimate.low, estimate.high)
    )
    return value if isnan(estimate.low) else f"{value} ({low} to {high})"


def print_evaluation(
    items: Sequence[EvaluationItem], columns: Mapping[str, Mapping[str, Estimate]]
) -> None:
    """Print the metrics in `columns`, and the most severe errors in `items`."""
    from fpcore.evaluation.metrics import list_errors

    filler_count = sum(len(item.labelled) for item in items)
    duration = sum(item.duration for item in items)
    stdout_console.print(
        f"{len(items)} recordings, {format_duration(duration)}, {filler_count} labelled fillers."
    )
    metric_table = Table("With 95% intervals", *map(sanitize_text, columns), box=box.SIMPLE_HEAD)
    for title in next(iter(columns.values())):
        cells = (_format_estimate(title, column[title]) for column in columns.values())
        metric_table.add_row(title, *cells)
    stdout_console.print(metric_table)
    error_table = Table(
        "Worst errors", Column("Recording", overflow="fold"), "At", "Score", box=box.SIMPLE_HEAD
    )
    for error in list_errors(items)[:_MAX_ERROR_ROW_COUNT]:
        times = f"{error.span.start:.2f}-{error.span.end:.2f} s"
        score = "-" if error.score is None else f"{floor(100 * error.score + 1e-9) / 100:.2f}"
        error_table.add_row(error.kind, sanitize_text(error.recording), times, score)
    if error_table.rows:
        stdout_console.print(error_table)
