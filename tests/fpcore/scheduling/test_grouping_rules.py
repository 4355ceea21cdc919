"""Test when files with matching audio must not be grouped, and that unrequested files are safe."""

import datetime
import os

import pytest

import fpcore
from fpcore.config.settings import OptionOverrides
from fpcore.lectures.status import list_current_lectures
from fpcore.maintenance.erasure import LectureFilter, plan_erasure
from fpcore.scheduling.batch_planner import BatchRequest
from tests.fpcore.scheduling.lecture_directory import (
    OTHER_SPEECH,
    SPEECH,
    read_cut_starts,
    write_audio,
    write_camera_audio,
    write_silent_video,
)
from tests.helpers.batch import run_batch, run_direct_batch
from tests.helpers.cut_lists import edit_cut_list, set_cut_action
from tests.helpers.files import read_mtimes
from tests.helpers.review_client import ReviewClient


def run_clean(directory, *names, render=True, **options):
    """Run the equivalent of `unhem clean` on `names`, or on the whole directory if none."""
    sources = [directory.input_path / name for name in names] or [directory.input_path]
    return run_direct_batch(
        sources,
        directory.output_path,
        directory.context,
        render=render,
        model="scripted",
        **options,
    )


def get_lecturers(directory):
    lectures = list_current_lectures(directory.context.store)
    return {" ".join(file.name for file in lecture.files): lecture.lecturer for lecture in lectures}


def is_unmodified(before):
    return all(path.stat().st_mtime_ns == mtime_ns for path, mtime_ns in before.items())


def test_files_of_two_lecturers_are_grouped_only_when_assigned_to_one(directory):
    write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, "camera.wav", lecturer="a")
    before = read_mtimes(directory.output_path)
    (warning,) = run_clean(directory, "lapel.wav", lecturer="b")["lapel.wav"].notes
    assert "another lecturer" in warning
    assert is_unmodified(before)
    for rerun in (
        lambda: run_clean(directory),
        directory.run_weekly,
        lambda: run_clean(directory, together=True),
    ):
        rerun()
        assert get_lecturers(directory) == {"camera.wav": "a", "lapel.wav": "b"}
    with pytest.raises(fpcore.UnhemError, match="another lecturer"):
        fpcore.clean(
            directory.main,
            directory.output_path,
            views=[directory.input_path / "camera.wav"],
            model="scripted",
        )
    run_clean(directory, lecturer="B")
    assert get_lecturers(directory) == {"lapel.wav camera.wav": "B"}


def test_files_of_two_lecturers_stay_separate_after_directory_rename(directory):
    write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, "camera.wav", lecturer="a")
    run_clean(directory, "lapel.wav", lecturer="b")
    directory.input_path = directory.input_path.rename(directory.root / "renamed")
    run_clean(directory)
    assert get_lecturers(directory) == {"camera.wav": "a", "lapel.wav": "b"}


def test_silent_video_does_not_join_audio_of_another_lecturer(directory):
    run_clean(directory, lecturer="a")
    write_silent_video(directory.input_path / "screen.mp4")
    assert (
        "another lecturer" in run_clean(directory, "screen.mp4", lecturer="b")["screen.mp4"].error
    )
    assert get_lecturers(directory)["lapel.wav"] == "a"


def test_clearer_file_added_later_inherits_lecturer(directory):
    write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, "camera.wav", lecturer="a")
    run_clean(directory, "lapel.wav")
    assert get_lecturers(directory) == {"lapel.wav camera.wav": "a"}


@pytest.mark.parametrize(
    ("first_options", "second_options"),
    [({"mute": True}, {}), ({}, {"lecturer": "b"}), ({"render": False}, {})],
    ids=["options", "lecturer", "unpublished"],
)
def test_unrequested_file_is_not_grouped_if_more_than_its_cuts_would_change(
    directory, first_options, second_options
):
    run_clean(directory, **first_options)
    before = read_mtimes(directory.output_path)
    write_camera_audio(directory.input_path / "camera.wav")
    (warning,) = run_clean(directory, "camera.wav", **second_options)["camera.wav"].notes
    assert "name both" in warning
    assert is_unmodified(before)
    assert {path.stem[:6] for path in read_mtimes(directory.output_path).keys() - before} == {
        "camera"
    }
    assert get_lecturers(directory)["lapel.wav"] is None
    run_clean(directory, "camera.wav", "lapel.wav", **second_options)
    assert get_lecturers(directory) == {"lapel.wav camera.wav": second_options.get("lecturer")}


def test_overwrite_does_not_apply_to_unrequested_file(directory):
    run_clean(directory)
    (directory.output_path / "lapel.wav").write_text("a person's")
    write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, "camera.wav", overwrite=True)
    assert (directory.output_path / "lapel.wav").read_text() == "a person's"


