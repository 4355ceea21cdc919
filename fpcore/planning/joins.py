"""The pause at a join: removing a filler must not merge two pauses into an unusually long one."""

from collections.abc import Iterator, Sequence

import numpy as np

from fpcore.core.arrays import find_runs
from fpcore.core.timeline import Span, merge_spans, overlaps_any, subtract_spans, sum_durations
from fpcore.features.frames import FRAME_RATE, estimate_speech_level_db
from fpcore.planning.boundaries import EnergyContour
from fpcore.planning.pauses import iterate_excess
from fpcore.planning.plan import MIN_CUT_SECONDS

_PAUSE_DEPTH_DB = 25  # below the speech level
_MIN_PAUSE_SECONDS = 0.15
_LONG_PAUSE_PERCENTILE = 90
_MIN_PAUSE_COUNT = 10  # with fewer, the speaker's range is unknown
_MIN_EXCESS_SECONDS = 0.15
_MAX_CLICK_FRAMES = 3
# Only audio near the noise floor, or this far below the speech, is removed: no breath or voice.
_FLOOR_MARGIN_DB = 8
_INAUDIBLE_DEPTH_DB = 45


def find_join_excess(filler_cuts: Sequence[Span], contour: EnergyContour) -> Iterator[Span]:
    """Yield the silence to remove next to `filler_cuts`, in addition to them.

    A join keeps the longest of the pauses that it merges or, if that is more, the 90th percentile
    of the speaker's pauses in `contour`. So a pause without a filler cut is never changed.
    """
    energy = contour.energy_db
    speech_db = estimate_speech_level_db(energy)
    is_pause = energy < speech_db - _PAUSE_DEPTH_DB
    pauses = [
        contour.get_span(*run) for run in find_runs(is_pause) if run[0] > 0 and run[1] < len(energy)
    ]
    durations = [pause.duration for pause in pauses if pause.duration >= _MIN_PAUSE_SECONDS]
    if len(durations) < _MIN_PAUSE_COUNT:
        return
    long_pause_seconds = float(np.percentile(durations, _LONG_PAUSE_PERCENTILE))
    floor_db = float(np.percentile(energy, 5))
    is_silent = is_pause & (
        energy < max(floor_db + _FLOOR_MARGIN_DB, speech_db - _INAUDIBLE_DEPTH_DB)
    )
    silences = [contour.get_span(*run) for run in find_runs(is_silent, _MAX_CLICK_FRAMES)]
    cuts = merge_spans(filler_cuts)
    for join in merge_spans([*pauses, *cuts], 0.5 / FRAME_RATE):
        if not overlaps_any(cuts, join):
            continue
        segments = subtract_spans([join], cuts)
        max_seconds = max([long_pause_seconds, *(segment.duration for segment in segments)])
        if sum_durations(segments) - max_seconds < _MIN_EXCESS_SECONDS:
            continue
        for excess in iterate_excess(segments, max_seconds):
            for silence in silences:
                removable = silence.intersect(excess)
                adjoins_cut = overlaps_any(cuts, removable.pad(0.5 / FRAME_RATE))
                if removable.duration >= MIN_CUT_SECONDS and adjoins_cut:
                    yield removable
