"""Training targets for each 10 ms frame, from human labels and from a trained network.

Targets are (frames, OUTPUT_COUNT) probabilities, or UNKNOWN where a frame adds no loss.
"""

import csv
import re
from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.detectors.cross_validation import to_frame_slice
from fpcore.detectors.neural.detector import find_candidates
from training.corpus import Clip

# The outputs for each frame: it is in a filler; that filler is "um" and not "uh"; it is in a word.
FILLER, UM, WORD = range(3)
OUTPUT_COUNT = 3
UNKNOWN = -1.0
_FILLER_PATTERN = re.compile(r"\b(uh(?![ -]huh)|uhm|um|eh)\b")
_ABSORBED_FILLER_SECONDS = 0.25  # how far an untimed filler may lie inside an adjacent word
_SILENCE_DEPTH_DB = 25  # below a filler's median energy
_MIN_UNTIMED_FILLER_LOGIT = -1.5
_MIN_OMITTED_FILLER_LOGIT = 3.0


@dataclass(frozen=True)
class TranscriptRow:
    span: Span
    kind: str  # as in an earnings transcript
    text: str

    @property
    def filler_count(self) -> int:
        return len(_FILLER_PATTERN.findall(self.text))


def read_transcript(clip: Clip) -> list[TranscriptRow]:
    """Return the timed rows of the human labels of `clip`; none if it is unlabelled."""
    if clip.source == "parliament":
        lines = clip.path.with_suffix(".txt").read_text().splitlines()
        spans = (Span(*map(float, line.split()[:2])) for line in lines if line.strip())
        return [TranscriptRow(span, "filler", "") for span in spans]
    if clip.source != "earnings":
        return []
    with clip.path.with_suffix(".tsv").open() as file:
        return [
            TranscriptRow(Span(float(row["start"]), float(row["end"])), row["kind"], row["text"])
            for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        ]


def _create_human_targets(clip: Clip, frame_count: int, energy: FloatArray) -> FloatArray:
    targets = np.full((frame_count, OUTPUT_COUNT), UNKNOWN, np.float32)
    transcript = read_transcript(clip)
    if clip.source == "earnings":
        _mark_earnings_call(targets, transcript, energy[:frame_count])
    else:
        targets[:, FILLER] = 0
        for row in transcript:
            targets[to_frame_slice(row.span)] = 1, UNKNOWN, 0
    return targets


def _mark_earnings_call(
    targets: FloatArray, transcript: list[TranscriptRow], energy: FloatArray
) -> None:
    targets[:, [FILLER, WORD]] = 0
    for row in transcript:
        if row.kind == "word":
            targets[to_frame_slice(row.span), WORD] = 1
        elif row.kind == "mismatch":
            targets[to_frame_slice(row.span), WORD] = UNKNOWN
    for row in transcript:
        if row.kind == "untimed_filler":
            targets[to_frame_slice(row.span.pad(_ABSORBED_FILLER_SECONDS))] = UNKNOWN
        elif row.kind == "unconfirmed_filler" or not row.text:
            targets[to_frame_slice(row.span)] = UNKNOWN
    for row in transcript:
        frames = to_frame_slice(row.span)
        if row.kind == "filler" and len(energy[frames]):
            # The recognizer's times have steps of 30 ms, and include some adjacent silence.
            targets[max(0, frames.start - 1) : frames.stop + 1] = UNKNOWN
            is_audible = energy[frames] > np.median(energy[frames]) - _SILENCE_DEPTH_DB
            targets[frames][is_audible] = 1, row.text == "um", 0


def complete_targets(clip: Clip, logits: FloatArray, energy: FloatArray) -> FloatArray:
    """Return the human targets of `clip`, with its untimed fillers located by the base `logits`.

    A row with n untimed fillers gets the n strongest candidates within it. The rest of the row
    stays UNKNOWN.
    """
    targets = _create_human_targets(clip, len(logits), energy)
    transcript = read_transcript(clip)
    timed_spans = merge_spans(row.span for row in transcript if row.kind == "filler")
    candidates = [
        c for c in find_candidates(logits, energy) if not overlaps_any(timed_spans, c.span)
    ]
    candidates.sort(key=lambda candidate: -candidate.peak)
    for candidate in candidates:
        # A confident candidate outside the timed words is probably a filler that was omitted.
        frames = targets[candidate.start : candidate.end]
        if candidate.peak > _MIN_OMITTED_FILLER_LOGIT and np.mean(frames[:, WORD] == 1) < 0.5:
            frames[frames[:, WORD] != 1] = UNKNOWN
    for row in transcript:
        if row.kind == "untimed_filler":
            region = row.span.pad(_ABSORBED_FILLER_SECONDS)
            inside = [c for c in candidates if c.span.compute_overlap(region) > 0]
            for candidate in inside[: max(1, row.filler_count)]:
                if candidate.peak > _MIN_UNTIMED_FILLER_LOGIT:
                    targets[candidate.start : candidate.end] = 1, UNKNOWN, 0
    targets[~logits.any(axis=1)] = UNKNOWN
    return targets
