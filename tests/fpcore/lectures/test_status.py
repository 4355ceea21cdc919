"""Test lecture states, and that read-only operations don't modify the store."""

import datetime

import pandas as pd
import pytest

import fpcore
from fpcore.stages import render
from tests.helpers.batch import run_direct_batch
from tests.helpers.cli import run_cli
from tests.helpers.cut_lists import set_cut_action
from tests.helpers.fake_detector import HIGH_SCORE, save_fake_model
from tests.helpers.files import read_mtimes
from tests.helpers.noise_recordings import find_removed_seconds
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.review_client import ReviewClient


def run_detect(fake_lecture, directory):
    (outcome,) = run_direct_batch(
        [fake_lecture.source], directory, fake_lecture.context, render=False, model="scripted"
    ).values()
    assert outcome.error is None


def test_state_is_changed_in_page_table_and_cli_when_cuts_differ_from_output(fake_lecture, store):
    page = fake_lecture.open_review()
    page.decide(1, "keep")
    assert page.lecture_data["state"] == "changed"
    assert page.client.get("/api/lectures").json()["lectures"][0]["state"] == "changed"
    assert pd.read_parquet(store.get_lecture_row_url())[["state", "cut"]].values.tolist() == [
        ["changed", 3]
    ]
    page.undo()
    assert fake_lecture.record.status.state == "done"
    set_cut_action(fake_lecture.cut_list_path, 4, "keep")
    assert "1 lectures: 0 done, 1 changed" in run_cli("status").stdout
    fake_lecture.clean()
    assert fake_lecture.record.status.state == "done"


@pytest.mark.parametrize("in_source_directory", [False, True])
def test_page_renders_into_cut_list_directory_after_detect(
    create_fake_lecture, in_source_directory
):
    fake_lecture = create_fake_lecture("PHY/a/1.wav")
    run_detect(
        fake_lecture, (fake_lecture.source if in_source_directory else fake_lecture.output).parent
    )
    assert fake_lecture.record.status.state == "waiting"
    assert fake_lecture.open_review().render() is None
    output = (
        fake_lecture.source.with_name("1-cleaned.wav")
        if in_source_directory
        else fake_lecture.output
    )
    assert (
        find_removed_seconds(output),
        find_removed_seconds(fake_lecture.source),
        fake_lecture.record.status.state,
    ) == (
        {1, 4, 6, 13},
        set(),
        "done",
    )


@pytest.mark.parametrize("in_other_directory", [False, True])
def test_detect_and_clean_do_not_release_hold(tmp_path, create_fake_lecture, in_other_directory):
    fake_lecture = create_fake_lecture("LAW/a/1.wav")
    fake_lecture.run_weekly()
    directory = tmp_path / "mine" if in_other_directory else fake_lecture.output.parent
    run_detect(fake_lecture, directory)
    assert (
        fpcore.clean(fake_lecture.source, directory, model="scripted").held
        is not in_other_directory
    )
    assert (fake_lecture.record.status.state, fake_lecture.output.exists()) == ("held", False)
    assert fake_lecture.open_review().render() is None
    assert fake_lecture.output.exists()


def test_approval_survives_new_model(create_fake_lecture, store):
    fake_lecture = create_fake_lecture("LAW/a/1.wav")
    fake_lecture.run_weekly()
    fake_lecture.open_review().render()
    save_fake_model("scripted", store, {10: HIGH_SCORE})
    assert (fake_lecture.clean(), fake_lecture.record.status.state) == ({1, 4, 6, 13}, "done")


def test_read_only_operations_modify_only_cache(tmp_path, lecture, context):
    lecture.with_suffix(".txt").write_text(EXAMPLE_PATH.with_suffix(".txt").read_text())
    fpcore.clean(lecture, tmp_path / "out", strength="thorough")
    cut_list = tmp_path / "out/week3.cuts.json"
    cut_list.write_text(cut_list.read_text().replace('"cut"', '"keep"', 1))

    def get_persistent_mtimes():
        return {
            path: mtime_ns
            for path, mtime_ns in read_mtimes(tmp_path).items()
            if "cache" not in path.parts
        }

    before, page = get_persistent_mtimes(), ReviewClient(lecture, context)
    assert all(page.get(path).is_success for path in ("cuts", "outline", "download/csv"))
    fpcore.detect(lecture, model="gmm")
    for command in (["evaluate", lecture, "--model", "gmm"], ["status"], ["report"]):
        assert run_cli(*command).returncode == 0
    assert get_persistent_mtimes() == before


@pytest.mark.parametrize("edit_method", ["page", "list"])
def test_edit_during_weekly_render_is_applied_by_same_run(fake_lecture, monkeypatch, edit_method):
    fake_lecture.output.unlink()
    write = render.write_tracks

    def edit_then_write(*arguments):
        monkeypatch.setattr(render, "write_tracks", write)
        if edit_method == "page":
            fake_lecture.open_review().decide(1, "keep")
        else:
            set_cut_action(fake_lecture.cut_list_path, 1, "keep")
        return write(*arguments)

    monkeypatch.setattr(render, "write_tracks", edit_then_write)
    fake_lecture.run_weekly()
    assert (find_removed_seconds(fake_lecture.output), fake_lecture.record.status.state) == (
        {4, 6, 13},
        "done",
    )


def test_weekly_run_applies_decisions_to_lectures_before_since_date(
    fake_lecture, create_fake_lecture
):
    create_fake_lecture("PHY/a/2020-01-13.wav", take=1)
    assert fake_lecture.run_weekly(since := datetime.date(2026, 1, 1)) == {}
    fake_lecture.open_review().decide(1, "keep")
    assert list(fake_lecture.run_weekly(since)) == [fake_lecture.source.name]
    assert find_removed_seconds(fake_lecture.output) == {4, 6, 13}


@pytest.mark.parametrize("options", [{"mute": True}, {"video": "exact"}])
def test_clean_does_not_overwrite_output_rendered_with_other_options(fake_lecture, options):
    fpcore.render(fake_lecture.source, fake_lecture.cut_list_path, fake_lecture.output, **options)
    rendered = fake_lecture.output.read_bytes()
    with pytest.raises(fpcore.UnhemError, match="rendered with other cuts or options"):
        fake_lecture.clean()
    assert fake_lecture.output.read_bytes() == rendered
    assert fake_lecture.clean(overwrite=True) == {1, 4, 6, 13}


def test_failed_render_preserves_lecture_and_statistics(fake_lecture):
    fake_lecture.output.write_text("someone else's")
    page = fake_lecture.open_review()
    page.decide(1, "keep")
    assert "isn't as unhem last wrote it" in page.render()
    (row,) = page.client.get("/api/lectures").json()["lectures"]
    assert (row["state"], row["duration"], row["cut"]) == ("failed", 14, 3)
    fake_lecture.output.unlink()
    assert (fake_lecture.open_review().render(), fake_lecture.record.status.state) == (None, "done")


def test_invalid_cut_list_fails_lecture_until_repaired(fake_lecture):
    text = fake_lecture.cut_list_path.read_text()
    fake_lecture.cut_list_path.write_text(text.replace('"cut"', '"kep"', 1))
    assert (
        fake_lecture.record.status.state,
        "cut 1, action" in fake_lecture.record.status.error.message,
    ) == (
        "failed",
        True,
    )
    fake_lecture.cut_list_path.write_text(text)
    assert fake_lecture.record.status.state == "done"
