"""Retiming of SRT and WebVTT, without removed words. Styles and the encoding are preserved."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from math import inf

from fpcore.core.rolling_captions import RepeatTracker
from fpcore.core.timeline import (
    MIN_CUE_OVERLAP_SECONDS,
    Span,
    TimeMap,
    merge_spans,
    overlaps_any,
    subtract_spans,
    sum_durations,
)
from fpcore.formats import languages
from fpcore.formats.captions.cue_parser import (
    LINE,
    NEWLINE,
    TIMESTAMP,
    CaptionFile,
    Cue,
    parse_captions,
    parse_timestamp,
)
from fpcore.formats.captions.cue_text import (
    MAX_FLASH_SECONDS,
    TAG,
    CueText,
    CueTextEditor,
    FillerPosition,
)

_BOM = "\ufeff"
_WORD_TIMESTAMP = re.compile(rf"(?<=<){TIMESTAMP}(?=>)")
_LANGUAGE_HEADER = re.compile(r"(?<=[\r\n])Language:[ \t]*(\S+)", re.I)
_DEFINITION_BLOCK = re.compile(r"\s*(WEBVTT|STYLE\s|REGION\s|\Z)")
_MIN_CUE_SECONDS = 0.02  # a cue that the cuts make shorter is dropped


def parse_cues(text: str) -> Iterator[tuple[Span, str]]:
    """Yield the span and the words of each cue in `text`, without tags."""
    for cue in parse_captions(text).cues:
        yield cue.span, _strip_tags(cue.text)


def retime_captions(
    data: bytes,
    time_map: TimeMap,
    redactions: Sequence[Span] = (),
    fillers: Sequence[FillerPosition] = (),
    language: str | None = None,
) -> tuple[bytes, list[Span]]:
    """Retime the caption file `data`, and remove the text of `redactions` and removed `fillers`.

    Return the new file, and the source span of each cue that a redaction dropped although part of
    it is still audible. `language` applies if the file has no `Language:` header.
    """
    text = data.decode(errors="surrogateescape")
    file = parse_captions(text.lstrip(_BOM))
    redactions = merge_spans(redactions)
    if header := _LANGUAGE_HEADER.search("".join(file.header)):
        language = languages.parse_language(header[1]) or header[1]
    plain_texts = [_strip_tags(cue.text) for cue in file.cues]
    editor = CueTextEditor(plain_texts, fillers, language, partial(_parse_word_time, file))
    unredacted_texts = _redact_cues(file, redactions)
    untimed = _UntimedTextFilter(file.cues, unredacted_texts, redactions)

    def retime_timestamp(match: re.Match[str]) -> str:
        seconds = time_map.map_audio_time(parse_timestamp(match[0], file.is_unpadded))
        return _format_timestamp(seconds, "." if file.is_webvtt else ",")

    output = [_BOM] if text.startswith(_BOM) else []
    output += untimed.filter_comments(file.header, 0)
    dropped_spans = []
    cue_count = 0
    inaudible_spans = merge_spans([*time_map.cuts, *redactions])
    for index, (cue, unredacted_text) in enumerate(zip(file.cues, unredacted_texts, strict=True)):
        # The editor reads dropped cues too, because the next cue may repeat their lines.
        cue_text = editor.remove_fillers(unredacted_text or cue.text, cue.span)
        output_seconds = time_map.map_audio_time(cue.span.end) - time_map.map_audio_time(
            cue.span.start
        )
        if unredacted_text is None:
            if _is_partly_audible(cue.span, inaudible_spans):
                dropped_spans.append(cue.span)
        elif cue_text is not None and output_seconds >= min(
            _MIN_CUE_SECONDS, cue.span.duration - 1e-6
        ):
            cue_count += 1
            may_be_redacted = untimed.may_be_redacted(cue.identifier, index)
            output += [
                _update_identifier(cue, index, cue_count, file.is_webvtt, may_be_redacted),
                re.sub(TIMESTAMP, retime_timestamp, cue.timing_line, count=2),
                _WORD_TIMESTAMP.sub(retime_timestamp, cue_text),
                cue.separator,
            ]
        output += untimed.filter_comments(cue.comments, index + 1)
    return "".join(output).encode(errors="surrogateescape"), dropped_spans


def _strip_tags(text: str) -> str:
    return " ".join(re.sub(r"<[^<>]*>", "", text).split())


def _format_timestamp(seconds: float, decimal_separator: str) -> str:
    whole_seconds, milliseconds = divmod(round(max(0.0, seconds) * 1000), 1000)
    clock = f"{whole_seconds // 3600:02}:{whole_seconds // 60 % 60:02}:{whole_seconds % 60:02}"
    return f"{clock}{decimal_separator}{milliseconds:03}"


def _parse_word_time(file: CaptionFile, tag: str) -> float | None:
    match = _WORD_TIMESTAMP.search(tag)
    return parse_timestamp(match[0], file.is_unpadded) if match else None


def _update_identifier(
    cue: Cue, source_index: int, output_number: int, is_webvtt: bool, may_be_redacted: bool
) -> str:
    """Return the identifier line for `cue`: renumbered in SRT, and without redacted text."""
    if is_webvtt:
        is_ordinal = cue.identifier.strip() == str(source_index + 1)
        return "" if may_be_redacted and not is_ordinal else cue.identifier
    replaced = r"\S(?:[^\r\n]*\S)?" if may_be_redacted else r"^\s*\d+"
    return re.sub(replaced, str(output_number), cue.identifier)


def _is_partly_audible(span: Span, inaudible_spans: Sequence[Span]) -> bool:
    return (
        span.duration >= MAX_FLASH_SECONDS
        and sum_durations(subtract_spans([span], inaudible_spans)) > _MIN_CUE_SECONDS
    )


def _is_redacted(span: Span, redactions: Sequence[Span]) -> bool:
    return overlaps_any(redactions, span.pad(-min(MIN_CUE_OVERLAP_SECONDS, span.duration / 3)))


def _redact_cues(file: CaptionFile, redactions: Sequence[Span]) -> list[str | None]:
    """Return each cue's text without the words of `redactions`, or None if no word remains."""
    texts: list[str | None] = [cue.text for cue in file.cues]
    if not redactions:
        return texts
    tracker = RepeatTracker()
    for indices, span in _group_split_cues(file.cues):
        text = _redact_text(file, file.cues[indices[0]].text, span, redactions, tracker)
        for index in indices:
            texts[index] = text
    return texts


