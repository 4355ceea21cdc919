"""Test how files are grouped into lectures, aligned and cut together."""

import shutil
from itertools import pairwise

import av
import numpy as np
import pytest
from scipy.signal import correlate

import fpcore
from fpcore.core.timeline import Span
from fpcore.features import onset_alignment
from fpcore.features.spectrum import compute_mel_db
from fpcore.lectures.status import list_current_lectures
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from synthetic.room_simulation import simulate_far_field, simulate_recorder_clock
from tests.fpcore.scheduling.lecture_directory import (
    CAMERA_OFFSET_SECONDS,
    CUT_STARTS,
    OTHER_SPEECH,
    SPEECH,
    read_cut_starts,
    write_audio,
    write_camera_audio,
    write_silent_video,
)
from tests.helpers.cli import run_cli
from tests.helpers.cut_lists import edit_cut_list, set_cut_action
from tests.helpers.fake_detector import save_fake_model
from tests.helpers.files import read_mtimes
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.review_client import ReviewClient
from tests.helpers.signals import SPEECH_RATE, synthesize_speech, synthesize_vowel


def test_views_get_cuts_of_clearest_audio_and_share_one_record(grouped_directory):
    assert read_cut_starts(grouped_directory.output_path / "lapel.cuts.json") == CUT_STARTS
    assert read_cut_starts(grouped_directory.output_path / "camera.cuts.json") == [1.5, 3.5, 10.5]
    assert grouped_directory.states == {"lapel.wav": "done"}
    before = read_mtimes(grouped_directory.output_path)
    assert grouped_directory.run_weekly() == {}
    outcome = fpcore.clean(
        grouped_directory.input_path / "camera.wav", grouped_directory.output_path, model="scripted"
    )
    assert (outcome.output, len(outcome.cuts.get_spans("cut"))) == (
        str(grouped_directory.output_path / "camera.wav"),
        3,
    )
    assert read_mtimes(grouped_directory.output_path) == before


def test_different_lectures_with_same_intro_are_not_grouped(directory):
    write_audio(directory.input_path / "next.wav", OTHER_SPEECH)
    write_audio(
        directory.input_path / "same-intro.wav",
        np.r_[SPEECH[: 12 * SPEECH_RATE], synthesize_speech(8, 2)[0][: 12 * SPEECH_RATE]],
    )
    write_audio(directory.input_path / "loud.m4a", 2 * SPEECH[SPEECH_RATE:], "aac")
    assert directory.plan_groups() == [["lapel.wav", "loud.m4a"], ["next.wav"], ["same-intro.wav"]]


def test_paused_recorder_is_processed_separately_with_warning(directory):
    speech = synthesize_speech(40, 3)[0][: 60 * SPEECH_RATE]
    write_audio(directory.main, speech)
    write_audio(
        directory.input_path / "paused.wav",
        np.r_[speech[: 30 * SPEECH_RATE], speech[round(30.2 * SPEECH_RATE) :]],
    )
    warnings = [warning for outcome in directory.run_weekly().values() for warning in outcome.notes]
    assert len(directory.states) == 2
    assert ["not in step throughout" in warning for warning in warnings] == [True]


def test_offset_and_drift_are_estimated_over_long_recording(tmp_path, context):
    speech = np.concatenate([synthesize_speech(40, seed)[0] for seed in range(5)])
    far_field = simulate_recorder_clock(
        simulate_far_field(speech, SPEECH_RATE), SPEECH_RATE, 101.234, 1e-4
    )
    views = [write_audio(tmp_path / "in/a.wav", 0.1 * far_field)]
    outcome = fpcore.clean(
        write_audio(tmp_path / "in/b.wav", speech), tmp_path / "out", views=views, model="gmm"
    )
    (lecture,) = list_current_lectures(context.store)
    assert (lecture.main.name, len(outcome.outputs)) == ("b.wav", 2)
    for time in (102, len(speech) / SPEECH_RATE):
        assert lecture.views[0].sync.to_view_time(time) == pytest.approx(
            (time - 101.234) * 1.0001, abs=0.012
        )


def test_outputs_with_different_packet_durations_stay_synchronized(tmp_path, fake_model, store):
    save_fake_model(
        "scripted",
        store,
        dict.fromkeys(np.arange(0.5, 22, 1.1).tolist(), 0.99),
        delay_seconds=0.217,
    )
    (tmp_path / "in").mkdir()
    upsampled = np.repeat(SPEECH, 3)
    write_tracks(main := tmp_path / "in/a.m4a", upsampled)
    write_tracks(view := tmp_path / "in/b.mkv", np.repeat(SPEECH, 2), rate=32_000)
    outcome = fpcore.clean(main, tmp_path / "out", views=[view], model="scripted")
    first, second = (read_samples(url, rate=SPEECH_RATE)[0] for url in outcome.outputs)
    assert len(outcome.cuts.get_spans("cut")) >= 15
    lags = [
        correlate(first[start:end], second[start:end]).argmax() - (end - start - 1)
        for start, end in pairwise(range(0, min(len(first), len(second)), SPEECH_RATE))
    ]
    assert np.abs(lags).max() / SPEECH_RATE <= 1 / 30


