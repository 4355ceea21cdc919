"""Removal of cut or muted fillers from a cue's text. No other word is removed."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from fpcore.core.timeline import Span
from fpcore.formats import languages
from fpcore.formats.captions.cue_parser import NEWLINE

_COMMON_SPELLINGS = r"u+h+m*|umm+|ä+h+m*|ö+h+m+|ehm+|euh+m*|hmm+|mmm+"
_SPELLINGS_BY_LANGUAGE = {
    "en": r"u+m+|erm*|mm|hm",
    "de": r"äm+|öh+|hm",
    "fr": r"heu+|hum",
    "nl": r"e+h+",
    "es": r"e+h+|em+",
    "sv": r"e+h+|öh+",
    "da": r"øh+m*",
    "no": r"e+h+|øh+m*",
    "pt": r"ãh+|ahn|éé+",
    "el": r"εε+|ε+μ+",
    "pl": r"yy+|eee+",
    "ru": r"э(-?э)+|э+м+",
}
_UNIT_SYMBOLS = {"um", "mm", "hm", "em"}  # after a number
_AMBIGUOUS_SPELLINGS = {"er", "hm", "em"}  # symbols or suffixes, unless punctuation delimits them
_BACKCHANNEL = re.compile(r"\b(uh,? (oh|huh)|uh uh|(mm+|um+) (hm+|hum))\b", re.I)
# No comma follows these English words, except one that delimits a filler.
_FUNCTION_WORD_WITH_COMMA = re.compile(
    r"\b(the|an|of|to|my|our|your|their|and|but|or|very|(?-i:a)),$", re.I
)

TAG = re.compile(r"<[^<>]*>|\{\\[^{}]*\}")
_LETTER = r"[\w\u0300-\u036f\udc80-\udcff]"  # the last range is bytes that aren't UTF-8
_WORD = re.compile(rf"(?<![&\w]){_LETTER}+(?:['’-]{_LETTER}+)*")
_TOKEN = re.compile(rf"({TAG.pattern})|{NEWLINE}|.", re.S)
_DASH = r"[ \t]*(?:[-–—]|>>|&gt;&gt;)?[ \t]*"
_SPEAKER = re.compile(rf"^{_DASH}([^:\n]{{1,60}}):(?=\s|$)", re.M)
_SENTENCE_START = re.compile(rf"(\A|[.?!:]['\"”’)]?\s|\]\s|\n(?=\s*[-–—>&])){_DASH}\s*\Z")
_PUNCTUATION = re.compile(r"(?:[,.…?!]+|--|—)?(?=\s|\Z)")
_EMPTY_TAGS = re.compile(r"<([cibu])(?:\.[^<>]*)?></\1>")
_TIMESTAMP_WITHOUT_WORD = re.compile(r"<[\d:.]+>(?=<[\d:.]+>|[\r\n]|\Z)")

MAX_FLASH_SECONDS = 0.1  # a shorter cue only repeats the previous one
_MIN_TIME_TOLERANCE_SECONDS = 1.0  # of a word's estimated time, even in a short cue
_MIN_MATCH_MARGIN_SECONDS = 0.3  # by which a match must be nearer than any alternative
_MAX_ROLLING_GAP_SECONDS = 0.5  # a cue that follows sooner may repeat the previous cue's lines


@dataclass(frozen=True, order=True)
class FillerPosition:
    time: float  # of its midpoint
    is_removed: bool


@dataclass
class _Word:
    text: str
    start: int  # offset into the cue's plain text
    starts_line: bool
    time: float = 0.0  # estimated
    time_tolerance: float = 0.0
    is_removed: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class CueText:
    """A cue's text as tokens (tags and characters), so that edits leave the tags in position.

    Offsets refer to `plain`, the original text without tags and with LF line endings.
    """

    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self.tokens = [match[0] for match in matches]
        self.token_indices = [i for i, match in enumerate(matches) if not match[1]]  # by offset
        self.plain = self.get_remaining_text()

    def get_remaining_text(self, start: int = 0, end: int | None = None) -> str:
        characters = (self.tokens[i] for i in self.token_indices[start:end])
        return "".join("\n" if token.startswith("\r") else token for token in characters)

    def erase(self, start: int, end: int) -> None:
        for i in self.token_indices[start:end]:
            self.tokens[i] = ""

    def strip_before(self, end: int, characters: str) -> None:
        """Erase the run of `characters` that precedes the offset `end`."""
        for i in reversed(self.token_indices[:end]):
            if self.tokens[i].strip(characters):
                break
            self.tokens[i] = ""


class CueTextEditor:
    """Remove fillers from the cues of one file, which must be passed in order."""

    def __init__(
        self,
        texts: Sequence[str],
        fillers: Sequence[FillerPosition],
        language: str | None,
        parse_word_time: Callable[[str], float | None],
    ) -> None:
        """Detect the language and the speakers in `texts`, the plain text of every cue.

        `parse_word_time` returns the seconds of a timestamp tag, and None for any other tag.
        """
        words = _WORD.findall(" ".join(texts).casefold())
        detected_language = languages.detect_language(words, require_confidence=True)
        is_contradicted = language and detected_language and language != detected_language
        self._language = None if is_contradicted else language or detected_language
        spellings = _SPELLINGS_BY_LANGUAGE.get(self._language or "", _COMMON_SPELLINGS)
        self._spelling = re.compile(f"{_COMMON_SPELLINGS}|{spellings}")
        name_counts = Counter(match[1] for text in texts if (match := _SPEAKER.match(text)))
        self._speakers = {name for name, count in name_counts.items() if count > 1}
        self._fillers = sorted(fillers)
        self._parse_word_time = parse_word_time
        self._previous_end = 0.0
        self._previous_words: list[_Word] = []

    def remove_fillers(self, text: str, span: Span) -> str | None:
        """Return `text` without the fillers removed during `span`, or None if nothing remains."""
        cue = CueText(text)
        words = list(self._find_words(cue))
        repeated_words = self._find_repeated_words(words, span)
        for word, original in zip(words, repeated_words, strict=False):
            word.is_removed = original.is_removed
        new_words = words[len(repeated_words) :]
        self._estimate_word_times(new_words, cue, span)
        first = bisect_left(self._fillers, FillerPosition(span.start, False))
        end = bisect_left(self._fillers, FillerPosition(span.end, False))
        if fillers := self._fillers[first:end]:
            filler_words = [word for word in new_words if self._is_filler(word, cue.plain)]
            _mark_removed_fillers(filler_words, fillers)
        self._previous_end = span.end
        self._previous_words = words
        if not any(word.is_removed for word in words):
            return text
        for word in words:
            if word.is_removed:
                self._remove_word(word, cue)
        self._remove_empty_lines(cue)
        if not cue.get_remaining_text().strip():
            return None
        return _TIMESTAMP_WITHOUT_WORD.sub("", _EMPTY_TAGS.sub("", "".join(cue.tokens)))

    def _find_words(self, cue: CueText) -> Iterator[_Word]:
        """Yield the words of `cue`, except speakers' names."""
        name_ranges = [
            range(*match.span())
            for match in _SPEAKER.finditer(cue.plain)
            if match[1] in self._speakers or match[1].istitle()
        ]
        previous_end = None
        for match in _WORD.finditer(cue.plain):
            if not any(match.start() in name_range for name_range in name_ranges):
                starts_line = not previous_end or "\n" in cue.plain[previous_end : match.start()]
                yield _Word(match[0], match.start(), starts_line)
                previous_end = match.end()

    def _find_repeated_words(self, words: Sequence[_Word], span: Span) -> Sequence[_Word]:
        """Return the previous cue's words with which `words` begins, as in rolling captions."""
        if span.start - self._previous_end >= _MAX_ROLLING_GAP_SECONDS:
            return ()
        for index, first_word in enumerate(self._previous_words):
            suffix = self._previous_words[index:]
            count = len(suffix)
            is_prefix = [word.text for word in suffix] == [word.text for word in words[:count]]
            if first_word.starts_line and is_prefix:
                ends_line = count < len(words) and words[count].starts_line
                if ends_line or count > 2 or span.duration < MAX_FLASH_SECONDS:
                    return suffix
        return ()

    def _estimate_word_times(self, words: Sequence[_Word], cue: CueText, span: Span) -> None:
        """Interpolate each word's time by its offset, between the cue's timestamps."""
        if not words:
            return
        timestamps = [
            (bisect_left(cue.token_indices, index), time)
            for index, token in enumerate(cue.tokens)
            if len(token) > 2 and (time := self._parse_word_time(token)) is not None
        ]
        first_offset = words[0].start
        earlier_times = [time for offset, time in timestamps if offset <= first_offset]
        knots = [
            (first_offset, max([span.start, *earlier_times])),
            *((offset, time) for offset, time in timestamps if offset > first_offset),
            (len(cue.plain), span.end),
        ]
        for (start_offset, start_time), (end_offset, end_time) in pairwise(knots):
            for word in words:
                if start_offset <= word.start < end_offset:
                    midpoint = (word.start + word.end) / 2
                    fraction = min(1.0, (midpoint - start_offset) / (end_offset - start_offset))
                    duration = end_time - start_time
                    word.time = start_time + fraction * duration
                    word.time_tolerance = max(_MIN_TIME_TOLERANCE_SECONDS, duration / 2)

    def _is_filler(self, word: _Word, plain: str) -> bool:
        text = word.text.lower()
        before = plain[: word.start]
        punctuation = _PUNCTUATION.match(plain, word.end)
        if not punctuation or not self._spelling.fullmatch(text):
            return False
        if any(match.start() <= word.start < match.end() for match in _BACKCHANNEL.finditer(plain)):
            return False
        starts_sentence = bool(_SENTENCE_START.search(before))
        if not (starts_sentence or before[-1].isspace()):
            return False
        if text in _UNIT_SYMBOLS and re.search(r"\d\s$", before):
            return False
        is_delimited = bool(punctuation[0]) and (starts_sentence or before.rstrip().endswith(","))
        if text == "mm":  # "in cm, mm, or km"
            return is_delimited and starts_sentence and word.text == "Mm"
        if word.text.isupper():  # an acronym, unless the whole cue is upper case
            return is_delimited and plain.isupper() and text in ("uh", "um")
        if not word.text.islower() and not starts_sentence:  # a name
            return is_delimited and word.starts_line
        return is_delimited or text not in _AMBIGUOUS_SPELLINGS

    def _remove_word(self, word: _Word, cue: CueText) -> None:
        """Erase `word` from `cue`, and repair the punctuation and capitalization around it."""
        match = _PUNCTUATION.match(cue.plain, word.end)
        punctuation = match[0] if match else ""
        before = cue.get_remaining_text(0, word.start)
        is_capitalized = cue.get_remaining_text(word.start, word.end)[:1].isupper()
        starts_sentence = _SENTENCE_START.search(before)
        ends_sentence = punctuation.endswith((".", "?", "!")) and ".." not in punctuation
        if ends_sentence and not starts_sentence:
            cue.erase(word.start, word.end)  # the sentence keeps its final punctuation
            cue.strip_before(word.start, ", \t\r\n")
            return
        is_english_comma = punctuation == "," and self._language == "en"
        if is_english_comma and _FUNCTION_WORD_WITH_COMMA.search(before.rstrip()):
            comma_offset = cue.plain.rindex(",", 0, word.start)
            cue.erase(comma_offset, comma_offset + 1)
        end = word.end + len(punctuation)
        after = cue.plain[end:].lstrip(" \t")
        cue.erase(word.start, len(cue.plain) - len(after))
        if not after or after[0] == "\n":
            cue.strip_before(word.start, " \t")
        next_word = _WORD.search(cue.plain, end)
        if starts_sentence and next_word and is_capitalized:
            text = next_word[0]
            if text.islower() and (len(text) > 1 or text in "aieoy"):  # not pH, nor x
                cue.tokens[cue.token_indices[next_word.start()]] = text[0].title()

    def _remove_empty_lines(self, cue: CueText) -> None:
        """Erase each line of which only a dash or a speaker's name remains."""
        for line in re.finditer(r"^.*$", cue.plain, re.M):
            remaining = cue.get_remaining_text(*line.span())
            name = _SPEAKER.fullmatch(remaining.rstrip())
            is_empty = re.fullmatch(_DASH, remaining) or (name and name[1] in self._speakers)
            if is_empty and remaining != line[0]:
                cue.erase(line.start(), line.end() + 1)
                if line.end() == len(cue.plain):
                    cue.strip_before(line.start(), "\r\n")


def _mark_removed_fillers(words: Sequence[_Word], fillers: Sequence[FillerPosition]) -> None:
    """Set `is_removed` on each of `words` that unambiguously matches a removed filler by time."""

    def get_distance(word: _Word, filler: FillerPosition) -> float:
        return abs(word.time - filler.time)

    def is_near(word: _Word, filler: FillerPosition) -> bool:
        return get_distance(word, filler) <= word.time_tolerance

    if len(words) == len(fillers) and all(map(is_near, words, fillers, strict=True)):
        for word, filler in zip(words, fillers, strict=True):
            word.is_removed = filler.is_removed
        return
    for word in words:
        nearest = min(fillers, key=lambda filler: get_distance(word, filler))
        alternatives = [get_distance(other, nearest) for other in words if other is not word]
        alternatives += [get_distance(word, other) for other in fillers if not other.is_removed]
        min_distance = get_distance(word, nearest) + _MIN_MATCH_MARGIN_SECONDS
        is_unambiguous = all(distance > min_distance for distance in alternatives)
        word.is_removed = is_unambiguous and is_near(word, nearest)
