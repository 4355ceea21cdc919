"""The Prefect server and the Dask cluster for flows: external ones, or local ones on loopback."""

import logging
import os
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

import dask.config
import httpx
import platformdirs
from distributed import LocalCluster
from filelock import FileLock
from prefect import get_client, tags
from prefect.client.schemas.filters import FlowRunFilter
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings
from prefect.states import Cancelled

from fpcore.config.settings import ClusterSettings, ServerSettings
from fpcore.core.errors import UsageError
from fpcore.store.layout import Store
from tasks.cluster import Backend, connect_backend

# Called with the UI address of a long flow run.
run_listener: ContextVar[Callable[[str], None] | None] = ContextVar("run_listener", default=None)
_has_ui = ContextVar("has_ui", default=True)
_START_TIMEOUT_SECONDS = 180
_STOP_TIMEOUT_SECONDS = 15
_PROCESS_TAG = f"unhem-{uuid.uuid4().hex[:8]}"  # marks this process's flow runs
# With Dask's default trim threshold, every array is mapped and unmapped. infra/Dockerfile
# raises it too.
_DASK_CONFIG = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.worker.preload": ["tasks.worker"],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.tick.interval": "500ms",
}


@contextmanager
def start_services(
    store: Store, cluster: ClusterSettings, server: ServerSettings | None = None
) -> Iterator[Backend]:
    """Start or connect to a Prefect server and a Dask cluster, and yield their backend.

    With `server`, a newly started server listens at that address and serves the UI.
    """
    with ExitStack() as stack:
        api = get_current_settings().api.url
        server_process = None
        if api is None:
            home = Path(os.environ.get("PREFECT_HOME") or platformdirs.user_data_path("unhem"))
            home.mkdir(parents=True, exist_ok=True)
            # Two servers that create the database at once both fail. The lock ends on exit.
            lock = stack.enter_context(FileLock(home / "starting.lock"))
            api, server_process = stack.enter_context(_start_server(home, server))
            stack.enter_context(temporary_settings({PREFECT_API_URL: api}))
            stack.callback(_has_ui.reset, _has_ui.set(server is not None))
        elif not _is_server_healthy():
            raise UsageError(
                f"no Prefect server answers at {get_api_url()}; "
                "start it, or unset PREFECT_API_URL to get a local one"
            )
        backend = stack.enter_context(open_cluster_backend(store, cluster))
        if server_process:
            _wait_for_server(server_process, home)
            lock.release()
        # At interpreter exit, the last logs and task states would be sent to a stopped server.
        stack.callback(APILogWorker.drain_all, _STOP_TIMEOUT_SECONDS)
        stack.callback(EventsWorker.drain_all, _STOP_TIMEOUT_SECONDS)
        stack.enter_context(tags(_PROCESS_TAG))
        yield backend


def cancel_runs() -> None:
    """Cancel this process's flow runs before it exits; otherwise they would stay Running."""
    unfinished = FlowRunFilter.model_validate(
        {"tags": {"all_": [_PROCESS_TAG]}, "state": {"type": {"any_": ["PENDING", "RUNNING"]}}}
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=unfinished):
            client.set_flow_run_state(run.id, Cancelled(message="Stopped with Ctrl-C."), force=True)


@contextmanager
def open_cluster_backend(store: Store, cluster: ClusterSettings) -> Iterator[Backend]:
    with ExitStack() as stack:
        address = (
            cluster.scheduler
            or stack.enter_context(_start_cluster(cluster.workers)).scheduler_address
        )
        yield stack.enter_context(connect_backend(store, address))


def _start_cluster(workers: int) -> LocalCluster:
    with dask.config.set(_DASK_CONFIG):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )


@contextmanager
def _start_server(
    home: Path, server_settings: ServerSettings | None
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    host, port = (
        (server_settings.host, server_settings.port) if server_settings else ("127.0.0.1", 0)
    )
    if host not in ("127.0.0.1", "localhost") and not get_current_settings().server.api.auth_string:
        raise UsageError(
            f"to listen on {host}, set PREFECT_SERVER_API_AUTH_STRING and PREFECT_API_AUTH_STRING "
            "to the same user:password"
        )
    try:
        with socket.create_server((host, port)) as listener:
            port = listener.getsockname()[1]
    except OSError:
        raise UsageError(
            f"{host}:{port} is in use or not this machine's; change [server]"
        ) from None
    api = f"http://{host.replace('0.0.0.0', '127.0.0.1')}:{port}/api"
    with (home / "server.log").open("wb") as log:
        process = subprocess.Popen(
            # -P keeps a user's `flows` directory off sys.path.
            [sys.executable, "-P", "-m", "tasks.runtime.server", str(port), host],
            env=os.environ
            | {
                "PREFECT_HOME": str(home),
                "PREFECT_API_URL": api,
                "PREFECT_SERVER_UI_ENABLED": str(server_settings is not None),
                "PREFECT_SERVER_UI_API_URL": "/api",
                "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
                # By default any web page that the operator opens could start runs.
                "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": api.removesuffix("/api"),
                # A server that lasts for one run mustn't start another server's schedules.
                "PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED": str(server_settings is not None),
            },
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            # Ctrl-C must first let the flow record that it was stopped. The second is for Windows.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    try:
        yield api, process
    finally:
        try:
            process.communicate(timeout=_STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def get_api_url() -> str | None:
    """Return the Prefect API URL without credentials."""
    api = get_current_settings().api.url
    return api and str(httpx.URL(api).copy_with(userinfo=b""))


def get_run_url(run: object) -> str | None:
    """Return the UI address of the flow run id `run`, or None if the server has no UI."""
    ui = get_current_settings().ui_url if _has_ui.get() else None
    return ui and f"{str(httpx.URL(ui).copy_with(userinfo=b'')).rstrip('/')}/runs/flow-run/{run}"


def _is_server_healthy() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None


def _wait_for_server(process: subprocess.Popen[bytes], home: Path) -> None:
    deadline = time.monotonic() + _START_TIMEOUT_SECONDS
    while not _is_server_healthy():
        if process.poll() is not None or time.monotonic() > deadline:
            raise UsageError(f"the local Prefect server didn't start; see {home / 'server.log'}")
        time.sleep(0.1)
