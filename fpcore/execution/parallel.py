"""Thread utilities: a bounded parallel map, and executors that share a pool by priority."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from itertools import count
from queue import PriorityQueue
from typing import Any, NamedTuple


def parallel_map[T, R](
    function: Callable[[T], R], items: Iterable[T], max_concurrency: int
) -> Iterator[R]:
    """Yield `function(item)` for `items` in order, running up to `max_concurrency` calls at a time.

    Each call runs in a copy of the caller's context variables.
    """
    pool = ThreadPoolExecutor(max_concurrency)
    context = copy_context()
    futures: deque[Future[R]] = deque()
    running: set[Future[R]] = set()
    try:
        for item in items:
            if len(running) >= max_concurrency:
                running = wait(running, return_when=FIRST_COMPLETED).not_done
            futures.append(pool.submit(context.copy().run, function, item))
            running.add(futures[-1])
            while futures and futures[0].done():
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


class _QueuedCall(NamedTuple):
    priority: int
    sequence_number: int  # unique within a priority, so comparison never reaches `future`
    future: Future[Any]
    function: Callable[[], Any]


def create_priority_executors(pool: Executor, priority_count: int) -> list[Executor]:
    """Return `priority_count` executors that share `pool`, from the highest priority down."""
    queue = PriorityQueue[_QueuedCall]()
    return [_PriorityExecutor(pool, queue, priority) for priority in range(priority_count)]


class _PriorityExecutor(Executor):
    """Submits calls to a shared thread pool with a fixed `priority`; 0 is the highest.

    `submit` enqueues the call and schedules one pool job, which runs the highest-priority call
    that is in the queue when the job starts.
    """

    def __init__(self, pool: Executor, queue: PriorityQueue[_QueuedCall], priority: int) -> None:
        self._pool = pool
        self._queue = queue
        self._priority = priority
        self._sequence_numbers = count()

    def submit[R](self, fn: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        future = Future[R]()
        function = partial(fn, *args, **kwargs)
        self._queue.put(_QueuedCall(self._priority, next(self._sequence_numbers), future, function))
        self._pool.submit(self._run_next_call).add_done_callback(self._propagate_cancellation)
        return future

    def _run_next_call(self) -> None:
        call = self._queue.get_nowait()
        if call.future.set_running_or_notify_cancel():
            try:
                call.future.set_result(call.function())
            except BaseException as error:
                call.future.set_exception(error)

    def _propagate_cancellation(self, pool_job: Future[None]) -> None:
        if pool_job.cancelled():
            self._queue.get_nowait().future.cancel()
