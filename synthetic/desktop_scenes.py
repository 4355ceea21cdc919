"""Desktop scenes without handwriting. A frame's label is whether its content changes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle

import cv2
import numpy as np

from fpcore.core.arrays import FloatArray, Image
from synthetic.screen import (
    BACKGROUND_LUMA,
    WORDS,
    LabelledFrames,
    Scene,
    Screen,
    create_slide,
    draw_text,
    overlay_pointer,
    repeat_frame,
)

Transition = Callable[[Image, Image, FloatArray, np.random.Generator], Iterator[Image]]
"""Yields the frame between an old and a new page at each progress value from 0 to 1."""
ClipRenderer = Callable[[int, float, np.random.Generator], Image]
"""Returns the square frame of a given size at a given time."""

_CARET_BLINK_SECONDS = 0.53


def _generate_typing_frames(
    screen: Screen, rng: np.random.Generator, idle_seconds: float = 0
) -> LabelledFrames:
    """Yield typing, alternately in an editor with a thin caret and a terminal with a block caret.

    `idle_seconds` is added to the pause before each line.
    """
    for is_terminal in cycle([False, True]):
        page = np.full(
            (screen.height, screen.width), 30 if is_terminal else BACKGROUND_LUMA, np.uint8
        )
        text_luma = 220 if is_terminal else 30
        size = rng.uniform(0.7, 2)
        caret_height = round(0.025 * size * screen.height)
        caret_width = caret_height * 2 // 3 if is_terminal else max(1, screen.height // 540)
        for row in range(2):
            x = 0.1
            y = 0.2 + 0.05 * size * row
            keystroke_seconds = rng.uniform(0.06, 0.2)
            for index, letter in enumerate(" " + " ".join(rng.choice(WORDS, 3))):
                draw_text(page, letter, (x, y), size, text_luma)
                x += size * (0.017 if is_terminal else _measure_letter_width(letter))
                left = round(x * screen.height)
                baseline = round(y * screen.height)
                caret_rows = slice(baseline - caret_height, baseline + caret_height // 4)
                page_with_caret = page.copy()
                page_with_caret[caret_rows, left : left + caret_width] = text_luma
                if index == 0:
                    seconds = idle_seconds + rng.uniform(2, 4)
                else:
                    seconds = keystroke_seconds * rng.uniform(0.6, 1.6)
                for frame_index in range(max(1, round(seconds * screen.fps))):
                    is_caret_hidden = frame_index / screen.fps // _CARET_BLINK_SECONDS % 2
                    yield page if is_caret_hidden else page_with_caret, frame_index == 0


def _measure_letter_width(letter: str) -> float:
    """Return the width of `letter` at size 1, in units of the frame height."""
    return cv2.getTextSize(letter, cv2.FONT_HERSHEY_SIMPLEX, 4, 2)[0][0] / 4 / 1080


def _generate_shell_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    """Yield fast typing in a large font, with a grey autosuggestion and an inverting caret."""

    def render_line(text: str, typed_count: int, size: float) -> Image:
        page = np.full((screen.height, screen.width), 35, np.uint8)
        letter_width = 0.017 * size
        for index, letter in enumerate(text):
            luma = 220 if index < typed_count else 110
            draw_text(page, letter, (0.05 + letter_width * index, 0.3), size, luma)
        left = round((0.05 + letter_width * typed_count) * screen.height)
        right = round((0.05 + letter_width * (typed_count + 1)) * screen.height)
        top = round((0.3 - 0.026 * size) * screen.height)
        bottom = round((0.3 + 0.008 * size) * screen.height)
        page[top:bottom, left:right] = 255 - page[top:bottom, left:right]
        return page

    while True:
        text = " ".join(rng.choice(WORDS, 4))
        size = rng.uniform(1.5, 3)
        keystroke_seconds = rng.uniform(0.04, 0.15)
        has_suggestion = rng.random() < 0.5
        for typed_count in range(len(text) + 1):
            visible_text = text if has_suggestion and typed_count else text[:typed_count]
            page = render_line(visible_text, typed_count, size)
            yield page, True
            is_idle = typed_count in (0, len(text))
            seconds = 1.5 if is_idle else keystroke_seconds * rng.uniform(0.2, 1.6)
            yield from repeat_frame(screen, page, seconds)


def _render_wipe(
    old: Image, new: Image, progress_values: FloatArray, rng: np.random.Generator
) -> Iterator[Image]:
    """Yield a wipe with a hard or soft edge, from the left (70%) or from the top."""
    left, top, width, height = cv2.boundingRect(cv2.absdiff(old, new))
    y, x = np.ogrid[: old.shape[0], : old.shape[1]]
    position = (x - left) / width if rng.random() < 0.7 else (y - top) / height
    softness = rng.choice([0.001, 0.1, 0.5])
    for progress in progress_values:
        weight = np.clip((progress * (1 + softness) - position) / softness, 0, 1).astype(np.float32)
        yield (old + weight * (new.astype(np.float32) - old)).astype(np.uint8)


def _render_fade(
    old: Image, new: Image, progress_values: FloatArray, _: np.random.Generator
) -> Iterator[Image]:
    return (cv2.addWeighted(old, 1 - progress, new, progress, 0) for progress in progress_values)


def _render_fly_in(
    old: Image, new: Image, progress_values: FloatArray, rng: np.random.Generator
) -> Iterator[Image]:
    added_text = cv2.subtract(old, new)
    axis = int(rng.integers(2))
    for progress in progress_values:
        shift_pixels = round((1 - progress) ** 2 * len(old) / 3)
        yield cv2.subtract(old, np.roll(added_text, shift_pixels, axis))


def _render_hard_cut(old: Image, new: Image, *_: object) -> Iterator[Image]:
    yield new


def _create_bullet_scene(bullet_transition: Transition, slide_transition: Transition) -> Scene:
    def generate_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
        page = create_slide(screen, rng)
        for row in cycle(range(4)):
            yield from repeat_frame(screen, page, rng.uniform(1.5, 2.5))
            is_bullet = row < 3
            next_page = page.copy() if is_bullet else create_slide(screen, rng)
            text = "- " + " ".join(rng.choice(WORDS, rng.integers(1, 6)))
            size = rng.uniform(1, 2.4)
            if is_bullet:
                draw_text(next_page, text, (0.1, 0.45 + 0.1 * row), size)
            frame_count = round(rng.choice([0.3, 0.5, 1, 2]) * screen.fps)
            transition = bullet_transition if is_bullet else slide_transition
            for frame in transition(page, next_page, np.linspace(0, 1, frame_count + 1)[1:], rng):
                yield frame, True
            page = next_page

    return generate_frames


def _generate_scrolling_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    """Yield a page of text and rules that scrolls smoothly or by lines, with a scroll bar."""
    page = np.full((screen.height, screen.width), BACKGROUND_LUMA, np.uint8)
    for row in range(1, 20):
        draw_text(page, " ".join(rng.choice(WORDS, rng.integers(9))), (0.1, row / 20), 1)
    cv2.rectangle(page, (screen.height // 15, 9), (screen.height, screen.height // 2), 90)
    frame = page
    offset_pixels = 0.0
    while True:
        yield from repeat_frame(screen, frame, rng.uniform(1.5, 2.5))
        pixels_per_second = rng.uniform(0.03, 0.8) * screen.height
        step_pixels = rng.choice([1, screen.height // 20])
        for _ in range(round(rng.uniform(0.4, 1.5) * screen.fps)):
            previous_step = offset_pixels // step_pixels
            offset_pixels += pixels_per_second / screen.fps
            step = offset_pixels // step_pixels
            scrolled_pixels = int(step * step_pixels)
            frame = np.roll(page, -scrolled_pixels, 0)
            bar_top = scrolled_pixels // 8 % (screen.height // 2)
            frame[bar_top : bar_top + screen.height // 5, -screen.height // 90 :] = 120
            yield frame, step != previous_step


def _generate_menu_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    """Yield a menu that pops up or unrolls, is traversed by the pointer, and closes."""
    page = create_slide(screen, rng)
    item_height = screen.height // 28
    pointer = np.full(2, screen.height / 2)
    while True:
        yield from repeat_frame(screen, overlay_pointer(page, pointer), rng.uniform(1.5, 2.5))
        left, top = rng.integers(item_height, screen.height // 2, 2)
        text_left = left + item_height
        start = pointer
        for progress in np.linspace(0, 1, screen.fps // 2 + 1)[1:]:
            pointer = start + progress * ((text_left, top) - start)
            yield overlay_pointer(page, pointer), True

        menu = page.copy()
        columns = slice(left, left + 7 * item_height)
        menu[top : top + 8 * item_height, columns] = rng.choice([60, 205, 228])
        for row in range(8):
            position = text_left / screen.height, (top + (row + 0.75) * item_height) / screen.height
            draw_text(menu, rng.choice(WORDS).title(), position, 0.8, 130)
        step_count = rng.choice([2, screen.fps // 4 + 2])
        for visible_height in np.linspace(0, 8 * item_height, step_count, dtype=int)[1:]:
            bottom = top + visible_height
            yield overlay_pointer(np.vstack([menu[:bottom], page[bottom:]]), pointer), True

        last_item = rng.uniform(2, 7.9)
        for item in np.linspace(0, last_item, round(rng.uniform(0.5, 1.5) * screen.fps)):
            item_top = top + int(item) * item_height
            highlighted = menu.copy()
            highlighted[item_top : item_top + item_height, columns] -= 35
            pointer = np.array([text_left, top + item * item_height])
            yield overlay_pointer(highlighted, pointer), True
        yield overlay_pointer(page, pointer), True


def _create_clip_scene(render_clip: ClipRenderer) -> Scene:
    """Return a scene whose slide embeds a clip that is paused for 20 seconds and plays for 20."""

    def generate_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
        page = create_slide(screen, rng)
        size = screen.height // 2
        seed = rng.integers(1000)
        window = page[size * 7 // 8 :, size // 2 :][:size, :size]
        for index in count():
            if index % (20 * screen.fps) == 0:
                window[:] = render_clip(size, index / screen.fps, np.random.default_rng(seed))
                yield from repeat_frame(screen, page, 20)
            window[:] = render_clip(size, (index + 1) / screen.fps, np.random.default_rng(seed))
            yield page, True

    return generate_frames


def _render_panning_texture(size: int, time: float, rng: np.random.Generator) -> Image:
    grid = rng.integers(20, 230, (24, 24), np.uint8)
    texture = cv2.resize(grid, (size, size), interpolation=cv2.INTER_CUBIC)
    return np.roll(texture, round(time * size / 8), 1)


def _render_pendulum(size: int, time: float, _: np.random.Generator) -> Image:
    frame = np.full((size, size), BACKGROUND_LUMA, np.uint8)
    angle = 0.6 * np.sin(3 * time)
    bob = round(size * (0.5 + 0.7 * np.sin(angle))), round(size * 0.8 * np.cos(angle))
    cv2.line(frame, (size // 2, 0), bob, 30, 2, cv2.LINE_AA)
    return cv2.circle(frame, bob, size // 14, 80, -1, cv2.LINE_AA)


DESKTOP_SCENES: dict[str, Scene] = {
    "typing": _generate_typing_frames,
    "a shell": _generate_shell_frames,
    "a blinking caret": partial(_generate_typing_frames, idle_seconds=15),
    "new bullets and slides": _create_bullet_scene(_render_hard_cut, _render_hard_cut),
    "wipes": _create_bullet_scene(_render_wipe, _render_wipe),
    "fades": _create_bullet_scene(_render_fade, _render_fade),
    "bullets flying in": _create_bullet_scene(_render_fly_in, _render_hard_cut),
    "scrolling": _generate_scrolling_frames,
    "menus": _generate_menu_frames,
    "a clip": _create_clip_scene(_render_panning_texture),
    "an animation": _create_clip_scene(_render_pendulum),
}
