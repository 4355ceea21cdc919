"""The request to process a lecture, and its result."""

import datetime
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from fpcore.core.cut_list import CutList
from fpcore.core.errors import Diagnostic
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import Span
from fpcore.store.lectures import FilePaths, format_title, get_owner_key


@dataclass(frozen=True)
class LectureJob:
    files: tuple[FilePaths, ...]  # the main file first: it is analyzed, and cuts use its times
    output_directory: str
    options: ProcessingOptions = field(default_factory=ProcessingOptions)
    course: str | None = None
    date: datetime.date | None = None
    render: bool = True  # False writes only the cut lists

    @property
    def main(self) -> FilePaths:
        return self.files[0]

    @property
    def source(self) -> str:
        return self.main.source

    @property
    def sources(self) -> list[str]:
        return [file.source for file in self.files]

    @property
    def owner_key(self) -> tuple[str, str]:
        return get_owner_key(self.course, self.options.lecturer)

    @property
    def title(self) -> str:
        return format_title(self.course, self.options.lecturer, self.main)

    def has_any_source(self, sources: Container[str]) -> bool:
        return any(source in sources for source in self.sources)

    def split(self) -> list[LectureJob]:
        """Return a job for each file."""
        return [replace(self, files=(file,)) for file in self.files]

    def merge(self, others: Sequence[LectureJob]) -> LectureJob:
        """Return this job with the files of `others` as its views."""
        views = sorted((file for job in others for file in job.files), key=lambda f: f.source)
        hold = any(job.options.hold for job in others) or self.options.hold
        return replace(
            self,
            files=(*self.files, *views),
            date=next((job.date for job in (self, *others) if job.date), None),
            options=replace(self.options, hold=hold),
        )


@dataclass(frozen=True)
class LectureGroup:
    """A job that the batch planner has accepted."""

    job: LectureJob
    is_grouped: bool = False  # its files need no further comparison with their neighbours
    warnings: tuple[Diagnostic, ...] = ()  # about the neighbouring files


@dataclass(frozen=True)
class RejectedJob:
    job: LectureJob
    error: Diagnostic
    is_transient: bool = False  # the storage was unavailable


type PlannedJob = LectureGroup | RejectedJob


@dataclass(frozen=True)
class Outcome:
    """The result for one recording."""

    source: str
    cuts: CutList | None = None
    output: str | None = None
    seconds_saved: float = 0.0
    cached: bool = False  # nothing had to be computed
    diagnostics: tuple[Diagnostic, ...] = ()
    failure: Diagnostic | None = None
    held: bool = False  # its outputs wait for approval
    recording: str | None = None  # its fingerprint
    duration: float | None = None
    writing: tuple[Span, ...] = ()  # that the gate detected
    outputs: tuple[str, ...] = ()  # the cleaned file of every view, and their exports
    view_outcomes: tuple[Outcome, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(diagnostic.message for diagnostic in self.diagnostics)

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(diagnostic for diagnostic in self.diagnostics if diagnostic.is_warning)

    @property
    def error(self) -> str | None:
        return self.failure.message if self.failure else None

    @property
    def views(self) -> tuple[str, ...]:
        return tuple(view.source for view in self.view_outcomes)

    @property
    def writing_share(self) -> float | None:
        """The fraction of the scanned video that has handwriting."""
        if self.cuts is None or self.cuts.writing is None or not self.cuts.watched:
            return None
        return self.cuts.writing / self.cuts.watched


def describe_hold(has_older_output: bool) -> Diagnostic:
    cause = "an older version is published, and the new one is held" if has_older_output else "held"
    return Diagnostic("held", cause, "approve it in `unhem review`", is_warning=False)
