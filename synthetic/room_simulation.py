"""Simulation of a distant microphone, and of a recorder with its own clock."""

import numpy as np
from scipy.signal import oaconvolve

from fpcore.core.arrays import FloatArray


def simulate_far_field(
    samples: FloatArray,
    sample_rate: int,
    rt60_seconds: float = 0.8,
    noise_db: float = -15,
    seed: int = 0,
) -> FloatArray:
    """Return `samples` with reverberation and white noise, at their original RMS level.

    The reverberation has twice the energy of the direct path, and decays by 60 dB in
    `rt60_seconds`. `noise_db` is relative to the power of the reverberant signal.
    """
    rng = np.random.default_rng(seed)
    time = np.arange(round(rt60_seconds * sample_rate)) / sample_rate
    impulse_response = (
        rng.normal(size=len(time)) * 10 ** (-3 * time / rt60_seconds) * (time > 0.005)
    )
    impulse_response *= np.sqrt(2 / (impulse_response @ impulse_response))
    impulse_response[0] = 1
    output = oaconvolve(samples, impulse_response.astype(np.float32))[: len(samples)]
    output += rng.standard_normal(len(output), np.float32) * (output.std() * 10 ** (noise_db / 20))
    return np.asarray(output * (samples.std() / output.std()), np.float32)


def simulate_recorder_clock(
    samples: FloatArray, sample_rate: int, offset: float = 0.0, drift: float = 0.0
) -> FloatArray:
    """Return `samples` as captured by a recorder that starts `offset` seconds later.

    The recorder's clock is fast by the fraction `drift`.
    """
    sample_count = round((len(samples) - offset * sample_rate) * (1 + drift))
    indices = np.rint(np.arange(sample_count) / (1 + drift) + offset * sample_rate).astype(np.int64)
    return np.asarray(samples[np.clip(indices, 0, len(samples) - 1)] * (indices >= 0), np.float32)
