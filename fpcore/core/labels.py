"""A timed annotation, and the kinds of annotation."""

from dataclasses import dataclass

from fpcore.core.timeline import Span

FILLERS = ("uh", "um", "mm")
PHONE = "phone"
SYLLABLE = "syllable"
OTHER = "other"
LABELLED = "labelled"  # marks the span of a recording that the label file covers


@dataclass(frozen=True)
class Label:
    span: Span
    kind: str  # one of FILLERS, PHONE, SYLLABLE, OTHER or LABELLED
    text: str
