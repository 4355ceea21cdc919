"""Parsers of label files that have one line for each label, with any common delimiter."""

import csv
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

from fpcore.core.labels import FILLERS, PHONE
from fpcore.core.timeline import Span
from fpcore.formats.labels.normalization import Tier, classify_text

_MAX_TITLE_LINES = 8
_MAX_ESPS_HEADER_LINES = 20
_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)"
_TIME = re.compile(rf"((?:\d+:){{1,2}})?({_NUMBER}(?:[eE][-+]?\d{{1,2}})?) ?s?")
_HEADER_PATTERNS = {
    "start": r"(start|begin|onset|from|tmin|in)",
    "end": r"(end|stop|offset|to|tmax|out)",
    "duration": r"(duration|dur|length)",
    "text": r"(label|text|annotation|word|filler|type|name|value)",
}
_UNIT_PATTERN = r"(?:[ _-]?time)?(?:[ _-]*[(\[]?(s|secs?|seconds|ms|msec|milliseconds)[)\]]?)?"
_HTK_UNIT_SECONDS = 1e-7
_MAX_TIME_SECONDS = 200_000  # over two days, so a larger time is in HTK units


@dataclass(frozen=True)
class _ColumnLayout:
    start_index: int = 0
    end_index: int = 1
    text_index: int = 2
    is_duration: bool = False  # the column at `end_index` holds durations
    unit_seconds: float = 1.0
    delimiter: str | None = None


def parse_seconds(text: str) -> float | None:
    """Return the seconds in `text`, a number or [H:]M:S, or None if it is neither."""
    if re.fullmatch(r"\d{1,3}(,\d{3}\.|\.\d{3},| \d{3}[.,])\d+", text):  # a thousands separator
        text = re.sub(r"\D", "", text, count=1)
    match = _TIME.fullmatch(text)
    if not match:
        return None
    minutes_and_hours = reversed((match[1] or "").split(":")[:-1])
    whole_seconds = sum(int(n) * 60.0**power for power, n in enumerate(minutes_and_hours, 1))
    return float(match[2].replace(",", ".")) + whole_seconds


def _detect_delimiter(line: str) -> str:
    for delimiter in "\t;|, ":
        fields = _split_fields(line, delimiter)
        time_count = sum(parse_seconds(field) is not None for field in fields[:2])
        if time_count == 2 or _parse_header(line, delimiter):
            return delimiter
    return " "


