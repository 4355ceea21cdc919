"""Test that decisions belong to one take of one lecture, across moves, copies and remuxes."""

import shutil

import pytest

import fpcore
from tests.helpers.cli import run_cli
from tests.helpers.cut_lists import set_cut_action
from tests.helpers.media import remux_with_new_title, write_take
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.review_client import ReviewClient


def test_retag_preserves_decisions_edits_and_approval(create_fake_lecture):
    fake_lecture = create_fake_lecture("LAW/a/1.wav")
    fake_lecture.run_weekly()
    set_cut_action(fake_lecture.cut_list_path, 4, "keep")
    page = fake_lecture.open_review()
    page.decide(1, "keep")
    assert page.render() is None
    remux_with_new_title(fake_lecture.source)
    assert not fake_lecture.run_weekly()["1.wav"].held
    assert (find_removed_seconds(fake_lecture.output), fake_lecture.record.status.state) == (
        {6, 13},
        "done",
    )


@pytest.mark.parametrize("suffix", [".mkv", ".ts"])
def test_remux_keeps_decisions_aligned_with_audio(tmp_path, lecture, context, suffix):
    first = fpcore.clean(lecture, tmp_path / "out", gate=False).cuts
    ReviewClient(lecture, context).add_cut(2, 3)
    remuxed = remux_with_new_title(lecture, lecture.with_suffix(suffix))
    lecture.unlink()
    second = fpcore.clean(remuxed, tmp_path / "out", gate=False).cuts
    shift = second.sound_start - first.sound_start
    assert abs(shift) < 0.1
    assert [cut.start for cut in second.cuts if cut.reviewed] == pytest.approx([2 + shift])


def test_identical_files_of_two_lecturers_are_separate_lectures(create_fake_lecture):
    first, second = create_fake_lecture("LAW/a/1.wav"), create_fake_lecture("LAW/b/1.wav")
    first.run_weekly()
    assert first.open_review().render() is None
    second.run_weekly()
    assert (second.record.status.state, second.output.exists()) == ("held", False)
    second.open_review().decide(1, "keep")
    assert second.run_weekly() == {}
    assert (first.record.status.state, find_removed_seconds(first.output)) == (
        "done",
        {1, 4, 6, 13},
    )


def test_copies_moved_together_keep_their_own_decisions(tmp_path, create_fake_lecture):
    copies = create_fake_lecture("PHY/a/1.wav"), create_fake_lecture("PHY/b/1.wav")
    copies[0].run_weekly()
    for copy, second in zip(copies, (1, 4), strict=True):
        copy.open_review().decide(second, "keep")
        copy.relative_path = copy.relative_path.replace("PHY", "PHY101")
    (tmp_path / "in/PHY").rename(tmp_path / "in/PHY101")
    copies[0].run_weekly()
    assert [find_removed_seconds(copy.output) for copy in copies] == [{4, 6, 13}, {1, 6, 13}]


def test_lecture_follows_moved_file_when_new_recording_reuses_its_path(
    fake_lecture, create_fake_lecture
):
    set_cut_action(fake_lecture.cut_list_path, 1, "keep")
    older = create_fake_lecture("PHY/a/older.wav")
    fake_lecture.source.replace(older.source)
    write_noise_recording(fake_lecture.source, take=1)
    assert older.clean() == {4, 6, 13}


def test_symlinked_directory_resolves_to_same_lectures(tmp_path, fake_lecture):
    fake_lecture.open_review().decide(1, "keep")
    (link := tmp_path / "link").symlink_to(fake_lecture.source.parent)
    outcome = fpcore.clean(
        link / fake_lecture.source.name, tmp_path / "elsewhere", model="scripted"
    )
    assert find_removed_seconds(outcome.output) == fake_lecture.clean() == {4, 6, 13}


def test_copy_never_overwrites_outputs_of_another_lecture(
    tmp_path, fake_lecture, create_fake_lecture
):
    copy = create_fake_lecture("PHY/b/2020-01-06.wav")
    copy.clean()
    fake_lecture.open_review().decide(1, "keep")
    fake_lecture.clean()
    with pytest.raises(fpcore.UnhemError, match="belongs to another copy"):
        fpcore.clean(copy.source, fake_lecture.output.parent, model="scripted")
    assert find_removed_seconds(fake_lecture.output) == {4, 6, 13}


