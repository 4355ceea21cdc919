"""Renders lectures in the background, one at a time."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from fpcore import pipeline
from fpcore.core.errors import Diagnostic, describe_error
from fpcore.execution import progress
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.review import Review
from fpcore.scheduling.stored_groups import restore_group
from unhem.review.access import Principal
from unhem.review.messages import format_for_web

_render_executor = ThreadPoolExecutor(1)


@dataclass
class RenderStatus:
    step: str = "waiting"
    fraction: float | None = None  # of that step
    source_bytes: int = 0  # of the file that is being processed
    finished: bool = False
    error: Diagnostic | None = None
    diagnostics: tuple[Diagnostic, ...] = ()

    def to_response(self, visitor: Principal) -> dict[str, Any]:
        return {
            "step": self.step,
            "share": self._estimate_written_fraction() if self.step == "writing" else self.fraction,
            "finished": self.finished,
            "error": self.error and sanitize_text(format_for_web(self.error, visitor)),
            "notes": [sanitize_text(format_for_web(each, visitor)) for each in self.diagnostics],
        }

    def _estimate_written_fraction(self) -> float | None:
        """Use the file's size, which grows to about the source's, since writing is one call."""
        with suppress(OSError, ValueError, ZeroDivisionError):
            sizes = (
                path.stat().st_size for path in list(files.active_temporary_paths) if path.exists()
            )
            return min(1.0, max(sizes) / self.source_bytes)
        return None


def start_rendering(approved: Review, context: ExecutionContext) -> RenderStatus:
    status = RenderStatus()
    _render_executor.submit(_render_lecture, approved, status, context)
    return status


def _render_lecture(approved: Review, status: RenderStatus, context: ExecutionContext) -> None:
    def update_progress(source: str, step: str, done_count: int, total_count: int) -> None:
        if not done_count and (stat := files.stat(source)):
            status.source_bytes = stat.size
        status.step = step
        status.fraction = done_count / total_count if total_count > 1 else None

    status.step = "starting"
    progress.progress_callback.set(update_progress)
    try:
        outcome = pipeline.process_locally(restore_group(approved.lecture), context)
        status.error, status.diagnostics = outcome.failure, outcome.diagnostics
        if outcome.held:
            cause = "its cuts or its files changed meanwhile"
            status.error = Diagnostic("review_changed", cause, "reload, and approve it again")
    except Exception as error:
        status.error = describe_error(error, approved.lecture.main.name)
    finally:
        status.finished = True
