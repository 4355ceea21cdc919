"""Plans a batch: which lectures need work, with which files, options and outputs."""

import datetime
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from fpcore.config.settings import Settings
from fpcore.core.errors import Diagnostic, UnhemError, UsageError
from fpcore.core.hashing import hash_values
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.lectures.commit import update_lecture
from fpcore.lectures.inheritance import inherit_options
from fpcore.lectures.jobs import LectureGroup, LectureJob, PlannedJob, RejectedJob
from fpcore.lectures.resolution import get_run_version
from fpcore.lectures.status import OUTDATED_OUTPUT, refresh_status, try_list_logs
from fpcore.models.registry import find_model
from fpcore.scheduling.discovery import SourceFile, discover_recordings, filter_excluded
from fpcore.scheduling.grouping import regroup_jobs
from fpcore.scheduling.holds import (
    HoldPolicy,
    apply_campus_holds,
    read_path_fields,
    save_campus_holds,
)
from fpcore.scheduling.output_paths import assign_output_paths
from fpcore.scheduling.sidecars import SIDECAR_SKIPPED, assign_sidecars
from fpcore.scheduling.stored_groups import (
    discover_neighbours,
    load_lectures_at,
    load_neighbours,
    restore_groups,
)
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures

_MAX_INDIVIDUAL_STAT_COUNT = 50  # for more files, listing a directory is faster


@dataclass(frozen=True)
class BatchRequest:
    paths: Sequence[str] = ()  # else all sources of the settings
    since: datetime.date | None = None
    until: datetime.date | None = None
    overrides: dict[str, Any] = field(default_factory=dict)  # of every course's options
    exclude: Sequence[str] = ()
    weekly: bool = False  # wait for uploads, and take no new model or release as a change
    recheck: bool = False  # in a small batch, finished lectures go through their stages again
    # For `clean` and `detect`, which process every lecture and use only the settings' holds.
    direct_output: str | None = None
    render: bool = True

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise UsageError(f"since ({self.since}) must not be after until ({self.until})")

    def covers_date(self, date: datetime.date | None) -> bool:
        return date is None or (self.since or date) <= date <= (self.until or date)


@dataclass
class BatchPlan:
    settings: Settings
    discovered: Mapping[str, SourceFile]
    requested: set[str] = field(default_factory=set)  # the sources that the batch may change
    pending: list[PlannedJob] = field(default_factory=list)
    idle: list[LectureGroup] = field(default_factory=list)  # stored lectures that need no work
    up_to_date: list[Lecture] = field(default_factory=list)  # those of them that were requested
    uploading: list[LectureJob] = field(default_factory=list)
    settle_time: float | None = None  # when the last upload settles, in seconds since the epoch
    warnings: list[str] = field(default_factory=list)  # where the settings and the files disagree
    stale_ids: set[str] = field(default_factory=set)  # lectures whose stored status has changed

    @property
    def held(self) -> list[Lecture]:
        return [lecture for lecture in self.up_to_date if lecture.status.state == "held"]

    @property
    def finished(self) -> list[Lecture]:
        return [lecture for lecture in self.up_to_date if lecture.status.state == "done"]

    @property
    def summary(self) -> str:
        stats = (
            self.discovered[url].stat for planned in self.pending for url in planned.job.sources
        )
        size_gb = sum(stat.size for stat in stats if stat) / 1e9
        return (
            f"{len(self.pending)} recordings to clean ({size_gb:.2f} GB), "
            f"{len(self.finished)} finished."
        )


