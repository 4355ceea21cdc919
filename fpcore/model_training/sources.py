"""Parses the training and evaluation arguments of a command or a deployment."""

import re
from collections.abc import Container, Sequence

from fpcore.core.errors import UnhemError, UsageError
from fpcore.core.options import LabelVocabulary
from fpcore.formats.labels import find_label_file
from fpcore.model_training.train_set import load_training_decisions
from fpcore.scheduling.discovery import discover_recordings
from fpcore.store.layout import Store
from fpcore.store.lectures import list_lectures


def parse_vocabulary(language: str | None, spellings: Sequence[str] | None) -> LabelVocabulary:
    """Return the vocabulary of `language` and `spellings`, each of which is WORD or WORD=KIND."""
    pairs = []
    for spelling in spellings or ():
        word, _, kind = spelling.partition("=")
        if kind not in ("", "uh", "um", "mm"):
            raise UsageError("--filler takes WORD=uh, WORD=um or WORD=mm")
        pairs.append((word, kind or "uh"))
    if language and not re.fullmatch(r"[a-zA-Z]{2,3}([-_]\w+)?", language):
        raise UsageError("--language takes a code, such as en or de")
    return LabelVocabulary(language, tuple(pairs))


def list_reviewed_sources(store: Store) -> set[str]:
    """Return the sources of the lectures in `store` that have training decisions."""
    return {each.source for each in list_lectures(store) if load_training_decisions(each, store)}


def discover_labelled_recordings(
    sources: Sequence[str], group_by: str | None, reviewed: Container[str] = ()
) -> tuple[dict[str, str], str | None]:
    """Return the recordings in `sources` that have a label file or are in `reviewed`.

    The result maps each URL to its relative path, and comes with a warning if any were skipped.
    """
    try:
        re.compile(group_by or "")
    except re.error as error:
        raise UsageError(f"--group-by is not a regular expression: {error}") from None
    recordings = discover_recordings(sources)
    relative_paths = {
        url: file.relative_path
        for url, file in recordings.items()
        if url in reviewed or find_label_file(url)
    }
    if not relative_paths:
        raise UnhemError(f"no recording in {', '.join(sources)} has a label file beside it")
    warning = None
    if skipped_count := len(recordings) - len(relative_paths):
        warning = f"Left out {skipped_count} of {len(recordings)} recordings: no label file."
    return relative_paths, warning
