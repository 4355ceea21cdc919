"""Runs a batch within a flow: plans it, processes a few lectures at a time, and reports."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import cast
from uuid import UUID

import httpx
from distributed import KilledWorker
from prefect import get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.runtime import flow_run

from fpcore import pipeline
from fpcore.config.settings import Settings
from fpcore.core.errors import UnhemError
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.execution.parallel import parallel_map
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureGroup, LectureJob, Outcome, PlannedJob, RejectedJob
from fpcore.notifications.messages import notify_failures, notify_holds
from fpcore.reporting import batch_report
from fpcore.scheduling.batch_planner import BatchPlan, BatchRequest, group_lectures, plan_batch
from fpcore.store.batches import STATES, save_batch
from fpcore.store.layout import Store
from tasks.cluster import Backend
from tasks.events import LectureEventEmitter
from tasks.hooks import LecturesFailedError, log_warnings
from tasks.reports import report_batch
from tasks.runtime.services import get_run_url
from tasks.stages import RETRY_DELAYS_SECONDS, PrefectRunner

BACKFILL_PRIORITY = -10
# Receives each outcome. The batch keeps no cut list, so its memory stays flat.
outcome_listener = ContextVar[Callable[[Outcome], None] | None]("outcome_listener", default=None)
_PROGRESS_INTERVAL_SECONDS = 3
_MAX_CAUSES_IN_ERROR = 3
type LectureFlow = Callable[[LectureGroup, Backend], Outcome]


def dry_run_batch(settings: Settings, request: BatchRequest, store: Store) -> dict[str, int]:
    plan = plan_batch(settings, request, store)
    _log_plan(plan)
    counts = {"due": len(plan.pending), "cached": len(plan.finished), "held": len(plan.held)}
    rows = batch_report.format_dry_run_rows(plan)
    report_batch(counts, rows, plan.warnings, "dry-run", settings.sources)
    return counts


def plan_lectures(
    settings: Settings, request: BatchRequest, context: ExecutionContext
) -> StageResult[BatchPlan]:
    """Call `plan_batch` as a stage, so that it has a task's retries."""
    return StageResult(plan_batch(settings, request, context.store), cached=False)


def _group_with_retries(plan: BatchPlan, run: PrefectRunner) -> BatchPlan:
    """Repeat the grouping during a storage outage. It rejects files without failing its task."""
    for delay_seconds in RETRY_DELAYS_SECONDS:
        grouped = run(group_lectures, plan)
        if not any(isinstance(job, RejectedJob) and job.is_transient for job in grouped.pending):
            return grouped
        time.sleep(delay_seconds)
    return run(group_lectures, plan)


def _log_plan(plan: BatchPlan) -> None:
    for line in filter(None, (plan.summary, batch_report.format_settling(plan))):
        get_run_logger().info("%s", line)
    log_warnings(plan.warnings)


def run_batch(
    settings: Settings, request: BatchRequest, backend: Backend, kind: str, run_flow: LectureFlow
) -> dict[str, int]:
    """Return how many lectures ended in each state. `kind` names the batch in reports."""
    run, store = PrefectRunner(backend.create_context()), Store(backend.store)
    plan = _group_with_retries(run(plan_lectures, settings, request), run)
    _log_plan(plan)
    rows = batch_report.format_skipped_rows(plan)
    held_sources = [lecture.source for lecture in plan.held]
    failures: list[tuple[LectureJob, str]] = []
    events = LectureEventEmitter(store)
    if request.weekly:
        events.emit_missed_events(plan.held)
    max_concurrency = settings.cluster.in_flight or backend.thread_count + 1
    results = _process_jobs(plan.pending, run_flow, backend, max_concurrency)
    for job, outcome in _report_progress(results, len(plan.pending)):
        rows.append(batch_report.format_outcome_row(job, outcome))
        rows += batch_report.format_warning_rows(job, outcome)
        events.emit_outcome(job, outcome)
        if outcome.error:
            failures.append((job, outcome.error))
        elif outcome.held:
            held_sources.append(job.source)
        if listener := outcome_listener.get():
            listener(outcome)

    unsent = notify_failures(
        failures, flow_run.name or kind, get_run_url(flow_run.id), settings, store
    )
    unsent += notify_holds(held_sources, settings, store)
    log_warnings(unsent)
    row_counts = Counter(row.state for row in rows) + Counter(cached=len(plan.finished))
    counts = {state: row_counts[state] for state in STATES}
    report_batch(counts, rows, [*unsent, *plan.warnings], kind, settings.sources)
    with files.suppress_storage_errors():  # if the store has failed, the causes below say so
        save_batch(kind, counts, store)
    if failures:
        causes = "; ".join(cause for _, cause in failures[:_MAX_CAUSES_IN_ERROR])
        raise LecturesFailedError(f"{len(failures)} of {len(plan.pending)} failed: {causes}")
    return counts


def _report_progress[T](items: Iterator[T], item_count: int) -> Iterator[T]:
    artifact_id = cast(UUID, create_progress_artifact(0.0, description="Lectures finished"))
    last_update_time = time.monotonic()
    for number, item in enumerate(items, 1):
        yield item
        if time.monotonic() > last_update_time + _PROGRESS_INTERVAL_SECONDS:
            with suppress(Exception):  # a busy server must not stop the batch
                update_progress_artifact(artifact_id, 100 * number / item_count)
            last_update_time = time.monotonic()
    update_progress_artifact(artifact_id, 100.0)


def _create_crash_error(job: LectureJob) -> UnhemError:
    return UnhemError(
        f"{job.main.name} kills the worker that reads it", "convert it", "worker_crash"
    )


def _process_jobs(
    jobs: Sequence[PlannedJob], run_flow: LectureFlow, backend: Backend, max_concurrency: int
) -> Iterator[tuple[LectureJob, Outcome]]:
    """Yield each job's outcome.

    When a worker dies, Dask fails every chunk that the worker had. Those lectures are retried one
    at a time at the end, as are those for which the Prefect server did not respond.
    """
    retry_queue: list[LectureGroup] = []

    def process_group(group: LectureGroup, is_retry: bool) -> Outcome:
        try:
            return run_flow(group, backend)
        except (KilledWorker, httpx.HTTPError) as error:
            if not is_retry:
                retry_queue.append(group)
                return Outcome(group.job.source)
            if isinstance(error, KilledWorker):
                raise _create_crash_error(group.job) from None
            raise

    def process_job(planned: PlannedJob, is_retry: bool = False) -> tuple[LectureJob, Outcome]:
        if isinstance(planned, RejectedJob) and planned.error.code == KilledWorker.__name__:
            planned = RejectedJob(planned.job, _create_crash_error(planned.job).diagnostic)
        process = partial(process_group, is_retry=is_retry)
        return planned.job, pipeline.run_job_safely(process, Store(backend.store), planned)

    results = parallel_map(process_job, jobs, max_concurrency)
    yield from ((job, outcome) for job, outcome in results if outcome.cuts or outcome.failure)
    for group in retry_queue:
        yield process_job(group, is_retry=True)
