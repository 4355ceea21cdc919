"""The action for each filler: a cut, or a reason to keep it."""

from collections.abc import Sequence

from fpcore.core.arrays import BoolArray, find_runs
from fpcore.core.cut_list import PAUSE, Cut, CutList
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.detectors.base import Filler
from fpcore.features.frames import FRAME_RATE
from fpcore.planning.boundaries import EnergyContour, compute_cut_span, is_isolated

WRITING = "writing"
OTHER_SOUND = "other sound"
UNSURE = "unsure"
REJECTED = "rejected"
MIN_CUT_SECONDS = 0.06
WRITING_MARGIN_SECONDS = (
    0.1  # seconds; the gate can miss the slow first and last pixels of a stroke
)
_MAX_CUT_SECONDS = 2.5
# Above these word probabilities, a filler next to speech keeps its onset, and one between two gaps
# is not cut. The second is higher, because all of that filler stays.
_MAX_WHOLE_CUT_WORD_PROBABILITY = 0.03
_MAX_BETWEEN_GAPS_WORD_PROBABILITY = 0.05
# Without a word probability, a vowel of this duration may be a lengthened "a", "the" or "to",
# unless it has this score.
_MIN_LENGTHENED_WORD_SECONDS = 0.22
_MIN_WHOLE_CUT_SCORE = 0.98
_MIN_ONSET_SECONDS = 0.1
_MIN_OTHER_SOUND_FRAMES = 6  # a key press or the tap of a pen is shorter
_ADJACENCY_SECONDS = 0.002


def find_other_sound_spans(flags: BoolArray, offset: float) -> list[Span]:
    """Return the spans of the long runs in `flags`, whose first frame is at the time `offset`."""
    return [
        Span(offset + start / FRAME_RATE, offset + end / FRAME_RATE)
        for start, end in find_runs(flags, max_gap=2)
        if end - start >= _MIN_OTHER_SOUND_FRAMES
    ]


def _may_be_word(filler: Filler) -> bool:
    if filler.word_probability is not None:
        return filler.word_probability > _MAX_WHOLE_CUT_WORD_PROBABILITY
    is_long_vowel = filler.label == "uh" and filler.span.duration >= _MIN_LENGTHENED_WORD_SECONDS
    return is_long_vowel and filler.score < _MIN_WHOLE_CUT_SCORE


def _risks_whole_word(filler: Filler, cut: Span) -> bool:
    """Return whether `cut` takes the onset of a likely word, as it does between two gaps."""
    is_likely_word = (filler.word_probability or 0) > _MAX_BETWEEN_GAPS_WORD_PROBABILITY
    takes_onset = cut.start < filler.span.start + _MIN_ONSET_SECONDS
    return filler.label == "uh" and is_likely_word and takes_onset


def plan_cut(
    filler: Filler, contour: EnergyContour, min_score: float | None, other_sound: Sequence[Span]
) -> Cut:
    """Return the cut list entry for `filler`. With `min_score` None, no filler is cut."""
    span = compute_cut_span(filler.span, contour, _may_be_word(filler))
    reason = None
    if min_score is None or filler.score < min_score or _risks_whole_word(filler, span):
        reason = UNSURE
    elif is_isolated(filler.span, contour):
        reason = "alone"
    elif span.duration < MIN_CUT_SECONDS:
        reason = "too short"
    elif span.duration > _MAX_CUT_SECONDS:
        reason = "too long"
    elif overlaps_any(other_sound, span):
        reason = OTHER_SOUND
    # A kept filler gets the same boundaries, in case a reviewer changes its action to "cut".
    if span.duration < MIN_CUT_SECONDS:
        span = filler.span
    return Cut(
        start=round(span.start, 3),
        end=round(span.end, 3),
        filler_start=round(filler.span.start, 3),
        filler_end=round(filler.span.end, 3),
        label=filler.label,
        score=round(filler.score, 4),
        word_probability=filler.word_probability and round(filler.word_probability, 4),
        action="keep" if reason else "cut",
        reason=reason,
    )


def veto_cuts(plan: CutList, spans: Sequence[Span], margin: float, reason: str) -> CutList:
    """Return `plan` with each cut within `margin` seconds of `spans` kept for `reason`.

    A pause cut that adjoins a vetoed cut is dropped, since the two pauses are no longer joined.
    """
    union = merge_spans(spans)
    vetoed_cuts = {
        cut
        for cut in plan.cuts
        if cut.action == "cut" and overlaps_any(union, cut.span.pad(margin))
    }
    vetoed_spans = merge_spans(cut.span.pad(_ADJACENCY_SECONDS) for cut in vetoed_cuts)
    cuts = [
        cut.model_copy(update={"action": "keep", "reason": reason}) if cut in vetoed_cuts else cut
        for cut in plan.cuts
        if cut.label != PAUSE or not overlaps_any(vetoed_spans, cut.span)
    ]
    return plan.model_copy(update={"cuts": cuts})
