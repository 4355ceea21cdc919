"""Encoding of synthetic video and audio to a file."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from heapq import merge
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray, Image
from fpcore.media.audio import create_audio_frame
from fpcore.rendering.audio.packets import flush_encoder
from synthetic.screen import Screen, generate_screen_frames


def write_lecture(
    path: Path,
    samples: FloatArray,
    input_rate: int,
    screen: Screen | None = None,
    *,
    rate: int = 48_000,
    layout: str = "stereo",
    audio_codec: str = "aac",
    audio_bit_rate: int = 128_000,
    video_codec: str = "libx264",
    video_options: dict[str, str] | None = None,
) -> BoolArray:
    """Write `samples` and the frames of `screen` to `path`, and return each frame's event label.

    `samples` has the shape (n,) or (2, n), and is resampled from `input_rate` to `rate`.
    """
    labels: list[bool] = []
    with av.open(str(path), "w") as output:
        tracks = []
        if screen:
            video: Any = output.add_stream(
                video_codec, screen.fps, video_options or {"preset": "veryfast"}
            )
            video.cctx.width = screen.width
            video.cctx.height = screen.height
            video.cctx.pix_fmt = "yuv420p"
            frame_count = round(samples.shape[-1] / input_rate * screen.fps)
            video_frames = _convert_frames(
                islice(generate_screen_frames(screen), frame_count), screen.fps, labels
            )
            tracks.append(encode_frames(video, video_frames))
        audio = output.add_stream(audio_codec, rate, layout=layout, bit_rate=audio_bit_rate)
        tracks.append(_encode_audio(audio, np.atleast_2d(samples), input_rate))
        mux_interleaved(output, tracks)
    return np.array(labels, bool)


def encode_frames(stream: Any, input_frames: Iterable[Any]) -> Iterator[Any]:
    """Yield the packets of `input_frames`, and then flush the encoder of `stream`."""
    for frame in input_frames:
        yield from stream.encode(frame)
    yield from stream.encode(None)


def mux_interleaved(output: av.container.OutputContainer, tracks: Iterable[Iterable[Any]]) -> None:
    """Write the packets of all `tracks` to `output` in order of decoding time."""
    for packet in merge(*tracks, key=lambda packet: packet.dts * packet.time_base):
        output.mux(packet)


def _convert_frames(
    labelled_frames: Iterable[tuple[Image, bool]], fps: int, labels: list[bool]
) -> Iterator[av.VideoFrame]:
    """Yield each luma frame as a YUV frame, and append its label to `labels`."""
    for index, (luma, is_event) in enumerate(labelled_frames):
        labels.append(is_event)
        planes = np.vstack([luma, np.full_like(luma[: len(luma) // 2], 128)])
        frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.pts = index
        frame.time_base = Fraction(1, fps)
        yield frame


def _encode_audio(stream: Any, samples: FloatArray, rate: int) -> Iterator[Any]:
    layout = av.AudioLayout("mono" if len(samples) == 1 else "stereo")
    for start in range(0, samples.shape[1], rate):
        yield from stream.encode(
            create_audio_frame(samples[:, start : start + rate], layout, rate, start)
        )
    for packet in flush_encoder(stream.cctx, layout, rate, samples.shape[1]):
        packet.stream = stream
        yield packet
