"""Assigns the sidecars whose names identify no recording, and reports those that are left."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from fpcore.core.errors import Diagnostic
from fpcore.filesystem import files
from fpcore.formats.captions.file_naming import can_be_retimed, has_generic_name
from fpcore.lectures.jobs import LectureGroup, LectureJob
from fpcore.scheduling.discovery import DirectoryListing, SourceFile, is_audio_file

SIDECAR_SKIPPED = "sidecar_skipped"
# Zoom writes one of each for a recording, and numbers its files if a directory has several.
_ZOOM_VIEW_NAME = re.compile(
    r"(audio_only|shared_screen[a-z_]*|gallery_view|speaker_view|active_speaker)\.\w+", re.I
)
_ZOOM_NUMBERED_NAME = re.compile(r"(audio|video|zoom_|audio_only_|GMT)\d.*", re.I)
_ZOOM_AUDIO_NAME = re.compile(r"audio(_only|\d+)\.m4a", re.I)


def attach_sidecars(
    job: LectureJob, discovered: Mapping[str, SourceFile], separate: Collection[str] | None = None
) -> LectureJob:
    """Return `job` with its sidecars, and with Zoom's chat.txt etc. if it is the only lecture.

    A file in `separate` (by default, in `discovered`) is another lecture unless `job` has it.
    """
    separate = discovered if separate is None else separate
    sidecars = {source: discovered[source].sidecars for source in job.sources}
    for source in sorted(sidecars, key=_rank_zoom_first):
        listing = discovered[source].directory
        shared = [s for s in listing.unclaimed_sidecars if has_generic_name(files.get_name(s.url))]
        is_assigned = any(
            sidecar in assigned for sidecar in shared for assigned in sidecars.values()
        )
        if shared and not is_assigned and _is_only_lecture(sidecars, listing, separate):
            sidecars[source] += tuple(shared)
    return replace(job, files=tuple(replace(f, sidecars=sidecars[f.source]) for f in job.files))


def _rank_zoom_first(source: str) -> tuple[bool, bool, str]:
    """Return a sort key. The sidecars have Zoom's times, and other recorders may differ."""
    name = files.get_name(source)
    is_zoom_file = _ZOOM_VIEW_NAME.fullmatch(name) or _ZOOM_NUMBERED_NAME.match(name)
    return not is_zoom_file, is_audio_file(name), source


def _is_only_lecture(
    sources: Collection[str], listing: DirectoryListing, separate: Collection[str]
) -> bool:
    """Return whether the other recordings are only its audio, or views that were not requested."""
    others = [
        url
        for url in listing.recordings
        if url not in sources
        and (url in separate or not _ZOOM_VIEW_NAME.fullmatch(files.get_name(url)))
    ]
    if len(others) != 1 or any(map(is_audio_file, sources)):
        return not others
    (other,) = others
    has_same_stem = files.strip_suffix(other) in map(files.strip_suffix, sources)
    is_zoom_audio = _ZOOM_AUDIO_NAME.fullmatch(files.get_name(other))
    return is_audio_file(other) and bool(has_same_stem or is_zoom_audio)


def assign_sidecars(
    groups: Sequence[LectureGroup],
    discovered: Mapping[str, SourceFile],
    other_jobs: Sequence[LectureJob] = (),
) -> list[LectureGroup]:
    """Return `groups` with their sidecars, and one warning for each sidecar that no job has."""
    jobs = [attach_sidecars(group.job, discovered) for group in groups]
    sources = {source for job in jobs for source in job.sources}
    all_jobs = [*jobs, *(job for job in other_jobs if job.source not in sources)]
    handled_urls = {s.url for job in all_jobs for file in job.files for s in file.sidecars}
    return [
        replace(
            group,
            job=job,
            warnings=(*group.warnings, *_describe_skipped(job, discovered, handled_urls)),
        )
        for group, job in zip(groups, jobs, strict=True)
    ]


def _describe_skipped(
    job: LectureJob, discovered: Mapping[str, SourceFile], handled_urls: set[str]
) -> Iterator[Diagnostic]:
    """Yield warnings on the sidecars that are not in `handled_urls`, and add them to it."""
    names_by_reason = defaultdict(list)
    for file in (discovered[source] for source in job.sources):
        unclaimed = [s.url for s in file.directory.unclaimed_sidecars if s.url not in handled_urls]
        if file.is_named and unclaimed and not _is_only_lecture(job.sources, file.directory, ()):
            # A user who names one file of many has not asked about the whole directory.
            unclaimed = [url for url in unclaimed if has_generic_name(files.get_name(url))]
        for url in (*file.unsupported_sidecars, *unclaimed):
            if url not in handled_urls:
                handled_urls.add(url)
                names_by_reason[_get_skip_reason(files.get_name(url))].append(files.get_name(url))
    for reason, names in names_by_reason.items():
        yield Diagnostic(SIDECAR_SKIPPED, f"{', '.join(names)} could not be carried over: {reason}")


def _get_skip_reason(name: str) -> str:
    if not can_be_retimed(name):
        return "only SRT, WebVTT and the chat of a Zoom recording are retimed"
    if has_generic_name(name):
        return "the directory holds more than one lecture; give each one a directory of its own"
    return "the name doesn't tell whose it is; name it after its recording, as in week3.en.srt"
