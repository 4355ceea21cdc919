import numpy as np
import pytest

from fpcore.core.timeline import Span, sum_durations
from fpcore.planning.boundaries import EnergyContour
from fpcore.planning.joins import find_join_excess

SPEECH_DB = -20.0
SILENCE_DB = -70.0


def find_excess(frames_before, frames_after, pause_db=SILENCE_DB, is_cut=True):
    """Return the excess around a filler by a speaker whose other pauses last 0.5 s."""
    phrases = [(SPEECH_DB, 100), (SILENCE_DB, 50)] * 30 + [(SPEECH_DB, 100)]
    join = [(pause_db, frames_before), (SPEECH_DB, 40), (pause_db, frames_after)]
    energy = np.concatenate([np.full(count, db) for db, count in phrases + join + phrases])
    start = 46 + frames_before / 100
    cuts = [Span(start, start + 0.4)] if is_cut else []
    return list(find_join_excess(cuts, EnergyContour(energy)))


@pytest.mark.parametrize(
    ("frames_before", "frames_after", "expected_seconds"),
    [(20, 20, 0.4), (40, 40, 0.5), (120, 60, 1.2), (0, 140, 1.4)],
)
def test_join_keeps_the_longer_pause_or_a_long_pause_of_the_speaker(
    frames_before, frames_after, expected_seconds
):
    removed_seconds = sum_durations(find_excess(frames_before, frames_after))
    assert (frames_before + frames_after) / 100 - removed_seconds == pytest.approx(expected_seconds)


def test_pauses_around_a_kept_filler_are_unchanged():
    assert not find_excess(120, 120, is_cut=False)


def test_faint_audio_at_a_join_is_not_removed():
    assert not find_excess(120, 120, pause_db=-50)
