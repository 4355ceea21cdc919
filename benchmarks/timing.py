"""Wall time and memory of subprocesses, and Markdown tables for the results."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

UNHEM = Path(sys.executable).with_name("unhem")
_POLL_INTERVAL_SECONDS = 0.01
_POLLS_PER_MEMORY_SAMPLE = 25
_FIRST_MEMORY_SAMPLE_POLL = 10


@dataclass(frozen=True)
class Measurement:
    seconds: float
    memory_mib: list[float]  # RSS of the largest process in MiB, sampled four times a second

    @property
    def peak_mib(self) -> float:
        return max(self.memory_mib)


def measure_command(*command: object) -> Measurement:
    """Run `command` and return its wall time and memory use. Exit with its log if it fails."""
    memory_mib = [0.0]
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        poll_count = 0
        while process.poll() is None:
            if poll_count % _POLLS_PER_MEMORY_SAMPLE == _FIRST_MEMORY_SAMPLE_POLL:
                with suppress(psutil.Error):
                    processes = [process, *process.children(recursive=True)]
                    memory_mib.append(max(each.memory_info().rss for each in processes) / 2**20)
            time.sleep(_POLL_INTERVAL_SECONDS)
            poll_count += 1
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise SystemExit(f"{command} failed:\n{log.read().decode()[-2000:]}")
    return Measurement(seconds, memory_mib)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


@contextmanager
def start_prefect_server() -> Iterator[None]:
    """Run a temporary Prefect server, and set the environment so that subprocesses use it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    api_url = f"http://127.0.0.1:{port}/api"
    with tempfile.TemporaryDirectory() as home:
        variables = {"PREFECT_HOME": home, "PREFECT_API_URL": api_url}
        os.environ.update(variables)
        command = [sys.executable, "-m", "tasks.runtime.server", str(port), "127.0.0.1"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as server:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    httpx.get(f"{api_url}/health")
                    break
                time.sleep(0.2)
            yield
        for name in variables:
            del os.environ[name]
