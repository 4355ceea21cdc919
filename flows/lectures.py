"""The flows that clean a batch of lectures, and one lecture."""

import datetime
from typing import cast

from prefect import flow
from prefect.runtime import flow_run
from prefect.utilities.annotations import quote

from fpcore import pipeline
from fpcore.config.settings import Settings
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.jobs import LectureGroup, Outcome
from fpcore.reporting.batch_report import format_run_name
from fpcore.scheduling.batch_planner import BatchRequest
from tasks.batch import run_batch
from tasks.cluster import Backend
from tasks.hooks import notify_on_abort
from tasks.reports import report_lecture
from tasks.stages import PrefectRunner


@flow(name="detect-lecture", flow_run_name="{group.job.title}", validate_parameters=False)
def detect_lecture(group: LectureGroup, backend: Backend) -> quote:
    """Return a quoted outcome, or Prefect would link any two runs that share a value like `()`."""
    outcome = pipeline.process_lecture(group, PrefectRunner(backend.create_context()))
    report_lecture(group.job, outcome)
    return quote(outcome)


def run_lecture_flow(group: LectureGroup, backend: Backend) -> Outcome:
    return cast(Outcome, detect_lecture(group, backend).unquote())


def _get_batch_name() -> str:
    request: BatchRequest = flow_run.parameters["request"]
    names = ", ".join(map(files.get_name, request.paths[:3]))
    if request.since or request.until:
        return format_run_name("backfill", names, request.since, request.until)
    return sanitize_text(f"run of {datetime.date.today()} {names}".strip())


@flow(
    name="clean-lectures",
    flow_run_name=_get_batch_name,
    validate_parameters=False,
    on_failure=[notify_on_abort],
)
def clean_lectures(settings: Settings, request: BatchRequest, backend: Backend) -> dict[str, int]:
    return run_batch(settings, request, backend, "run", run_lecture_flow)
