from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from fpcore.execution.parallel import create_priority_executors


def block_worker(executor):
    """Occupy one worker of `executor` until the returned event is set."""
    started, release = Event(), Event()

    def wait_for_release():
        started.set()
        release.wait()

    executor.submit(wait_for_release)
    started.wait()
    return release


def test_high_priority_call_runs_before_queued_low_priority_calls():
    call_order = []
    with ThreadPoolExecutor(1) as pool:
        high_priority, low_priority = create_priority_executors(pool, 2)
        release = block_worker(low_priority)
        low_priority.submit(call_order.append, "video 1")
        low_priority.submit(call_order.append, "video 2")
        high_priority.submit(call_order.append, "audio")
        release.set()
    assert call_order == ["audio", "video 1", "video 2"]


def test_priority_executor_propagates_exception():
    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        create_priority_executors(pool, 1)[0].submit(divmod, 1, 0).result()


def test_pool_shutdown_cancels_queued_calls_of_every_priority():
    pool = ThreadPoolExecutor(1)
    executors = create_priority_executors(pool, 2)
    release = block_worker(executors[0])
    futures = [executor.submit(int) for executor in executors]
    pool.shutdown(wait=False, cancel_futures=True)
    release.set()
    assert all(future.cancelled() for future in futures)
