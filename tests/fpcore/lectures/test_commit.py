"""A publication has exactly what was decided and approved."""

import errno
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fpcore
from fpcore.detectors.base import LinearAdapter
from fpcore.filesystem import files
from fpcore.maintenance.pruning import prune_store
from fpcore.model_training.train_set import load_training_decisions
from fpcore.models import adapters
from fpcore.models.registry import find_model
from fpcore.reporting.batch_report import format_skipped_rows
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from fpcore.stages import render
from tests.fpcore.lectures.marked_campus import (
    CAPTIONS,
    REDACTION,
    MarkedCampus,
    find_markers,
    read_video_level,
    write_recording,
)
from tests.helpers.batch import run_batch, run_direct_batch
from tests.helpers.cli import run_cli
from tests.helpers.cut_lists import edit_cut_list
from tests.helpers.files import touch_file
from tests.helpers.media import remux_with_new_title

OPTIONS = {"model": "scripted", "gate": False}


@pytest.fixture
def campus(tmp_path, context, fake_model):
    return MarkedCampus(tmp_path, context)


@pytest.fixture
def source(campus):
    """Publish a lecture with captions, in an open course."""
    path = campus.add_recording("PHY/a/1.mkv")
    path.with_suffix(".srt").write_text(CAPTIONS)
    campus.run_weekly()
    assert campus.find_published_markers() == {"video", "audio", "captions"}
    return path


@pytest.fixture
def redacted(campus, source):
    campus.redact_in_list(source)
    campus.run_weekly()
    assert campus.find_published_markers() == set()
    return source


@pytest.fixture
def approved(campus):
    path = campus.add_recording("LAW/a/1.mkv")
    path.with_suffix(".srt").write_text(CAPTIONS)
    campus.run_weekly()
    assert campus.open_page(path).render() is None
    return path


def move_lecture(source, directory):
    directory.mkdir(parents=True, exist_ok=True)
    for path in list(source.parent.iterdir()):
        path.rename(directory / path.name)
    return directory / source.name


def test_run_does_not_overwrite_a_redaction_that_was_rendered_meanwhile(
    campus, source, monkeypatch
):
    campus.get_output(source).unlink()
    render_media = render._render_media

    def redact_during_render(*arguments):
        monkeypatch.setattr(render, "_render_media", render_media)
        page = campus.open_page(source)
        page.add_cut(*REDACTION)
        assert page.render() is None
        return render_media(*arguments)

    monkeypatch.setattr(render, "_render_media", redact_during_render)
    assert campus.run_weekly()["1.mkv"].error is None
    assert campus.list_published_names() == ["PHY/a/1.mkv", "PHY/a/1.srt"]
    assert campus.find_published_markers() == set()


@pytest.mark.parametrize("code", [errno.EACCES, errno.ESTALE])
@pytest.mark.parametrize("directory", ["decisions", "history/lectures", "history/index"])
def test_unreadable_store_fails_the_lecture(campus, source, monkeypatch, code, directory):
    campus.open_page(source).add_cut(*REDACTION)
    campus.run_weekly()

    def deny_access(function):
        def call_function(path=".", *arguments, **options):
            if f"store/{directory}/" in str(path):
                raise OSError(code, os.strerror(code), str(path))
            return function(path, *arguments, **options)

        return call_function

    with monkeypatch.context() as patch:
        for name in ("listdir", "scandir"):
            patch.setattr(os, name, deny_access(getattr(os, name)))
        patch.setattr(files, "read_bytes", deny_access(files.read_bytes))
        result = run_cli(
            "clean", source, "--out", campus.get_output(source).parent, "--model", "scripted"
        )
    assert (result.returncode, os.strerror(code) in result.stderr) == (1, True)
    assert campus.find_published_markers() == set()


def test_deleted_log_holds_a_lecture_that_had_a_redaction(campus, source):
    campus.open_page(source).add_cut(*REDACTION)
    campus.run_weekly()
    shutil.rmtree(campus.root / "store/decisions")
    assert fpcore.clean(source, campus.get_output(source).parent, **OPTIONS).held
    assert campus.list_warning_codes(source) == ["unconfirmed_redactions"]
    assert campus.find_published_markers() == set()


