"""The boundaries of a filler's cut, chosen so that the adjacent words lose nothing."""

from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import FloatArray, find_runs
from fpcore.core.timeline import Span
from fpcore.features.frames import FRAME_RATE

_MAX_OUTWARD_FRAMES = 8
_MAX_INWARD_FRAMES = 3
_WORD_REMAINDER_FRAMES = 12  # kept of a vowel that may be a lengthened "a", "the" or "to"
_WORD_ONSET_FRAMES = 4  # kept before a word that such a vowel runs into
_WORD_MARGIN_FRAMES = 1  # kept between a word and a filler that is cut whole
_MIN_GAP_FRAMES = 3
_MIN_PAUSE_FRAMES = 12  # longer than the closure of a stop consonant
_NOISE_FLOOR_RADIUS_FRAMES = 300
_MIN_ISOLATION_SILENCE_FRAMES = 150
_DECAY_FRAMES = 15
_MIN_SYLLABLE_FRAMES = 6
_GAP_DEPTH_DB = 20
_FLOOR_MARGIN_DB = 4
_MAX_RIPPLE_DB = 2
_SPEECH_DEPTH_DB = 15


@dataclass(frozen=True)
class EnergyContour:
    energy_db: FloatArray
    offset: float = 0.0  # the time of the first frame

    def get_frame_range(self, span: Span) -> tuple[int, int]:
        first, end = (round((time - self.offset) * FRAME_RATE) for time in (span.start, span.end))
        return max(first, 0), min(end, len(self.energy_db))

    def get_span(self, first: int, end: int) -> Span:
        return Span(self.offset + first / FRAME_RATE, self.offset + end / FRAME_RATE)


def is_isolated(filler: Span, contour: EnergyContour) -> bool:
    """Return whether `filler` has a long silence on both sides, like a listener's "oh" or "hm"."""
    energy = contour.energy_db
    first, end = contour.get_frame_range(filler)
    if first < _MIN_ISOLATION_SILENCE_FRAMES or end + _MIN_ISOLATION_SILENCE_FRAMES > len(energy):
        return False
    is_speech = energy > np.median(energy[first:end]) - _SPEECH_DEPTH_DB
    before = is_speech[first - _MIN_ISOLATION_SILENCE_FRAMES : first - _DECAY_FRAMES]
    after = is_speech[end + _DECAY_FRAMES : end + _MIN_ISOLATION_SILENCE_FRAMES]
    return all(
        stop - start < _MIN_SYLLABLE_FRAMES for start, stop in find_runs(before) + find_runs(after)
    )


def compute_cut_span(filler: Span, contour: EnergyContour, may_be_word: bool) -> Span:
    """Return the span to remove for `filler`.

    A boundary next to a gap moves outward to where the gap begins, and leaves the gap itself. If
    `may_be_word`, the onset stays, unless both sides have a gap: there the remainder would be
    audible as a separate short filler.
    """
    energy = contour.energy_db
    first, end = contour.get_frame_range(filler)
    context = energy[max(0, first - _NOISE_FLOOR_RADIUS_FRAMES) : end + _NOISE_FLOOR_RADIUS_FRAMES]
    floor_db = float(np.percentile(context, 5))
    level_db = float(np.median(energy[first:end]))
    near_floor_db = min(floor_db + _FLOOR_MARGIN_DB, level_db - _FLOOR_MARGIN_DB)
    gap_db = max(level_db - _GAP_DEPTH_DB, near_floor_db)
    inward = min(_MAX_INWARD_FRAMES, (end - first) // 2)
    backward = energy[: first + inward][::-1]
    forward = energy[end - inward :]

    start_shift = _find_gap(backward, inward, gap_db, level_db)
    end_shift = _find_gap(forward, inward, gap_db, level_db)
    if may_be_word and (start_shift is None or end_shift is None):
        start_shift = -_WORD_REMAINDER_FRAMES
    elif start_shift is None:  # the preceding word may be no more than a "th" at this point
        is_gap = backward[inward:][:_WORD_REMAINDER_FRAMES] <= gap_db
        word_frame_count = int(np.argmax(np.r_[is_gap, True]))
        start_shift = -max(_WORD_MARGIN_FRAMES, _WORD_REMAINDER_FRAMES - word_frame_count)
    if end_shift is None:  # the energy minimum that leaves the next word its onset
        minimum_shift = int(np.argmin(forward[: inward + 1])) - inward
        end_shift = minimum_shift - (_WORD_ONSET_FRAMES if may_be_word else _WORD_MARGIN_FRAMES)
    start = first - start_shift
    return contour.get_span(start, max(start, end + end_shift))


def _find_gap(outward: FloatArray, boundary: int, gap_db: float, level_db: float) -> int | None:
    """Return the frames by which a boundary must move outward to reach a gap, or None.

    `outward` is the energy from `boundary` frames inside the filler onward.
    """
    reachable = outward[: boundary + _MAX_OUTWARD_FRAMES + _MIN_GAP_FRAMES]
    for i in range(min(len(reachable), boundary + _MAX_OUTWARD_FRAMES)):
        if reachable[i : i + _MIN_GAP_FRAMES].max() <= gap_db:
            return i + 1 + int(np.argmin(reachable[i : i + _MIN_GAP_FRAMES - 1])) - boundary
        if i >= boundary > 0:
            trough_db = reachable[boundary - 1 : i].min()
            if reachable[i] > max(gap_db, trough_db + _MAX_RIPPLE_DB):
                break  # the next event begins
    if len(outward) <= boundary + 1:
        return 0  # the recording ends here
    # An event before a pause that is too short for a word is the filler's own click or creak,
    # which would be audible on its own.
    for i in range(
        boundary, min(len(outward) - _MIN_PAUSE_FRAMES, boundary + _MAX_OUTWARD_FRAMES + 1)
    ):
        if outward[i] > level_db:
            break
        if outward[i : i + _MIN_PAUSE_FRAMES].max() <= gap_db:
            return i + 1 - boundary
    return None
