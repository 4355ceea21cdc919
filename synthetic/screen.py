"""Video frames of a tablet lecture: slides, pen strokes, a pointer, a clock and a webcam inset."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, islice, repeat
from math import ceil

import cv2
import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray, Image
from fpcore.core.timeline import Span, overlaps_any

WORDS = ["signal", "filter", "window", "phase", "energy", "sample", "vowel", "pitch", "noise"]
BACKGROUND_LUMA = 235
INK_LUMAS = (30, 82, 110)  # black, red and green
SUBPIXEL_BITS = 4  # OpenCV's `shift` for fixed-point coordinates
SUBPIXEL_SCALE = 1 << SUBPIXEL_BITS
_POINTER_POLYGON = np.array([(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)])

Point = tuple[float, float]  # in units of the frame height
LabelledFrames = Iterator[tuple[Image, bool]]
"""An infinite sequence of luma frames, each with whether the scene's event is active in it."""
Scene = Callable[["Screen", np.random.Generator], LabelledFrames]


@dataclass(frozen=True)
class Screen:
    width: int = 1920
    height: int = 1080
    fps: int = 30
    pen: int = 2  # stroke width in pixels
    pointer: bool = True
    pointer_on_pen: bool = False  # else the pointer is hidden while the pen hovers, as is usual
    clock: bool = False
    webcam: bool = False
    seed: int = 0
    idle_spans: tuple[Span, ...] = ()  # sorted spans in which the pen and pointer don't move
    scene: Scene | None = None  # replaces the tablet scene


@dataclass(frozen=True)
class _PenState:
    position: Point
    is_down: bool = False
    starts_slide: bool = False
    is_in_range: bool = False


