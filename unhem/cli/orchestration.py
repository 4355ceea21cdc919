"""Commands that go through Prefect and Dask."""

import os
import signal
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from typer import Argument, Option

from fpcore.core.errors import UsageError
from fpcore.core.options import CLEAN_OPTIONS
from fpcore.formats.text import sanitize_text
from unhem.cli import parameters as p
from unhem.cli.store import DryRun, Since, Until


@p.add_options(CLEAN_OPTIONS)
def run_orchestrated_batch(
    *,
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE",
            callback=p.expand_paths,
            description="Recordings, directories or s3:// prefixes; else the settings'.",
        ),
    ] = None,
    out: Annotated[
        str | None, Option("--out", "-o", metavar="DIR", description="Where the results go.")
    ] = None,
    overrides: dict[str, Any],
    exclude: p.Exclude = None,
    since: Since = None,
    until: Until = None,
    dry_run: DryRun = False,
    config: p.Config = None,
    store: p.StoreUrl = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> None:
    """Do what clean does, as a Prefect flow on Dask. With dates, backfill an archive.

    Starts a local server unless PREFECT_API_URL names one.
    """
    from fpcore.config.settings import load_settings
    from fpcore.config.store_location import CONFIG_VARIABLE
    from fpcore.execution.context import create_local_context
    from fpcore.filesystem.files import normalize_url
    from fpcore.notifications.messages import notify_holds
    from fpcore.reporting import batch_report
    from fpcore.scheduling.batch_planner import BatchRequest, group_lectures, plan_batch
    from fpcore.store.format import open_store
    from unhem.cli import display
    from unhem.cli.summary import Summary

    settings = load_settings(config)
    cluster = settings.cluster.model_copy(update=_omit_unset(workers=workers, scheduler=scheduler))
    settings = settings.model_copy(
        update=_omit_unset(output=out and normalize_url(out), cluster=cluster)
    )
    is_backfill = bool(since or until)
    request = BatchRequest(
        [normalize_url(source) for source in sources or ()],
        since and since.date(),
        until and until.date(),
        overrides,
        exclude or (),
        recheck=not (is_backfill or dry_run),
    )
    opened_store = open_store(store or settings.store)
    plan = plan_batch(
        settings, request, opened_store
    )  # also finds usage errors before a server starts
    if config:  # for the flow's hooks, which do not get its parameters
        os.environ[CONFIG_VARIABLE] = normalize_url(config)

    def print_warnings(*warnings: str) -> None:
        for warning in warnings:
            display.stderr_console.print(sanitize_text(f"warning: {warning}"))

    if dry_run or not plan.pending:
        if not dry_run:
            with create_local_context(opened_store) as context:
                plan = group_lectures(plan, context).value
            print_warnings(
                *notify_holds([each.source for each in plan.held], settings, opened_store)
            )
        display.stdout_console.print(plan.summary)
        display.print_table(batch_report.COLUMN_TITLES, batch_report.format_dry_run_rows(plan))
        print_warnings(*plan.warnings)
        return
    summary = Summary()
    with display.start_orchestration(opened_store, cluster) as backend:
        from flows.lectures import clean_lectures
        from tasks import batch, hooks

        batch.outcome_listener.set(summary.add_outcome)
        hooks.warning_listener.set(print_warnings)
        with suppress(hooks.LecturesFailedError):
            priority = batch.BACKFILL_PRIORITY if is_backfill else 0
            clean_lectures(settings, request, replace(backend, priority=priority))
    display.print_table(batch_report.COLUMN_TITLES, batch_report.format_skipped_rows(plan))
    if plan.finished:
        display.stdout_console.print(f"{len(plan.finished)} recordings were finished before.")
    summary.print_results()


def _omit_unset(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def serve_deployments(
    config: Annotated[
        str, Option(metavar="FILE", envvar="UNHEM_CONFIG", description="The settings.")
    ] = "unhem.toml",
    pool: Annotated[
        str | None,
        Option(metavar="NAME", description="Only register the deployments, with this work pool."),
    ] = None,
) -> None:
    """Run the weekly schedule, backfills and training, with the Prefect UI, until stopped."""
    from fpcore.config.settings import load_settings
    from fpcore.config.store_location import CONFIG_VARIABLE
    from fpcore.filesystem.files import normalize_url
    from fpcore.models.registry import find_model
    from fpcore.notifications.messages import check_recipients
    from fpcore.store.format import open_store
    from unhem.cli import display

    settings = load_settings(config)
    if not settings.sources or not settings.output:
        raise UsageError(f"{config} must set sources and output")
    check_recipients(settings)
    store = open_store(settings.store)
    for course in (None, *settings.courses):
        find_model(settings.get_options(course).model, store)
    os.environ.update({CONFIG_VARIABLE: normalize_url(config), "UNHEM_STORE": store.url})

    from deployments import definitions
    from tasks.runtime.services import get_api_url, start_services

    if pool:
        if not get_api_url():
            raise UsageError("set PREFECT_API_URL to the server that the pool is on")
        definitions.deploy_to_pool(settings, pool)
        display.stdout_console.print(
            f"Registered. Start `prefect worker start --pool {pool}` with UNHEM_CONFIG set."
        )
        return
    made = definitions.create_deployments(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        start_services(store, settings.cluster, settings.server) as backend,
    ):
        definitions.add_watchdog()
        display.stdout_console.print(
            f"Serving. The UI is at {(get_api_url() or '').removesuffix('/api')}"
        )
        definitions.run_deployments(made, backend.scheduler)
