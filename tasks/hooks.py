"""A flow run's warnings, and the notification that it has aborted."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from prefect import Flow, State, get_client
from prefect.client.schemas import FlowRun
from prefect.logging.loggers import flow_run_logger, get_run_logger

from fpcore.config.settings import load_operator_urls
from fpcore.core.errors import UnhemError
from fpcore.formats.text import sanitize_text
from fpcore.notifications.messages import notify_run_aborted
from tasks.runtime.services import get_run_url

warning_listener = ContextVar[Callable[[str], None] | None]("warning_listener", default=None)


class LecturesFailedError(Exception):
    """Ends a batch as Failed, after its other lectures are done and the operator is notified."""


def _remove_traceback(record: logging.LogRecord) -> bool:
    """Keep the traceback only of an unexpected error, since the others' messages are complete."""
    if record.exc_info and isinstance(record.exc_info[1], UnhemError | LecturesFailedError):
        record.exc_info = None
    return True


logging.getLogger("prefect.flow_runs").addFilter(_remove_traceback)


def log_warnings(warnings: Sequence[str]) -> None:
    for warning in warnings:
        get_run_logger().warning("%s", sanitize_text(warning))
        if listener := warning_listener.get():
            listener(warning)


def notify_on_abort(flow: Flow[..., Any], flow_run: FlowRun, state: State[Any]) -> None:
    """Notify the operator. This is a hook for a flow run that fails or crashes."""
    error = getattr(state.data, "result", state.data)  # Prefect may wrap it in a result record
    if isinstance(error, LecturesFailedError):
        return
    cause = str(error) if isinstance(error, UnhemError) else state.message or ""
    with suppress(OSError, ValueError, UnhemError):  # without settings there is no recipient
        if urls := load_operator_urls():
            run_name = f"{flow.name}: {_load_run_name(flow_run)}"
            for warning in notify_run_aborted(run_name, cause, get_run_url(flow_run.id), urls):
                flow_run_logger(flow_run, flow).warning("%s", warning)


def _load_run_name(run: FlowRun) -> str:
    """Return the present name. After a kill, the hook gets the run from before its naming."""
    with suppress(Exception), get_client(sync_client=True) as client:  # the server may be down
        return client.read_flow_run(run.id).name
    return run.name
