import json
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pytest
from typer.testing import CliRunner

import fpcore
from fpcore.core.cut_list import PAUSE
from fpcore.core.errors import UnhemError
from fpcore.core.options import ProcessingOptions
from fpcore.core.timeline import ClockMapping, merge_spans, sum_durations
from fpcore.planning.pauses import VIDEO_CHANGE
from fpcore.planning.summary import count_fillers
from fpcore.stages.align import AlignedView
from fpcore.stages.ingest import ingest_recording
from fpcore.stages.pauses import plan_pauses
from synthetic.desktop_scenes import DESKTOP_SCENES
from synthetic.encode import write_lecture
from synthetic.screen import Screen, create_slide, generate_screen_frames, repeat_frame
from tests.helpers.fake_detector import HIGH_SCORE, save_fake_model
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.review_client import ReviewClient
from tests.helpers.signals import SPEECH_RATE, synthesize_tones, synthesize_vowel
from unhem.cli import app

SPEECH_SPANS = (2, 4), (9, 11)  # in a recording of 16 seconds
MIDDLE_CUT = pytest.approx((4.25, 8.75), abs=0.1)


def synthesize_voice(seconds, db=0):
    syllables = [
        synthesize_vowel(0.25, (110 + i % 3 * 25, 140), (600, 1400, 2500)) for i in range(16)
    ]
    return np.concatenate(syllables)[: round(seconds * SPEECH_RATE)] * 10 ** (db / 20)


def synthesize_noise(seconds, db):
    return np.random.default_rng(1).normal(0, 0.1 * 10 ** (db / 20), round(seconds * SPEECH_RATE))


def synthesize_room(*events, speech_spans=SPEECH_SPANS, noise_db=-55, seconds=16):
    """Mix speech, noise and (start_seconds, samples) `events`. Levels are relative to speech."""
    samples = synthesize_noise(seconds, noise_db)
    for start_seconds, event in (
        *((start, synthesize_voice(end - start)) for start, end in speech_spans),
        *events,
    ):
        samples[round(start_seconds * SPEECH_RATE) :][: len(event)] += event
    return samples.astype(np.float32)


def write_wav(path, *tracks):
    return write_tracks(path, *tracks, rate=SPEECH_RATE, codec="pcm_s16le")


def write_video(path, samples, scene):
    write_lecture(
        path,
        samples,
        SPEECH_RATE,
        Screen(480, 270, 10, scene=scene),
        rate=SPEECH_RATE,
        layout="mono",
    )
    return path


def create_slide_scene(*seconds):
    """Return a scene that shows a new slide after each duration in `seconds`."""
    return lambda screen, rng: chain.from_iterable(
        repeat_frame(screen, create_slide(screen, rng), duration) for duration in (*seconds, 60)
    )


def list_pause_spans(cuts, action="cut"):
    return [
        (cut.start, cut.end) for cut in cuts.cuts if cut.label == PAUSE and cut.action == action
    ]


@pytest.fixture
def detect(fake_model, store):
    def detect_cuts(path, fillers=(), **options):
        save_fake_model("m", store, dict.fromkeys(fillers, HIGH_SCORE))
        return fpcore.detect(path, model="m", **{"max_pause": 0.5} | options)

    return detect_cuts


def test_silence_is_neither_cut_nor_measured_by_default(detect, tmp_path):
    assert not detect(write_wav(tmp_path / "a.wav", synthesize_room()), max_pause=None).cuts
    assert not (tmp_path / "store/cache/silence").exists()


@pytest.mark.parametrize("noise_db", [-200, -55, -25])
def test_long_pause_is_shortened_to_max_pause(detect, tmp_path, noise_db):
    path = write_wav(tmp_path / "a.wav", synthesize_room(noise_db=noise_db))
    assert list_pause_spans(detect(path)) == [MIDDLE_CUT]
    assert list_pause_spans(detect(path, max_pause=3)) == [pytest.approx((5.5, 7.5), abs=0.1)]
    assert not detect(path, max_pause=5).cuts


AUDIO_EVENTS = {
    "a far voice": synthesize_room((6, synthesize_voice(1, -40))),
    "one far word": synthesize_room((6, synthesize_voice(0.25, -35))),
    "a voice no louder than the room": synthesize_room((6, synthesize_voice(1, -30)), noise_db=-30),
    "typing": synthesize_room(*((5.5 + key / 4, synthesize_noise(0.01, -25)) for key in range(6))),
    "chalk": synthesize_room((5.5, synthesize_noise(2, -38))),
    "music": synthesize_room((4, synthesize_tones(5, SPEECH_RATE) / 30)),
}


