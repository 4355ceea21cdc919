"""A Prefect task for each stage. The store is the cache, so Prefect's own is off."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, cast

from distributed import KilledWorker
from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.states import Completed

from fpcore.execution.context import StageResult
from fpcore.execution.runner import StageRunner
from fpcore.filesystem import files

RETRY_DELAYS_SECONDS = (1, 5, 30)


class PrefectRunner(StageRunner):
    """Runs each stage as a task of the current flow."""

    def submit[T](self, stage: partial[StageResult[T]]) -> Callable[[], StageResult[T]]:
        # Prefect walks through a task's arguments, but not into a partial.
        future = _create_task(stage.func.__name__).submit(partial(stage, self.context))
        return cast(Callable[[], StageResult[T]], future.result)


@cache
def _create_task(name: str) -> Task[[Callable[[], StageResult[Any]]], Any]:
    return Task(
        _run_stage,
        name=name.replace("_", "-"),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_SECONDS),
        retry_delay_seconds=list(RETRY_DELAYS_SECONDS),
        retry_condition_fn=_should_retry,
    )


def _run_stage(stage: Callable[[], StageResult[Any]]) -> Any:
    """Run `stage`, in the state Cached on a store hit. A future's `result()` unwraps that state."""
    done = stage()
    return Completed(name="Cached", data=done) if done.cached else done


def _should_retry(task: object, run: object, state: State[Any]) -> bool:
    error = cast(BaseException, state.data)
    return files.is_transient_error(error) and not isinstance(error, KilledWorker)
