"""The reasons why files stay separate lectures although they recorded the same event."""

from dataclasses import dataclass, replace
from functools import cached_property

from fpcore.core.arrays import FloatArray
from fpcore.core.errors import UnhemError
from fpcore.execution.context import ExecutionContext
from fpcore.lectures.inheritance import inherit_options
from fpcore.lectures.jobs import LectureJob
from fpcore.lectures.lookup import StoredFile, find_file
from fpcore.lectures.status import refresh_status
from fpcore.media.recording import Recording
from fpcore.stages.packet_scan import scan_recording


@dataclass(frozen=True)
class GroupingConflict:
    message: str
    rejects: bool = False  # the file must not be cleaned alone either


@dataclass(frozen=True, eq=False)
class GroupCandidate:
    job: LectureJob  # of one file
    recording: Recording
    signature: FloatArray  # empty without audio
    is_requested: bool  # else its lecture must keep its options and its owner
    context: ExecutionContext

    @cached_property
    def stored(self) -> StoredFile | None:
        try:
            recording = scan_recording(self.recording, self.context).value
        except UnhemError:  # it is damaged, which its own run reports
            recording = self.recording
        return find_file(recording, self.context, self.job.main.cut_list)

    @property
    def effective_job(self) -> LectureJob:
        """The job with the options and the owner that the file is to have."""
        if self.stored is None:
            return self.job
        lecture = self.stored.lecture
        if not self.is_requested:
            return replace(self.job, options=lecture.options, course=lecture.course)
        options = replace(self.job.options, lecturer=self.job.options.lecturer or lecture.lecturer)
        return replace(self.job, options=options, course=self.job.course or lecture.course)


def find_conflict(first: GroupCandidate, second: GroupCandidate) -> GroupingConflict | None:
    """Return why the two cannot be one lecture. A file without an owner may join anybody's."""
    keys = zip(first.effective_job.owner_key, second.effective_job.owner_key, strict=True)
    if any(first_key and second_key and first_key != second_key for first_key, second_key in keys):
        return GroupingConflict(
            "it stays apart from a lecture of another lecturer or course that it fits"
        )
    for candidate, other in ((first, second), (second, first)):
        stored = candidate.stored
        if stored and not candidate.is_requested and _would_change(candidate, stored, other):
            is_held = bool(stored.lecture.options.hold)
            reason = "is held, and can't" if is_held else "can't"
            return GroupingConflict(
                f"it fits {candidate.job.main.name}, which {reason} be cleaned in this way without "
                "being named; name both to clean them in step",
                rejects=is_held,
            )
    return None


def _would_change(candidate: GroupCandidate, stored: StoredFile, other: GroupCandidate) -> bool:
    """Return whether joining `other` would publish the candidate, or change more than its cuts."""
    lecture, joining = stored.lecture, other.effective_job
    job = replace(candidate.job, options=joining.options, course=joining.course)
    job = inherit_options(job, [lecture])
    return (
        not stored.is_current
        or (job.owner_key, job.main.cut_list) != (lecture.owner_key, stored.file.cut_list)
        or replace(job.options, lecturer=lecture.lecturer) != lecture.options
        or (
            job.render
            and refresh_status(lecture, candidate.context.store).status.state
            not in ("done", "held")
        )
    )