def test_damaged_record_fails_only_its_own_lecture(campus, redacted):
    Path(campus.context.store.get_lecture_url(campus.find_lecture(redacted).id)).write_text("{")
    campus.add_recording("PHY/b/2.mkv", event=1)
    outcomes = campus.run_weekly()
    assert (outcomes["1.mkv"].failure.code, outcomes["2.mkv"].error) == ("damaged_record", None)
    assert find_markers(campus.get_output(redacted)) == set()
    assert "is damaged" in run_cli("status").stdout


@pytest.mark.parametrize("is_pruned", [False, True])
def test_decisions_follow_a_louder_copy(campus, redacted, is_pruned):
    campus.open_page(redacted).decide(4, "keep")
    if is_pruned:
        prune_store(campus.context.store, 0, dry_run=False)
    write_recording(redacted, gain=1.5)
    outcome = campus.run_weekly()["1.mkv"]
    assert (outcome.error, outcome.held, campus.find_published_markers()) == (None, False, set())
    assert [round(cut.start) for cut in outcome.cuts.cuts if cut.reason == "rejected"] == [4]


def test_redaction_moves_with_a_trimmed_copy_under_another_name(campus, redacted):
    redacted.unlink()
    campus.add_recording("PHY/a/trimmed.mkv", gain=0.8, skipped_seconds=2)
    (redaction,) = campus.run_weekly()["trimmed.mkv"].cuts.redactions
    assert (redaction.start, redaction.end) == pytest.approx((7, 10), abs=0.02)
    assert campus.list_published_names() == ["PHY/a/trimmed.mkv"]
    assert campus.find_published_markers() == set()


def test_other_audio_at_a_redacted_path_waits_for_confirmation(campus, source):
    campus.open_page(source).add_cut(*REDACTION)
    campus.run_weekly()
    write_recording(source, event=1)
    for _ in range(2):
        assert fpcore.clean(source, campus.get_output(source).parent, **OPTIONS).held
    assert campus.find_published_markers() == set()
    page = campus.open_page(source)
    assert [warning["code"] for warning in page.lecture_data["warnings"]] == [
        "unconfirmed_redactions"
    ]
    assert page.render() is None
    page.decide(1, "keep")
    assert not campus.run_weekly()["1.mkv"].held


def test_mute_keeps_a_redaction_cut(campus, redacted):
    output = campus.get_output(redacted)
    outcome = fpcore.clean(redacted, output.parent, mute=True, **OPTIONS)
    assert (len(outcome.cuts.get_spans("cut")), len(outcome.cuts.get_spans("mute"))) == (1, 4)
    copy = fpcore.render(redacted, campus.get_list(redacted), campus.root / "copy.mkv", mute=True)
    assert find_markers(output) == find_markers(Path(copy.output)) == set()


def test_added_redaction_covers_a_filler_that_was_rejected_before(campus, source):
    page = campus.open_page(source)
    page.decide(6, "keep")
    page.add_cut(5, 12)
    assert [(s.start, s.end) for s in campus.run_weekly()["1.mkv"].cuts.redactions] == [(5, 12)]


@pytest.mark.parametrize("options", [{}, {"together": False}, {"lecturer": "b"}], ids=str)
def test_late_view_has_the_redaction_in_any_output_directory(campus, source, options):
    campus.redact_in_list(source)  # which no run has read yet
    view = campus.add_recording("PHY/a/camera.mkv", gain=0.5, skipped_seconds=1)
    outcome = fpcore.clean(view, campus.root / "elsewhere", **OPTIONS, **options)
    assert find_markers(Path(outcome.output)) == set()


def test_outputs_of_renamed_and_deleted_files_are_deleted(campus, source):
    view = campus.add_recording("PHY/a/camera.mkv", gain=0.5, skipped_seconds=1)
    campus.run_weekly()
    view = view.rename(view.with_name("webcam.mkv"))
    source.with_suffix(".srt").rename(source.with_suffix(".en.srt"))
    campus.run_weekly()
    assert campus.list_published_names() == ["PHY/a/1.en.srt", "PHY/a/1.mkv", "PHY/a/webcam.mkv"]
    view.unlink()
    source.with_suffix(".en.srt").unlink()
    campus.run_weekly()
    assert sorted(os.listdir(campus.root / "out/PHY/a")) == ["1.cuts.json", "1.mkv"]


