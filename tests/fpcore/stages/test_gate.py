"""The gate stage on scenes with and without a pen, scanned completely or around requested spans."""

from dataclasses import replace
from itertools import chain, islice
from unittest.mock import Mock

import numpy as np
import pytest

from fpcore.core.arrays import find_runs
from fpcore.core.timeline import Span, merge_spans, overlaps_any, subtract_spans, sum_durations
from fpcore.media import video
from fpcore.stages import gate
from fpcore.stages.gate import GateQuery, load_scanned_frames, scan_video_spans
from fpcore.stages.ingest import ingest_recording
from synthetic.camera_scenes import CAMERA_SCENES
from synthetic.desktop_scenes import DESKTOP_SCENES
from synthetic.encode import write_lecture
from synthetic.handwriting_scenes import HANDWRITING_SCENES
from synthetic.screen import (
    BACKGROUND_LUMA,
    Screen,
    draw_text,
    generate_screen_frames,
    repeat_frame,
)
from tests.helpers.paths import CORPUS_DIRECTORY

SCREEN = Screen(640, 360, seed=70)


@pytest.fixture(autouse=True)
def _disable_full_scan_of_small_videos(monkeypatch):
    monkeypatch.setattr(gate, "MAX_FULL_SCAN_PIXELS", 0)


@pytest.fixture
def record_scene(tmp_path, context):
    """Return a function that encodes a scene, and returns the recording and its event spans."""

    def encode_scene(scene, seconds, file_name="a.mp4", codec="libx264", options=None, **overrides):
        screen = replace(SCREEN, scene=scene, **overrides)
        path = tmp_path / file_name
        encoding = {"video_codec": codec, "video_options": options}
        encoding |= {"rate": 8000, "audio_bit_rate": 8000}
        is_event = write_lecture(path, np.zeros(seconds * 8000), 8000, screen, **encoding)
        events = [
            Span((start - 1) / screen.fps, (end - 1) / screen.fps)
            for start, end in find_runs(is_event)
            if start > 0
        ]
        return ingest_recording(str(path), context).value, events

    return encode_scene


def compute_recall(events, detections):
    """Return the fraction of the time of `events` that is within 0.2 s of `detections`."""
    return 1 - sum_durations(
        subtract_spans(events, (span.pad(0.2) for span in detections))
    ) / sum_durations(events)


def sum_false_alarm_seconds(events, detections):
    """Return the seconds of `detections` that are more than 0.7 s from all `events`."""
    return sum_durations(subtract_spans(detections, (event.pad(0.7) for event in events)))


@pytest.mark.parametrize("name", HANDWRITING_SCENES)
def test_handwriting_is_both_writing_and_change(record_scene, context, name):
    recording, strokes = record_scene(HANDWRITING_SCENES[name], 9, pen=2)
    result = scan_video_spans(recording, None, context).value
    assert compute_recall(strokes, result.writing) > 0.9
    assert compute_recall(strokes, result.changes) == 1
    assert sum_false_alarm_seconds(strokes, result.changes) == 0


@pytest.mark.parametrize(
    "name",
    [
        "typing",
        "a shell",
        "new bullets and slides",
        "wipes",
        "fades",
        "bullets flying in",
        "scrolling",
        "menus",
    ],
)
def test_desktop_activity_is_change_but_not_writing(record_scene, context, name):
    recording, events = record_scene(DESKTOP_SCENES[name], 14, webcam=name in ("typing", "fades"))
    result = scan_video_spans(recording, None, context).value
    assert result.writing == ()
    assert compute_recall(events, result.changes) > 0.95
    assert sum_false_alarm_seconds(events, result.changes) < 0.3


@pytest.mark.parametrize("name", ["a clip", "an animation"])
def test_silent_clip_is_continuous_change_and_not_camera(record_scene, context, name):
    recording, _ = record_scene(
        DESKTOP_SCENES[name], 50, width=320, height=180, fps=15, webcam=True
    )
    result = scan_video_spans(recording, [Span(10, 14), Span(28, 32)], context).value
    assert (result.writing, result.changes) == ((), (Span(28, 32),))


def test_caret_clock_and_webcam_are_not_changes(record_scene, context):
    recording, _ = record_scene(DESKTOP_SCENES["a blinking caret"], 16, webcam=True, clock=True)
    assert scan_video_spans(recording, [Span(1, 14)], context).value.changes == ()


def test_faint_highlight_is_change_but_minute_clock_is_not(record_scene, context):
    def generate_desktop(screen, _):
        for minute, highlight_level in (
            (41, BACKGROUND_LUMA),
            (42, BACKGROUND_LUMA),
            (42, BACKGROUND_LUMA - 10),
        ):
            page = np.full((screen.height, screen.width), BACKGROUND_LUMA, np.uint8)
            draw_text(page, f"10:{minute}", (1.6, 0.99), 0.9)
            page[100:120, 100:200] = highlight_level
            yield from repeat_frame(screen, page, 3)

    recording, _ = record_scene(generate_desktop, 9)
    (change,) = scan_video_spans(recording, None, context).value.changes
    assert 5.7 < change.start < 6 <= change.end < 6.2


def test_slowly_fading_word_is_not_classified_as_caret(record_scene, context):
    def generate_fade(screen, _):
        for index in range(6 * screen.fps):
            page = np.full((screen.height, screen.width), BACKGROUND_LUMA, np.uint8)
            opacity = np.clip(index / screen.fps / 2 - 1, 0, 1)
            draw_text(page, "vowel", (0.5, 0.5), 2, round(BACKGROUND_LUMA - 200 * opacity))
            yield page, 0 < opacity < 1

    recording, events = record_scene(generate_fade, 6)
    assert compute_recall(events, scan_video_spans(recording, None, context).value.changes) > 0.9