def test_one_matching_pair_is_found_among_thousand_files():
    rng = np.random.default_rng(0)
    signatures = [rng.exponential(size=1500).astype(np.float16) for _ in range(998)]
    signals = (
        SPEECH,
        simulate_recorder_clock(
            simulate_far_field(SPEECH, SPEECH_RATE), SPEECH_RATE, CAMERA_OFFSET_SECONDS
        ),
    )
    signatures += [
        onset_alignment.compute_signature(
            onset_alignment.compute_band_levels(compute_mel_db(signal))
        )
        for signal in signals
    ]
    ((first, second, offset),) = onset_alignment.find_candidate_pairs(signatures, range(980, 1000))
    assert (first, second, offset) == (998, 999, pytest.approx(CAMERA_OFFSET_SECONDS, abs=0.05))


def test_silent_video_joins_only_lecture_with_same_duration(directory):
    write_silent_video(directory.input_path / "screen.mp4")
    write_audio(directory.input_path / "shorter.wav", OTHER_SPEECH[: 18 * SPEECH_RATE])
    assert not any(outcome.error for outcome in directory.run_weekly().values())
    assert read_cut_starts(directory.output_path / "screen.cuts.json") == CUT_STARTS
    with av.open(str(directory.output_path / "screen.mp4")) as video:
        duration = len(read_samples(directory.output_path / "lapel.wav")[0]) / SPEECH_RATE
        assert video.duration / 1e6 == pytest.approx(duration, abs=0.1)
    assert directory.run_weekly() == {}


def test_silent_video_matching_two_lectures_fails_and_can_be_excluded(directory):
    write_silent_video(directory.input_path / "Screen.mp4")
    write_audio(directory.input_path / "next.wav", OTHER_SPEECH)
    assert (
        "both lapel.wav and next.wav have its length" in directory.run_weekly()["Screen.mp4"].error
    )
    assert directory.run_weekly(exclude=["screen.*"]) == {}


def test_offset_passed_to_render_applies_to_next_clean(directory):
    screen = write_silent_video(directory.input_path / "screen.mp4", 20)
    assert "no lecture beside it has its length" in directory.run_weekly()["screen.mp4"].error
    fpcore.render(
        screen,
        directory.output_path / "lapel.cuts.json",
        directory.output_path / "screen.mp4",
        offset=3,
    )
    assert directory.run_weekly()["lapel.wav"].error is None
    assert read_cut_starts(directory.output_path / "screen.cuts.json") == [1, 3, 10]
    assert directory.states == {"lapel.wav": "done"}


def test_unrelated_audio_follows_explicit_offset_and_custom_render_is_not_overwritten(directory):
    desktop = write_audio(
        directory.input_path / "desktop.wav",
        np.resize(synthesize_vowel(0.2, 300, [900]), 20 * SPEECH_RATE) / 999,
    )
    directory.run_weekly()
    fpcore.render(
        desktop,
        directory.output_path / "lapel.cuts.json",
        directory.output_path / "desktop.wav",
        offset=3,
    )
    directory.run_weekly()
    assert directory.states == {"lapel.wav": "done"}
    fpcore.render(desktop, [(1, 9)], directory.output_path / "desktop.wav")
    assert "rendered with other cuts" in directory.run_weekly()["lapel.wav"].error


def test_together_option_overrides_audio_matching(directory):
    write_camera_audio(directory.input_path / "camera.wav")
    write_audio(directory.input_path / "desktop.wav", OTHER_SPEECH[: 10 * SPEECH_RATE])
    assert directory.plan_groups(together=False) == [["camera.wav"], ["desktop.wav"], ["lapel.wav"]]
    assert directory.plan_groups(together=True) == [["lapel.wav", "camera.wav", "desktop.wav"]]


def test_detect_command_groups_views_and_applies_exclude(tmp_path):
    (input_directory := tmp_path / "in").mkdir()
    shutil.copy(EXAMPLE_PATH, input_directory / "screen.mp4")
    write_camera_audio(
        input_directory / "camera.wav", read_samples(EXAMPLE_PATH, rate=SPEECH_RATE)[0]
    )
    (input_directory / "gallery.mp4").write_text("no recording")
    grouped, ungrouped = (
        run_cli("detect", input_directory, "--out", tmp_path / "out", "--exclude", "gal*", *options)
        for options in ((), ("--apart",))
    )
    assert (grouped.returncode, ungrouped.returncode) == (0, 0)
    assert "+ camera.wav" in grouped.stdout
    assert "camera.wav" in ungrouped.stdout.replace("+ camera.wav", "")


