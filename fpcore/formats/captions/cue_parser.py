"""A lossless parser for SRT and WebVTT: the parts of a file concatenate to its text."""

import re
from dataclasses import dataclass

from fpcore.core.timeline import Span

TIMESTAMP = r"(?:\d+:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,3})?"
NEWLINE = r"(?:\r*+\n|\r)"  # CR CR LF results from converting a CR LF file a second time
LINE = re.compile(rf"[^\r\n]*{NEWLINE}|[^\r\n]+")
_TIMING = re.compile(rf"[\s\ufeff]*({TIMESTAMP})\s*-->\s*({TIMESTAMP})(?![\d:])")
# A timing line that is taken for text would put its cue's words under the previous cue's times.
_TIMING_LIKE = re.compile(
    r"\s*\d+:.*-->|.*\d:\d+[.,:]\d.*-->|\W*[\d:]+:\d+[.,]\d+(?:\W|&gt;|to|[\udc80-\udcff])+\d+:\d"
)
_UNPADDED_TIMING = re.compile(r"[\r\n]\d+:(\d:\d\d?|\d\d:\d)\.\d{1,3}[ \t]*-->")
_WEBVTT_BLOCK = re.compile(r"(NOTE|STYLE|REGION)(\s|$)")


@dataclass(frozen=True)
class Cue:
    span: Span
    identifier: str  # with its line ending; empty if the cue has none
    timing_line: str
    text: str  # may contain blank lines
    separator: str  # the whitespace after `text`
    comments: list[str]  # the blocks without a time that follow the cue


@dataclass(frozen=True)
class CaptionFile:
    header: list[str]  # the blocks before the first cue
    cues: list[Cue]
    is_webvtt: bool
    is_unpadded: bool  # Teams pads no field of a timestamp, so its 0:0:3.90 is 3.090 s


def parse_timestamp(timestamp: str, is_unpadded: bool) -> float:
    """Return `timestamp` in seconds. With `is_unpadded`, its fraction is a millisecond count."""
    clock, _, fraction = timestamp.replace(",", ".").partition(".")
    seconds = sum(int(field) * 60**i for i, field in enumerate(reversed(clock.split(":"))))
    return float(seconds + int(fraction.ljust(1 if is_unpadded else 3, "0")) / 1000)


def parse_captions(text: str) -> CaptionFile:
    """Parse `text`, which has no byte order mark. Raise ValueError for an invalid timing line."""
    lines = LINE.findall(text)
    is_webvtt = text.lstrip().startswith("WEBVTT")
    is_unpadded = bool(_UNPADDED_TIMING.search(text))
    spans: dict[int, Span] = {}  # by the index of the timing line
    for index, line in enumerate(lines):
        if timing := _TIMING.match(line):
            spans[index] = Span(*(parse_timestamp(time, is_unpadded) for time in timing.groups()))
            if spans[index].duration < 0:
                raise ValueError(f"the cue in line {index + 1} ends before it starts")
        elif _TIMING_LIKE.match(line):
            raise ValueError(
                f"line {index + 1} has no valid start and end; "
                "write them as 00:01:02,500 --> 00:01:04,000"
            )
    if not spans and not is_webvtt:
        raise ValueError("it contains no cue, or is UTF-16 text, which must be saved as UTF-8")

    starts = [_find_cue_start(lines, index, is_webvtt) for index in spans] + [len(lines)]
    cues = []
    for (index, span), start, end in zip(spans.items(), starts, starts[1:], strict=False):
        blocks = _split_blocks(lines[index + 1 : end])
        comments_start = next(
            (i for i, block in enumerate(blocks) if i and _is_comment(block, is_webvtt)),
            len(blocks),
        )
        body = "".join(blocks[:comments_start])
        cue_text = body.rstrip()
        identifier = "".join(lines[start:index])
        separator = body[len(cue_text) :]
        cues.append(
            Cue(span, identifier, lines[index], cue_text, separator, blocks[comments_start:])
        )
    return CaptionFile(_split_blocks(lines[: starts[0]]), cues, is_webvtt, is_unpadded)


def _find_cue_start(lines: list[str], timing_index: int, is_webvtt: bool) -> int:
    """Return the index of the cue's number or identifier, or `timing_index` if it has none."""
    index = timing_index - 1
    while index >= 0 and not lines[index].strip():
        index -= 1
    if index < 0 or _TIMING.match(lines[index]) or lines[index].lstrip().startswith("WEBVTT"):
        return timing_index
    starts_block = index == 0 or not lines[index - 1].strip()
    is_number = lines[index].strip().isdigit()
    if index == timing_index - 1:
        is_identifier = starts_block or is_number
    else:  # a double-spaced SRT file
        is_identifier = starts_block and is_number and not is_webvtt
    return index if is_identifier else timing_index


def _split_blocks(lines: list[str]) -> list[str]:
    """Return the runs of non-blank `lines`, each with the blank lines that follow it."""
    blocks: list[list[str]] = []
    for line in lines:
        if not blocks or (line.strip() and not blocks[-1][-1].strip()):
            blocks.append([])
        blocks[-1].append(line)
    return ["".join(block) for block in blocks]


def _is_comment(block: str, is_webvtt: bool) -> bool:
    """Return whether `block` is a WebVTT comment or style, or a numbered cue without times."""
    if is_webvtt and _WEBVTT_BLOCK.match(block):
        return True
    return bool(re.match(rf"\d+[ \t]*{NEWLINE}[ \t]*\S", block))
