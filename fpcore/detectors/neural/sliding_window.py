"""Inference over a segment of audio in overlapping windows, which skips long silences."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.features.frames import FrameFeatures
from fpcore.features.spectrum import normalize_for_whisper

WINDOW_FRAMES = 800  # Whisper's encoder needs 5 s of context to distinguish a filler from a word
STRIDE = 2  # frames for each encoder row
_CONTEXT_FRAMES = 30
_MIN_ABOVE_FLOOR_DB = 6.0
_MIN_AUDIBLE_DB = -85.0


@dataclass(frozen=True)
class Window:
    input_frames: slice
    output_frames: slice  # the part of `input_frames` whose output is used; the rest is context


def detect_audible_frames(energy_db: FloatArray) -> BoolArray:
    """Return which frames exceed the noise floor, independently of the speaker's level."""
    floor_db = float(np.percentile(energy_db, 2))
    return np.asarray(energy_db > max(floor_db + _MIN_ABOVE_FLOOR_DB, _MIN_AUDIBLE_DB))


def plan_windows(is_required: BoolArray) -> Iterator[Window]:
    """Yield the fewest windows that cover the required frames, aligned to multiples of STRIDE."""
    frame_count = len(is_required) // STRIDE * STRIDE
    covered_end = 0
    while is_required[covered_end:frame_count].any():
        first = (covered_end + int(is_required[covered_end:].argmax())) // STRIDE * STRIDE
        first = max(covered_end, first - _CONTEXT_FRAMES)  # includes a soft onset
        start = max(0, min(first - _CONTEXT_FRAMES, frame_count - WINDOW_FRAMES))
        end = min(start + WINDOW_FRAMES, frame_count)
        covered_end = end if end == frame_count else end - _CONTEXT_FRAMES
        yield Window(slice(start, end), slice(first, covered_end))


def run_windows(
    frames: FrameFeatures,
    network: Callable[[FloatArray], FloatArray],
    width: int,
    is_requested: BoolArray | None = None,
) -> FloatArray:
    """Return the `width` outputs of `network` for each encoder row, and zeros in long silences.

    Windows without a frame in `is_requested` are skipped too, which does not move the others.
    """
    rows = np.zeros((len(frames.values) // STRIDE, width), np.float32)
    if not len(rows):
        return rows
    for window in plan_windows(detect_audible_frames(frames.energy_db)):
        if is_requested is None or is_requested[window.output_frames].any():
            output = network(normalize_for_whisper(frames.values[window.input_frames]))
            first = window.output_frames.start // STRIDE
            end = window.output_frames.stop // STRIDE
            rows[first:end] = output[first - window.input_frames.start // STRIDE :][: end - first]
    return rows
