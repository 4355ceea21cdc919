"""Each lecturer's statistics, week by week."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fpcore.core.name_matching import normalize_name
from fpcore.store.lectures import Lecture


@dataclass(frozen=True)
class WeeklyStatistics:
    """The field names are those of `unhem report`."""

    monday: datetime.date
    lectures: int
    minutes: float
    fillers_a_minute: float
    saved: float  # seconds


@dataclass(frozen=True)
class LecturerStatistics:
    lecturer: str | None
    weeks: list[WeeklyStatistics]
    total: WeeklyStatistics


def compute_lecturer_statistics(
    lectures: Iterable[Lecture], lecturer: str | None = None
) -> list[LecturerStatistics]:
    """Return the statistics of `lecturer`, or of each one. Copies of a file count once."""
    by_lecturer: dict[str, dict[str, Lecture]] = defaultdict(dict)
    for lecture in lectures:
        key = lecture.owner_key[1]
        is_analyzed = lecture.status.found is not None and lecture.main.duration and lecture.date
        if is_analyzed and (lecturer is None or key == normalize_name(lecturer)):
            by_lecturer[key].setdefault(lecture.main.fingerprint, lecture)
    return [_summarize_lecturer(list(by_lecturer[key].values())) for key in sorted(by_lecturer)]


def _summarize_lecturer(lectures: Sequence[Lecture]) -> LecturerStatistics:
    by_monday = defaultdict(list)
    for lecture in lectures:
        if date := lecture.date:
            by_monday[date - datetime.timedelta(date.weekday())].append(lecture)
    weeks = [_summarize_week(monday, by_monday[monday]) for monday in sorted(by_monday)]
    return LecturerStatistics(
        lectures[0].lecturer, weeks, _summarize_week(weeks[0].monday, lectures)
    )


def _summarize_week(monday: datetime.date, lectures: Sequence[Lecture]) -> WeeklyStatistics:
    minutes = sum(lecture.main.duration for lecture in lectures) / 60
    filler_count = sum(lecture.status.found or 0 for lecture in lectures)
    saved_seconds = sum(lecture.status.saved or 0 for lecture in lectures)
    return WeeklyStatistics(monday, len(lectures), minutes, filler_count / minutes, saved_seconds)
