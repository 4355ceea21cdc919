"""Execution of a task's chunks as plain futures on a Dask cluster, shared by its address."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock
from typing import Any

from dask.base import annotate
from distributed import Client
from distributed.cfexecutor import ClientExecutor

from fpcore.core.errors import UsageError
from fpcore.execution.context import ExecutionContext
from fpcore.store.layout import Store

_clients: dict[str, Client] = {}
_clients_lock = Lock()


@dataclass(frozen=True)
class Backend:
    """A store and a Dask scheduler, as flow parameters."""

    store: str
    scheduler: str
    priority: int = 0  # an idle worker runs the chunk with the highest priority

    @property
    def client(self) -> Client:
        with _clients_lock:
            if self.scheduler not in _clients:
                _clients[self.scheduler] = Client(self.scheduler, set_as_default=False, timeout=30)
            return _clients[self.scheduler]

    @property
    def thread_count(self) -> int:
        return sum(self.client.nthreads().values())

    def create_context(self) -> ExecutionContext:
        executors = (_PriorityExecutor(self.client, self.priority - offset) for offset in range(2))
        return ExecutionContext(Store(self.store), *executors)


class _PriorityExecutor(ClientExecutor):
    def __init__(self, client: Client, priority: int) -> None:
        super().__init__(client, pure=False)  # type: ignore[no-untyped-call]
        self._priority = priority

    def submit(self, fn: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        with annotate(priority=self._priority):
            return super().submit(fn, *args, **kwargs)  # type: ignore[no-untyped-call]


@contextmanager
def connect_backend(store: Store, scheduler: str) -> Iterator[Backend]:
    """Yield a backend for `scheduler`, and disconnect before a local cluster is closed."""
    backend = Backend(store.url, scheduler)
    try:
        client = backend.client
    except OSError, ValueError:
        raise UsageError(f"no Dask scheduler answers at {scheduler}; start it first") from None
    try:
        yield backend
    finally:
        _clients.pop(scheduler, None)
        client.close()
