"""Test videos in which each frame encodes its own index."""

from itertools import islice

import av
import numpy as np

from synthetic import encode
from synthetic.screen import generate_screen_frames
from tests.helpers.signals import synthesize_tones

HIGH_QUALITY_OPTIONS = {"preset": "veryfast", "crf": "10", "g": "60"}


def write_indexed_video(tmp_path, monkeypatch, name, screen, seconds, **options):
    """Write a lecture whose frames encode their index in a corner, too faintly to be writing.

    Return its path and the per-frame handwriting flags.
    """

    def generate_indexed_frames(screen):
        for index, (pixels, writing) in enumerate(
            islice(generate_screen_frames(screen), seconds * 30)
        ):
            for bit in range(10):
                pixels[:16, 16 * bit : 16 * bit + 16] = 235 - 16 * (index >> bit & 1)
            yield pixels, writing

    monkeypatch.setattr(encode, "generate_screen_frames", generate_indexed_frames)
    path = tmp_path / name
    return path, encode.write_lecture(path, synthesize_tones(seconds), 48_000, screen, **options)


def read_frame_indices(path):
    """Return the presentation times and the encoded source indices of the frames at `path`."""

    def decode_frame_index(frame):
        row = frame.to_ndarray()[8, 8:160:16]
        return int((row < 227) @ (1 << np.arange(10)))

    with av.open(str(path)) as container:
        origin_seconds = container.start_time / 1e6
        return np.array(
            [
                (frame.time - origin_seconds, decode_frame_index(frame))
                for frame in container.decode(video=0)
            ]
        ).T
