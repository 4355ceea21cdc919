"""Test how page decisions and cut list edits combine. Times are the fake detector's."""

import json
import shutil

import pytest

import fpcore
from tests.helpers.cut_lists import edit_cut_list, find_cut_entry, set_cut_action
from tests.helpers.fake_detector import HIGH_SCORE, save_fake_model
from tests.helpers.files import touch_file
from tests.helpers.noise_recordings import find_removed_seconds


def test_rejection_survives_edit_of_another_entry_and_touch(fake_lecture):
    fake_lecture.open_review().decide(1, "keep")
    set_cut_action(fake_lecture.cut_list_path, 4, "keep")
    assert fake_lecture.clean() == {6, 13}
    set_cut_action(fake_lecture.cut_list_path, 8, "cut")
    assert fake_lecture.clean() == {6, 8, 13}
    fake_lecture.open_review().decide(6, "keep")
    touch_file(fake_lecture.cut_list_path)
    assert fake_lecture.clean() == {8, 13}


def test_stale_cut_list_applies_only_its_edited_entries(fake_lecture):
    stale_text = fake_lecture.cut_list_path.read_text()
    fake_lecture.open_review().decide(1, "keep")
    fake_lecture.clean()
    fake_lecture.cut_list_path.write_text(stale_text)
    set_cut_action(fake_lecture.cut_list_path, 4, "keep")
    assert fake_lecture.clean() == {6, 13}


def test_latest_decision_wins_between_page_and_cut_list(fake_lecture):
    set_cut_action(fake_lecture.cut_list_path, 1, "keep")
    fake_lecture.open_review().decide(1, "cut")
    assert 1 in fake_lecture.clean()
    fake_lecture.open_review().decide(4, "keep")
    assert 4 not in fake_lecture.clean()
    set_cut_action(fake_lecture.cut_list_path, 4, "cut")
    assert 4 in fake_lecture.clean()


def test_edit_is_reverted_by_restoring_file_or_undo(fake_lecture):
    original_text = fake_lecture.cut_list_path.read_text()
    set_cut_action(fake_lecture.cut_list_path, 1, "keep")
    assert 1 not in fake_lecture.clean()
    fake_lecture.cut_list_path.write_text(original_text)
    assert 1 in fake_lecture.clean()
    set_cut_action(fake_lecture.cut_list_path, 4, "keep")
    fake_lecture.open_review().undo()
    assert fake_lecture.clean() == fake_lecture.clean() == {1, 4, 6, 13}


def test_edited_cut_list_is_rewritten_only_for_new_decisions_and_keeps_extra_fields(fake_lecture):
    edit_cut_list(
        fake_lecture.cut_list_path,
        lambda cuts: find_cut_entry(cuts, 1).update(action="keep", why="a word"),
    )
    edited = fake_lecture.cut_list_path.read_text()
    fake_lecture.clean()
    assert fake_lecture.cut_list_path.read_text() == edited
    fake_lecture.open_review().decide(4, "keep")
    fake_lecture.clean()
    cuts = json.loads(fake_lecture.cut_list_path.read_text())["cuts"]
    assert find_cut_entry(cuts, 1)["why"] == "a word"
    assert [find_cut_entry(cuts, second)["origin"] for second in (1, 4, 6)] == [
        "list",
        "page",
        "model",
    ]


@pytest.mark.parametrize("edit_method", ["page", "list"])
def test_manual_cut_survives_accepting_filler_inside_it(fake_lecture, edit_method):
    if edit_method == "page":
        fake_lecture.open_review().add_cut(3, 12)
    else:
        edit_cut_list(fake_lecture.cut_list_path, lambda cuts: cuts.append({"start": 3, "end": 12}))
    page = fake_lecture.open_review()
    assert page.get_cut(8)["action"] == "cut"
    page.decide(4, "cut")
    page.decide(8, "mute")
    assert fake_lecture.clean() == {1, *range(3, 12), 13}


def test_deleting_entries_inside_manual_cut_leaves_no_gaps(fake_lecture):
    def redact(cuts):
        cuts[1:4] = [{"start": 3, "end": 12}]

    edit_cut_list(fake_lecture.cut_list_path, redact)
    assert fake_lecture.clean() == {1, *range(3, 12), 13}


def test_copied_entry_with_new_times_is_new_cut(fake_lecture):
    edit_cut_list(
        fake_lecture.cut_list_path,
        lambda cuts: cuts.insert(0, find_cut_entry(cuts, 4) | {"start": 10, "end": 11}),
    )
    assert fake_lecture.clean() == {1, 4, 6, 10, 13}


