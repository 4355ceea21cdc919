from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from fpcore.core.timeline import Span, overlaps_any
from fpcore.gate.activity import find_writing_spans
from fpcore.gate.scan import compute_change_probability, scan_block
from fpcore.gate.settings import GateSettings
from synthetic import encode
from synthetic.screen import Screen, generate_screen_frames
from tests.helpers.paths import CORPUS_DIRECTORY

SETTINGS = GateSettings()
SMALL_SCREEN = Screen(480, 270, pen=1, seed=50)


def write_silent_lecture(path, screen, seconds):
    """Encode `screen` to `path`, and return whether the pen is down in each frame."""
    audio_options = {"rate": 8000, "audio_bit_rate": 8000}
    return encode.write_lecture(path, np.zeros(seconds * 8000), 8000, screen, **audio_options)


@pytest.mark.parametrize(
    ("screen", "seconds"),
    [
        (SMALL_SCREEN, 45),
        (Screen(pen=1, seed=51), 20),
        (Screen(960, 540, webcam=True, clock=True, seed=52), 40),
    ],
)
def test_thin_ink_is_detected_with_few_false_alarms(tmp_path, screen, seconds):
    expected = write_silent_lecture(tmp_path / "a.mp4", screen, seconds)
    is_writing = scan_block(str(tmp_path / "a.mp4"), 0, Span(0, seconds), SETTINGS).writing
    assert is_writing[expected].mean() > 0.98
    assert is_writing[~expected].mean() < 0.02


@pytest.mark.parametrize("distraction", ["pointer", "clock", "webcam", "talking head"])
def test_motion_without_ink_is_not_writing(tmp_path, monkeypatch, distraction):
    def generate_inkless_frames(screen):
        for index, (luma, _) in enumerate(islice(generate_screen_frames(screen), 900)):
            page = np.full_like(luma, 235)
            if distraction == "pointer":
                x = round(450 + 300 * np.sin(min(index % 90, 40) / 13 + index // 90 * 40 / 13))
                cv2.fillPoly(page, [np.array([(x, 200), (x, 214), (x + 9, 210)])], 20)
            elif distraction == "clock":
                page[-35:, :200] = luma[-35:, :200]
            elif distraction == "webcam":
                page[-135:, -240:] = luma[-135:, -240:]
            else:
                page = cv2.resize(luma[-135:, -240:], (960, 540))
            yield page, False

    monkeypatch.setattr(encode, "generate_screen_frames", generate_inkless_frames)
    screen = Screen(960, 540, pointer=False, webcam=True, clock=True)
    write_silent_lecture(tmp_path / "a.mp4", screen, 30)
    assert scan_block(str(tmp_path / "a.mp4"), 0, Span(0, 30), SETTINGS).writing.mean() < 0.005


@pytest.mark.parametrize("file_name", ["a.mp4", "a.ts", "a.mkv"])
def test_blocks_with_skipped_frames_match_one_full_decode(tmp_path, file_name):
    path = tmp_path / file_name
    write_silent_lecture(path, SMALL_SCREEN, 40)
    reference = scan_block(str(path), 0, Span(0, 41), replace(SETTINGS, every_frame=True))
    blocks = [scan_block(str(path), 0, block, SETTINGS) for block in (Span(0, 14), Span(14, 41))]
    assert np.array_equal(np.hstack([block.time for block in blocks]), reference.time)
    assert (np.hstack([block.writing for block in blocks]) == reference.writing).mean() > 0.99
    assert reference.decoded.all()
    assert not blocks[0].decoded.all()


def test_change_probability_follows_equation_5():
    paper_settings = GateSettings(difference_scale=40, pixel_count_scale=15)
    max_difference, pixel_count = np.array([40.0, 200.0]), np.array([15.0, 0.0])
    probability = compute_change_probability(max_difference, pixel_count, paper_settings)
    assert probability == pytest.approx([(1 - np.exp(-1)) ** 2, 0])


@pytest.mark.corpus
def test_real_ink_is_writing_and_real_pointer_is_not():
    activity = scan_block(str(CORPUS_DIRECTORY / "video/tablet-ink.mp4"), 0, Span(0, 100), SETTINGS)
    writing = find_writing_spans(activity.time, activity.writing)
    for stroke_time in (1.3, 3.5, 6.3, 9.3, 52, 55.5, 68, 76.4, 87, 88.5):
        assert overlaps_any(writing, Span(stroke_time, stroke_time + 0.05))
    assert not overlaps_any(writing, Span(10, 35))
    assert not overlaps_any(writing, Span(90, 100))
