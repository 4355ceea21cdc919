"""The execution context of a stage: the store, and an executor for its chunks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from queue import SimpleQueue

import pyarrow as pa
from threadpoolctl import threadpool_limits

from fpcore.core.options import get_default_worker_count
from fpcore.execution import progress
from fpcore.execution.parallel import create_priority_executors
from fpcore.filesystem import files
from fpcore.media.container import trim_heap
from fpcore.media.container_pool import close_idle_containers
from fpcore.media.recording import Recording
from fpcore.store.layout import Store
from fpcore.store.parquet import is_valid_parquet, write_table


@dataclass(frozen=True)
class StageResult[T]:
    value: T
    cached: bool  # nothing had to be computed


@dataclass(frozen=True)
class ExecutionContext:
    store: Store
    executor: Executor
    low_priority_executor: Executor  # the same workers; calls queued on `executor` run first

    def with_low_priority(self) -> ExecutionContext:
        """Return a context for slow video calls, which must not delay other lectures."""
        return replace(self, executor=self.low_priority_executor)

    def map_chunks[T](self, source: str, step: str, calls: Sequence[Callable[[], T]]) -> list[T]:
        """Return the results of `calls` in order. The first error cancels the pending ones."""
        if not calls:
            return []
        futures = [self.executor.submit(call) for call in calls]
        # Unlike `as_completed`, this also wakes for a future that its pool cancels on Ctrl-C.
        completed = SimpleQueue[Future[T]]()
        try:
            for future in futures:
                future.add_done_callback(completed.put)
            for completed_count in range(len(futures)):
                progress.report_progress(source, step, completed_count, len(futures))
                completed.get().result()
            progress.report_progress(source, step, len(futures), len(futures))
        finally:
            for future in futures:
                future.cancel()
        if len(calls) > 1:  # the next stage allocates blocks of other sizes
            trim_heap()
        return [future.result() for future in futures]

    def compute_missing(
        self, recording: Recording, step: str, producers: Mapping[str, Callable[[], pa.Table]]
    ) -> bool:
        """Write the missing cache files in `producers`, by URL. Return whether all were cached."""
        validity = files.map_urls(is_valid_parquet, list(producers))
        calls = [
            partial(_compute_and_write, url, producers[url], recording)
            for url, is_valid in zip(producers, validity, strict=True)
            if not is_valid
        ]
        self.map_chunks(recording.url, step, calls)
        return not calls


def _compute_and_write(url: str, compute: Callable[[], pa.Table], recording: Recording) -> None:
    table = compute()
    recording.check_unchanged()
    write_table(url, table)


@contextmanager
def create_local_context(store: Store, workers: int | None = None) -> Iterator[ExecutionContext]:
    """Yield a context that runs chunks on `workers` threads, with one BLAS thread each."""
    pool = ThreadPoolExecutor(workers or get_default_worker_count())
    try:
        with threadpool_limits(1):
            yield ExecutionContext(store, *create_priority_executors(pool, 2))
    finally:
        pool.shutdown(cancel_futures=True)
        close_idle_containers()  # Windows wouldn't let the caller move a recording that is open