def test_writing_in_another_view_vetoes_cut(tmp_path):
    speech, _ = read_samples(EXAMPLE_PATH, rate=SPEECH_RATE)
    writing_spans = {
        cut.filler for cut in fpcore.detect(EXAMPLE_PATH).cuts if cut.reason == "writing"
    }
    with (
        av.open(str(EXAMPLE_PATH)) as source,
        av.open(str(screen := tmp_path / "s.mp4"), "w") as output,
    ):
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in (candidate for candidate in source.demux(video=0) if candidate.size):
            packet.stream = stream
            output.mux(packet)
    cuts = fpcore.clean(
        write_audio(tmp_path / "a.wav", speech), tmp_path / "out", views=[screen]
    ).cuts.cuts
    vetoed = [cut.filler_start for cut in cuts if cut.reason == "writing"]
    assert vetoed
    assert vetoed == pytest.approx(sorted(span.start for span in writing_spans), abs=0.1)


def test_decision_on_page_or_in_view_cut_list_applies_to_every_view(grouped_directory):
    ReviewClient(grouped_directory.main, grouped_directory.context).decide(4, "keep")
    set_cut_action(grouped_directory.output_path / "camera.cuts.json", 10.45, "keep")
    assert grouped_directory.states == {"lapel.wav": "changed"}
    grouped_directory.run_weekly()
    assert read_cut_starts(grouped_directory.output_path / "lapel.cuts.json") == [1, 6]
    assert read_cut_starts(grouped_directory.output_path / "camera.cuts.json") == [3.5]
    assert grouped_directory.run_weekly() == {}


def test_render_with_view_cut_list_applies_current_decisions(grouped_directory):
    ReviewClient(grouped_directory.main, grouped_directory.context).decide(4, "keep")
    outcome = fpcore.render(
        grouped_directory.input_path / "camera.wav",
        grouped_directory.output_path / "camera.cuts.json",
        grouped_directory.root / "x.wav",
    )
    assert len(outcome.cuts.get_spans("cut")) == 2


def test_decisions_survive_ungrouping_regrouping_and_move(grouped_directory):
    ReviewClient(grouped_directory.main, grouped_directory.context).add_cut(16, 17)
    grouped_directory.run_weekly(together=False)
    assert grouped_directory.states == {"camera.wav": "done", "lapel.wav": "done"}
    assert 13.5 in read_cut_starts(grouped_directory.output_path / "camera.cuts.json")
    ReviewClient(grouped_directory.input_path / "camera.wav", grouped_directory.context).add_cut(
        16, 17
    )
    grouped_directory.run_weekly()
    assert len(grouped_directory.states) == 1
    assert {16, 18.5} <= set(read_cut_starts(grouped_directory.output_path / "lapel.cuts.json"))
    (grouped_directory.input_path / "week 3").mkdir()
    for name in ("lapel.wav", "camera.wav"):
        (grouped_directory.input_path / name).rename(grouped_directory.input_path / "week 3" / name)
    grouped_directory.run_weekly()
    assert len(grouped_directory.states) == 1
    assert {13.5, 16} <= set(
        read_cut_starts(grouped_directory.output_path / "week 3/camera.cuts.json")
    )


def test_cut_outside_main_recording_is_rejected_and_preserved(directory):
    early_audio = np.r_[OTHER_SPEECH[: 3 * SPEECH_RATE], SPEECH[: 20 * SPEECH_RATE]]
    write_audio(
        directory.input_path / "camera.wav",
        simulate_far_field(early_audio, SPEECH_RATE, rt60_seconds=0.4),
    )
    directory.run_weekly()
    edit_cut_list(
        directory.output_path / "camera.cuts.json",
        lambda cuts: cuts.append({"start": 0.5, "end": 2}),
    )
    assert "where lapel.wav wasn't recording" in directory.run_weekly()["lapel.wav"].error
    outcomes = directory.run_weekly(together=False)
    assert [outcome.error for outcome in outcomes.values()] == [None, None]
    assert Span(0.5, 2) in outcomes["camera.wav"].cuts.redactions


def test_view_added_after_approval_needs_new_approval(directory):
    directory.run_weekly(hold=True)
    assert ReviewClient(directory.main, directory.context).render() is None
    write_camera_audio(directory.input_path / "camera.wav")
    assert directory.run_weekly(hold=True)["lapel.wav"].held
    assert not (directory.output_path / "camera.wav").exists()
    assert ReviewClient(directory.main, directory.context).render() is None
    assert read_cut_starts(directory.output_path / "camera.cuts.json") == [1.5, 3.5, 10.5]
    assert plan_batch(
        directory.create_settings(hold=True), BatchRequest(weekly=True), directory.context.store
    ).finished


def test_replaced_or_deleted_view_is_removed_from_lecture(grouped_directory):
    write_camera_audio(grouped_directory.input_path / "camera.wav", OTHER_SPEECH)
    assert set(grouped_directory.run_weekly()) == {"camera.wav", "lapel.wav"}
    assert grouped_directory.states == {"camera.wav": "done", "lapel.wav": "done"}
    write_camera_audio(grouped_directory.input_path / "camera.wav")
    grouped_directory.run_weekly()
    assert grouped_directory.states == {"lapel.wav": "done"}
    (grouped_directory.input_path / "camera.wav").unlink()
    assert ReviewClient(grouped_directory.main, grouped_directory.context).render() is None
    assert grouped_directory.run_weekly() == {}
