"""The gate's per-frame output. A cached run needs only this module, which doesn't import OpenCV."""

from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.core.timeline import Span, merge_spans
from fpcore.media.container import MAX_FRAME_SECONDS


@dataclass(frozen=True)
class FrameActivity:
    """One row per video frame, in presentation order. Each field is a column of `video_frames`."""

    time: FloatArray
    peak: FloatArray  # m(t)
    area: FloatArray  # n(t)
    probability: FloatArray  # p(t)
    writing: BoolArray
    decoded: BoolArray


def find_writing_spans(frame_times: FloatArray, is_writing: BoolArray) -> list[Span]:
    """Return the merged spans from the frame before each `is_writing` frame up to that frame."""
    starts = np.maximum(np.r_[0.0, frame_times[:-1]], frame_times - MAX_FRAME_SECONDS)
    return merge_spans(
        map(Span, starts[is_writing].tolist(), frame_times[is_writing].tolist(), strict=True)
    )