@pytest.mark.parametrize("name", AUDIO_EVENTS)
def test_pause_with_audio_event_is_kept(detect, tmp_path, name):
    assert not detect(write_wav(tmp_path / "a.wav", AUDIO_EVENTS[name])).cuts


def test_long_steady_tone_is_not_silence(detect, tmp_path):
    tone = 0.01 * np.sin(2 * np.pi * 1000 * np.arange(12 * SPEECH_RATE) / SPEECH_RATE)
    assert not detect(
        write_wav(tmp_path / "a.wav", synthesize_room((3, tone), speech_spans=((2, 3), (15, 16))))
    ).cuts


@pytest.mark.parametrize(
    "faint_event",
    [synthesize_noise(0.005, -10), synthesize_noise(0.5, -36)],
    ids=["click", "breath"],
)
def test_single_faint_event_does_not_keep_pause(detect, tmp_path, faint_event):
    assert list_pause_spans(
        detect(write_wav(tmp_path / "a.wav", synthesize_room((6, faint_event))))
    ) == [MIDDLE_CUT]


def test_breath_before_speech_is_kept(detect, tmp_path):
    cuts = detect(write_wav(tmp_path / "a.wav", synthesize_room((8.3, synthesize_noise(0.5, -30)))))
    assert list_pause_spans(cuts) == [pytest.approx((4.25, 8.05), abs=0.1)]


def test_every_channel_and_track_is_analyzed(detect, tmp_path):
    other = synthesize_room((6, synthesize_voice(1, -35)), speech_spans=())
    assert not detect(
        write_wav(tmp_path / "a.wav", np.array([synthesize_room(), other])), channel=1
    ).cuts
    assert not detect(write_wav(tmp_path / "b.mka", synthesize_room(), other), track=1).cuts


def test_pause_across_chunk_boundary_is_one_cut(detect, tmp_path, monkeypatch):
    monkeypatch.setattr("fpcore.stages.features.CHUNK_SECONDS", 6.0)
    assert list_pause_spans(detect(write_wav(tmp_path / "a.wav", synthesize_room()))) == [
        MIDDLE_CUT
    ]


@pytest.mark.parametrize("start_seconds", [4.2, 5, 8.2])
def test_silences_around_cut_filler_form_one_pause(detect, tmp_path, start_seconds):
    cuts = detect(
        write_wav(tmp_path / "a.wav", synthesize_room((start_seconds, synthesize_voice(0.6, -5)))),
        [start_seconds],
    )
    (merged_cut,) = merge_spans(cuts.get_spans("cut"))
    assert merged_cut.duration == pytest.approx(4.5, abs=0.15)
    assert sum_durations(cuts.get_spans("cut")) == pytest.approx(merged_cut.duration)
    assert (count_fillers(cuts)["Found"], count_fillers(cuts)["Cut"]) == (1, 1)
    assert not cuts.redactions


def test_trim_leaves_half_second_around_first_and_last_audio_event(detect, tmp_path):
    cuts = detect(
        write_wav(tmp_path / "a.wav", synthesize_room((13, synthesize_voice(1, -35)))),
        max_pause=None,
        trim=True,
    )
    assert list_pause_spans(cuts) == [
        pytest.approx(span, abs=0.1) for span in ((0, 1.5), (14.5, 16))
    ]


@pytest.mark.parametrize(("noise_db", "seconds"), [(-200, 5), (-30, 16), (-30, 0.05)])
def test_silent_file_gets_no_cuts(detect, tmp_path, noise_db, seconds):
    path = write_wav(
        tmp_path / "a.wav", synthesize_room(speech_spans=(), noise_db=noise_db, seconds=seconds)
    )
    assert not detect(path, trim=True).cuts


def create_delayed_scene(scene, skipped_seconds):
    """Return a scene that plays `scene` from 5 s to 8 s and is static otherwise."""

    def generate_frames(screen, rng):
        scene_frames = generate_screen_frames(replace(screen, scene=scene))
        active_frames = list(
            islice(scene_frames, skipped_seconds * screen.fps, (skipped_seconds + 3) * screen.fps)
        )
        yield from chain(repeat_frame(screen, active_frames[0][0], 5), active_frames)
        yield from repeat_frame(screen, active_frames[-1][0], 60)

    return generate_frames


SCENES = {
    "written": create_delayed_scene(None, 12),
    "typed": create_delayed_scene(DESKTOP_SCENES["typing"], 2),
    "shown": create_slide_scene(6),
}


