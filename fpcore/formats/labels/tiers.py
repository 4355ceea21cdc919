"""Parsers of structured label files: Praat TextGrids, ELAN documents and captions."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fpcore.core.timeline import Span
from fpcore.filesystem import files
from fpcore.formats.captions import cue_retiming
from fpcore.formats.labels.normalization import Tier


@contextmanager
def _provide_parser_file(data: bytes, program: str) -> Iterator[str]:
    """Yield the path of a temporary file with `data`, and convert parser errors to ValueError.

    The parsing libraries need a local file, and raise arbitrary exceptions for a malformed one.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "labels")
        path.write_bytes(data)
        try:
            yield str(path)
        except UnicodeError:
            raise
        except Exception as error:
            detail = str(error).replace(directory, "")
            raise ValueError(f"it is not a valid {program} file ({detail})") from None


def parse_textgrid(data: bytes) -> Iterator[Tier]:
    from praatio import textgrid

    with _provide_parser_file(data, "Praat") as path:
        grid = textgrid.openTextgrid(
            path, includeEmptyIntervals=False, reportingMode="silence", duplicateNamesMode="rename"
        )
        if not grid.tiers:
            raise ValueError("no tier")
    for tier in grid.tiers:
        if isinstance(tier, textgrid.IntervalTier):
            yield Tier([(Span(start, end), text) for start, end, text in tier.entries], tier.name)


def parse_elan(data: bytes) -> Iterator[Tier]:
    """Yield each tier of the ELAN document `data`, with its time-aligned annotations."""
    from pympi.Elan import Eaf

    with _provide_parser_file(data, "ELAN") as path:
        document = Eaf(path, suppress_version_warning=True)
        if document.header.get("TIME_UNITS", "milliseconds") != "milliseconds":
            raise ValueError("its times aren't in milliseconds")
        # ELAN's times are relative to the TIME_ORIGIN of the first media file.
        descriptors = document.media_descriptors
        origin_ms = int(descriptors[0].get("TIME_ORIGIN", 0)) if descriptors else 0
        for name, (annotations, _, attributes, _) in document.tiers.items():
            entries = []
            for start_slot, end_slot, text, _ in annotations.values():
                start_ms = document.timeslots[start_slot]
                end_ms = document.timeslots[end_slot]
                if start_ms is not None and end_ms is not None and text.strip():
                    span = Span((start_ms + origin_ms) / 1000, (end_ms + origin_ms) / 1000)
                    entries.append((span, text.strip()))
            yield Tier(entries, name, attributes.get("LANG_REF"))


def parse_captions(data: bytes) -> Iterator[Tier]:
    yield Tier(
        [(span, text) for span, text in cue_retiming.parse_cues(data.decode("utf-8-sig")) if text]
    )


def has_word_timing(url: str) -> bool:
    """Return whether most cues of the caption file at `url` are single words."""
    try:
        (tier,) = parse_captions(files.read_bytes(url))
    except ValueError:
        return True  # so that `read_labels` reports the error
    return sum(" " not in text for _, text in tier.entries) > len(tier.entries) / 2
