"""The text about a batch, which is the same in the UI, in the log and on the command line."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.jobs import LectureJob, Outcome, RejectedJob, describe_hold
from fpcore.planning.summary import count_fillers, format_duration
from fpcore.scheduling.batch_planner import BatchPlan
from fpcore.store.lectures import FilePaths

COLUMN_TITLES = ("State", "Lecture", "Cause or result")
DEGRADED = "degraded"  # a lecture that is done, but has warnings


class ReportRow(NamedTuple):
    state: str
    lecture: str
    text: str


def format_outcome_row(job: LectureJob, outcome: Outcome) -> ReportRow:
    if outcome.cuts is None:
        return ReportRow("failed", format_files(job.files), outcome.error or "")
    state = "held" if outcome.held else "cached" if outcome.cached else "done"
    counts = count_fillers(outcome.cuts)
    saved_time = format_duration(outcome.seconds_saved)
    result = f"{counts['Cut']} of {counts['Found']} fillers cut, {saved_time} saved"
    return ReportRow(state, format_files(job.files), "; ".join((result, *outcome.notes)))


def format_warning_rows(job: LectureJob, outcome: Outcome) -> list[ReportRow]:
    return [ReportRow(DEGRADED, format_files(job.files), w.message) for w in outcome.warnings]


def format_skipped_rows(plan: BatchPlan) -> list[ReportRow]:
    """Return rows for the lectures that the batch does not process, but that need attention."""
    rows = [
        ReportRow("waiting", format_files(j.files), "still being uploaded") for j in plan.uploading
    ]
    for lecture in plan.held:
        note = describe_hold(has_older_output=files.exists(lecture.main.output))
        rows.append(ReportRow("held", format_files(lecture.files), note.message))
    for lecture in plan.up_to_date:
        name = format_files(lecture.files)
        rows += (ReportRow(DEGRADED, name, warning.message) for warning in lecture.status.warnings)
    return rows


def format_dry_run_rows(plan: BatchPlan) -> list[ReportRow]:
    rows = []
    for planned in plan.pending:
        text = "its output needs an approval" if planned.job.options.hold else ""
        if isinstance(planned, RejectedJob):
            text = f"would fail: {planned.error.message}"
        rows.append(ReportRow("due", format_files(planned.job.files), text))
    return [*rows, *format_skipped_rows(plan)]


def format_files(lecture_files: Sequence[FilePaths]) -> str:
    main, *views = lecture_files
    names = ", ".join(files.get_name(view.source) for view in views)
    return f"{main.source} with {names}" if views else main.source


def format_settling(plan: BatchPlan) -> str | None:
    if plan.settle_time is None:
        return None
    count = sum(len(job.files) for job in plan.uploading)
    timezone = get_timezone(plan.settings.schedule.timezone)
    until = datetime.datetime.fromtimestamp(plan.settle_time, timezone)
    return (
        f"{'1 file is' if count == 1 else f'{count} files are'} still settling after an upload, "
        f"until {until:%Y-%m-%d %H:%M:%S %Z}; the first run after that goes on"
    )


def get_timezone(name: str) -> datetime.tzinfo:
    return datetime.UTC if name == "UTC" else ZoneInfo(name)


def format_run_name(
    kind: str, path: str, since: datetime.date | None, until: datetime.date | None
) -> str:
    """Return a name such as "backfill PHY101, 2026-09-01 to 2026-12-31"."""
    if since and until:
        dates = f"{since} to {until}"
    else:
        dates = f"since {since}" if since else f"until {until}" if until else "all dates"
    return sanitize_text(f"{kind} {path}, {dates}" if path else f"{kind}, {dates}")
