import pytest

import fpcore
from fpcore.store.lectures import list_lectures
from tests.helpers.cli import run_cli
from tests.helpers.media import create_take_variant, write_take

pytestmark = pytest.mark.usefixtures("warm_cache")


@pytest.fixture
def edited_spans(tmp_path, lecture):
    """Edit the cut list of `lecture` to keep its first cut, and return the remaining spans."""
    fpcore.clean(lecture, tmp_path / "out", lecturer="A")
    cut_list = tmp_path / "out/week3.cuts.json"
    cut_list.write_text(cut_list.read_text().replace('"cut"', '"keep"', 1))
    return fpcore.clean(lecture, tmp_path / "out").cuts.get_spans("cut")


def test_edits_survive_second_recording_with_same_stem(tmp_path, lecture, edited_spans):
    write_take(lecture.with_suffix(".mov"), 1)
    assert run_cli("clean", lecture.parent, "-o", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/week3.mp4.cuts.json").exists()
    assert fpcore.clean(lecture, tmp_path / "out").cuts.get_spans("cut") == edited_spans


def test_edits_and_lecturer_follow_renamed_recording(tmp_path, lecture, edited_spans, store):
    renamed = lecture.rename(lecture.with_name("optics.mp4"))
    assert fpcore.clean(renamed, tmp_path / "out").cuts.get_spans("cut") == edited_spans
    assert [(stored.source, stored.lecturer) for stored in list_lectures(store)] == [
        (str(renamed), "A")
    ]
    (tmp_path / "out/optics.cuts.json").unlink()
    assert fpcore.clean(renamed, tmp_path / "out").cuts.get_spans("cut") == edited_spans


def test_edits_survive_source_replacement_with_same_audio(tmp_path, lecture, edited_spans):
    lecture.write_bytes(create_take_variant(1))
    assert fpcore.clean(lecture, tmp_path / "out").cuts.get_spans("cut") == edited_spans
    assert '"keep"' in (tmp_path / "out/week3.cuts.json.bak").read_text()


def test_clean_does_not_overwrite_output_rendered_with_other_cuts(tmp_path, lecture):
    fpcore.render(lecture, [(1, 1.5)], output := tmp_path / "out/week3.mp4")
    before = output.read_bytes()
    with pytest.raises(fpcore.UnhemError, match="rendered with other cuts"):
        fpcore.clean(lecture, output.parent)
    assert output.read_bytes() == before
    assert run_cli("detect", lecture, "--out", output.parent).returncode == 0
    fpcore.render(lecture, output.with_suffix(".cuts.json"), output, overwrite=True)
    assert fpcore.clean(lecture, output.parent).seconds_saved > 1


def test_file_path_is_rejected_as_output_directory(tmp_path, lecture):
    for output in (tmp_path / "out.mp4", lecture):
        assert run_cli("clean", lecture, "--out", output).returncode == 2


def test_deleted_invalid_file_no_longer_counts_as_failed(tmp_path):
    (invalid := tmp_path / "bad.mp4").write_text("no recording")
    run_cli("clean", invalid, "--out", tmp_path / "out")
    assert run_cli("status").returncode == 1
    invalid.unlink()
    assert run_cli("status").returncode == 0


def test_every_command_uses_store_from_settings(tmp_path, lecture, monkeypatch):
    monkeypatch.delenv("UNHEM_STORE")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("UNHEM_CONFIG", str(config := tmp_path / "unhem.toml"))
    config.write_text("store = 'campus'")
    lecture.with_suffix(".txt").write_text("1\t1.5\tum\n")
    cuts_option = ["--cuts", "out/week3.cuts.json"]
    for command in (
        ["detect", "-o", "out"],
        ["clean", "-o", "out"],
        ["render", *cuts_option, "-o", "a.mp4"],
        ["export", *cuts_option, "-o", "a.csv"],
        ["evaluate"],
        ["features", "--no-gate"],
    ):
        assert run_cli(*command, lecture, cwd=tmp_path).returncode == 0
    assert fpcore.clean(lecture, tmp_path / "out").cached
    assert not (tmp_path / "home").exists()
