"""Test the flows through the command line, with a Prefect server and Dask worker processes."""

import json
import time

import httpx
import psutil
import pytest

from tests.helpers.cli import run_cli
from tests.helpers.media import write_labelled_speech
from tests.helpers.paths import CORPUS_DIRECTORY
from tests.helpers.polling import wait_until

STAGE_COUNT = 10


def get_latest_task_states(api, lecture):
    """Wait until the server has recorded the latest run of `lecture`; return its task states."""
    query = {"flow_runs": {"name": {"any_": [lecture]}}, "sort": "START_TIME_DESC"}
    run = httpx.post(f"{api}/flow_runs/filter", json=query).json()[0]
    for _ in range(120):
        query = {"flow_runs": {"id": {"any_": [run["id"]]}}}
        tasks = httpx.post(f"{api}/task_runs/filter", json=query).json()
        if len(tasks) == STAGE_COUNT and all(task["state_type"] == "COMPLETED" for task in tasks):
            break
        time.sleep(0.5)
    return {task["name"].rpartition("-")[0]: task["state_name"] for task in tasks}


def test_run_matches_clean_and_rerun_is_cached(tmp_path, lecture, api):
    def run(*options):
        arguments = ["run", lecture, "--out", tmp_path / "out", "--workers", 1, *options]
        result = run_cli(*arguments, env={"PREFECT_API_URL": api})
        assert (result.returncode, result.stderr) == (0, "")
        return get_latest_task_states(api, "week3.mp4")

    states = run()
    assert list(states.values()) == ["Completed"] * STAGE_COUNT
    run_cli("clean", lecture, "--out", tmp_path / "direct", "--store", tmp_path / "other")
    for name in ("week3.cuts.json", "week3.mp4"):
        assert (tmp_path / "out" / name).read_bytes() == (tmp_path / "direct" / name).read_bytes()
    assert list(run().values()) == ["Cached"] * STAGE_COUNT
    states = run("--model", "gmm")
    assert (states["scan-recording"], states["classify-audio"]) == ("Cached", "Completed")


def test_invalid_lecture_fails_flow_without_retries_and_others_finish(tmp_path, lecture, api):
    lecture.rename(lecture.with_name("{good}.mp4"))
    lecture.with_name("bad.mp4").write_text("no")
    arguments = ["run", lecture.parent, "--out", tmp_path / "out", "--workers", 1]
    result = run_cli(*arguments, env={"PREFECT_API_URL": api})
    assert result.returncode == 1
    assert result.stderr.startswith("error: bad.mp4 is not a recording")
    assert result.stderr.count("\n") == 1
    assert (tmp_path / "out/{good}.mp4").exists()
    query = {"flows": {"name": {"any_": ["clean-lectures"]}}, "sort": "START_TIME_DESC"}
    assert httpx.post(f"{api}/flow_runs/filter", json=query).json()[0]["state_name"] == "Failed"
    query = {"flow_runs": {"name": {"any_": ["bad.mp4"]}}}
    runs = wait_until(lambda: httpx.post(f"{api}/task_runs/filter", json=query).json())
    assert max(run["run_count"] for run in runs) == 1


def test_model_trained_on_one_lecture_detects_fillers_of_another(tmp_path, api):
    def train(*arguments):
        return run_cli("train", *arguments, "--workers", 1, env={"PREFECT_API_URL": api})

    write_labelled_speech(tmp_path / "few.wav", 5, seed=0)
    insufficient = train(tmp_path / "few.wav")
    assert insufficient.returncode == 1
    assert "5 fillers, and training needs 20" in insufficient.stderr

    write_labelled_speech(tmp_path / "first.wav", 40, seed=1)
    result = train(tmp_path / "first.wav", "--name", "me")
    assert result.returncode == 0, result.stderr
    rerun = train(tmp_path / "first.wav", "--name", "me")
    assert rerun.stdout == result.stdout
    spans = write_labelled_speech(tmp_path / "next.wav", 6, seed=2)
    run_cli("detect", tmp_path / "next.wav", "--out", tmp_path, "--model", "me")
    cuts = json.loads((tmp_path / "next.cuts.json").read_text())["cuts"]
    assert [cut["filler_start"] for cut in cuts if cut["label"] != "pause"] == pytest.approx(
        [start for start, _ in spans], abs=0.06
    )
    assert len(list((tmp_path / "store/decisions/labels").rglob("*.parquet"))) == 2


def test_run_manages_own_server_despite_user_tasks_and_flows_modules(tmp_path, lecture):
    (tmp_path / "tasks.py").write_text("raise SystemExit('theirs')")
    (tmp_path / "flows").mkdir()
    (tmp_path / "flows/__init__.py").write_text("raise SystemExit('theirs')")
    home = str(tmp_path / "prefect")
    result = run_cli("run", "in", "--out", "out", cwd=tmp_path, env={"PREFECT_HOME": home})
    assert (result.returncode, result.stderr) == (0, "")
    assert (tmp_path / "out/week3.mp4").exists()
    processes = psutil.process_iter(["environ", "cmdline"])
    started = [
        process
        for process in processes
        if (process.info["environ"] or {}).get("PREFECT_HOME") == home
    ]
    assert psutil.wait_procs(started, timeout=10)[1] == []


@pytest.mark.corpus
def test_run_and_clean_agree_on_corpus_lectures(tmp_path, api):
    videos = CORPUS_DIRECTORY / "video"
    run_cli("run", videos, "--out", tmp_path / "run", "--workers", 2, env={"PREFECT_API_URL": api})
    run_cli("clean", videos, "--out", tmp_path / "clean", "--workers", 1, "--store", tmp_path / "s")
    written = sorted((tmp_path / "run").iterdir())
    assert len(written) == 4
    assert all(
        path.read_bytes() == (tmp_path / "clean" / path.name).read_bytes() for path in written
    )
