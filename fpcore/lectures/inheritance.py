"""What a job inherits from stored lectures: an id, an owner, a hold and decisions."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fpcore.core.hashing import hash_values
from fpcore.core.timeline import ClockMapping, Span
from fpcore.decisions.log import Decision, DecisionLog
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureJob
from fpcore.lectures.lookup import (
    StoredFile,
    find_by_source,
    find_by_take,
    find_renamed_source,
    has_moved,
    has_take_at,
    list_stored_files,
)
from fpcore.lectures.retiming import check_within_main, retime_entries
from fpcore.media.recording import Recording
from fpcore.stages.align import AlignedView, compare_with_earlier
from fpcore.store.decision_log import load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import (
    FilePaths,
    Lecture,
    LectureFile,
    get_redaction_index_key,
    load_lecture,
)

_MAX_DISAGREEMENT_SECONDS = 0.1


@dataclass(frozen=True)
class FileHistory:
    """What the store has about one file of a job."""

    same_take: StoredFile | None  # this file, perhaps at another path
    displaced: StoredFile | None  # another take that was at its path

    @classmethod
    def load(cls, paths: FilePaths, recording: Recording, context: ExecutionContext) -> FileHistory:
        same_take = find_by_take(recording, context, paths.cut_list)
        if same_take and same_take.is_current and same_take.file.source == paths.source:
            return cls(same_take, None)
        at_path = find_by_source(paths.source, context.store)
        return cls(same_take, None if at_path == same_take else at_path)

    def __iter__(self) -> Iterator[StoredFile]:
        return filter(None, (self.same_take, self.displaced))


@dataclass(frozen=True)
class Origin:
    """A stored file whose redactions must be gone from the job's file at `index` too."""

    stored: StoredFile
    index: int
    sync: ClockMapping | None  # from its times to the job's file's; None if they cannot be aligned
    is_predecessor: bool  # the job's file succeeds it, with its owner, hold and other decisions


def find_origins(
    histories: Sequence[FileHistory], parts: Sequence[AlignedView], context: ExecutionContext
) -> list[Origin]:
    """Return the same takes, the replaced takes, and redacted neighbours that share audio."""
    origins = []
    for index, (history, part) in enumerate(zip(histories, parts, strict=True)):
        if stored := history.same_take:
            shift_seconds = part.recording.take.shift_from(stored.file.take.sound_start)
            origins.append(Origin(stored, index, ClockMapping(-shift_seconds), is_predecessor=True))
    known_ids = {stored.lecture.id for history in histories for stored in history}
    for index, (history, part) in enumerate(zip(histories, parts, strict=True)):
        recording = part.recording
        if stored := history.displaced:
            renamed_source = find_renamed_source(stored.file)
            origins += _align_origin(stored, renamed_source, index, recording, context)
        if history.same_take is None:
            keys = [get_redaction_index_key(recording.url)]
            for stored in list_stored_files(keys, context.store):
                is_neighbour = files.get_parent(stored.file.source) == files.get_parent(
                    recording.url
                )
                if is_neighbour and stored.lecture.id not in known_ids:
                    origins += _align_origin(stored, stored.file.source, index, recording, context)
    return origins


def _align_origin(
    stored: StoredFile,
    other_url: str | None,
    index: int,
    recording: Recording,
    context: ExecutionContext,
) -> Iterator[Origin]:
    """Yield the origin, if it is one. `other_url` is None if `recording` replaced it in place."""
    file = stored.file
    log = load_log(file.log_take, stored.lecture.id, context.store)
    if other_url is None and not log.entries:
        yield Origin(stored, index, None, is_predecessor=True)
    elif other_url is None or log.redactions:
        is_missing = other_url is None or not has_take_at(other_url, file, context)
        comparison = compare_with_earlier(
            file.fingerprint,
            None if is_missing else other_url,
            stored.lecture.options,
            recording,
            context,
        )
        if other_url is None or comparison.shares_audio:
            is_successor = other_url is None or (is_missing and comparison.sync is not None)
            yield Origin(stored, index, comparison.sync, is_successor)


def _select_previous(lectures: Sequence[Lecture]) -> Lecture | None:
    """Return a held one if there is any, so that joining two lectures never releases a hold."""
    return max(lectures, key=lambda lecture: bool(lecture.options.hold), default=None)


