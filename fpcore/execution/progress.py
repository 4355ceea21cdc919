"""Progress reporting from the stages to the callback of the current context."""

from collections.abc import Callable
from contextvars import ContextVar

ProgressCallback = Callable[[str, str, int, int], None]  # takes the arguments of `report_progress`
progress_callback: ContextVar[ProgressCallback | None] = ContextVar(
    "progress_callback", default=None
)


def report_progress(source: str, step: str, completed_count: int, total_count: int) -> None:
    """Report that `step` has processed `completed_count` of `total_count` chunks of `source`."""
    if callback := progress_callback.get():
        callback(source, step, completed_count, total_count)
