"""Sanitizing of user-supplied text for terminals, XML and spreadsheets."""

import csv
import io
from collections.abc import Iterable, Sequence


def sanitize_text(text: str) -> str:
    """Return `text` on one line, without terminal control codes or characters invalid in XML."""
    return "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in text)


def format_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Return `rows` as CSV that Excel reads as UTF-8, with no text that it takes for a formula."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows([_escape_cell(value) for value in row] for row in rows)
    return buffer.getvalue().encode("utf-8-sig")


def _escape_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = sanitize_text(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text
