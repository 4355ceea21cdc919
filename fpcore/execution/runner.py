"""Runs stages. The flows have a runner that makes each a Prefect task."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import cast

from fpcore.execution.context import ExecutionContext, StageResult


@dataclass
class StageRunner(ABC):
    """Runs the stages of one lecture or train set. A stage's last parameter is the context."""

    context: ExecutionContext
    cached: bool = True  # no stage so far had to compute anything

    @abstractmethod
    def submit[T](self, stage: partial[StageResult[T]]) -> Callable[[], StageResult[T]]:
        """Start `stage`, and return a function that waits for its result."""

    def start[T, *Arguments](
        self,
        stage: Callable[[*Arguments, ExecutionContext], StageResult[T]],
        *arguments: *Arguments,
    ) -> Callable[[], T]:
        """Start `stage`, and return a function that waits for its value."""
        wait_for_result = self.submit(
            partial(cast(Callable[..., StageResult[T]], stage), *arguments)
        )

        def wait_for_value() -> T:
            result = wait_for_result()
            self.cached &= result.cached
            return result.value

        return wait_for_value

    def __call__[T, *Arguments](
        self,
        stage: Callable[[*Arguments, ExecutionContext], StageResult[T]],
        *arguments: *Arguments,
    ) -> T:
        return self.start(stage, *arguments)()


class LocalRunner(StageRunner):
    """Runs each stage on a thread, without a server."""

    def submit[T](self, stage: partial[StageResult[T]]) -> Callable[[], StageResult[T]]:
        executor = ThreadPoolExecutor(1)
        future = executor.submit(copy_context().run, stage, self.context)
        executor.shutdown(wait=False)
        return future.result
