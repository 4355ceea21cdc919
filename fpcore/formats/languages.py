"""Language identification, from a language's name or from a text's most frequent words."""

import re
from collections import Counter
from collections.abc import Sequence

# The two-letter code, and then the language's other names in file names.
_LANGUAGE_NAMES = """
    en eng english, de deu ger german deutsch, fr fra fre french français, nl nld dut dutch
    nederlands, es spa spanish español, it ita italian italiano, pt por portuguese português,
    sv swe swedish svenska, da dan danish dansk, no nb nn nor nob norwegian norsk, is isl icelandic,
    fi fin finnish suomi, el ell gre greek ελληνικά, pl pol polish polski, ru rus russian русский,
    uk ukr ukrainian, cs ces czech, sk slovak, sl slovenian, hr croatian, sr serbian, bg bulgarian,
    ro ron romanian, hu hun hungarian, tr tur turkish türkçe, cy cym welsh, ga irish, ca catalan,
    eu basque, et estonian, lv latvian, lt lithuanian, ar ara arabic, he heb hebrew, fa persian,
    hi hin hindi, bn bengali, ta tamil, ur urdu, zh zho chinese, ja jpn japanese, ko kor korean,
    vi vietnamese, th thai, id indonesian, ms malay, sw swahili, af afrikaans
"""
_CODES_BY_NAME = {
    name.casefold(): names.split()[0]
    for names in _LANGUAGE_NAMES.split(",")
    for name in names.split()
}
_STOP_WORDS = {
    "en": "the and that you this we with what it today which have are they",
    "de": "und ist nicht das ich wir ein eine auch sie mit auf geht heute",
    "pt": "não uma é você isso então com muito são hoje",
    "nl": "het een niet ik zijn dat voor maar wij vandaag",
    "fr": "les est une nous vous dans pour avec donc",
    "es": "el los las y pero muy hoy entonces",
    "is": "að ekki það við sem",
}
_MIN_STOP_WORD_FRACTION = 0.04  # fewer may be a quotation in a text of another language
_MIN_RATIO_TO_SECOND_LANGUAGE = 3


def parse_language(name: str) -> str | None:
    """Return the two-letter code for a `name` such as `en-GB`, `deu` or `English (Canada)`."""
    first_word = re.search(r"[^\W\d_]+", name.casefold())
    return _CODES_BY_NAME.get(first_word[0]) if first_word else None


def detect_language(words: Sequence[str], require_confidence: bool = False) -> str | None:
    """Return the language code of the lower-case `words`, or None if they have no stop word.

    With `require_confidence`, also return None if the evidence is weak or ambiguous.
    """
    word_counts = Counter(words)
    stop_word_counts = Counter(
        {
            code: sum(word_counts[word] for word in stop_words.split())
            for code, stop_words in _STOP_WORDS.items()
        }
    )
    (code, count), (_, second_count) = stop_word_counts.most_common(2)
    min_count = max(
        _MIN_STOP_WORD_FRACTION * len(words), _MIN_RATIO_TO_SECOND_LANGUAGE * second_count
    )
    return code if count and (count >= min_count or not require_confidence) else None