def is_secondary_job(job: LectureJob, lectures: Sequence[Lecture]) -> bool:
    """Return whether `job` only writes extra files, and leaves its earlier `lectures` as they are.

    Those are `clean` of a held lecture outside its output directory, and `detect` into another.
    """
    lecture = _select_previous(lectures)
    if lecture is None or not lecture.files or _has_same_outputs(job, lecture):
        return False
    if lecture.options.hold and job.options.hold is None:
        output = files.rebase_on_roots(job.main.output, [lecture.output_directory])
        return not (job.render and files.is_within(output, lecture.output_directory))
    return not job.render and lecture.status.state != "waiting"


def _has_same_outputs(job: LectureJob, lecture: Lecture) -> bool:
    return any(
        new.output == old.output or files.is_same_file(new.cut_list, old.cut_list)
        for new in job.files
        for old in lecture.files
    )


def inherit_options(job: LectureJob, lectures: Sequence[Lecture]) -> LectureJob:
    """Return `job` with the owner, hold and exports of `lectures`, unless it has its own."""
    options, course = replace(job.options, overwrite=False), job.course
    for lecture in lectures:
        options = replace(options, lecturer=options.lecturer or lecture.lecturer)
        course = course or lecture.course
    previous = _select_previous(lectures)
    if previous and not is_secondary_job(job, lectures):
        if options.hold is None:
            options = replace(options, hold=previous.options.hold, exports=previous.options.exports)
            if options.hold and files.is_within(job.output_directory, previous.output_directory):
                job = replace(job, output_directory=previous.output_directory)
        if not job.render and _has_same_outputs(job, previous):
            options = replace(options, video=previous.options.video, chat=previous.options.chat)
            outputs = {file.source: file.output for file in previous.files}
            paths = (replace(f, output=outputs.get(f.source, f.output)) for f in job.files)
            job = replace(job, files=tuple(paths))
    return replace(job, options=options, course=course)


def derive_lecture(
    job: LectureJob,
    histories: Sequence[FileHistory],
    parts: Sequence[AlignedView],
    origins: Sequence[Origin],
    context: ExecutionContext,
) -> Lecture:
    """Return the record for `job`, which has its inherited options."""
    new_files = tuple(
        _derive_file(paths, history.same_take, part, parts[0].recording, job)
        for paths, history, part in zip(job.files, histories, parts, strict=True)
    )
    base = _find_continued_lecture(job, origins, context)
    base = base or Lecture(create_lecture_id(job.source, context.store), ())
    carried_over = [history.same_take.file for history in histories if history.same_take]
    return replace(
        base,
        files=new_files,
        former_files=tuple(
            file
            for file in (*base.former_files, *base.files)
            if file.take.id and file not in carried_over
        ),
        options=job.options,
        course=job.course,
        output_directory=job.output_directory,
    )


def create_lecture_id(source: str, store: Store) -> str:
    """Return the hash of `source`, unless another lecture has it as its id."""
    existing = load_lecture(hash_values(source), store)
    is_taken = existing and any(file.take.id for file in existing.all_files)
    return uuid.uuid4().hex if is_taken else hash_values(source)


def _find_continued_lecture(
    job: LectureJob, origins: Sequence[Origin], context: ExecutionContext
) -> Lecture | None:
    """Return the first predecessor's lecture whose main file is in `job`, or is gone."""
    predecessors = [origin for origin in origins if origin.is_predecessor]
    for origin in predecessors:
        lecture = origin.stored.lecture
        has_other_owner = lecture.owner_key != job.owner_key and any(lecture.owner_key)
        if origin.sync is None and (has_other_owner or not origin.stored.is_main):
            continue  # it only has the same path
        has_main = any(o.stored.lecture.id == lecture.id and o.stored.is_main for o in predecessors)
        if has_main or not lecture.files or has_moved(lecture.main, job.source, context):
            return lecture
    return None


