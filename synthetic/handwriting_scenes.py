"""Handwriting scenes in several styles. A frame's label is whether the pen adds ink in it."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from fpcore.core.arrays import FloatArray
from synthetic.screen import (
    BACKGROUND_LUMA,
    INK_LUMAS,
    SUBPIXEL_BITS,
    SUBPIXEL_SCALE,
    LabelledFrames,
    Scene,
    Screen,
    create_slide,
    repeat_frame,
)

PEN_SAMPLE_RATE = 120
# The y coordinates of three lines on a slide, in units of the frame height.
_BLANK_ROWS = (0.45, 0.58, 0.71)
_TEXT_ROWS = (0.17, 0.24, 0.31)
_UNDERLINE_ROWS = (0.195, 0.265, 0.335)

StrokeGenerator = Callable[[np.random.Generator, float], Iterator[FloatArray]]
"""Yields the strokes of the line at a y coordinate, as (n, 2) points in units of frame height."""


def generate_cursive_strokes(rng: np.random.Generator, y: float) -> Iterator[FloatArray]:
    """Yield one stroke for each word: two oscillations near 5 Hz on a constant rightward drift."""
    x = rng.uniform(0.08, 0.3)
    size = rng.uniform(0.006, 0.016)
    knot_times = np.linspace(0, 1.3, 8)
    for _ in range(rng.integers(2, 5)):
        time = np.arange(round(rng.uniform(0.5, 1.3) * PEN_SAMPLE_RATE)) / PEN_SAMPLE_RATE
        phase = 2 * np.pi * rng.uniform(3.5, 5.5) * time
        amplitude = np.interp(time, knot_times, rng.uniform(0.6, 2, 8))
        phase_offset = np.interp(time, knot_times, rng.uniform(0.6, 2, 8))
        xs = x + size * (phase / 3.5 + 0.7 * np.sin(phase + phase_offset))
        yield np.column_stack([xs, y - size * amplitude * np.sin(phase)])
        x = xs[-1] + 3 * size


def _generate_block_strokes(rng: np.random.Generator, y: float) -> Iterator[FloatArray]:
    """Yield the short arcs and bars of block letters and symbols."""
    x = rng.uniform(0.08, 0.3)
    size = rng.uniform(0.02, 0.045)
    for _ in range(rng.integers(6, 14)):
        arc_radians = rng.choice([0.1, 0.3, 3, 5.5])
        progress = _compute_easing(rng.uniform(0.12, 0.3))
        heading = rng.choice([0, 1.1, 1.6, 2]) + arc_radians * progress
        steps = np.column_stack([np.cos(heading), np.sin(heading)]) * np.gradient(progress)[:, None]
        yield (x, y) + np.cumsum(steps, axis=0) * size * (1 + arc_radians / 4)
        x += size * rng.uniform(0.3, 1.1)


def _generate_line_stroke(rng: np.random.Generator, y: float) -> Iterator[FloatArray]:
    progress = _compute_easing(rng.uniform(0.3, 1))
    xs = rng.uniform(0.1, 0.3) + progress * rng.uniform(0.15, 0.6)
    yield np.column_stack([xs, y + 0.003 * np.sin(progress * rng.uniform(2, 7))])


def _generate_ellipse_stroke(rng: np.random.Generator, y: float) -> Iterator[FloatArray]:
    angle = 6.5 * _compute_easing(rng.uniform(0.5, 1.2))
    radii = rng.uniform(0.05, 0.25), rng.uniform(0.03, 0.07)
    yield (rng.uniform(0.3, 0.7), y) + np.column_stack([np.cos(angle), np.sin(angle)]) * radii


def _compute_easing(seconds: float) -> FloatArray:
    """Return an ease-in-out curve from 0 to 1 that lasts `seconds` at `PEN_SAMPLE_RATE`."""
    linear = np.linspace(0, 1, round(seconds * PEN_SAMPLE_RATE))
    return np.asarray(0.4 * linear + 0.3 * (1 - np.cos(np.pi * linear)))


def _create_scene(
    generate_strokes: StrokeGenerator,
    rows: tuple[float, ...] = _BLANK_ROWS,
    is_highlighter: bool = False,
) -> Scene:
    def generate_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
        thickness = screen.height // 36 if is_highlighter else screen.pen
        points_per_frame = PEN_SAMPLE_RATE // screen.fps
        while True:
            page = create_slide(screen, rng)
            is_inverted = not is_highlighter and rng.random() < 0.3
            darkness = BACKGROUND_LUMA - (200 if is_highlighter else int(rng.choice(INK_LUMAS)))
            ink = np.zeros_like(page)
            frame = 255 - page if is_inverted else page
            for y in rows:
                yield from repeat_frame(screen, frame, rng.uniform(1.5, 2.5))
                for stroke in generate_strokes(rng, y):
                    points = np.round(stroke * screen.height * SUBPIXEL_SCALE).astype(np.int32)
                    for start in range(0, len(points) - 1, points_per_frame):
                        segment = points[start : start + points_per_frame + 1]
                        cv2.polylines(
                            ink, [segment], False, darkness, thickness, cv2.LINE_AA, SUBPIXEL_BITS
                        )
                        frame = cv2.min(page, BACKGROUND_LUMA - ink)
                        if is_inverted:
                            frame = 255 - frame
                        yield frame, True
                    yield from repeat_frame(screen, frame, rng.uniform(0.08, 0.25))
            yield from repeat_frame(screen, frame, 1.5)

    return generate_frames


HANDWRITING_SCENES: dict[str, Scene] = {
    "joined writing": _create_scene(generate_cursive_strokes),
    "block letters": _create_scene(_generate_block_strokes),
    "underlining": _create_scene(_generate_line_stroke, _UNDERLINE_ROWS),
    "crossing out": _create_scene(_generate_line_stroke, _TEXT_ROWS),
    "ringing": _create_scene(_generate_ellipse_stroke, _TEXT_ROWS),
    "a highlighter": _create_scene(_generate_line_stroke, _TEXT_ROWS, is_highlighter=True),
}
