"""Test the commands on a Windows Python. `tests/windows/wine` runs these tests on Linux."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

import fpcore
from fpcore.lectures.status import list_current_lectures
from fpcore.store.format import open_store

pytestmark = pytest.mark.skipif(sys.platform != "win32", reason="needs Windows")

EXAMPLE = Path(__file__).parents[2] / "examples/lecture.mp4"
CLI_COMMAND = [sys.executable, "-c", "from unhem.cli import main; main()"]
SOURCE_NAME = "2026-10-05 Δίκαιο [1].mp4"
SOURCE_DIRECTORY = r"recordings\LAW101\Νίκου"
SETTINGS = """
sources = ['recordings']
output = 'cleaned'
pattern = '{course}\\{lecturer}\\{date}'
[courses.LAW101]
hold = true
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UNHEM_STORE", str(tmp_path / "Αρχείο"))
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    os.makedirs(SOURCE_DIRECTORY)
    return Path(shutil.copy(EXAMPLE, Path(SOURCE_DIRECTORY, SOURCE_NAME)))


def run_cli(*arguments, exit_code=0):
    result = subprocess.run(
        [*CLI_COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8"
    )
    assert result.returncode == exit_code, result.stdout + result.stderr
    return result.stdout + result.stderr


def list_stored_lectures():
    return list(list_current_lectures(open_store()))


def test_clean_accepts_wildcards_and_case_insensitive_paths(source):
    captions = "1\n00:00:20,000 --> 00:00:21,000\nΚαλημέρα\n"
    source.with_suffix(".srt").write_text(captions, "utf-8")
    assert SOURCE_NAME in run_cli("clean", rf"{SOURCE_DIRECTORY}\*.mp4", "--out", r"out\week 1")
    mtimes = {path.name: path.stat().st_mtime_ns for path in Path("out/week 1").iterdir()}
    assert mtimes.keys() == {f"{source.stem}{suffix}" for suffix in (".mp4", ".srt", ".cuts.json")}

    run_cli("clean", str(source.absolute()).lower(), "--out", "OUT\\Week 1\\")
    assert mtimes == {path.name: path.stat().st_mtime_ns for path in Path("out/week 1").iterdir()}
    assert [lecture.status.state for lecture in list_stored_lectures()] == ["done"]
    assert "1 done" in run_cli("status")
    assert "is a source" in run_cli("clean", source, "--out", SOURCE_DIRECTORY.upper(), exit_code=1)


@pytest.mark.parametrize("options", [{"video": "exact"}, {"max_pause": 0.5}, {"mute": True}])
def test_source_is_closed_after_clean(source, options):
    fpcore.clean(source, "out", **options)
    source.rename("moved.mp4")
    assert sorted(os.listdir("out")) == [f"{source.stem}.cuts.json", SOURCE_NAME]


def test_locked_output_stays_intact_until_it_is_closed(source):
    fpcore.clean(source, "out")
    before = Path("out", SOURCE_NAME).read_bytes()
    with open(Path("out", SOURCE_NAME), "rb") as player:
        output = run_cli("clean", source, "--out", "out", "--mute", exit_code=1)
        assert "open in another program" in output
        assert player.read() == before
    run_cli("clean", source, "--out", "out", "--mute")
    assert Path("out", SOURCE_NAME).read_bytes() != before
    assert len(os.listdir("out")) == 2


def test_review_server_saves_and_renders_decision(source):
    fpcore.clean(source, "out")
    command = [*CLI_COMMAND, "review", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            check_review_api(
                httpx.Client(base_url=server.stdout.readline().split()[-1], timeout=120), source
            )
        finally:
            server.kill()
    cuts = json.loads(Path("out", f"{source.stem}.cuts.json").read_bytes())["cuts"]
    assert any(cut["filler_start"] == 1 for cut in cuts)


def check_review_api(client, source):
    assert "text/html" in client.get("/").headers["content-type"]
    assert "text/javascript" in client.get("/static/main.js").headers["content-type"]
    (summary,) = client.get("/api/lectures").json()["lectures"]
    lecture_url = f"/api/lectures/{summary['id']}"
    client.params = {"take": client.get(lecture_url).json()["take"]}
    assert client.get(f"{lecture_url}/media").content == source.read_bytes()
    assert client.get(f"{lecture_url}/sound", params={"piece": 0}).is_success
    before = client.get(f"{lecture_url}/download/recording").content

    cut = {"verdict": "cut", "start": 1, "end": 1.5, "filler_start": 1, "filler_end": 1.5}
    edits = client.post(f"{lecture_url}/decisions", json=cut).json()["edits"]
    client.post(f"{lecture_url}/render", json={"edits": edits}).raise_for_status()
    while client.get(lecture_url).json()["rendering"]:
        time.sleep(0.2)
    assert (
        client.get(f"{lecture_url}/download/recording").content
        == Path("out", SOURCE_NAME).read_bytes()
    )
    assert Path("out", SOURCE_NAME).read_bytes() != before
    for format_name in client.get(lecture_url).json()["formats"]:
        client.get(f"{lecture_url}/download/{format_name}").raise_for_status()


def test_run_applies_course_and_hold_of_directory():
    Path("unhem.toml").write_text(SETTINGS)
    run_cli("run", r"Recordings\law101", "--config", "unhem.toml", "--workers", "1")
    (lecture,) = list_stored_lectures()
    assert (lecture.course, lecture.lecturer, lecture.status.state) == ("LAW101", "Νίκου", "held")
