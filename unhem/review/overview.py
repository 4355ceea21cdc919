"""The JSON of the list of lectures."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from typing import Any

from fpcore.core.name_matching import normalize_name
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.status import refresh_statuses
from fpcore.reporting.weekly_statistics import LecturerStatistics, compute_lecturer_statistics
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures
from unhem.review.access import Principal
from unhem.review.responses import serialize_summary


def serialize_overview(query: str, limit: int, visitor: Principal, store: Store) -> dict[str, Any]:
    """Return at most `limit` lectures that match `query`: the held ones, and then the newest.

    Only their files are checked, so the time hardly grows with the archive.
    """
    accessible = [lecture for lecture in list_lectures(store) if visitor.may_open(lecture.lecturer)]
    terms = list(map(normalize_name, query.split()))
    remaining = sorted((each for each in accessible if _matches_terms(each, terms)), key=_get_rank)
    selected: list[Lecture] = []
    missing_count = 0
    while remaining and (count := limit - len(selected)):
        batch, remaining = remaining[:count], remaining[count:]
        flags = files.map_urls(_is_missing, [lecture.source for lecture in batch])
        selected += (lecture for lecture, flag in zip(batch, flags, strict=True) if not flag)
        missing_count += sum(flags)
    by_source = {
        each.source: each for each in sorted(refresh_statuses(selected, store), key=_get_rank)
    }
    lecturer_keys = {lecture.owner_key[1] for lecture in selected}
    statistics = compute_lecturer_statistics(
        by_source.get(each.source, each)
        for each in accessible
        if each.owner_key[1] in lecturer_keys
    )
    return {
        "lectures": files.map_urls(
            lambda source: serialize_summary(by_source[source], visitor, store), list(by_source)
        ),
        "remaining_count": len(remaining),
        "missing_count": missing_count,
        "statistics": list(map(_serialize_statistics, statistics)),
        "visitor": " or ".join(map(sanitize_text, visitor.names)),
    }


def _serialize_statistics(statistics: LecturerStatistics) -> dict[str, Any]:
    return {
        "lecturer": statistics.lecturer and sanitize_text(statistics.lecturer),
        "weeks": [asdict(week) | {"monday": str(week.monday)} for week in statistics.weeks],
        "totals": asdict(statistics.total) | {"monday": None},
    }


def _matches_terms(lecture: Lecture, terms: Sequence[str]) -> bool:
    if not terms:
        return True
    names = (files.get_name(file.source) for file in lecture.files)
    values = filter(None, (*names, lecture.course, lecture.lecturer, lecture.date))
    text = normalize_name("/".join(map(str, values)))
    return all(term in text for term in terms)


def _get_rank(lecture: Lecture) -> tuple[bool, int]:
    return lecture.status.state != "held", -(lecture.date or date.min).toordinal()


def _is_missing(source: str) -> bool:
    """Return False also for a source that is unreachable."""
    with files.suppress_storage_errors():
        return files.stat(source) is None
    return False
