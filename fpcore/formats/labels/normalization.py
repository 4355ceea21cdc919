"""Classification of label text, which depends on the tier and on the language."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from fpcore.core.labels import LABELLED, OTHER, PHONE, SYLLABLE, Label
from fpcore.core.options import LabelVocabulary
from fpcore.core.timeline import Span
from fpcore.formats import languages

_SPELLING_PATTERNS = {
    "uh": r"u+h+|e{2,}h*|e+h+|e+r+|a{2,}|ä+h+|eu+h*|ε{2,}|fp|filler",
    "um": r"u+h*m+|e{2,}m+|e+[hr]m+|ä+h*m+|eu+h*m+|ε+μ+",
    "mm": r"m{2,}|h+m+|μ{2,}",
    LABELLED: r"labell?ed",
}
# Filler spellings that are phones or words in a full transcription.
_ARPABET_PHONES = {"aa", "eh", "er", "uh"}
_WORDS_IN_ALL_LANGUAGES = {"filler", "labeled", "labelled", "err"}
_WORDS_BY_LANGUAGE_CODES = {
    "de deu ger lb ltz": {"um", "er", "eh"},
    "is isl fo fao": {"um", "er"},
    "pt por": {"um", "eu"},
    "nl nld dut da dan no nor nb nob nn sv swe tr tur cy cym": {"er"},
    "fr fra fre ro ron rum": {"eu"},
}
_MIN_DISTINCT_WORDS = 4  # of a tier that is a transcription


@dataclass(frozen=True)
class Tier:
    entries: Sequence[tuple[Span, str]]
    name: str = ""
    language: str | None = None
    default_kind: str = OTHER  # of the labels that are not fillers


def _normalize_text(text: str) -> str:
    folded_text = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"(?<=\w) \(\w+\)$", "", folded_text).strip(" .,…!?-–<>[](){}%&\"'")


def classify_text(text: str) -> str:
    """Return the label kind that `text` spells, regardless of its tier and language."""
    word = _normalize_text(text)
    for kind, pattern in _SPELLING_PATTERNS.items():
        if re.fullmatch(pattern, word):
            return kind
    return OTHER


def classify_tier(tier: Tier, vocabulary: LabelVocabulary) -> Iterator[Label]:
    """Yield a label for each entry of `tier`. The spellings in `vocabulary` take precedence."""
    tier_kind = _infer_tier_kind(tier.name)
    custom_kinds = {_normalize_text(word): kind for word, kind in vocabulary.fillers}
    non_fillers = set() if tier_kind else _find_non_fillers(tier, vocabulary, set(custom_kinds))
    for span, text in tier.entries:
        word = _normalize_text(text)
        kind = tier_kind or custom_kinds.get(word)
        if not kind:
            kind = OTHER if word in non_fillers else classify_text(text)
        if not span.duration:  # a point label covers no audio
            kind = OTHER
        elif kind == OTHER:
            kind = tier.default_kind
        yield Label(span, kind, text)


def _infer_tier_kind(name: str) -> str | None:
    """Return the kind of all labels in a tier called `name`, or None if their text decides."""
    if re.search("syl|silb", name.casefold()):
        return SYLLABLE
    return PHONE if "phon" in name.casefold() else None


def _find_non_fillers(
    tier: Tier, vocabulary: LabelVocabulary, custom_spellings: set[str]
) -> set[str]:
    """Return the filler spellings that are words or phones in `tier`."""
    texts = [_normalize_text(text) for _, text in tier.entries]
    words = [
        text for text in texts if classify_text(text) == OTHER and text not in custom_spellings
    ]
    is_transcription = len(set(words)) >= _MIN_DISTINCT_WORDS and len(words) > len(texts) / 2
    if not is_transcription and not re.search(r"w[oö]r[dt]|\bort|\bmots?\b", tier.name.casefold()):
        return set()
    if tier.default_kind == PHONE and words and median(map(len, words)) <= 2:
        return _ARPABET_PHONES
    language = vocabulary.language or tier.language
    if not language or language == "und":
        language = languages.detect_language(texts)
    if language:
        code = re.split("[-_]", language.casefold())[0]
        non_fillers = set(_WORDS_IN_ALL_LANGUAGES)
        for codes, language_words in _WORDS_BY_LANGUAGE_CODES.items():
            if code in codes.split():
                non_fillers |= language_words
        return non_fillers
    if ambiguous_words := {"um", "er"} & (set(texts) - custom_spellings):
        raise ValueError(
            f'it transcribes words, and "{min(ambiguous_words)}" is a word in some languages; '
            "pass --language, such as en or de"
        )
    return _WORDS_IN_ALL_LANGUAGES
