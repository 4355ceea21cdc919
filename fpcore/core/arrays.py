"""Array type aliases, and the conversion of per-frame flags to runs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000  # Hz, of all audio that is analyzed
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]
Image = NDArray[Any]


def find_runs(flags: BoolArray, max_gap: int = 0) -> list[tuple[int, int]]:
    """Return the half-open index ranges in which `flags` is true.

    Runs that are separated by at most `max_gap` false values are merged.
    """
    indices = np.flatnonzero(flags)
    if not len(indices):
        return []
    breaks = np.flatnonzero(np.diff(indices) > max_gap + 1)
    starts = indices[np.r_[0, breaks + 1]]
    stops = indices[np.r_[breaks, -1]] + 1
    return list(zip(starts.tolist(), stops.tolist(), strict=True))