def plan_batch(settings: Settings, request: BatchRequest, store: Store) -> BatchPlan:
    """Return the plan without reading audio or writing. `group_lectures` then joins new files."""
    campus = settings
    if request.direct_output:
        settings = Settings(output=request.direct_output)
    if not (output_directory := settings.output) or not (request.paths or settings.sources):
        raise UsageError("name the recordings and --out, or set sources and output in the settings")
    paths = [files.rebase_on_roots(path, settings.sources) for path in request.paths]
    patterns = [*settings.exclude, *request.exclude]
    requested = filter_excluded(
        _discover_sources(paths or settings.sources, settings, store), patterns
    )
    neighbours = load_neighbours(requested, store)
    discovered = requested | filter_excluded(
        discover_neighbours(requested, neighbours, output_directory), patterns
    )
    all_files = discovered
    if paths and (settings.courses or settings.lecturers):
        all_files = filter_excluded(_discover_sources(settings.sources, settings, store), patterns)
    policy = HoldPolicy(settings, read_path_fields(settings, all_files | discovered))

    is_large = len(discovered) > _MAX_INDIVIDUAL_STAT_COUNT
    stat = _create_listing_stat(discovered, output_directory) if is_large else files.stat
    logs = try_list_logs(store) if is_large else None
    stored = list_lectures(store) if is_large else load_lectures_at(discovered, store)
    lectures = {lecture.source: lecture for lecture in stored}

    plan = BatchPlan(settings, discovered)
    plan.warnings += policy.list_warnings(url for url, file in requested.items() if file.stat)
    jobs, errors = _create_jobs(request, discovered, policy, stat)
    jobs = apply_campus_holds(jobs, campus, store) if not settings.sources else jobs
    groups = restore_groups(
        [job for job in jobs if job.source not in errors], discovered, stored, requested
    )
    get_version = cache(lambda model, lecturer: get_run_version(find_model(model, store, lecturer)))

    def refresh_lecture(lecture: Lecture) -> Lecture | None:
        with files.suppress_storage_errors():
            current = refresh_status(lecture, store, stat, logs)
            # The other states mean that a run will save it anyway.
            is_settled = current.status.state in ("done", "held")
            if current != lecture and (is_settled or current.status.has_redactions):
                plan.stale_ids.add(lecture.id)
            return current
        return None

    for neighbour in neighbours:  # a new file must get the redactions in their edited lists
        if neighbour.source not in discovered:
            refresh_lecture(neighbour)
    for group in (*groups, *(LectureGroup(job) for job in jobs if job.source in errors)):
        job, source_file = group.job, discovered[group.job.source]
        lecture = lectures.get(job.source)
        date = job.date or (source_file.stat.date if source_file.stat else None)
        is_covered = job.has_any_source(requested) and request.covers_date(date)
        is_empty_directory = not (source_file.stat or source_file.error) and files.exists(
            job.source
        )
        # The weekly run also applies decisions to the lectures before its first date.
        is_followed_up = request.weekly and lecture and lecture.main.take.id
        lecture = lecture and refresh_lecture(lecture)
        if not (is_covered or is_followed_up) or (request.weekly and is_empty_directory):
            plan.idle += [group] if lecture else []
            continue
        plan.requested.update(source for source in job.sources if source in requested)
        version = get_version(
            job.options.model, job.options.lecturer or (lecture and lecture.lecturer)
        )
        if (
            lecture
            and _is_finished(lecture)
            and (not is_covered or (job.source not in errors and _has_same_job(lecture, job, stat)))
            and (request.weekly or lecture.version == version)
            and not (request.direct_output or (request.recheck and not is_large))
        ):
            plan.idle.append(group)
            plan.up_to_date += [lecture] if is_covered else []
        elif request.weekly and (settle_time := _get_settle_time(job, plan)) > time.time():
            plan.uploading.append(job)
            plan.settle_time = max(plan.settle_time or 0, settle_time)
        else:
            plan.pending.append(
                RejectedJob(job, errors[job.source]) if job.source in errors else group
            )
    return plan


def group_lectures(plan: BatchPlan, context: ExecutionContext) -> StageResult[BatchPlan]:
    """Return `plan` with its new files joined into lectures, and save what planning found out."""
    store = context.store
    save_campus_holds(plan.settings, store)
    for lecture_id in plan.stale_ids:
        _try_update_lecture(lecture_id, store)
    pending = [planned for planned in plan.pending if isinstance(planned, LectureGroup)]
    named = {url for url, file in plan.discovered.items() if file.is_named}
    planned_jobs = regroup_jobs(pending, plan.idle, plan.requested, named, context)
    rejected = [each for each in (*plan.pending, *planned_jobs) if isinstance(each, RejectedJob)]
    groups = [planned for planned in planned_jobs if isinstance(planned, LectureGroup)]
    pending_sources = {source for planned in planned_jobs for source in planned.job.sources}
    up_to_date = {
        each.source: each for each in plan.up_to_date if each.source not in pending_sources
    }
    groups += (group for group in plan.idle if group.job.source in up_to_date)
    groups.sort(key=lambda group: group.job.source)
    groups = assign_sidecars(groups, plan.discovered, [group.job for group in plan.idle])
    for group in groups:
        if lecture := up_to_date.get(group.job.source):
            warnings = (
                *(w for w in lecture.warnings if w.code != SIDECAR_SKIPPED),
                *group.warnings,
            )
            if warnings != lecture.warnings:
                updated = _try_update_lecture(lecture.id, store, warnings=warnings)
                up_to_date[lecture.source] = updated or lecture
    planned_jobs = [*rejected, *(group for group in groups if group.job.source not in up_to_date)]
    planned_jobs.sort(key=lambda planned: planned.job.source)
    plan = replace(plan, pending=planned_jobs, up_to_date=list(up_to_date.values()))
    return StageResult(plan, cached=all(group.is_grouped for group in pending))


