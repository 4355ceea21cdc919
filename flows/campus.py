"""The deployed flows. Each reloads the settings, so no parameter holds a secret."""

import datetime
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from prefect import flow, get_run_logger
from prefect.runtime import flow_run

from flows.lectures import run_lecture_flow
from flows.train import train_model
from fpcore.config.settings import Settings, load_settings
from fpcore.core.errors import UsageError
from fpcore.core.options import DEFAULT_MODEL, DetectorType, OnsetUnit, TrainingConfig
from fpcore.filesystem import files, platform_paths
from fpcore.model_training import pipeline
from fpcore.model_training.adaptation import adapt_model
from fpcore.model_training.sources import (
    discover_labelled_recordings,
    list_reviewed_sources,
    parse_vocabulary,
)
from fpcore.models.registry import check_new_name
from fpcore.reporting import batch_report
from fpcore.scheduling.batch_planner import BatchRequest
from fpcore.scheduling.discovery import discover_recordings
from fpcore.store.format import open_store
from fpcore.store.layout import Store
from fpcore.store.lectures import list_lectures
from tasks.batch import BACKFILL_PRIORITY, dry_run_batch, run_batch
from tasks.cluster import Backend
from tasks.hooks import notify_on_abort
from tasks.reports import WORD_BREAK, report_model
from tasks.runtime.services import open_cluster_backend
from tasks.stages import PrefectRunner

_deployed_flow = partial(flow, on_failure=[notify_on_abort], on_crashed=[notify_on_abort])


@contextmanager
def _connect_backend(settings: Settings, priority: int = 0) -> Iterator[Backend]:
    with open_cluster_backend(open_store(settings.store), settings.cluster) as backend:
        yield replace(backend, priority=priority)


def _resolve_path(roots: Sequence[str], path: str) -> list[str]:
    """Return the URLs of `path` below `roots`, so that a parameter can name nothing else."""
    path = platform_paths.to_forward_slashes(
        path.replace(WORD_BREAK, "")
    )  # as copied from a report
    if ".." in path.split("/"):
        raise UsageError("a path can't hold '..'")
    if any(f"{path.rstrip('/')}/".startswith(f"{root}/") for root in roots):
        return [path.rstrip("/")]
    urls = (f"{root}/{path.strip('/')}".rstrip("/") for root in roots)
    if not (existing_urls := [url for url in urls if files.exists(url)]):
        raise UsageError(f"none of the directories that the settings name holds {path!r}")
    return existing_urls


def _get_weekly_name() -> str:
    """Return the scheduled week, also for a run that starts late."""
    timezone = "UTC"
    with suppress(UsageError):  # the run itself reports the error
        timezone = load_settings().schedule.timezone
    start_time = flow_run.scheduled_start_time.astimezone(batch_report.get_timezone(timezone))
    return f"week of {start_time:%Y-%m-%d}"


@_deployed_flow(name="weekly", flow_run_name=_get_weekly_name)
def weekly() -> dict[str, int]:
    """Clean the recordings that are new or changed."""
    settings = load_settings()
    with _connect_backend(settings) as backend:
        request = BatchRequest(since=settings.schedule.since, weekly=True)
        return run_batch(settings, request, backend, "weekly", run_lecture_flow)


def _get_backfill_name() -> str:
    parameters = flow_run.parameters
    kind = "dry run" if parameters.get("dry_run") else "backfill"
    return batch_report.format_run_name(
        kind, parameters.get("prefix", ""), parameters.get("since"), parameters.get("until")
    )


@_deployed_flow(name="backfill", flow_run_name=_get_backfill_name)
def backfill(
    prefix: str = "",
    since: datetime.date | None = None,
    until: datetime.date | None = None,
    dry_run: bool = False,
) -> dict[str, int]:
    """Clean an archive's directory within a range of dates, behind every other run."""
    settings = load_settings()
    request = BatchRequest(_resolve_path(settings.sources, prefix), since, until)
    if dry_run:
        return dry_run_batch(settings, request, open_store(settings.store))
    with _connect_backend(settings, BACKFILL_PRIORITY) as backend:
        return run_batch(settings, request, backend, "backfill", run_lecture_flow)


