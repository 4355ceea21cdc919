"""The words around each cut, from a lecture's captions.

Captions time whole cues. A cut's offset in a cue is estimated by spreading the cue's characters
evenly over its speech other than fillers.
"""

import codecs
import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.cut_list import PAUSE, Cut
from fpcore.core.timeline import ClockMapping, Span
from fpcore.filesystem import files
from fpcore.formats.captions import cue_retiming

_CONTEXT_CHARACTERS = 60  # on each side of a cut
_SNAP_RADIUS_CHARACTERS = 14  # in which the offset snaps to a space or a spelled filler
_MAX_CUE_DISTANCE_SECONDS = 5.0  # a cut further from every cue has no context
_MIN_SPEECH_LEVEL_RATIO = 0.4  # to the envelope's typical level in speech
_SPEAKER = re.compile(r"[^:]{1,40}: ")
_FILLER = re.compile(r"\b(u+h+m*|u+m+|e+r+m+|[äöe]+h+m*|eu+h+|hm+|ε{2,})\b[,.…]*", re.IGNORECASE)


@dataclass(frozen=True)
class Transcript:
    text: str
    cues: Sequence[Span]
    starts: Sequence[int]  # the offset of each cue in `text`, and then the end offset

    @classmethod
    def from_cues(cls, cues: Iterable[tuple[Span, str]]) -> Transcript:
        timed_texts = sorted((span, html.unescape(words)) for span, words in cues if words)
        if (
            sum(bool(_SPEAKER.match(words)) for _, words in timed_texts) > len(timed_texts) / 2
        ):  # as Zoom's
            timed_texts = [(span, _SPEAKER.sub("", words, 1)) for span, words in timed_texts]
        unique_texts = timed_texts[:1] + [
            (span, _strip_repeated_prefix(words, last))
            for (_, last), (span, words) in pairwise(timed_texts)
        ]
        if (
            sum(a != b for a, b in zip(timed_texts, unique_texts, strict=True))
            > len(timed_texts) / 2
        ):  # as YouTube's
            timed_texts = [(span, words) for span, words in unique_texts if words]
        starts = np.cumsum([0, *(len(words) + 1 for _, words in timed_texts)]).tolist()
        return cls(
            " ".join(words for _, words in timed_texts), [span for span, _ in timed_texts], starts
        )

    def get_context(
        self, cut: Cut, times: FloatArray, cumulative_speech: FloatArray
    ) -> list[str] | None:
        """Return the words before `cut`, the captions' spelling of its filler, and the words after.

        `cumulative_speech` is the amount of speech up to each of `times`.
        """
        filler = cut.filler
        midpoint = (filler.start + filler.end) / 2
        cue_index = max(0, bisect_right(self.cues, midpoint, key=lambda cue: cue.start) - 1)
        if all(
            cue.pad(_MAX_CUE_DISTANCE_SECONDS).compute_overlap(filler) <= 0
            for cue in self.cues[cue_index : cue_index + 2]
        ):
            return None
        cue = self.cues[cue_index]
        first, last = self.starts[cue_index : cue_index + 2]
        speech_positions = np.interp([cue.start, midpoint, cue.end], times, cumulative_speech)
        offset = round(float(np.interp(speech_positions[1], speech_positions[::2], [first, last])))
        search_range = range(
            max(0, offset - _SNAP_RADIUS_CHARACTERS), offset + _SNAP_RADIUS_CHARACTERS
        )
        spaces = [(i, i) for i in search_range if i == 0 or self.text[i - 1 : i] in (" ", "")]
        candidates = (
            cut.label != PAUSE and self._find_spelled_fillers(filler, search_range)
        ) or spaces
        start, end = min(
            candidates, key=lambda candidate: abs(candidate[0] - offset), default=(offset, offset)
        )
        before = self.text[max(0, start - _CONTEXT_CHARACTERS) : start]
        after = self.text[end : end + _CONTEXT_CHARACTERS]
        if start > _CONTEXT_CHARACTERS:  # whole words, where the script has spaces
            before = before.split(" ", 1)[-1]
        if end + _CONTEXT_CHARACTERS < len(self.text):
            after = after.rsplit(" ", 1)[0]
        return [before.strip(), self.text[start:end].rstrip(",.…"), after.strip()]

    def _find_spelled_fillers(self, filler: Span, search_range: range) -> list[tuple[int, int]]:
        """Return the offsets of fillers spelled in `search_range`, in a cue near `filler`."""
        return [
            match.span()
            for match in _FILLER.finditer(
                self.text, search_range.start, search_range.stop + _SNAP_RADIUS_CHARACTERS
            )
            if match.start() in search_range
            and self.cues[bisect_right(self.starts, match.start()) - 1]
            .pad(0.5)
            .compute_overlap(filler)
            > 0
        ]


def _strip_repeated_prefix(cue: str, last: str) -> str:
    """Return `cue` without the end of the `last` cue, which rolling captions repeat."""
    words, before = cue.split(), last.split()
    repeated_count = max(n for n in range(len(words) + 1) if words[:n] == before[len(before) - n :])
    return " ".join(words[repeated_count:])


def read_transcript(urls: Iterable[str], sync: ClockMapping) -> Transcript | None:
    """Return the first readable caption file of `urls`, mapped by `sync` to the main file's times.

    A file whose name has no language is tried first.
    """
    for url in sorted(urls, key=len):
        try:
            cues = cue_retiming.parse_cues(_decode_captions(files.read_bytes(url)))
            transcript = Transcript.from_cues(
                (sync.to_main_span(span), words) for span, words in cues
            )
        except ValueError, FileNotFoundError:
            continue
        if transcript.cues:
            return transcript
    return None


def _decode_captions(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def get_cut_contexts(
    cuts: Sequence[Cut], transcript: Transcript, envelope: bytes, duration: float
) -> list[list[str] | None]:
    levels = np.frombuffer(envelope, np.uint8)
    times = np.linspace(0, duration, len(levels) + 1)
    is_speech = levels > _MIN_SPEECH_LEVEL_RATIO * np.percentile(levels, 90)
    for cut in cuts:
        is_speech[slice(*np.searchsorted(times, (cut.filler.start, cut.filler.end)))] = False
    cumulative_speech = np.cumsum(
        np.append(0, is_speech + 0.01)
    )  # so that it rises even in a silent cue
    return [transcript.get_context(cut, times, cumulative_speech) for cut in cuts]
