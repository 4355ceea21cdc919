"""Human transcripts aligned with a recognizer's times: a TSV of start, end, kind and text."""

import re
from collections.abc import Iterator

from fpcore.core.labels import FILLERS, OTHER, Label
from fpcore.core.timeline import Span
from fpcore.formats.labels.normalization import classify_text

UNTIMED_FILLER = "untimed filler"  # the kind of a label with a filler at an unknown time inside it
_HEADER = b"start\tend\tkind\ttext"
_ROW_KINDS = b"word|filler|untimed_filler|unconfirmed_filler|mismatch"
_ROW_PATTERN = re.compile(rb"(\d+\.?\d*)\t(\d+\.?\d*)\t(" + _ROW_KINDS + rb")\t(.*)")


def is_aligned_transcript(data: bytes) -> bool:
    lines = data.splitlines()
    return lines[:1] == [_HEADER] and all(map(_ROW_PATTERN.fullmatch, lines[1:]))


def parse_aligned_transcript(data: bytes) -> Iterator[Label]:
    """Yield the words and fillers in `data`, without the rows that only the recognizer supports."""
    for start, end, row_kind, raw_text in _ROW_PATTERN.findall(data):
        span = Span(float(start), float(end))
        text = raw_text.decode().strip()
        if row_kind == b"word":
            yield Label(span, OTHER, text)
        elif row_kind == b"filler":
            yield Label(
                span, classify_text(text) if classify_text(text) in FILLERS else FILLERS[0], text
            )
        elif row_kind == b"untimed_filler":
            yield Label(span, UNTIMED_FILLER, text)