def generate_screen_frames(screen: Screen) -> LabelledFrames:
    """Yield the frames of `screen` with its overlays. The tablet scene's event is pen-down."""
    scene = screen.scene or _generate_tablet_frames
    scene_frames = scene(screen, np.random.default_rng(screen.seed + 2))
    webcam_frames = generate_talking_head(
        screen.height // 4, screen.width // 4, screen.fps, np.random.default_rng(screen.seed + 1)
    )
    for index, (scene_frame, is_event) in enumerate(scene_frames):
        frame = scene_frame.copy()
        if screen.clock:
            minutes, seconds = divmod(index // screen.fps + 50, 60)
            draw_text(frame, f"10:{minutes:02}:{seconds:02}", (0.05, 0.97), 0.8)
        if screen.webcam:
            inset = next(webcam_frames)
            frame[-inset.shape[0] :, -inset.shape[1] :] = inset
        yield frame, is_event


def compute_pen_down_labels(screen: Screen, seconds: float) -> BoolArray:
    """Return whether the pen is down in each frame of the tablet scene, without drawing it."""
    states = islice(_generate_pen_states(screen), ceil(seconds * screen.fps))
    return np.array([state.is_down for state in states])


def repeat_frame(screen: Screen, frame: Image, seconds: float) -> LabelledFrames:
    """Return `frame` repeated for `seconds`, with no event."""
    return repeat((frame, False), round(seconds * screen.fps))


def overlay_pointer(frame: Image, position_pixels: FloatArray) -> Image:
    """Return a copy of `frame` with a mouse pointer at `position_pixels`."""
    output = frame.copy()
    polygon = np.round(_POINTER_POLYGON * len(frame) / 800 + position_pixels).astype(np.int32)
    cv2.fillPoly(output, [polygon], BACKGROUND_LUMA)
    cv2.polylines(output, [polygon], True, 16)
    return output


def draw_text(frame: Image, text: str, position: Point, size: float, luma: int = 30) -> None:
    """Draw `text` on `frame` in place. `size` is OpenCV's font scale at 1080p."""
    height = len(frame)
    origin = round(position[0] * height), round(position[1] * height)
    thickness = max(1, height // 540)
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(frame, text, origin, font, size * height / 1080, luma, thickness, cv2.LINE_AA)


def create_slide(screen: Screen, rng: np.random.Generator) -> Image:
    """Return a slide with a random title and three bullets."""
    page = np.full((screen.height, screen.width), BACKGROUND_LUMA, np.uint8)
    draw_text(page, " ".join(rng.choice(WORDS, 3)).title(), (0.08, 0.09), 2.2)
    for row in range(3):
        draw_text(page, "- " + " ".join(rng.choice(WORDS, 7)), (0.1, 0.18 + 0.07 * row), 1.3)
    return page


def _generate_tablet_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    page = create_slide(screen, rng)
    ink_luma = INK_LUMAS[0]
    previous_point = np.zeros(2, int)
    for state in _generate_pen_states(screen):
        point = np.round(np.array(state.position) * screen.height * SUBPIXEL_SCALE).astype(int)
        if state.starts_slide:
            page = create_slide(screen, rng)
            ink_luma = int(rng.choice(INK_LUMAS))
        if state.is_down:
            start, end = previous_point.tolist(), point.tolist()
            cv2.line(page, start, end, ink_luma, screen.pen, cv2.LINE_AA, SUBPIXEL_BITS)
        previous_point = point
        if screen.pointer and (screen.pointer_on_pen or not state.is_in_range):
            yield overlay_pointer(page, point / SUBPIXEL_SCALE), state.is_down
        else:
            yield page, state.is_down


def _generate_pen_states(screen: Screen) -> Iterator[_PenState]:
    """Yield a pen state for each frame, suspending the trajectory during `screen.idle_spans`."""
    trajectory = _generate_trajectory(screen, np.random.default_rng(screen.seed))
    state = next(trajectory)
    for index in count(1):
        yield state
        if overlaps_any(screen.idle_spans, Span((index - 1) / screen.fps, index / screen.fps)):
            state = _PenState(state.position, is_in_range=state.is_in_range)
        else:
            state = next(trajectory)


def _generate_trajectory(screen: Screen, rng: np.random.Generator) -> Iterator[_PenState]:
    """Yield pen states that pause, point and write a line, with a new slide every five lines."""
    position: Point = (1.0, 0.5)

    def sample_frame_count(min_seconds: float, max_seconds: float) -> int:
        return max(1, round(rng.uniform(min_seconds, max_seconds) * screen.fps))

    def move_pen(target: Point, frame_count: int, is_in_range: bool = False) -> Iterator[_PenState]:
        nonlocal position
        start = np.array(position)
        displacement = np.subtract(target, position)
        for progress in (1 - np.cos(np.linspace(0, np.pi, frame_count + 1)[1:])) / 2:
            x, y = start + progress * displacement
            position = x, y
            yield _PenState(position, is_in_range=is_in_range)

    while True:
        for line_index in range(5):
            yield from [_PenState(position)] * sample_frame_count(2, 7)
            target = rng.uniform(0.1, 1.3), rng.uniform(0.1, 0.7)
            yield from move_pen(target, sample_frame_count(0.4, 1.2))
            yield from [_PenState(position)] * sample_frame_count(2, 7)
            x = rng.uniform(0.08, 0.2)
            y = 0.42 + 0.11 * line_index
            for stroke_index in range(rng.integers(3, 8)):
                if stroke_index == 0:
                    yield from move_pen((x, y), sample_frame_count(0.5, 1))
                else:
                    yield from move_pen((x, y), sample_frame_count(0.2, 0.4), is_in_range=True)
                loops_per_second = rng.uniform(2, 4)
                amplitude = rng.uniform(0.012, 0.03)
                for time in np.arange(1, sample_frame_count(0.3, 1.1) + 1) / screen.fps:
                    phase = 2 * np.pi * loops_per_second * time
                    position = (
                        x + 0.12 * time + amplitude / 3 * np.sin(phase / 2),
                        y - amplitude * np.sin(phase),
                    )
                    yield _PenState(position, is_down=True, is_in_range=True)
                x = position[0] + 0.03
            yield from move_pen((x, y + 0.03), sample_frame_count(0.2, 0.4), is_in_range=True)
        yield from [_PenState(position)] * sample_frame_count(0.3, 3)
        yield _PenState(position, starts_slide=True)


def generate_talking_head(
    height: int, width: int, fps: int, rng: np.random.Generator
) -> Iterator[Image]:
    """Yield noisy frames of a textured head and shoulders that sway, talk and sometimes stop."""

    def create_texture(min_luma: int, max_luma: int, grid_size: int) -> Image:
        grid = rng.integers(min_luma, max_luma, (grid_size, grid_size), np.uint8)
        return cv2.resize(grid, (width, height), interpolation=cv2.INTER_CUBIC)

    def draw_ellipse(image: Image, x: float, y: float, radii: Point, value: int) -> None:
        center = round(width / 2 + x * height), round(y * height)
        axes = round(radii[0] * height), round(radii[1] * height)
        cv2.ellipse(image, center, axes, 0, 0, 360, value, -1)

    background = create_texture(60, 130, 8)
    skin = create_texture(140, 215, 30)
    silhouette = np.zeros_like(background)
    draw_ellipse(silhouette, 0, 0.42, (0.2, 0.28), 1)
    draw_ellipse(silhouette, 0, 1.05, (0.5, 0.36), 1)
    noise = rng.normal(0, 2.5, (7, height, width)).astype(np.int16)
    position = np.zeros(2)
    velocity = np.zeros(2)
    for index in count():
        time = index / fps
        is_moving = np.sin(time / 2.7) > -0.8
        velocity += (is_moving * rng.normal(0, 1.1, 2) - 4 * position - 3 * velocity) / fps
        position += velocity / fps
        person = skin.copy()
        is_blinking = time % 3.7 < 0.15
        for eye_x in (-0.08, 0.08):
            draw_ellipse(person, eye_x, 0.36, (0.035, 0.004 if is_blinking else 0.02), 40)
        draw_ellipse(person, 0, 0.56, (0.06, 0.005 + 0.03 * abs(np.sin(13 * time))), 60)
        transform = np.column_stack([np.eye(2), position * (height, height / 3)])
        person = cv2.warpAffine(person, transform, (width, height))
        mask = cv2.warpAffine(silhouette, transform, (width, height))
        frame = np.where(mask, person, background) + noise[index % 7]
        yield np.clip(frame, 16, 235).astype(np.uint8)
