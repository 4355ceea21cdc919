"""Timed labels from Audacity, WaveSurfer, HTK, ESPS, Praat, ELAN, spreadsheets and captions."""

from collections.abc import Callable, Iterator
from pathlib import PurePath

from fpcore.core.errors import UnhemError
from fpcore.core.labels import FILLERS, Label
from fpcore.core.options import LabelVocabulary
from fpcore.filesystem import files
from fpcore.formats.labels import delimited, tiers
from fpcore.formats.labels.aligned_transcript import is_aligned_transcript, parse_aligned_transcript
from fpcore.formats.labels.normalization import Tier, classify_text, classify_tier

__all__ = ["classify_text", "find_label_file", "read_labels"]

# In order of precedence, for a recording that has several label files.
PARSERS: dict[str, Callable[[bytes], Iterator[Tier]]] = {
    ".TextGrid": tiers.parse_textgrid,
    ".eaf": tiers.parse_elan,
    ".lab": delimited.parse_lab,
    ".txt": delimited.parse_table,
    ".csv": delimited.parse_table,
    ".tsv": delimited.parse_table,
    ".srt": tiers.parse_captions,
    ".vtt": tiers.parse_captions,
}


def find_label_file(recording_url: str) -> str | None:
    """Return the URL of the label file that has the stem of `recording_url`, or None."""
    stem = files.strip_suffix(recording_url)
    for suffix, parser in PARSERS.items():
        for suffix_variant in dict.fromkeys((suffix, suffix.lower(), suffix.upper())):
            url = stem + suffix_variant
            if not files.exists(url):
                continue
            # Ordinary captions give no filler times, which would mean that there are no fillers.
            if parser is not tiers.parse_captions or tiers.has_word_timing(url):
                return url
    return None


def read_labels(url: str, vocabulary: LabelVocabulary = LabelVocabulary()) -> list[Label]:  # noqa: B008
    """Return the labels in the file at `url`, sorted by time and classified by `vocabulary`."""
    parsers = {suffix.lower(): parser for suffix, parser in PARSERS.items()}
    parser = parsers[PurePath(url).suffix.lower()]
    try:
        data = files.read_bytes(url)
        if is_aligned_transcript(data):
            return sorted(parse_aligned_transcript(data), key=lambda label: label.span)
        parsed_tiers = list(parser(data))
        labels = [label for tier in parsed_tiers for label in classify_tier(tier, vocabulary)]
    except UnicodeError:
        raise UnhemError(f"{files.get_name(url)} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise UnhemError(f"{files.get_name(url)} can't be read as labels: {error}") from None
    return _deduplicate_fillers(sorted(labels, key=lambda label: label.span))


def _deduplicate_fillers(labels: list[Label]) -> list[Label]:
    """Return the sorted `labels` with one label for a filler that several tiers mark."""
    unique_labels = []
    previous_span = None
    for label in labels:
        if label.kind in FILLERS:
            if previous_span:
                shorter_seconds = min(previous_span.duration, label.span.duration)
                if previous_span.compute_overlap(label.span) > shorter_seconds / 2:
                    continue
            previous_span = label.span
        unique_labels.append(label)
    return unique_labels
