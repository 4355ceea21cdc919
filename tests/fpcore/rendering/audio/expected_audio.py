"""A reference implementation of cutting, without crossfades."""

import numpy as np


def compute_expected_audio(samples, rate, cuts):
    """Return `samples` without `cuts`, and a mask of the remaining samples outside the fades."""
    is_kept, outside_fades = np.ones((2, len(samples)), bool)
    for cut in cuts:
        start = round(cut.start * rate)
        end = start + round(cut.duration * rate)
        is_kept[start:end] = False
        outside_fades[max(0, start - 730) : end + 730] = False
    return samples[is_kept], outside_fades[is_kept]