def test_backfill_changes_no_lecture_outside_its_date_range(directory):
    os.utime(directory.main, (0, 10**9))
    directory.run_weekly()
    before = read_mtimes(directory.output_path)
    write_camera_audio(directory.input_path / "camera.wav")
    request = BatchRequest(
        since=datetime.date(2020, 1, 1), overrides={"lecturer": "b", "mute": True}
    )
    run_batch(directory.create_settings(), directory.context, request)
    assert is_unmodified(before)
    assert get_lecturers(directory) == {"camera.wav": "b", "lapel.wav": None}


def test_reassigning_one_view_does_not_reassign_other_files(grouped_directory):
    run_clean(grouped_directory, "camera.wav", lecturer="a")
    with pytest.raises(fpcore.UnhemError, match="which is a's"):
        run_clean(grouped_directory, "camera.wav", lecturer="b")
    assert get_lecturers(grouped_directory) == {"lapel.wav camera.wav": "a"}
    run_clean(grouped_directory, "camera.wav", lecturer="b", together=False)
    assert get_lecturers(grouped_directory) == {"camera.wav": "b", "lapel.wav": "a"}


def test_new_pattern_separates_files_of_two_courses(grouped_directory):
    changes = {"pattern": "{course}", "courses": {"camera": OptionOverrides(hold=True)}}
    outcomes = run_batch(
        grouped_directory.create_settings().model_copy(update=changes),
        grouped_directory.context,
        BatchRequest(weekly=True),
    )
    assert {name: outcome.held for name, outcome in outcomes.items()} == {
        "camera.wav": True,
        "lapel.wav": False,
    }


@pytest.mark.parametrize("options", [{}, {"mute": True}])
def test_held_audio_is_not_published_through_new_file(directory, options):
    directory.run_weekly(hold=True)
    write_camera_audio(directory.input_path / "camera.wav")
    (outcome,) = run_clean(directory, "camera.wav", **options).values()
    assert "is held" in outcome.error if options else outcome.held
    assert not list(directory.output_path.glob("*.wav"))
    directory.run_weekly(hold=True)
    assert directory.states == {"lapel.wav": "held"}


@pytest.mark.parametrize("main_file_state", ["stays", "is deleted"])
def test_replaced_view_keeps_hold_and_lecturer(directory, main_file_state):
    write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, hold=True, lecturer="a")
    assert ReviewClient(directory.main, directory.context).render() is None
    before = read_mtimes(directory.output_path)
    write_audio(directory.input_path / "camera.wav", OTHER_SPEECH)
    if main_file_state == "is deleted":
        directory.main.unlink()
    assert fpcore.clean(
        directory.input_path / "camera.wav", directory.output_path, model="scripted", mute=True
    ).held
    assert is_unmodified(before)
    assert get_lecturers(directory) == {"camera.wav": "a", "lapel.wav": "a"}


def test_decisions_of_both_files_apply_after_grouping(directory):
    view = write_camera_audio(directory.input_path / "camera.wav")
    directory.run_weekly(together=False, hold=True)
    ReviewClient(directory.main, directory.context).decide(1, "keep")
    set_cut_action(directory.output_path / "lapel.cuts.json", 13, "keep")
    ReviewClient(view, directory.context).add_cut(16, 17)
    assert ReviewClient(view, directory.context).render() is None
    edit_cut_list(
        directory.output_path / "camera.cuts.json",
        lambda cuts: cuts.append({"start": 18, "end": 19}),
    )

    (outcome,) = directory.run_weekly(hold=True).values()
    assert outcome.held
    assert not list(
        directory.output_path.glob("*.wav")
    )  # the camera output lacked the last redaction
    assert ReviewClient(directory.main, directory.context).render() is None
    assert read_cut_starts(directory.output_path / "lapel.cuts.json") == [4, 6, 18.5, 20.5]
    assert read_cut_starts(directory.output_path / "camera.cuts.json") == [1.5, 3.5, 16, 18]


def test_moved_view_keeps_hold_and_decisions(directory):
    view = write_camera_audio(directory.input_path / "camera.wav")
    run_clean(directory, hold=True, lecturer="a")
    ReviewClient(directory.main, directory.context).add_cut(16, 17)
    view.rename(directory.root / "elsewhere.wav")
    outcome = fpcore.clean(
        directory.root / "elsewhere.wav", directory.root / "extra", model="scripted"
    )
    assert 13.5 in [round(span.start, 1) for span in outcome.cuts.get_spans("cut")]
    assert directory.states == {"lapel.wav": "held"}
    (directory.root / "elsewhere.wav").rename(directory.input_path / "renamed.wav")
    assert run_clean(directory, "renamed.wav")["lapel.wav"].held
    assert get_lecturers(directory) == {"lapel.wav renamed.wav": "a"}


def test_forget_erases_history_of_ungrouped_view(grouped_directory):
    write_audio(grouped_directory.input_path / "third.wav", SPEECH)
    run_clean(grouped_directory, lecturer="a")
    run_clean(grouped_directory, "camera.wav", together=False)
    plan_erasure(grouped_directory.context.store, LectureFilter(lecturer="a")).execute()
    history = (
        path for path in (grouped_directory.root / "store/history").rglob("*") if path.is_file()
    )
    assert [path.parent.name for path in history] == ["holds"]
