"""The 10 ms frame grid that all audio features share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fpcore.core.arrays import SAMPLE_RATE as SAMPLE_RATE
from fpcore.core.arrays import FloatArray

FRAME_RATE = 100
HOP_SAMPLES = SAMPLE_RATE // FRAME_RATE
SILENCE_DB = -120.0
_BATCH_FRAMES = 512  # so that the working set stays in the processor's cache
_SPEECH_RANGE_DB = 25  # below the peak level


@dataclass(frozen=True)
class FrameFeatures:
    """The features of an audio segment, with a row for each 10 ms."""

    energy_db: FloatArray
    values: FloatArray  # the front end's columns


def map_windows(
    samples: FloatArray, window_samples: int, transform: Callable[[FloatArray], FloatArray]
) -> FloatArray:
    """Apply `transform` to batches of (frames, `window_samples`), and concatenate the results.

    Each window is centred on its frame, and `samples` is padded with zeros.
    """
    frame_count = len(samples) // HOP_SAMPLES
    padded = np.pad(samples, ((window_samples - HOP_SAMPLES) // 2, window_samples))
    windows = sliding_window_view(padded, window_samples)[::HOP_SAMPLES][:frame_count]
    # An empty signal still gets one batch, which determines the shape of the result.
    starts = range(0, max(frame_count, 1), _BATCH_FRAMES)
    return np.concatenate([transform(windows[start : start + _BATCH_FRAMES]) for start in starts])


def compute_energy_db(samples: FloatArray) -> FloatArray:
    """Return the mean power of 20 ms windows without their DC offset, in dB of full scale."""
    # Neighbouring windows share half their samples, so each half is summed once.
    halves = np.pad(samples, (HOP_SAMPLES // 2, HOP_SAMPLES))[
        : (len(samples) // HOP_SAMPLES + 1) * HOP_SAMPLES
    ].reshape(-1, HOP_SAMPLES)
    sums = np.array(
        [halves @ np.ones(HOP_SAMPLES, halves.dtype), np.einsum("ij,ij->i", halves, halves)]
    )
    mean, mean_square = (sums[:, :-1] + sums[:, 1:]) / (2 * HOP_SAMPLES)
    return power_to_db(mean_square - mean**2)


def power_to_db(power: FloatArray) -> FloatArray:
    return 10 * np.log10(np.maximum(power, 10 ** (SILENCE_DB / 10)))


def estimate_speech_level_db(levels_db: FloatArray) -> float:
    """Estimate the level of stressed vowels in `levels_db`, robust to pauses and impulse noise."""
    if not len(levels_db):
        return SILENCE_DB
    loud_db = levels_db[levels_db > np.percentile(levels_db, 99.5) - _SPEECH_RANGE_DB]
    return float(np.percentile(loud_db, 75)) if len(loud_db) else SILENCE_DB
