"""Comparison of course and lecturer names across spelling variants."""

import re
import unicodedata
from itertools import takewhile
from operator import eq

_GREEK_ACCENT = re.compile("(?<=[α-ω\u0308])\u0301")  # Greek capitals are written without it


def normalize_name(name: str) -> str:
    """Return a key for `name` that ignores letter case, whitespace and Unicode form."""
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", name).casefold())
    return "".join(unicodedata.normalize("NFC", _GREEK_ACCENT.sub("", folded)).split())


def has_edit_distance_one(first: str, second: str) -> bool:
    """Return whether the Damerau-Levenshtein distance of `first` and `second` is exactly 1."""
    prefix_length = len(list(takewhile(bool, map(eq, first, second, strict=False))))
    first, second = first[prefix_length:], second[prefix_length:]
    is_substitution = first[1:] == second[1:]
    is_insertion_or_deletion = first[1:] == second or first == second[1:]
    is_transposition = first[:2] == second[:2][::-1] and first[2:] == second[2:]
    return first != second and (is_substitution or is_insertion_or_deletion or is_transposition)
