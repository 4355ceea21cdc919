"""The deployments, the same whether `unhem serve` runs them or a work pool's workers do."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from datetime import timedelta
from typing import Any, cast

from prefect import Flow, get_client, serve
from prefect.automations import Automation
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.objects import StateType
from prefect.deployments.runner import RunnerDeployment
from prefect.events.actions import ChangeFlowRunState
from prefect.events.schemas.automations import EventTrigger, Posture
from prefect.events.schemas.events import ResourceSpecification
from prefect.exceptions import ObjectAlreadyExists
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from flows import campus, lectures
from fpcore.config.settings import Settings
from fpcore.core.errors import UsageError
from tasks import HEARTBEAT_SECONDS

NAME = "unhem"
_WATCHDOG_NAME = "unhem: mark silent runs as crashed"
# Each deployment has its own limit, so a backfill never takes the weekly run's slot.
_CONCURRENCY_LIMITS: dict[Flow[..., Any], int] = {
    campus.weekly: 1,
    campus.backfill: 1,
    campus.lecture: 2,
    campus.training: 1,
    campus.ingest: 1,
    campus.assemble_train_set: 1,
    campus.train: 1,
}
# A run's process must not import a `flows` package from its working directory.
_ENVIRONMENT = {"PYTHONSAFEPATH": "1", "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS)}


def create_deployments(settings: Settings, pool: str | None = None) -> list[RunnerDeployment]:
    crons = {"weekly": settings.schedule.cron, "training": settings.schedule.training_cron}
    runner_deployments = []
    for flow, limit in _CONCURRENCY_LIMITS.items():
        cron = crons.get(flow.name)
        try:
            schedules: list[Any] = [Cron(cron, timezone=settings.schedule.timezone)] if cron else []
        except ValueError:
            raise UsageError(
                f"{cron!r} is not a cron schedule; 0 2 * * 0 is Sunday at 2:00"
            ) from None
        runner_deployments.append(
            RunnerDeployment.from_flow(
                flow,
                NAME,
                schedules=schedules,
                concurrency_limit=limit,
                work_pool_name=pool,
                job_variables={"env": _ENVIRONMENT} if pool else None,
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
        )
    return runner_deployments


def add_watchdog() -> None:
    """Register an automation that marks a killed flow run Crashed; it would stay Running."""
    flows = (*_CONCURRENCY_LIMITS, lectures.clean_lectures, lectures.detect_lecture)
    names = [flow.name for flow in flows]
    trigger = EventTrigger(
        after={"prefect.flow-run.heartbeat"},
        expect={"prefect.flow-run.*"},
        match=ResourceSpecification({"prefect.resource.id": ["prefect.flow-run.*"]}),
        match_related=ResourceSpecification(
            {"prefect.resource.role": "flow", "prefect.resource.name": names}
        ),
        for_each={"prefect.resource.id"},
        posture=Posture.Proactive,
        threshold=1,
        within=timedelta(seconds=4 * HEARTBEAT_SECONDS),
    )
    crash = ChangeFlowRunState(
        name=None, force=False, state=StateType.CRASHED, message="Its process stopped answering."
    )
    with get_client(sync_client=True) as client:
        existing = client.read_automations_by_name(_WATCHDOG_NAME)
    for (
        automation
    ) in existing:  # an earlier release watched fewer flows; custom actions are preserved
        Automation.model_validate(automation.model_dump() | {"trigger": trigger}).update()
    if not existing:
        Automation(name=_WATCHDOG_NAME, trigger=trigger, actions=[crash]).create()


def run_deployments(runner_deployments: list[RunnerDeployment], scheduler: str) -> None:
    """Serve `runner_deployments` until interrupted, one process a run, sharing `scheduler`."""
    os.environ.update(_ENVIRONMENT, UNHEM_CLUSTER__SCHEDULER=scheduler)
    os.environ["PREFECT_API_URL"] = cast(str, get_current_settings().api.url)
    sys.path[:] = [directory for directory in sys.path if directory]
    with (
        tempfile.TemporaryDirectory() as empty_directory,
        chdir(empty_directory),
        _use_temporary_directory(empty_directory),
    ):
        # Schedules stay active during downtime, so that a missed run starts after a restart.
        serve(
            *runner_deployments,
            pause_on_shutdown=False,
            print_starting_message=False,
            limit=sum(_CONCURRENCY_LIMITS.values()),
        )


@contextmanager
def _use_temporary_directory(directory: str) -> Iterator[None]:
    """Use `directory` for temporary files: only its creator can write to /tmp/runner_storage."""
    previous_directory = tempfile.tempdir
    tempfile.tempdir = directory
    try:
        yield
    finally:
        tempfile.tempdir = previous_directory


def deploy_to_pool(settings: Settings, pool: str) -> None:
    with get_client(sync_client=True) as client:
        template = ProcessWorker.get_default_base_job_template()
        with suppress(ObjectAlreadyExists):
            client.create_work_pool(
                WorkPoolCreate(name=pool, type="process", base_job_template=template)
            )
    for deployment in create_deployments(settings, pool):
        deployment.apply()
    add_watchdog()