def test_adding_and_rejecting_adjacent_cut_preserves_original_cut(fake_lecture):
    page = fake_lecture.open_review()
    page.add_cut(4.5, 7)
    assert fake_lecture.clean() == {1, 4, 5, 6, 13}
    page.decide(4.5, "keep")
    assert fake_lecture.clean() == {1, 4, 6, 13}


def test_rejected_filler_is_kept_when_cut_is_extended_over_it(fake_lecture):
    page = fake_lecture.open_review()
    page.decide(6, "keep")
    page.decide(4, "cut", end=7.5)
    assert page.get_cut(6)["action"] == "keep"
    assert fake_lecture.clean() == {1, 4, 5, 7, 13}
    page.decide(6.6, "cut")  # the part of the cut after the rejected filler
    assert fake_lecture.clean() == {1, 4, 5, 7, 13}
    page.decide(6.6, "keep")
    assert fake_lecture.clean() == {1, 4, 5, 13}


def test_undo_applies_to_render_and_export(tmp_path, fake_lecture):
    page = fake_lecture.open_review()
    page.decide(8, "cut")
    page.add_cut(10, 11)
    fake_lecture.clean()
    copy = shutil.copy(fake_lecture.cut_list_path, tmp_path / "copy.json")
    page.undo()
    page.undo()
    for cut_list in (fake_lecture.cut_list_path, copy):
        assert find_removed_seconds(
            fpcore.render(fake_lecture.source, cut_list, tmp_path / "a.wav").output
        ) == {
            1,
            4,
            6,
            13,
        }
        fpcore.export(fake_lecture.source, cut_list, labels_path := tmp_path / "a.txt")
        cut_lines = [line for line in labels_path.read_text().splitlines() if "keep" not in line]
        assert [int(float(line.split()[0])) for line in cut_lines] == [1, 4, 6, 13]


def test_separate_cut_list_gains_no_cuts_and_keeps_its_edits(tmp_path, fake_lecture):
    copy = shutil.copy(fake_lecture.cut_list_path, tmp_path / "copy.json")
    (custom := tmp_path / "own.json").write_text('{"cuts": [{"start": 2, "end": 3}]}')
    edit_cut_list(copy, lambda cuts: find_cut_entry(cuts, 4).update(end=5.5))
    page = fake_lecture.open_review()
    page.add_cut(10, 11)
    for second, verdict in ((8, "cut"), (1, "keep"), (4, "keep")):
        page.decide(second, verdict)
    assert find_removed_seconds(
        fpcore.render(fake_lecture.source, custom, tmp_path / "a.wav").output
    ) == {2}
    assert find_removed_seconds(
        fpcore.render(fake_lecture.source, copy, tmp_path / "b.wav").output
    ) == {4, 5, 6, 13}


def test_second_file_is_rendered_with_current_decisions(tmp_path, fake_lecture):
    fake_lecture.open_review().decide(4, "keep")
    camera = shutil.copy(fake_lecture.source, tmp_path / "camera.wav")
    outcome = fpcore.render(camera, fake_lecture.cut_list_path, tmp_path / "a.wav", offset=1.0)
    assert find_removed_seconds(outcome.output) == {0, 5, 12}


def test_user_cut_list_at_default_path_is_applied(create_fake_lecture):
    fake_lecture = create_fake_lecture("PHY/a/own.wav")
    fake_lecture.cut_list_path.parent.mkdir(parents=True)
    fake_lecture.cut_list_path.write_text(text := '{"cuts": [{"start": 2, "end": 4.5}]}')
    assert fake_lecture.clean() == fake_lecture.clean() == {2, 3, 4}
    assert fake_lecture.cut_list_path.read_text() == text


def test_new_model_applies_to_reviewed_lecture_only_on_request(fake_lecture, store):
    fake_lecture.open_review().decide(4, "keep")
    set_cut_action(fake_lecture.cut_list_path, 8, "cut")
    for name in ("scripted", "other"):
        save_fake_model(name, store, {4: HIGH_SCORE, 10: HIGH_SCORE}, delay_seconds=0.05)
    assert fake_lecture.clean() == {1, 6, 8, 13}
    assert "delete its cut list" in fake_lecture.outcome.notes[-1]
    fake_lecture.cut_list_path.unlink()
    assert fake_lecture.clean() == fake_lecture.clean(model="other") == {8, 10}