@pytest.mark.parametrize("name", SCENES)
def test_pause_with_video_change_is_kept_even_without_gate(detect, tmp_path, name):
    cuts = detect(write_video(tmp_path / "a.mp4", synthesize_room(), SCENES[name]), gate=False)
    assert list_pause_spans(cuts, "keep") == [MIDDLE_CUT]
    assert [cut.reason for cut in cuts.cuts] == [VIDEO_CHANGE]
    assert not count_fillers(cuts).total()


def test_trim_preserves_slides_and_reading_time(detect, tmp_path):
    cuts = detect(
        write_video(tmp_path / "a.mp4", synthesize_room(), create_slide_scene(1.2, 10.8)), trim=True
    )
    expected = (0, 0.6), (4.25, 8.75), (15, 16)
    assert list_pause_spans(cuts) == [pytest.approx(span, abs=0.2) for span in expected]


@pytest.mark.parametrize(
    ("slide_seconds", "voice_starts", "is_kept"), [(1, [], False), (3, [], True), (1, [3], True)]
)
def test_view_activity_keeps_pause_after_clock_mapping(
    tmp_path, context, slide_seconds, voice_starts, is_kept
):
    samples = synthesize_room(
        *((start_seconds + 2.5, synthesize_voice(1, -35)) for start_seconds in voice_starts)
    )[round(2.5 * SPEECH_RATE) :]
    paths = (
        write_wav(tmp_path / "a.wav", synthesize_room()),
        write_video(tmp_path / "b.mp4", samples, create_slide_scene(slide_seconds)),
    )
    main, other = (ingest_recording(str(path), context).value for path in paths)
    view = AlignedView(other, ClockMapping(2.5))
    plan = fpcore.CutList(cuts=[], duration=16)
    first, second = (
        plan_pauses(plan, main, [view], ProcessingOptions(max_pause=0.5), context) for _ in "12"
    )
    assert list_pause_spans(first.value) == ([] if is_kept else [MIDDLE_CUT])
    assert (second.value, second.cached) == (first.value, True)


@pytest.mark.parametrize("seconds", [0, 0.1, -1, float("nan"), float("inf")])
def test_invalid_max_pause_is_rejected_before_processing(context, seconds):
    with pytest.raises(UnhemError, match=r"max_pause=\S+ is invalid: .*(0\.3|finite)"):
        fpcore.detect("missing.mp4", max_pause=seconds)


def test_pauses_are_rendered_reviewed_and_exported_as_cuts(fake_model, tmp_path, store, context):
    save_fake_model("m", store, {5: HIGH_SCORE})
    source, output_directory = (
        write_wav(tmp_path / "a.wav", synthesize_room((5, synthesize_voice(0.6, -5)))),
        tmp_path / "out",
    )

    def clean(*options):
        command = [
            "clean",
            source,
            "--out",
            output_directory,
            "--model",
            "m",
            "--max-pause",
            0.5,
            *options,
        ]
        result = CliRunner().invoke(app, list(map(str, command)))
        assert result.exit_code == 0, result.output
        return len(read_samples(output_directory / "a.wav")[0]) / SPEECH_RATE, result.output

    seconds, output = clean()
    assert seconds == pytest.approx(11.5, abs=0.15)
    assert "2 shortened pauses" in output
    fpcore.export(source, output_directory / "a.cuts.json", output_directory / "a.csv")
    assert (output_directory / "a.csv").read_text().count(PAUSE) == 2

    page = ReviewClient(source, context)
    _, filler, after = page.lecture_data["cuts"]
    page.post("decisions", filler | {"verdict": "keep"}).raise_for_status()
    assert clean()[0] == pytest.approx(12.1, abs=0.2)
    page.post("decisions", after | {"verdict": "keep"}).raise_for_status()
    assert "1 shortened pause." in clean()[1]
    entries = json.loads((output_directory / "a.cuts.json").read_text())["cuts"]
    assert [cut["action"] for cut in entries] == ["cut", "keep", "keep"]


def test_mute_shortens_no_pause_and_warns(fake_model, tmp_path, store):
    save_fake_model("m", store, {})
    source, output_directory = write_wav(tmp_path / "a.wav", synthesize_room()), tmp_path / "out"
    outcome = fpcore.clean(source, output_directory, model="m", mute=True, max_pause=0.5, trim=True)
    assert not outcome.cuts.cuts
    assert any("silences stay" in warning for warning in outcome.notes)
