"""Recordings of seeded noise, in which any instant can be searched for in an output."""

from pathlib import Path

import numpy as np

from tests.helpers.files import touch_file
from tests.helpers.media import write_tracks

NOISE_RATE = 8000
RECORDING_SECONDS = 14


def generate_noise(take):
    return (
        np.random.default_rng(take)
        .integers(-8000, 8000, NOISE_RATE * RECORDING_SECONDS)
        .astype("<i2")
    )


def write_noise_recording(path, take=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    return touch_file(
        write_tracks(path, generate_noise(take) / 32768, rate=NOISE_RATE, codec="pcm_s16le")
    )


def find_removed_seconds(output, take=0):
    """Return each whole second of `take` whose audio 0.3 s later is missing from `output`."""
    data, samples = Path(output).read_bytes(), generate_noise(take)
    offsets = {second: round((second + 0.3) * NOISE_RATE) for second in range(RECORDING_SECONDS)}
    return {
        second
        for second, offset in offsets.items()
        if samples[offset : offset + 16].tobytes() not in data
    }