def _split_fields(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return [field.strip('"') for field in line.split(maxsplit=2)]
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [field.strip() for field in next(reader, [])]


def _parse_header(line: str, delimiter: str) -> _ColumnLayout | None:
    """Return the layout that `line` declares, or None unless it names a start and an end."""
    names = [field.casefold() for field in _split_fields(line, delimiter)]
    indexes = {}
    unit_seconds = 1.0
    for role, pattern in _HEADER_PATTERNS.items():
        for index, name in enumerate(names):
            if match := re.fullmatch(pattern + _UNIT_PATTERN, name):
                indexes[role] = index
                if role == "start" and (match[2] or "").startswith("m"):
                    unit_seconds = 1e-3
                break
    end_index = indexes.get("end", indexes.get("duration"))
    if "start" not in indexes or end_index is None:
        return None
    unused_index = next(i for i in range(len(names) + 1) if i not in indexes.values())
    return _ColumnLayout(
        start_index=indexes["start"],
        end_index=end_index,
        text_index=indexes.get("text", unused_index),
        is_duration="end" not in indexes,
        unit_seconds=unit_seconds,
        delimiter=delimiter,
    )


def _decode_lines(data: bytes) -> list[tuple[int, str]]:
    """Return the non-empty lines of `data` with their numbers. Raise UnicodeError if binary."""
    lines = re.split(r"\r\n|\r|\n", unicodedata.normalize("NFKC", data.decode("utf-8-sig")))
    if any("\0" in line or len(line) > csv.field_size_limit() for line in lines):
        raise UnicodeError
    # Audacity writes the frequencies of a spectral selection on a line that starts with "\".
    return [
        (number, line)
        for number, line in enumerate(lines, 1)
        if line.strip(' \t,;"') and line[0] not in "\\\x1a"
    ]


def _is_malformed_label(line: str) -> bool:
    """Return whether `line` starts with a time or has a filler after a number, unlike a title."""
    if re.match(r"\W*\d+[.,:]\d", line):
        return True
    words = re.findall(r"\d[\s,;|\"]+([^\W\d]+)", line)
    return any(classify_text(word) in FILLERS for word in words)


def _parse_entries(lines: list[tuple[int, str]]) -> Iterator[tuple[Span, str]]:
    """Yield the span and text of each label in `lines`, skipping titles, headers and comments."""
    layout = _ColumnLayout()
    has_entries = False
    ends_with_title = False
    for index, (number, line) in enumerate(lines):
        delimiter = layout.delimiter or _detect_delimiter(line)
        padding = [""] * (1 + max(layout.start_index, layout.end_index, layout.text_index))
        fields = _split_fields(line, delimiter) + padding
        start = parse_seconds(fields[layout.start_index])
        end = parse_seconds(fields[layout.end_index])
        if start is None or end is None:
            if header := _parse_header(line, delimiter):
                layout = header
                ends_with_title = False
            elif re.match(r"\s*#(?![A-Z]+[!/?])", line):  # a comment, unlike #REF! or #N/A
                continue
            elif has_entries or index >= _MAX_TITLE_LINES or _is_malformed_label(line):
                raise ValueError(f"line {number} doesn't give a start and an end in seconds")
            else:
                ends_with_title = True
            continue
        text = fields[layout.text_index]
        if delimiter == "," and text.isdigit() and fields[layout.text_index + 1]:
            raise ValueError(f"line {number} has commas both in and between its numbers")
        if layout.is_duration:
            end += start
        if end < start:
            raise ValueError(f"line {number} ends at {end}, before its start at {start}")
        has_entries = True
        ends_with_title = False
        yield Span(start * layout.unit_seconds, end * layout.unit_seconds), text.strip(' \t,;"')
    if ends_with_title:
        raise ValueError(f"line {lines[0][0]} doesn't give a start and an end in seconds")


def parse_named_rows(data: bytes) -> Iterator[dict[str, str]]:
    """Yield the rows after the header in `data`, by column name, or nothing without a header."""
    lines = [line for _, line in _decode_lines(data)]
    for index, line in enumerate(lines[:_MAX_TITLE_LINES]):
        delimiter = _detect_delimiter(line)
        if _parse_header(line, delimiter):
            names = [name.casefold() for name in _split_fields(line, delimiter)]
            for row in lines[index + 1 :]:
                yield dict(zip(names, _split_fields(row, delimiter), strict=False))
            return


def parse_table(data: bytes) -> Iterator[Tier]:
    yield Tier(list(_parse_entries(_decode_lines(data))))


def parse_lab(data: bytes) -> Iterator[Tier]:
    """Yield the tier of a WaveSurfer, HTK or ESPS transcription, whose other labels are phones."""
    lines = _decode_lines(data)
    header_lines = [line.strip() for _, line in lines[:_MAX_ESPS_HEADER_LINES]]
    if "#" in header_lines:
        entries = list(_parse_esps_entries(lines[header_lines.index("#") + 1 :]))
    else:
        entries = list(_parse_entries(lines))
    if any(span.end > _MAX_TIME_SECONDS for span, _ in entries):
        entries = [_convert_htk_entry(span, text) for span, text in entries]
    yield Tier(entries, default_kind=PHONE)


def _convert_htk_entry(span: Span, text: str) -> tuple[Span, str]:
    """Return `span` in seconds, and `text` without a trailing score or the context of a-b+c."""
    name = text.partition(" ")[0]
    if triphone := re.search(r"-([^-+]+)\+", name):
        name = triphone[1]
    return Span(span.start * _HTK_UNIT_SECONDS, span.end * _HTK_UNIT_SECONDS), name


def _parse_esps_entries(lines: list[tuple[int, str]]) -> Iterator[tuple[Span, str]]:
    """Yield the span and text of each of `lines`, which has an end time, a colour and a text."""
    start = 0.0
    for number, line in lines:
        end_text, _, text = [*line.split(maxsplit=2), "", ""][:3]
        end = parse_seconds(end_text)
        if end is None or end < start:
            raise ValueError(f"line {number} doesn't start with a time after the previous line's")
        yield Span(start, end), text.strip()
        start = end