def test_requests_for_replaced_take_are_rejected(create_fake_lecture):
    fake_lecture = create_fake_lecture("LAW/a/1.wav")
    fake_lecture.run_weekly()
    page = fake_lecture.open_review()
    page.decide(1, "keep")
    write_noise_recording(fake_lecture.source, take=1)
    for _ in ("before the next run", "after it"):
        responses = [page.get(path) for path in ("cuts", "media", "outline", "download/cuts")]
        responses += [
            page.post("decisions", page.get_cut(4) | {"verdict": "keep"}),
            page.post("undo", {}),
        ]
        responses += [page.post("render", {"edits": page.lecture_data["edits"]}) for _ in range(2)]
        assert {
            (response.status_code, "was replaced" in response.text) for response in responses
        } == {(409, True)}
        fake_lecture.run_weekly()
    assert not fake_lecture.output.exists()
    assert fake_lecture.open_review().render() is None
    assert find_removed_seconds(fake_lecture.output, take=1) == {1, 4, 6, 13}
    page.take = ""
    assert page.get("cuts").is_client_error


def test_restored_take_regains_its_decisions(fake_lecture):
    fake_lecture.open_review().decide(1, "keep")
    write_noise_recording(fake_lecture.source, take=1)
    assert fake_lecture.clean(take=1) == {1, 4, 6, 13}
    assert "those decisions don't apply" in fake_lecture.outcome.notes[0]
    write_noise_recording(fake_lecture.source, take=0)
    assert fake_lecture.clean() == {4, 6, 13}


@pytest.mark.parametrize("name", ["Screen Recording at 9.41.02\u202fAM.wav", "caf\udce9.wav"])
def test_lecture_with_unusual_file_name_can_be_reviewed(create_fake_lecture, name):
    fake_lecture = create_fake_lecture(f"LAW/a/{name}")
    fake_lecture.run_weekly()
    assert fake_lecture.open_review().render() is None
    assert fake_lecture.record.status.state == "done"


def test_decisions_survive_deletion_of_tables_and_cache(tmp_path, fake_lecture):
    fake_lecture.open_review().decide(1, "keep")
    for directory in ("tables", "cache"):
        shutil.rmtree(tmp_path / "store" / directory)
    fake_lecture.relative_path = str(
        fake_lecture.source.rename(fake_lecture.source.with_stem("moved")).relative_to(
            tmp_path / "in"
        )
    )
    assert fake_lecture.clean() == {4, 6, 13}


def test_local_clean_succeeds_when_s3_copy_is_unreachable(tmp_path, bucket):
    source = write_take(tmp_path / "a.mp4", 1)
    bucket.files.put_file(str(source), "campus/a.mp4")
    assert (
        run_cli("clean", "s3://campus/a.mp4", "-o", "s3://campus/out", "--no-gate").returncode == 0
    )
    bucket.stop()
    try:
        result = run_cli("clean", source, "--out", tmp_path / "out", "--no-gate")
    finally:
        bucket.start()
    assert (result.returncode, result.stderr) == (0, "")


def test_edited_cut_list_applies_only_to_its_own_take(fake_lecture):
    set_cut_action(fake_lecture.cut_list_path, 1, "keep")
    write_noise_recording(fake_lecture.source, take=1)
    with pytest.raises(fpcore.UnhemError, match="has changed since"):
        fake_lecture.clean()
    backup = fake_lecture.cut_list_path.rename(fake_lecture.cut_list_path.with_name("away"))
    assert fake_lecture.clean(take=1) == {1, 4, 6, 13}
    write_noise_recording(fake_lecture.source, take=0)
    backup.replace(fake_lecture.cut_list_path)
    assert fake_lecture.clean() == {4, 6, 13}


def test_copy_inherits_no_approval_from_replaced_take(create_fake_lecture):
    replaced, _ = create_fake_lecture("LAW/a/1.wav"), create_fake_lecture("LAW/b/1.wav")
    replaced.run_weekly()
    replaced.open_review().render()
    write_noise_recording(replaced.source, take=1)
    replaced.run_weekly()
    copy = create_fake_lecture("LAW/a/2.wav")
    assert copy.run_weekly()["2.wav"].held
