"""Groups the files of a directory into lectures by comparing their audio."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, product, starmap

from fpcore.core.errors import Diagnostic, UnhemError, describe_error
from fpcore.core.options import get_default_worker_count
from fpcore.execution.context import ExecutionContext
from fpcore.execution.parallel import parallel_map
from fpcore.features.onset_alignment import find_candidate_pairs
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureGroup, LectureJob, PlannedJob, RejectedJob
from fpcore.scheduling.grouping_rules import GroupCandidate, GroupingConflict, find_conflict
from fpcore.stages.align import (
    MAX_DURATION_DIFFERENCE_SECONDS,
    compare_at_offset,
    compare_pair,
    has_selected_audio,
    load_signature,
    select_available_audio,
)
from fpcore.stages.ingest import ingest_recording
from fpcore.store.decision_log import load_log
from fpcore.store.offsets import load_offsets

_CLARITY_TOLERANCE_DB = 1.5
_MIN_MAIN_DURATION_RATIO = 0.8  # to the longest file's duration
_ACTIVITY_WEIGHT_DB = 10
type _Conflicts = dict[GroupCandidate, GroupingConflict]


def regroup_jobs(
    pending: Sequence[LectureGroup],
    others: Sequence[LectureGroup],
    requested: Collection[str],
    named: Collection[str],
    context: ExecutionContext,
) -> list[PlannedJob]:
    """Return the lectures that the files of `pending` are part of.

    The `others` need no work unless a file joins them. Only a lecture with a `requested` file may
    get other options. With `together`, the `named` files are one lecture wherever they are.
    """
    groups_by_location = defaultdict(list)
    for group in (*pending, *others):
        job = group.job
        location = files.get_parent(job.source)
        if job.options.together is False:
            location = job.source
        elif job.options.together and job.source in named:
            location = ""
        groups_by_location[location, job.owner_key].append(group)
    pending_sources = {source for group in pending for source in group.job.sources}
    changeable_sources = pending_sources.union(requested)
    return [
        planned
        for groups in groups_by_location.values()
        for planned in _regroup_directory(groups, pending_sources, changeable_sources, context)
        if planned.job.has_any_source(pending_sources) and planned.job.has_any_source(requested)
    ]


def _regroup_directory(
    groups: Sequence[LectureGroup],
    pending_sources: Collection[str],
    changeable_sources: Collection[str],
    context: ExecutionContext,
) -> Iterator[PlannedJob]:
    """Compare only the files that were not compared before, each with all the others."""
    new_jobs = [
        group.job
        for group in groups
        if (group.job.options.together or not group.is_grouped)
        and group.job.has_any_source(pending_sources)
    ]
    new_sources = {source for job in new_jobs for source in job.sources}
    comparable_jobs = _select_comparable(new_jobs, [group.job for group in groups])
    for group in groups:
        if group.job.source not in comparable_jobs:
            yield replace(group, is_grouped=group.is_grouped or group.job.source in new_sources)

    def load_candidate(job: LectureJob) -> GroupCandidate | PlannedJob:
        try:
            recording = select_available_audio(
                ingest_recording(job.source, context).value, job.options
            )
            signature = load_signature(recording, bool(job.options.together), context)
        except UnhemError:
            return LectureGroup(job)  # whose run reports the error
        except Exception as error:  # it may be transient, so the file must not be cleaned alone
            is_transient = files.is_storage_error(error) and files.is_transient_error(error)
            return RejectedJob(job, describe_error(error, job.main.name), is_transient)
        return GroupCandidate(job, recording, signature, job.source in changeable_sources, context)

    file_jobs = [file_job for job in comparable_jobs.values() for file_job in job.split()]
    results = list(parallel_map(load_candidate, file_jobs, get_default_worker_count() + 1))
    # One file that kills its worker fails the others on it, so each is retried alone.
    results = [load_candidate(r.job) if isinstance(r, RejectedJob) else r for r in results]
    yield from (result for result in results if not isinstance(result, GroupCandidate))
    candidates = {r.job.source: r for r in results if isinstance(r, GroupCandidate)}
    stored_clusters = [
        [candidates[source] for source in job.sources if source in candidates]
        for job in comparable_jobs.values()
        if job.source not in new_sources
    ]
    is_complete = not any(isinstance(result, RejectedJob) for result in results)
    clustering = _Clustering(list(candidates.values()), stored_clusters, new_sources, context)
    for cluster in clustering.find_clusters():
        yield from _create_groups(cluster, clustering.conflicts, is_complete, context)


def _select_comparable(
    new_jobs: Sequence[LectureJob], jobs: Sequence[LectureJob]
) -> dict[str, LectureJob]:
    """Return the `jobs` whose dates allow them to join one of `new_jobs`, by source."""
    new_dates = {job.date for job in new_jobs}
    matches = [
        job for job in jobs if new_jobs and (None in new_dates or job.date in {None, *new_dates})
    ]
    file_counts = Counter(job.date for job in matches for _ in job.files)
    has_undated = None in file_counts and file_counts.total() > 1
    return {job.source: job for job in matches if has_undated or file_counts[job.date] > 1}


def _have_compatible_dates(first: GroupCandidate, second: GroupCandidate) -> bool:
    return first.job.date == second.job.date or not (first.job.date and second.job.date)


class _Clustering:
    """Merges the candidates that recorded one event, and records why others stay separate."""

    def __init__(
        self,
        candidates: Sequence[GroupCandidate],
        stored_clusters: Sequence[list[GroupCandidate]],
        new_sources: Collection[str],
        context: ExecutionContext,
    ) -> None:
        self._candidates = candidates
        self._new_sources = new_sources
        self._context = context
        self.conflicts: _Conflicts = {}
        # The members of a cluster share one list.
        self._clusters = {candidate: [candidate] for candidate in candidates}
        for cluster in stored_clusters:
            self._clusters.update(dict.fromkeys(cluster, cluster))

    def find_clusters(self) -> list[list[GroupCandidate]]:
        if self._candidates and self._candidates[0].job.options.together:
            for pair in combinations(self._candidates, 2):
                self._merge_clusters(*pair)
        else:
            self._merge_by_audio()
        for candidate in self._candidates:
            is_unplaced = candidate.job.source in self._new_sources or not len(candidate.signature)
            if is_unplaced and len(self._clusters[candidate]) == 1:
                self._merge_without_audio(candidate)
        return list({id(cluster): cluster for cluster in self._clusters.values()}.values())

    def _merge_by_audio(self) -> None:
        candidates = self._candidates
        new_indices = [
            i for i, each in enumerate(candidates) if each.job.source in self._new_sources
        ]
        for i, j, offset in find_candidate_pairs([c.signature for c in candidates], new_indices):
            first, second = candidates[i], candidates[j]
            if self._clusters[first] is self._clusters[second]:
                continue
            if _have_compatible_dates(first, second):
                comparison = compare_at_offset(
                    first.recording, second.recording, offset, self._context
                )
                if comparison.sync:
                    self._merge_clusters(first, second)
                elif comparison.is_same_event:
                    self.conflicts[second] = GroupingConflict(
                        f"much of its audio is in {first.job.main.name} too, but not in step "
                        "throughout, as after an edit or a pause; so each was cleaned alone"
                    )

    def _merge_without_audio(self, candidate: GroupCandidate) -> None:
        partners = _find_partners(candidate, self._candidates, self._context)
        partners = list({id(self._clusters[partner]): partner for partner in partners}.values())
        if len(partners) == 1:
            self._merge_clusters(partners[0], candidate)
        elif not candidate.recording.info.audio_streams:
            names = " and ".join(partner.job.main.name for partner in partners[:2])
            cause = f"both {names} have" if partners else "no lecture beside it has"
            self.conflicts[candidate] = GroupingConflict(
                f"{cause} its length; clean it --together with its lecture's file, or --exclude it"
            )

    def _merge_clusters(self, first: GroupCandidate, second: GroupCandidate) -> None:
        cluster, other_cluster = self._clusters[first], self._clusters[second]
        pairs = list(product(cluster, other_cluster))
        if cluster is other_cluster or not all(starmap(_have_compatible_dates, pairs)):
            return
        if conflict := next(filter(None, starmap(find_conflict, pairs)), None):
            for candidate in (first, second):
                if candidate.job.source in self._new_sources:
                    self.conflicts[candidate] = conflict
        else:
            cluster += other_cluster
            self._clusters.update(dict.fromkeys(other_cluster, cluster))


def _find_partners(
    candidate: GroupCandidate, candidates: Sequence[GroupCandidate], context: ExecutionContext
) -> list[GroupCandidate]:
    """Return the files with a manual offset to it, or for a silent video those of its duration."""
    others = [other for other in candidates if other is not candidate and len(other.signature)]
    offsets = load_offsets(candidate.recording.fingerprint, context.store)
    if partners := [other for other in others if other.recording.fingerprint in offsets]:
        return partners
    info = candidate.recording.info
    if len(candidate.signature) or not info.video_streams:
        return []
    return [
        other
        for other in others
        if abs(other.recording.info.duration - info.duration) <= MAX_DURATION_DIFFERENCE_SECONDS
        and _have_compatible_dates(other, candidate)
    ]


def _create_groups(
    cluster: Sequence[GroupCandidate],
    conflicts: Mapping[GroupCandidate, GroupingConflict],
    is_complete: bool,
    context: ExecutionContext,
) -> Iterator[PlannedJob]:
    """Yield one job, and more if a file is in sync with a view but not with the main file."""
    main = _select_main(cluster, context) if len(cluster) > 1 else cluster[0]
    views: list[GroupCandidate] = []
    separate: list[GroupCandidate] = []
    for candidate in cluster:
        if candidate is not main:
            is_in_sync = (
                main.job.options.together
                or compare_pair(main.recording, candidate.recording, False, context).sync
                or _find_partners(candidate, cluster, context)
            )
            (views if is_in_sync else separate).append(candidate)
    job = main.job.merge([view.job for view in views])
    conflict = next((conflicts[each] for each in (main, *views) if each in conflicts), None)
    if conflict is None:
        yield LectureGroup(job, is_complete)
    elif not main.recording.info.audio_streams:
        cause = f"{job.main.name} has no audio track, and {conflict.message}"
        yield RejectedJob(job, Diagnostic("not_grouped", cause))
    elif conflict.rejects:
        cause = f"{job.main.name} wasn't cleaned, since {conflict.message}"
        yield RejectedJob(job, Diagnostic("not_grouped", cause))
    else:  # the next run compares it again, since the conflict may be resolved by then
        yield LectureGroup(job, False, (Diagnostic("not_grouped", conflict.message),))
    if separate:
        yield from _create_groups(separate, conflicts, is_complete, context)


def _select_main(cluster: Sequence[GroupCandidate], context: ExecutionContext) -> GroupCandidate:
    """Return the file with the clearest audio, unless another was reviewed as the main file."""
    options = cluster[0].job.options
    eligible = (
        [c for c in cluster if len(c.signature) and has_selected_audio(c.recording, options)]
        or [c for c in cluster if c.recording.info.audio_streams]
        or list(cluster)
    )
    eligible = [c for c in eligible if _is_reviewed_main(c, context)] or eligible
    min_duration = _MIN_MAIN_DURATION_RATIO * max(c.recording.info.duration for c in eligible)
    eligible = [c for c in eligible if c.recording.info.duration >= min_duration]
    clarities = {eligible[0]: 0.0}
    for candidate in eligible[1:]:
        comparison = compare_pair(
            eligible[0].recording, candidate.recording, bool(options.together), context
        )
        clarities[candidate] = -comparison.clarity_difference_db
    if options.together:  # a track with only the computer's audio has few onsets
        for candidate in eligible:
            clarities[candidate] += _ACTIVITY_WEIGHT_DB * float((candidate.signature > 1).mean())

    def get_size(candidate: GroupCandidate) -> tuple[int, int]:
        info = candidate.recording.info
        pixel_count = (info.width or 0) * (info.height or 0)
        return round(info.duration / MAX_DURATION_DIFFERENCE_SECONDS), pixel_count

    min_clarity = max(clarities.values()) - _CLARITY_TOLERANCE_DB
    clearest = [candidate for candidate in eligible if clarities[candidate] >= min_clarity]
    return max(sorted(clearest or eligible, key=lambda each: each.job.source), key=get_size)


def _is_reviewed_main(candidate: GroupCandidate, context: ExecutionContext) -> bool:
    stored = candidate.stored
    if stored is None or stored.file.take.id != stored.file.log_take.id:
        return False
    return bool(load_log(stored.file.take, stored.lecture.id, context.store).entries)
