import numpy as np

from fpcore.core.timeline import Span
from fpcore.gate.activity import find_writing_spans


def test_writing_after_long_static_frame_starts_just_before_it_is_displayed():
    assert find_writing_spans(np.array([0.0, 20.0]), np.array([False, True])) == [Span(19.9, 20.0)]
