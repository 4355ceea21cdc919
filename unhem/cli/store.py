"""Commands that inspect or maintain a store."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any, get_args

from typer import Argument, Exit, Option, confirm

from fpcore.core.errors import UnhemError, UsageError
from fpcore.formats.text import format_csv, sanitize_text
from unhem.cli import parameters as p

if TYPE_CHECKING:
    from fpcore.store.layout import Store
    from fpcore.store.lectures import Lecture

_MAX_LISTED_LECTURES = 40
_STATUS_COLUMNS = (
    *("state", "source", "course", "lecturer", "date", "duration"),
    *("found", "cut", "saved", "output", "views", "error", "warnings"),
)
_REPORT_COLUMNS = ("lecturer", "week", "lectures", "minutes", "fillers_a_minute", "saved")


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


def _create_date_option(description: str) -> Any:
    return Option(formats=["%Y-%m-%d"], metavar="DATE", description=description)


Since = Annotated[datetime | None, _create_date_option("Only lectures of this date or later.")]
Until = Annotated[datetime | None, _create_date_option("Only lectures of this date or earlier.")]
DryRun = Annotated[bool, Option("--dry-run", description="Only say what would be done.")]
OutputFormat = Annotated[
    Format, Option("--format", description="csv and json have every row, for programs.")
]


def open_store(url: str | None, config: str | None) -> Store:
    from fpcore.config.store_location import resolve_store

    return resolve_store(url, config)


def show_status(
    show_all: Annotated[bool, Option("--all", description="List every lecture.")] = False,
    format: OutputFormat = Format.TABLE,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Show the last batches and the state of each lecture. Exits with 1 if any has failed."""
    from fpcore.filesystem import files
    from fpcore.lectures.status import list_current_lectures
    from fpcore.store.lectures import State, serialize_lecture

    def get_rank(lecture: Lecture) -> tuple[int, bool, int]:
        day_number = (lecture.date or datetime.min).toordinal()
        return get_args(State).index(lecture.status.state), not lecture.status.warnings, -day_number

    opened_store = open_store(store, config)
    # Deleting an invalid file resolves its failure.
    lectures = [
        lecture
        for lecture in sorted(list_current_lectures(opened_store), key=get_rank)
        if lecture.status.state != "failed" or files.exists(lecture.source)
    ]
    if format is Format.TABLE:
        _print_status_table(lectures, show_all, opened_store)
    else:
        rows = ([row[name] for name in _STATUS_COLUMNS] for row in map(serialize_lecture, lectures))
        _print_rows(_STATUS_COLUMNS, list(rows), format)
    if any(lecture.status.state == "failed" for lecture in lectures):
        raise Exit(1)


def _print_status_table(lectures: Sequence[Lecture], show_all: bool, store: Store) -> None:
    from fpcore.planning.summary import format_duration
    from fpcore.reporting.batch_report import format_files
    from fpcore.store.batches import STATES, list_last_batches
    from fpcore.store.lectures import State
    from unhem.cli import display

    batches = [
        (kind, f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}", *counts.values())
        for kind, time, counts in list_last_batches(store)
    ]
    display.print_table(("Last batch", "Ended", *map(str.title, STATES)), batches)
    rows: list[Sequence[object]] = []
    listed_count = 0
    for index, lecture in enumerate(lectures):
        status = lecture.status
        if show_all or index < _MAX_LISTED_LECTURES or status.error or status.warnings:
            saved_time = format_duration(status.saved or 0)
            result = f"{status.cut} of {status.found} fillers cut, {saved_time} saved"
            result = status.error.message if status.error else result
            rows.append((status.state, format_files(lecture.files), lecture.date, result))
            rows += (("", "", "", f"warning: {warning.message}") for warning in status.warnings)
            listed_count += 1
    display.print_table(("State", "Lecture", "Date", "Cause or result"), rows)
    counts = Counter[str](lecture.status.state for lecture in lectures)
    totals = ", ".join(
        f"{counts[state]} {state}"
        for state in reversed(get_args(State))
        if counts[state] or state in ("done", "held", "failed")
    )
    if degraded_count := sum(bool(lecture.status.warnings) for lecture in lectures):
        totals += f"; {degraded_count} with warnings"
    hint = " --all lists them." if listed_count < len(lectures) else ""
    display.stdout_console.print(f"{len(lectures)} lectures: {totals}.{hint}")


def _print_rows(names: Sequence[str], rows: Sequence[Sequence[object]], format: Format) -> None:
    def flatten_cell(value: object) -> object:
        if not isinstance(value, list):
            return value
        return "; ".join(item["message"] if isinstance(item, dict) else item for item in value)

    if format is Format.JSON:
        print(
            json.dumps([dict(zip(names, row, strict=True)) for row in rows], indent=1, default=str)
        )
    else:
        sys.stdout.buffer.write(
            format_csv([names, *(list(map(flatten_cell, row)) for row in rows)])
        )