@_deployed_flow(name="lecture", flow_run_name="{path}")
def lecture(path: str) -> dict[str, int]:
    """Clean the recording at `path` below a source."""
    settings = load_settings()
    request = BatchRequest(_resolve_path(settings.sources, path), recheck=True)
    with _connect_backend(settings) as backend:
        return run_batch(settings, request, backend, "lecture", run_lecture_flow)


@_deployed_flow(name="training", flow_run_name="training {lecturer}")
def training(lecturer: str = "") -> None:
    """Adapt the model to the review decisions of `lecturer`, or of every lecturer if empty."""
    with _connect_backend(load_settings()) as backend:
        stored_lectures = list_lectures(Store(backend.store))
        lecturers = {each.owner_key[1]: each.lecturer for each in stored_lectures if each.lecturer}
        run = PrefectRunner(backend.create_context())
        failures = []
        for name in [lecturer] if lecturer else sorted(lecturers.values()):
            try:
                get_run_logger().info("%s", run(adapt_model, name, DEFAULT_MODEL))
            except Exception as error:  # one lecturer's failure doesn't stop the others
                failures.append(error)
        if failures:
            raise failures[0]


def _resolve_training_path(path: str, settings: Settings) -> list[str]:
    return _resolve_path([*settings.labelled, *settings.sources], path)


def _find_labelled_urls(path: str, config: TrainingConfig, settings: Settings) -> list[str]:
    reviewed = list_reviewed_sources(open_store(settings.store))
    urls, warning = discover_labelled_recordings(
        _resolve_training_path(path, settings), config.group_by, reviewed
    )
    if warning:
        get_run_logger().info("%s", warning)
    return list(urls)


@_deployed_flow(name="ingest", flow_run_name="ingest {path}")
def ingest(path: str = "") -> int:
    """Probe and fingerprint the recordings at a path below a labelled directory or a source."""
    settings = load_settings()
    skipped = [open_store(settings.store).url, *filter(None, [settings.output])]
    urls = list(discover_recordings(_resolve_training_path(path, settings), skip=skipped))
    with _connect_backend(settings, BACKFILL_PRIORITY) as backend:
        recordings = pipeline.ingest_all(urls, PrefectRunner(backend.create_context()))
    get_run_logger().info("Ingested %d recordings.", len(recordings))
    return len(recordings)


@_deployed_flow(name="assemble-train-set", flow_run_name="assemble {path}")
def assemble_train_set(
    path: str = "",
    detector: DetectorType = DetectorType.NEURAL,
    unit: OnsetUnit = TrainingConfig.unit,
    group_by: str = "",
    language: str = "",
    fillers: list[str] | None = None,
) -> int:
    """Store the features and labels that `train` needs, and count the labelled fillers."""
    settings = load_settings()
    config = TrainingConfig(
        TrainingConfig.name,
        detector,
        unit,
        group_by or None,
        parse_vocabulary(language or None, fillers),
    )
    urls = _find_labelled_urls(path, config, settings)
    with _connect_backend(settings, BACKFILL_PRIORITY) as backend:
        run = PrefectRunner(backend.create_context())
        members = pipeline.assemble_train_set(pipeline.ingest_all(urls, run), config, run).members
    filler_count = sum(member.filler_count for member in members)
    get_run_logger().info("%d recordings hold %d labelled fillers.", len(members), filler_count)
    return filler_count


@_deployed_flow(name="train", flow_run_name="{name}")
def train(
    name: str,
    path: str = "",
    detector: DetectorType = DetectorType.NEURAL,
    unit: OnsetUnit = TrainingConfig.unit,
    group_by: str = "",
    language: str = "",
    fillers: list[str] | None = None,
) -> str:
    """Train a model on the labelled or reviewed recordings at a path, as `unhem train` does."""
    settings = load_settings()
    check_new_name(name)
    config = TrainingConfig(
        name, detector, unit, group_by or None, parse_vocabulary(language or None, fillers)
    )
    urls = _find_labelled_urls(path, config, settings)
    with _connect_backend(settings, BACKFILL_PRIORITY) as backend:
        card = train_model.fn(urls, config, backend)
    report_model(name, card)
    return name