def _group_split_cues(all_cues: Sequence[Cue]) -> list[tuple[list[int], Span]]:
    """Group contiguous cues with equal text, and return each group's indices and span by time.

    Such cues are one caption that was split, so its words may be spoken during any of them.
    """
    groups: list[tuple[list[int], Span]] = []
    for index, cue in sorted(enumerate(all_cues), key=lambda pair: pair[1].span):
        if groups and cue.span.duration >= MAX_FLASH_SECONDS:
            indices, span = groups[-1]
            if (
                all_cues[indices[0]].text == cue.text
                and span.compute_overlap(cue.span) > -MIN_CUE_OVERLAP_SECONDS
            ):
                groups[-1] = [*indices, index], Span(span.start, max(span.end, cue.span.end))
                continue
        groups.append(([index], cue.span))
    return groups


def _redact_text(
    file: CaptionFile, text: str, span: Span, redactions: Sequence[Span], tracker: RepeatTracker
) -> str | None:
    """Return `text` without what may be spoken in `redactions`, or None if nothing remains.

    A cue that overlaps a redaction keeps words only if it has word timestamps.
    """
    cue_text = CueText(text)
    redacted_indices: set[int] = set()  # into `cue_text.tokens`
    if _is_redacted(span, redactions):
        boundaries = [(0, span.start)]
        for index, token in enumerate(cue_text.tokens):
            if (time := _parse_word_time(file, token)) is not None:
                boundaries.append((index, time))
        boundaries.append((len(cue_text.tokens), span.end))
        for (first, start), (last, end) in zip(boundaries, boundaries[1:], strict=False):
            if _is_redacted(Span(*sorted((start, end))), redactions):
                redacted_indices.update(range(first, last))
        if not cue_text.tokens:
            return None
    repeats = tracker.find_redacted_repeats(
        cue_text.plain, span, lambda offset: cue_text.token_indices[offset] in redacted_indices
    )
    if not redacted_indices and not repeats:
        return text
    for offsets in repeats:
        cue_text.erase(offsets.start, offsets.stop)
    remaining = "".join(
        token for index, token in enumerate(cue_text.tokens) if index not in redacted_indices
    )
    lines = [line for line in LINE.findall(remaining) if re.search(r"\w", TAG.sub("", line))]
    return re.sub(rf"({NEWLINE})[ \t]+", r"\1", "".join(lines)).strip() or None


class _UntimedTextFilter:
    """Filter comments and cue identifiers, which have no time but may contain redacted text."""

    def __init__(
        self,
        all_cues: Sequence[Cue],
        unredacted_texts: Sequence[str | None],
        redactions: Sequence[Span],
    ) -> None:
        self._spans = [Span(0.0, 0.0), *(cue.span for cue in all_cues), Span(inf, inf)]
        self._redactions = redactions
        self._redacted_lines = {
            normalized
            for cue, text in zip(all_cues, unredacted_texts, strict=True)
            if text != cue.text
            for line in LINE.findall(cue.text)
            if (normalized := _normalize_words(line)).strip()
        }

    def may_be_redacted(self, text: str, next_cue_index: int) -> bool:
        """Return whether `text` is next to a redaction, or quotes a line of a redacted cue."""
        before, after = self._spans[next_cue_index : next_cue_index + 2]
        surrounding = Span(min(before.start, after.start), max(before.end, after.end))
        if any(_is_redacted(span, self._redactions) for span in (before, after, surrounding)):
            return True
        normalized = _normalize_words(text)
        return any(line in normalized for line in self._redacted_lines)

    def filter_comments(self, blocks: Sequence[str], next_cue_index: int) -> list[str]:
        return [
            block
            for block in blocks
            if _DEFINITION_BLOCK.match(block) or not self.may_be_redacted(block, next_cue_index)
        ]


def _normalize_words(text: str) -> str:
    """Return the case-folded words of `text`, each between spaces, for substring tests."""
    return f" {' '.join(re.findall(r'\w+', TAG.sub('', text).casefold()))} "
