"""Full-frame camera scenes. A frame's label is whether a person writes on the board in it."""

from itertools import count

import cv2
import numpy as np

from fpcore.core.arrays import FloatArray, Image
from synthetic.handwriting_scenes import PEN_SAMPLE_RATE, generate_cursive_strokes
from synthetic.screen import LabelledFrames, Scene, Screen, generate_talking_head


def _generate_talking_head_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    for frame in generate_talking_head(screen.height, screen.width, screen.fps, rng):
        yield frame, False


def _generate_blackboard_frames(screen: Screen, rng: np.random.Generator) -> LabelledFrames:
    """Yield frames of a person who sways at a blackboard for 14 seconds and then writes a line."""
    height = screen.height
    size = screen.width, height
    board = cv2.resize(rng.integers(50, 70, (6, 9), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    clothing = cv2.resize(
        rng.integers(110, 200, (40, 60), np.uint8), size, interpolation=cv2.INTER_CUBIC
    )
    noise = rng.integers(0, 7, (7, *board.shape), np.uint8)
    frame_indices = count()
    body_x = 0.6
    hand = np.array([0.5, 0.7])

    def render_frame(hand_target: FloatArray, is_writing: bool) -> tuple[Image, bool]:
        nonlocal body_x, hand
        index = next(frame_indices)
        time = index / screen.fps
        hand = hand_target if is_writing else hand + (hand_target - hand) * 5 / screen.fps
        body_x += (hand[0] + 0.13 - body_x) / screen.fps
        x = round((body_x + 0.012 * np.sin(1.7 * time) + 0.008 * np.sin(2.9 * time)) * height)
        mask = np.zeros_like(board)
        shoulder = x, height // 2
        cv2.circle(mask, (x, height // 3), height // 14, 1, -1)
        cv2.ellipse(mask, (x, height * 4 // 5), (height // 8, height * 2 // 5), 0, 0, 360, 1, -1)
        cv2.line(mask, shoulder, np.round(hand * height).astype(int).tolist(), 1, height // 28)
        return np.where(mask, np.roll(clothing, x, 1), board) + noise[index % 7], is_writing

    points_per_frame = max(1, PEN_SAMPLE_RATE // screen.fps // 2)  # chalk is slower than a pen
    for line_index in count():
        for _ in range(14 * screen.fps):
            yield render_frame(np.array([hand[0], 0.7]), False)
        for stroke in generate_cursive_strokes(rng, 0.2 + 0.07 * (line_index % 5)):
            points = stroke * (2, 1)
            for _ in range(screen.fps // 3):
                yield render_frame(points[0], False)
            for start in range(0, len(points) - 1, points_per_frame):
                segment = np.round(points[start : start + points_per_frame + 1] * height)
                cv2.polylines(
                    board, [segment.astype(np.int32)], False, 170, screen.pen, cv2.LINE_AA
                )
                yield render_frame(points[start], True)


CAMERA_SCENES: dict[str, Scene] = {
    "a talking head": _generate_talking_head_frames,
    "a filmed board": _generate_blackboard_frames,
}