def test_held_lecture_withdraws_an_output_that_lacks_a_new_redaction(campus, approved):
    campus.open_page(approved).add_cut(*REDACTION)
    assert set(campus.list_warning_codes(approved)) == {"outdated_output"}
    assert campus.run_weekly()["1.mkv"].held
    assert (campus.list_published_names(), campus.run_weekly()) == ([], {})


@pytest.mark.parametrize("is_rendered", [False, True])
def test_output_of_a_replaced_take_stays_only_if_it_has_the_redactions(
    campus, approved, is_rendered
):
    page = campus.open_page(approved)
    page.add_cut(*REDACTION)
    if is_rendered:
        assert page.render() is None
    write_recording(approved, gain=0.8, skipped_seconds=2)
    assert campus.run_weekly()["1.mkv"].held
    assert ("LAW/a/1.mkv" in campus.list_published_names()) == is_rendered
    assert campus.find_published_markers() == set()


def test_failed_run_withdraws_an_output_that_lacks_a_new_redaction(campus, source, monkeypatch):
    campus.open_page(source).add_cut(*REDACTION)
    monkeypatch.setattr(render, "write_tracks", lambda *arguments: 1 / 0)
    assert campus.run_weekly()["1.mkv"].failure.code == "ZeroDivisionError"
    assert campus.list_published_names() == []


def test_copy_in_another_directory_stays_and_is_reported_after_a_redaction(campus, source):
    copy = Path(fpcore.clean(source, campus.root / "mine", **OPTIONS).output)
    campus.run_weekly()
    campus.open_page(source).add_cut(*REDACTION)
    campus.run_weekly()
    assert (copy.exists(), set(campus.list_warning_codes(source))) == (True, {"unredacted_copy"})
    shutil.rmtree(copy.parent)
    assert campus.list_warning_codes(source) == []


def test_render_cannot_replace_the_lectures_output_without_its_redaction(campus, redacted):
    with pytest.raises(fpcore.UnhemError, match=r"lack the redaction at 9\.0 s"):
        fpcore.render(redacted, [(1, 2)], campus.get_output(redacted), overwrite=True)
    outcome = fpcore.render(redacted, [(1, 2)], campus.root / "mine.mkv")
    assert [warning.code for warning in outcome.warnings][-1] == "unredacted_copy"
    assert campus.find_published_markers() == set()


def test_chat_is_copied_only_on_request_and_without_redactions(campus, source):
    messages = ["00:00:02 From A to Everyone:\n\thello\n", "00:00:03 From A to B:\n\tprivate\n"]
    source.with_name("chat.txt").write_text("".join(messages))
    chat = campus.get_output(source).with_name("chat.txt")
    fpcore.clean(source, chat.parent, **OPTIONS)
    assert not chat.exists()
    fpcore.clean(source, chat.parent, chat=True, **OPTIONS)
    assert ("hello" in chat.read_text(), "private" in chat.read_text()) == (True, False)
    campus.redact_in_list(source)
    fpcore.clean(source, chat.parent, chat=True, **OPTIONS)
    assert (chat.exists(), campus.list_warning_codes(source)) == (False, ["sidecar_lost"])


@pytest.mark.parametrize("change", ["video", "captions", "new captions"])
def test_approval_is_void_after_any_content_changes(campus, approved, change):
    page = campus.open_page(approved)
    before = {path: path.read_bytes() for path in campus.list_published()}
    if change == "video":
        write_recording(approved, video_level=120)
    else:
        suffix = ".srt" if change == "captions" else ".de.srt"
        approved.with_suffix(suffix).write_text(CAPTIONS.replace("light", "another text"))
    assert page.post("render", {"edits": page.lecture_data["edits"]}).status_code == 409
    campus.run_weekly()
    assert campus.find_lecture(approved).status.state == "held"
    assert {path: path.read_bytes() for path in campus.list_published()} == before
    assert campus.open_page(approved).render() is None
    assert read_video_level(campus.get_output(approved)) == (120 if change == "video" else 60)


def test_approval_survives_a_touch_a_retag_and_a_rename(campus, approved):
    lecture_id = campus.find_lecture(approved).id
    remux_with_new_title(approved)
    renamed = approved.rename(approved.with_stem("2"))
    touch_file(approved.with_suffix(".srt").rename(renamed.with_suffix(".srt")))
    assert not campus.run_weekly()["2.mkv"].held
    assert campus.list_published_names() == ["LAW/a/2.mkv", "LAW/a/2.srt"]
    assert campus.find_lecture(renamed).id == lecture_id


