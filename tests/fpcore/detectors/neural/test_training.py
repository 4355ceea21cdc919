import numpy as np
import pytest

from fpcore.core.timeline import Span
from fpcore.detectors.neural.training import EncodedSegment, detect_known_fillers

PEAK_ONLY_LOGISTIC = np.array([1.0, 0, 0])


@pytest.mark.parametrize(
    ("peak", "non_fillers", "is_counted"),
    [(6, [], False), (6, [Span(1, 1.4)], True), (-1, [], True)],
)
def test_listed_detection_without_any_label_is_not_a_negative(peak, non_fillers, is_counted):
    logits = np.full((300, 2), -8.0)
    logits[100:140, 0] = peak
    energy = np.where(logits[:, 0] > -8, -20.0, -60)
    segment = EncodedSegment(energy, logits, np.ones((150, 512)), [], [Span(0, 3)], "", non_fillers)
    assert bool(detect_known_fillers(segment, PEAK_ONLY_LOGISTIC)) is is_counted
