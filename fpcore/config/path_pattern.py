"""A path pattern such as {course}/{lecturer}/{date}, which identifies a file's owner."""

import datetime
import re
from contextlib import suppress
from dataclasses import dataclass, field

from fpcore.filesystem import files, platform_paths

_FIELD_REGEXES = {
    "{course}": r"(?P<course>.+?)",
    "{lecturer}": r"(?P<lecturer>.+?)",
    "{date}": r"(?P<year>\d{4})[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d).*?",
    "*": r".*?",
}


@dataclass(frozen=True)
class PathFields:
    course: str | None = None
    lecturer: str | None = None
    date: datetime.date | None = None
    is_complete: bool = field(
        default=True, compare=False
    )  # the path has every field of the pattern


class PathPattern:
    def __init__(self, text: str) -> None:
        self.text = text
        for name in re.findall(r"\{[^{}]*\}", text):
            if name not in _FIELD_REGEXES or text.count(name) > 1:
                raise ValueError(
                    f"{name} should be one each of {{course}}, {{lecturer}} and {{date}}"
                )
        self._levels = [
            re.compile(
                "".join(
                    _FIELD_REGEXES.get(p) or re.escape(p) for p in re.split(r"(\{\w+\}|\*)", level)
                )
            )
            for level in platform_paths.to_forward_slashes(text).strip("/").split("/")
        ]

    def parse_path(self, relative_path: str) -> PathFields:
        """Return the fields in `relative_path`.

        Each level is matched separately, so a misfiled lecture still gets its course's settings.
        """
        groups: dict[str, str] = {}
        *directories, name = files.strip_suffix(relative_path).split("/")
        for index, (level, text) in enumerate(
            zip(self._levels, [*directories, name], strict=False)
        ):
            # A file name never matches the level of a missing directory.
            is_eligible = index < len(directories) or index == len(self._levels) - 1
            if is_eligible and (match := level.fullmatch(text)):
                groups |= match.groupdict()
        date = None
        with suppress(KeyError, ValueError):
            date = datetime.date(int(groups["year"]), int(groups["month"]), int(groups["day"]))
        fields = {"course": groups.get("course"), "lecturer": groups.get("lecturer"), "date": date}
        fits = all(value for name, value in fields.items() if f"{{{name}}}" in self.text)
        return PathFields(groups.get("course"), groups.get("lecturer"), date, fits)