def _derive_file(
    paths: FilePaths,
    same_take: StoredFile | None,
    part: AlignedView,
    main: Recording,
    job: LectureJob,
) -> LectureFile:
    recording = part.recording
    previous = same_take.file if same_take else LectureFile("")
    has_same_streams = (
        previous.fingerprint == recording.fingerprint
        or previous.stream_hash == recording.stream_hash
    )
    content_ids = {sidecar: sidecar.content_id for sidecar in previous.sidecars}
    sidecars = (
        replace(sidecar, content_id=content_ids.get(sidecar) or files.hash_file(sidecar.url))
        for sidecar in paths.sidecars
    )
    earlier_fingerprints = (each for each in previous.fingerprints if each != recording.fingerprint)
    stat = None if job.date else files.stat(job.source)
    return LectureFile(
        paths.source,
        paths.cut_list,
        paths.output,
        tuple(sidecars),
        signature=recording.source_signature,
        fingerprints=(*earlier_fingerprints, recording.fingerprint),
        take=recording.take,
        stream_hash=recording.stream_hash,
        content_id=previous.content_id if has_same_streams else recording.stream_hash,
        duration=round(recording.info.duration, 3),
        date=stat.date if stat else job.date,
        log_take=main.take,
        sync=part.sync,
        plan=previous.plan if paths.source == job.source else None,
        written_list=previous.written_list if previous.cut_list == paths.cut_list else "",
    )


def inherit_decisions(
    lecture: Lecture, origins: Sequence[Origin], store: Store
) -> tuple[Lecture, DecisionLog]:
    """Return the lecture with its required redactions, and its log with the origins' entries."""
    own_log = load_log(lecture.main.take, lecture.id, store)
    entries = {entry.id: entry for entry in own_log.entries}
    start_times = {entry.id: entry.start for entry in own_log.rebased_entries}
    required_ids: set[str] = set()
    training_after = lecture.training_after
    for origin in origins:
        previous, file = origin.stored.lecture, origin.stored.file
        is_own_log = (previous.id, file.log_take.id) == (lecture.id, own_log.take.id)
        log = own_log if is_own_log else load_log(file.log_take, previous.id, store)
        if origin.is_predecessor:
            training_after = max(training_after, previous.training_after)
            if previous.owner_key[1] not in ("", lecture.owner_key[1]) and log.entries:
                training_after = max(training_after, log.entries[-1].id)
            if origin.stored.is_current or not previous.files:
                logged_ids = set() if is_own_log else {entry.id for entry in log.entries}
                required_ids |= set(previous.required_decisions) - logged_ids
        if is_own_log:
            continue
        redaction_ids = {decision.id for decision in log.redactions}
        if origin.sync is None:
            required_ids |= redaction_ids
            continue
        for entry in _retime_log(log, origin, origin.sync, lecture):
            entries.setdefault(entry.id, entry)
            if entry.id in redaction_ids:
                start_time = start_times.setdefault(entry.id, entry.start)
                is_ambiguous = abs(start_time - entry.start) > _MAX_DISAGREEMENT_SECONDS
                # No entry has the second id, so a person must confirm where the redaction is.
                required_ids.add(f"{entry.id}?" if is_ambiguous else entry.id)
    lecture = replace(
        lecture, required_decisions=tuple(sorted(required_ids)), training_after=training_after
    )
    return lecture, DecisionLog([entries[each] for each in sorted(entries)], own_log.take)


def _retime_log(
    log: DecisionLog, origin: Origin, sync: ClockMapping, lecture: Lecture
) -> Iterator[Decision]:
    """Yield the entries of the origin's `log` that apply, in the times of the main file."""
    old, new, main = origin.stored.file, lecture.files[origin.index], lecture.main

    def to_file_time(time: float) -> float:
        return sync.to_view_time(old.sync.to_view_time(time))

    bounds = Span(0, new.duration)
    spans = (
        Span(to_file_time(d.start), to_file_time(d.end)).intersect(bounds) for d in log.redactions
    )
    check_within_main((span for span in spans if span.duration > 0), new, main)
    # An assumed offset does not prove that two main files have the same audio.
    is_via_view = old.take.id != old.log_take.id and origin.index > 0
    is_same_audio = not is_via_view or (old.sync.is_heard and new.sync.is_heard)
    return retime_entries(
        log.rebased_entries if origin.is_predecessor and is_same_audio else log.redactions,
        lambda time: new.sync.to_main_time(to_file_time(time)),
        main.duration,
        main.take.sound_start,
    )