def test_low_bit_rate_keyframes_are_not_changes(record_scene, context):
    options = {"preset": "veryfast", "crf": "32", "g": "30"}
    recording, events = record_scene(DESKTOP_SCENES["new bullets and slides"], 8, options=options)
    assert (
        sum_false_alarm_seconds(events, scan_video_spans(recording, None, context).value.changes)
        == 0
    )


def test_talking_head_is_ignored_after_decoding_few_frames(record_scene, context, monkeypatch):
    recording, _ = record_scene(CAMERA_SCENES["a talking head"], 36, width=480, height=270)
    luma_spy = Mock(wraps=video._extract_luma)
    monkeypatch.setattr(video, "_extract_luma", luma_spy)
    requested = [Span(start, start + 1) for start in range(2, 35, 8)]
    assert (
        scan_video_spans(recording, requested, context, query=GateQuery.WRITING).value.writing == ()
    )
    assert 0 < luma_spy.call_count < 100
    assert scan_video_spans(recording, [Span(14, 18)], context).value.changes == ()


def test_writing_on_filmed_board_is_change(record_scene, context):
    recording, strokes = record_scene(CAMERA_SCENES["a filmed board"], 28, fps=15)
    changes = scan_video_spans(recording, None, context, query=GateQuery.CHANGES).value.changes
    assert compute_recall(strokes, changes) == 1


@pytest.mark.parametrize(
    ("file_name", "codec", "options"),
    [("a.mp4", "libx264", None), ("a.ts", "libx264", {"bf": "0"}), ("a.mkv", "mpeg4", {"b": "1M"})],
)
def test_ink_next_to_webcam_is_detected_in_requested_spans(
    record_scene, context, file_name, codec, options
):
    scene = HANDWRITING_SCENES["underlining"]
    recording, strokes = record_scene(scene, 20, file_name, codec, options, webcam=True)
    requested = [Span(start, start + 0.75) for start in range(0, 20, 2)]
    writing = scan_video_spans(recording, requested, context, query=GateQuery.WRITING).value.writing
    expected = [span for span in requested if overlaps_any(strokes, span.pad(-0.1))]
    assert len(expected) >= 2
    assert all(overlaps_any(writing, span) for span in expected)
    assert sum_false_alarm_seconds(strokes, writing) == 0


def test_ink_is_detected_next_to_camera_that_appears_late_in_block(record_scene, context):
    def generate_slide_then_tablet(screen, _):
        page = np.full((screen.height, screen.width), BACKGROUND_LUMA, np.uint8)
        tablet = generate_screen_frames(
            replace(screen, scene=HANDWRITING_SCENES["joined writing"], webcam=True)
        )
        return chain(repeat_frame(screen, page, 30), tablet)

    scene = generate_slide_then_tablet
    recording, strokes = record_scene(scene, 50, width=480, height=270, clock=True)
    stroke = next(stroke for stroke in strokes if stroke.start > 38)
    writing = scan_video_spans(recording, [stroke], context, query=GateQuery.WRITING).value.writing
    assert compute_recall([stroke], writing) == 1


def test_ink_is_detected_where_camera_was_for_most_of_block(record_scene, context):
    def generate_camera_then_tablet(screen, rng):
        head = islice(CAMERA_SCENES["a talking head"](screen, rng), 32 * screen.fps)
        return chain(head, HANDWRITING_SCENES["joined writing"](screen, rng))

    scene = generate_camera_then_tablet
    recording, strokes = record_scene(scene, 38, width=480, height=270, webcam=True)
    requested = [*(Span(start, start + 1) for start in range(2, 30, 8)), strokes[0]]
    writing = scan_video_spans(recording, requested, context, query=GateQuery.WRITING).value.writing
    assert compute_recall(strokes[:1], writing) == 1


def test_wider_request_keeps_earlier_results_and_is_cached(record_scene, context):
    recording, strokes = record_scene(HANDWRITING_SCENES["block letters"], 12, clock=True)
    requested = [Span(0.5, 1), strokes[2]]
    first = scan_video_spans(recording, requested, context, query=GateQuery.WRITING).value
    complete = scan_video_spans(recording, None, context)
    repeated = scan_video_spans(recording, requested, context, query=GateQuery.WRITING)
    assert (repeated.value, repeated.cached, complete.cached) == (first, True, False)
    assert first.writing
    assert scan_video_spans(recording, [Span(3, 5)], context).cached
    assert merge_spans(complete.value.changes) == list(complete.value.changes)
    _, scanned_frames = load_scanned_frames(recording, context.store)
    assert np.diff(scanned_frames["time"]) == pytest.approx(1 / 30)


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["find", "history", "vim"])
def test_real_typing_is_change_and_rarely_writing(context, name):
    recording = ingest_recording(str(CORPUS_DIRECTORY / f"video-typing/{name}.mp4"), context).value
    result = scan_video_spans(recording, None, context).value
    cuts = [Span(start, start + 0.6) for start in np.arange(0, recording.info.duration, 0.05)]
    assert np.mean([overlaps_any(result.writing, cut) for cut in cuts]) < 0.1
    assert sum_durations(result.changes) > 0.3 * recording.info.duration


@pytest.mark.corpus
def test_real_wipe_and_fade_are_changes_but_not_writing(context):
    recording = ingest_recording(str(CORPUS_DIRECTORY / "video/slides-vfr.mp4"), context).value
    transitions = [Span(time, time).pad(0.5) for time in (4.8, 94.7)]
    result = scan_video_spans(recording, [*transitions, Span(60, 80)], context).value
    assert result.writing == ()
    assert all(overlaps_any(result.changes, span) for span in transitions)
    assert not overlaps_any(result.changes, Span(60, 80))