@pytest.mark.parametrize(("old", "new"), [("LAW/a", "LAW/b"), ("PHY/a", "LAW/a")])
def test_move_to_another_owner_keeps_the_redaction_but_not_the_approval(campus, old, new):
    source = campus.add_recording(f"{old}/1.mkv")
    campus.run_weekly()
    page = campus.open_page(source)
    page.decide(1, "keep")
    page.add_cut(*REDACTION)
    assert page.render() is None
    moved = move_lecture(source, campus.root / "in" / new)
    assert (campus.run_weekly()["1.mkv"].held, campus.list_published_names()) == (True, [])
    decisions = load_training_decisions(campus.find_lecture(moved), campus.context.store)
    assert len(decisions) == (1 if new.endswith("/a") else 0)
    assert campus.open_page(moved).render() is None
    assert (campus.list_published_names(), campus.find_published_markers()) == (
        [f"{new}/1.mkv"],
        set(),
    )


@pytest.mark.parametrize("known_from", ["store", "settings"])
def test_clean_and_render_respect_the_hold_of_a_new_lecture(campus, monkeypatch, known_from):
    source = campus.add_recording("LAW/a/1.mkv")
    if known_from == "store":
        plan = BatchRequest([str(campus.add_recording("PHY/a/0.mkv", event=1))])
        run_batch(campus.settings, campus.context, plan)
    else:
        path = campus.root / "unhem.toml"
        path.write_text(
            "sources=['in']\noutput='out'\npattern='{course}/{lecturer}/*'\ncourses.LAW.hold=true"
        )
        monkeypatch.setenv("UNHEM_CONFIG", str(path))
    with pytest.raises(fpcore.UnhemError, match="aren't approved"):
        fpcore.render(source, [(1, 2)], campus.get_output(source))
    for directory in ("out", "out/LAW/a"):
        assert fpcore.clean(source, campus.root / directory, **OPTIONS).held
    assert [name for name in campus.list_published_names() if "1.mkv" in name] == []
    assert not fpcore.clean(source, campus.root / "mine", **OPTIONS).held
    assert campus.open_page(source).render() is None
    campus.run_weekly()
    assert campus.find_lecture(source).status.state == "done"


def test_next_lecturer_at_a_path_cannot_download_the_previous_output(campus):
    source, directory = write_recording(campus.root / "room1.mkv"), campus.root / "out"
    fpcore.clean(source, directory, lecturer="a", **OPTIONS)
    write_recording(source, event=1)
    run_direct_batch([source], directory, campus.context, render=False, lecturer="b", **OPTIONS)
    page = campus.open_page(source)
    assert (page.lecture_data["lecturer"], page.get("download/recording").status_code) == ("b", 409)


def test_adapted_model_is_chosen_for_an_inherited_lecturer(tmp_path, lecture, warm_cache, store):
    base = find_model("default", store)
    correction = LinearAdapter((0.0,) * 512, 0.0, (1.0, 0.0, 0.0))
    adapters.append_version(
        adapters.AdapterVersion(lecturer="a", base=base.key, correction=correction), store
    )
    fpcore.clean(lecture, tmp_path / "out", lecturer="a", model="gmm", gate=False)
    assert "+adapted" in fpcore.clean(lecture, tmp_path / "out", gate=False).cuts.model


@pytest.mark.parametrize("first", ["1.mkv", "1-old.mkv"])
def test_renamed_take_and_new_upload_are_both_published(campus, redacted, first):
    lecture_id = campus.find_lecture(redacted).id
    old = redacted.rename(redacted.with_stem("1-old"))
    write_recording(redacted, event=1)
    assert not fpcore.clean(old.with_name(first), campus.get_output(old).parent, **OPTIONS).held
    assert not any(outcome.error or outcome.held for outcome in campus.run_weekly().values())
    assert find_markers(campus.get_output(old)) == set()
    assert find_markers(campus.get_output(redacted)) == {"video", "audio"}
    assert (campus.find_lecture(old).id, campus.run_weekly()) == (lecture_id, {})


