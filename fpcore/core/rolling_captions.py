"""Detection of redacted words that rolling captions repeat in later cues."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf

from fpcore.core.timeline import Span

_MAX_REPEAT_GAP_SECONDS = 5.0
_CJK = r"\u3040-\u30ff\u3400-\u9fff"  # written without spaces, so each character is a token
_TOKEN = re.compile(rf"[{_CJK}]|[^\s{_CJK}]+")


@dataclass
class _Token:
    key: str  # case-folded, without punctuation
    offsets: range
    is_redacted: bool
    starts_line: bool = False
    ends_line: bool = False


class RepeatTracker:
    """Track redacted words through the cues of one caption track, in order of start time.

    A word is spoken during the first cue that displays it.
    """

    def __init__(self) -> None:
        self._previous_tokens: list[_Token] = []
        self._previous_end = -inf

    def find_redacted_repeats(
        self, text: str, span: Span, is_redacted: Callable[[int], bool]
    ) -> list[range]:
        """Return the offsets of the words in `text` that repeat redacted words of the last cue.

        `text` is the cue without tags, and `span` its time. `is_redacted` takes an offset into
        `text` and returns whether that character is displayed for a redacted time.
        """
        tokens = list(_tokenize(text, is_redacted))
        if not tokens:
            return []
        is_adjacent = span.start - self._previous_end <= _MAX_REPEAT_GAP_SECONDS
        pairs = list(_match_repeats(self._previous_tokens, tokens)) if is_adjacent else []
        for _, token in pairs:
            token.is_redacted = False
        redacted_repeats = [token for original, token in pairs if original.is_redacted]
        for token in redacted_repeats:
            token.is_redacted = True
        self._previous_tokens = tokens
        self._previous_end = span.end
        return [token.offsets for token in redacted_repeats]


def _tokenize(text: str, is_redacted: Callable[[int], bool]) -> Iterator[_Token]:
    for line in re.finditer(r"[^\r\n]+", text):
        tokens = [
            _Token(key, range(*match.span()), is_redacted(match.start()))
            for match in _TOKEN.finditer(text, *line.span())
            if (key := re.sub(r"\W", "", match[0].casefold()))
        ]
        if tokens:
            tokens[0].starts_line = tokens[-1].ends_line = True
        yield from tokens


def _match_repeats(
    previous: Sequence[_Token], current: Sequence[_Token]
) -> Iterator[tuple[_Token, _Token]]:
    """Yield each token of `previous` that `current` repeats, paired with its repetition.

    A repeated run is aligned to line boundaries, which a phrase that is spoken twice rarely is.
    """
    for i, first_original in enumerate(previous):
        for j, first in enumerate(current):
            if first.key != first_original.key:
                continue
            run = []
            repeat_length = 0
            for original, token in zip(previous[i:], current[j:], strict=False):
                if original.key != token.key:
                    break
                run.append((original, token))
                if len(run) == 1:
                    is_repeat = first_original.starts_line and first.starts_line
                    is_repeat = is_repeat and original.ends_line
                elif first.starts_line:
                    is_repeat = original.ends_line or token.ends_line
                else:
                    is_repeat = first_original.starts_line and original.ends_line
                if is_repeat:
                    repeat_length = len(run)
            yield from run[:repeat_length]