def _try_update_lecture(lecture_id: str, store: Store, **changes: object) -> Lecture | None:
    """Return None after an error, which the lecture's own run or `status` reports."""
    with files.suppress_storage_errors(), suppress(UnhemError):
        return update_lecture(lecture_id, store, **changes)
    return None


def _discover_sources(
    paths: Sequence[str], settings: Settings, store: Store
) -> dict[str, SourceFile]:
    """Return the recordings, with `relative_path` giving their location in the output directory.

    The first source is mirrored at the top, and each further one in a directory of its name, so
    that adding a source moves nothing.
    """
    output_directory, roots = settings.output or "", settings.sources
    discovered = discover_recordings(paths, [output_directory, store.url])
    prefixes = [""]
    for number, root in enumerate(roots[1:], 2):
        name = root.rpartition("/")[2].removesuffix(":")
        prefixes.append(f"{name}-{number}/" if f"{name}/" in prefixes else f"{name}/")
    for url, file in discovered.items():
        for root, prefix in zip(roots, prefixes, strict=False):
            if url.startswith(f"{root}/"):
                discovered[url] = replace(file, relative_path=prefix + url.removeprefix(f"{root}/"))
                break
    if output_directory not in roots and any(files.is_within(output_directory, r) for r in roots):
        discovered = {
            u: f for u, f in discovered.items() if not u.startswith(f"{output_directory}/")
        }
    if all(file.is_named for file in discovered.values()):
        return discovered
    # An earlier run may have written its outputs within a source.
    output_keys = set(files.list_names(store.get_claim_url()))
    originals = {
        u: f for u, f in discovered.items() if f.is_named or hash_values(u) not in output_keys
    }
    return originals if originals or roots else discovered


def _create_listing_stat(
    discovered: Mapping[str, SourceFile], directory: str
) -> files.StatFunction:
    """Return a `stat` function that answers from `discovered` and one listing of `directory`."""
    try:
        stats = {f"{directory}/{path}": stat for path, stat in files.list_files(directory).items()}
    except PermissionError:  # then only the lectures in the unreadable directory fail
        return files.stat

    def get_stat(url: str) -> files.Stat | None:
        if url in discovered:
            return discovered[url].stat
        return stats.get(url) if url.startswith(f"{directory}/") else files.stat(url)

    return get_stat


def _create_jobs(
    request: BatchRequest,
    discovered: Mapping[str, SourceFile],
    policy: HoldPolicy,
    stat: files.StatFunction,
) -> tuple[list[LectureJob], dict[str, Diagnostic]]:
    """Return a job for each file, and by source the reasons why some cannot run."""
    settings = policy.settings
    directory = settings.output or ""
    jobs, errors = [], {}
    for paths, error in assign_output_paths(discovered, directory, request.render, stat):
        fields = policy.paths[paths.source]
        options = replace(settings.get_options(fields.course), lecturer=fields.lecturer)
        options = replace(options, **request.overrides)
        if policy.get_hold_reason(paths.source):
            options = replace(options, hold=True)
        jobs.append(
            LectureJob((paths,), directory, options, fields.course, fields.date, request.render)
        )
        if error:
            errors[paths.source] = error
    return jobs, errors


def _is_finished(lecture: Lecture) -> bool:
    status = lecture.status
    has_outdated_output = any(warning.code == OUTDATED_OUTPUT for warning in status.warnings)
    return status.state in ("done", "held") and not has_outdated_output


def _has_same_job(lecture: Lecture, job: LectureJob, stat: files.StatFunction) -> bool:
    job = inherit_options(job, [lecture])
    return (
        (job.options, job.course) == (lecture.options, lecture.course)
        and job.files == tuple(file.paths for file in lecture.files)
        and all(stat(file.cut_list) for file in job.files)
    )


def _get_settle_time(job: LectureJob, plan: BatchPlan) -> float:
    """Return when the job's files will have been unchanged for long enough to count as uploaded."""
    settle_seconds = plan.settings.schedule.settle_seconds
    stats = (plan.discovered[source].stat for source in job.sources)
    change_times = [stat.last_write_time for stat in stats if stat and stat.last_write_time]
    # A time far in the future comes from a wrong clock.
    plausible_times = (each for each in change_times if each < time.time() + settle_seconds)
    return max(plausible_times, default=-settle_seconds) + settle_seconds