def test_swapped_names_keep_their_own_decisions(campus, redacted):
    other = campus.add_recording("PHY/a/2.mkv", event=1)
    campus.run_weekly()
    edit_cut_list(campus.get_list(other), lambda cuts: cuts.clear())
    temporary = redacted.rename(campus.root / "temporary")
    other.rename(redacted)
    temporary.rename(other)
    outcomes = campus.run_weekly()
    assert [len(outcomes[name].cuts.get_spans("cut")) for name in ("1.mkv", "2.mkv")] == [0, 5]
    assert (find_markers(campus.get_output(other)), campus.run_weekly()) == (set(), {})


class Killed(BaseException):
    pass


def test_output_is_recognized_after_a_kill_before_its_manifest(campus, source, monkeypatch):
    move_file = files.move_file

    def kill_after_output(path, url):
        move_file(path, url)
        if url == str(campus.get_output(source)):
            raise Killed

    campus.open_page(source).decide(1, "keep")
    with monkeypatch.context() as patch, pytest.raises(Killed):  # noqa: PT012
        patch.setattr(files, "move_file", kill_after_output)
        campus.run_weekly()
    campus.open_page(source).add_cut(*REDACTION)
    assert (campus.run_weekly()["1.mkv"].error, campus.find_published_markers()) == (None, set())


def test_added_filler_keeps_its_cue_and_a_redaction_names_the_cue_it_drops(campus, source):
    page, captions = campus.open_page(source), campus.get_output(source).with_suffix(".srt")
    page.add_cut(2.3, 2.6, label="uh")
    campus.run_weekly()
    assert "light bends" in captions.read_text()
    page.add_cut(2.8, 3.0)
    (warning,) = campus.run_weekly()["1.mkv"].warnings
    assert ("light" in captions.read_text(), "0:02.0-0:03.5" in warning.message) == (False, True)
    lecture = campus.find_lecture(source)
    assert (lecture.status.found, lecture.status.cut) == (6, 5)
    assert [each.start for each in load_training_decisions(lecture, campus.context.store)] == [2.3]


def test_pairs_that_coincide_with_detections_are_fillers(campus):
    source = write_recording(campus.root / "1.mkv")
    source.with_suffix(".srt").write_text("1\n00:00:00,500 --> 00:00:05,000\nSo light bends\n")
    pairs = [(cut.start, cut.end) for cut in fpcore.detect(source, **OPTIONS).cuts]
    outcome = fpcore.render(source, pairs, campus.root / "out/1.mkv")
    assert (outcome.cuts.redactions, outcome.warnings) == ([], ())
    assert "So light bends" in (campus.root / "out/1.srt").read_text()


@pytest.mark.parametrize("code", ["sidecar_lost", "sidecar_skipped", "stale_captions"])
def test_warning_is_in_status_the_table_the_report_and_the_page(campus, source, code):
    if code == "sidecar_lost":
        source.with_suffix(".srt").write_text("no cues")
    elif code == "sidecar_skipped":
        source.with_suffix(".scc").write_text("another format")
    else:
        corrected = campus.get_output(source).with_suffix(".srt")
        corrected.write_text(corrected.read_text().replace("bends", "refracts"))
        assert fpcore.clean(source, corrected.parent, **OPTIONS).warnings == ()
        campus.open_page(source).decide(1, "keep")
    campus.run_weekly()
    (row,) = json.loads(run_cli("status", "--format", "json").stdout)
    table = pd.read_parquet(campus.root / "store/tables/lectures")
    for warnings in (
        row["warnings"],
        table.warnings[0],
        campus.open_page(source).lecture_data["warnings"],
    ):
        assert [warning["code"] for warning in warnings] == [code]
    assert "1 with warnings" in run_cli("status").stdout
    plan = plan_batch(campus.settings, BatchRequest(weekly=True), campus.context.store)
    assert [row.state for row in format_skipped_rows(plan)] == ["degraded"]


@pytest.mark.parametrize(
    "options",
    [{"strength": "hard"}, {"track": -1}, {"max_pause": 0.1}, {"video": 3}, {"hold": False}],
    ids=str,
)
def test_api_rejects_an_invalid_option_as_the_commands_do(campus, options):
    with pytest.raises(fpcore.UnhemError, match=next(iter(options))):
        fpcore.clean(campus.root / "1.mkv", campus.root / "out", **options)