def show_report(
    lecturer: p.Lecturer = None,
    format: OutputFormat = Format.TABLE,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Show each lecturer's fillers a minute across the term, and the time saved."""
    from fpcore.lectures.status import list_current_lectures
    from fpcore.planning.summary import format_duration
    from fpcore.reporting.weekly_statistics import compute_lecturer_statistics
    from unhem.cli import display

    lectures = list_current_lectures(open_store(store, config))
    if not (all_statistics := compute_lecturer_statistics(lectures, lecturer)):
        raise UnhemError("the store has no such lectures; clean some with --lecturer NAME")
    if format is not Format.TABLE:
        weeks = [
            (
                statistics.lecturer,
                week.monday,
                week.lectures,
                *(round(value, 3) for value in (week.minutes, week.fillers_a_minute, week.saved)),
            )
            for statistics in all_statistics
            for week in statistics.weeks
        ]
        _print_rows(_REPORT_COLUMNS, weeks, format)
        return
    for statistics in all_statistics:
        display.stdout_console.print(
            sanitize_text(statistics.lecturer or "Without a lecturer"), style="bold"
        )
        rows = [
            (
                "Total" if week is statistics.total else week.monday,
                week.lectures,
                f"{week.minutes:.0f}",
                f"{week.fillers_a_minute:.1f}",
                format_duration(week.saved),
            )
            for week in (*statistics.weeks, statistics.total)
        ]
        display.print_table(("Week of", "Lectures", "Minutes", "Fillers a minute", "Saved"), rows)


def prune_store(
    older_than: Annotated[
        float | None,
        Option(ge=0, metavar="DAYS", description="Also free current audio features of this age."),
    ] = None,
    dry_run: DryRun = False,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Free superseded cache, and drop lectures whose files are gone. Their decisions stay."""
    from fpcore.config.settings import load_settings
    from fpcore.maintenance import pruning

    sources = load_settings(config).sources
    result = pruning.prune_store(open_store(store, config), older_than, dry_run, sources)
    verb = "Would free" if dry_run else "Freed"
    print(f"{verb} {result.file_count} files, {result.size_bytes / 1e6:.1f} MB.")
    if result.retired_sources:
        verb = "Would drop" if dry_run else "Dropped"
        title = f"{verb} these lectures, whose files are gone; their decisions stay:"
        _print_paths(title, result.retired_sources)
    for warning in result.warnings:
        print(sanitize_text(f"warning: {warning}"), file=sys.stderr)


def forget_lectures(
    recordings: Annotated[
        list[str] | None,
        Argument(
            metavar="PATH",
            callback=p.expand_paths,
            description="Recordings or directories, even if deleted, or recordings' ids.",
        ),
    ] = None,
    lecturer: Annotated[
        str | None, Option(metavar="NAME", description="Only this lecturer's lectures.")
    ] = None,
    date: Annotated[datetime | None, _create_date_option("Only lectures of this date.")] = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Erase all that the store holds of some lectures, their labels and reviews too."""
    from fpcore.maintenance.erasure import LectureFilter, plan_erasure

    if date and (since or until):
        raise UsageError("give either --date, or --since and --until")
    first, last = (time.date() if time else None for time in (since or date, until or date))
    if first and last and first > last:
        raise UsageError("--since must not be after --until")
    names = recordings or []
    # An empty variable in a script must not select the working directory, or every lecturer.
    if any(text is not None and not text.strip() for text in (*names, lecturer)):
        raise UsageError("a path or a lecturer's name is empty")
    if not (names or lecturer or first or last):
        raise UsageError("name a recording, a directory, --lecturer, --date, --since or --until")
    plan = plan_erasure(open_store(store, config), LectureFilter(names, lecturer, first, last))
    if not plan.file_count:
        subject = ", ".join(names) or "such lectures"
        if not plan.inventory.is_complete:
            subject += ", unless in versions that these keys can't list"
        raise UnhemError(f"{plan.store.url} holds nothing of {subject}; see `unhem status --all`")
    if plan.sources:
        _print_paths("Lectures:", plan.sources)
    if dry_run:
        print(f"Would erase {plan.file_count} files.")
    else:
        if len(plan.sources) > 1 and sys.stdin.isatty() and sys.stdout.isatty():
            confirm(f"Erase these {len(plan.sources)} with their decisions?", abort=True)
        plan.execute()
        print(f"Erased {plan.file_count} files. The recordings and their outputs were not touched.")
    if plan.copies:
        _print_paths(
            "The same recordings are also these lectures, whose analysis stays:", plan.copies
        )


def _print_paths(title: str, paths: Sequence[str]) -> None:
    print("\n  ".join([title, *map(sanitize_text, paths)]))
