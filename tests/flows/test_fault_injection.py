"""Inject faults, and test that at most one rerun gives the results of a fault-free run."""

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil
import pyarrow.parquet as pq
import pytest

from tests.helpers.cli import run_cli, start_cli
from tests.helpers.media import create_take_variant, write_take
from tests.helpers.polling import wait_until
from tests.helpers.ports import find_free_port

SOURCE_PATHS = ("0.mp4", "1.mp4", "other/2.mp4")  # same audio; the first two form one lecture
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
CRASH_PRELOAD_SCRIPT = """
import os
from fpcore.stages import features

def dask_setup(worker):
    read = features.read_audio
    features.read_audio = lambda url, *rest: os._exit(1) if "poison" in url else read(url, *rest)
"""


def read_results(directory):
    """Return the bytes of each output, and the rows of each table without path columns."""
    results_by_key = {
        path.name: path.read_bytes() for path in list_visible_files(directory / "out")
    }
    for path in list_visible_files(directory / "store/tables"):
        table = pq.ParquetFile(path).read()
        paths = {"source", "cut_list", "output", "date", "views"} & set(table.column_names)
        rows = table.drop_columns(list(paths)).to_pylist()
        key = rows[0]["recording"] if path.parent.name == "lectures" else path.parts[-3:]
        results_by_key[key] = rows
    return results_by_key


def list_visible_files(directory):
    return [path for path in directory.rglob("[!.]*") if path.is_file()]


@pytest.fixture(scope="module")
def expected_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("undisturbed")
    for number, name in enumerate(SOURCE_PATHS):
        write_take(directory / f"in/{name}", number)
    assert run_cli("clean", "in", "--out", "out", "--store", "store", cwd=directory).returncode == 0
    return read_results(directory)


@pytest.fixture
def start_run(tmp_path, api):
    for number, name in enumerate(SOURCE_PATHS):
        write_take(tmp_path / f"in/{name}", number)

    def start(*extra_arguments, **options):
        arguments = ["run", "in", "--out", "out", "--workers", 1, *extra_arguments]
        return start_cli(*arguments, cwd=tmp_path, env={"PREFECT_API_URL": api}, **options)

    return start


def wait_for_exit_code(process):
    process.communicate()
    return process.returncode


def list_cache_files(directory, stage="mel"):
    return list_visible_files(directory / "store/cache" / stage)


def assert_no_partial_files(directory, expected_results):
    assert all(
        path.read_bytes() == expected_results[path.name]
        for path in list_visible_files(directory / "out")
    )
    for path in (directory / "store").rglob("*.parquet"):
        pq.read_metadata(path)


def test_run_recovers_from_killed_worker(tmp_path, start_run, expected_results):
    process = start_run("--workers", 2)
    wait_until(lambda: list_cache_files(tmp_path))
    children = psutil.Process(process.pid).children(recursive=True)
    next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
    assert wait_for_exit_code(process) == 0
    assert read_results(tmp_path) == expected_results


def test_killed_flow_leaves_no_process_and_corrupt_cache_is_recomputed(
    tmp_path, start_run, expected_results
):
    process = start_run()
    wait_until(lambda: list_cache_files(tmp_path, "gate"))
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_for_exit_code(process)
    wait_until(
        lambda: all(
            not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children
        ),
        30,
    )
    assert_no_partial_files(tmp_path, expected_results)
    list_cache_files(tmp_path)[0].unlink()
    for path in list_cache_files(tmp_path, "fillers") + list_cache_files(tmp_path, "gate"):
        path.write_bytes(path.read_bytes()[:-9])
    assert wait_for_exit_code(start_run()) == 0
    assert read_results(tmp_path) == expected_results


@pytest.mark.parametrize("command", ["clean", "run"])
def test_sigint_prints_one_line_and_rerun_resumes(
    tmp_path, start_run, api, expected_results, command
):
    arguments = [command, "in", "--out", "out", "--workers", 1]
    process_options = {"cwd": tmp_path, "env": {"PREFECT_API_URL": api}}
    process = start_cli(*arguments, start_new_session=True, **process_options)
    wait_until(lambda: list_cache_files(tmp_path))
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1] == "Stopped. Run the same command again to go on.\n"
    assert process.returncode == 130
    assert_no_partial_files(tmp_path, expected_results)
    if command == "run":
        query = {"flows": {"name": {"any_": ["clean-lectures"]}}, "sort": "START_TIME_DESC"}
        assert (
            httpx.post(f"{api}/flow_runs/filter", json=query).json()[0]["state_name"] == "Cancelled"
        )
    assert run_cli(*arguments, **process_options).returncode == 0
    assert read_results(tmp_path) == expected_results


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*") if path.is_file()}


def test_concurrent_runs_leave_one_complete_result_per_lecture(tmp_path, start_run):
    strengths = ("gentle", "thorough")
    for strength in strengths:
        paths = ["--out", f"{strength}/out", "--store", f"{strength}/store"]
        assert run_cli("clean", "in", "--strength", strength, *paths, cwd=tmp_path).returncode == 0
    processes = [start_run("--strength", strength) for strength in strengths]
    assert [wait_for_exit_code(process) for process in processes] == [0, 0]

    for directory in ("out", "out/other"):  # one for each lecture
        gentle, thorough = (read_outputs(tmp_path / name / directory) for name in strengths)
        # Every file differs between the strengths, so a mixture matches neither result.
        assert gentle.keys() == thorough.keys() != set()
        assert all(gentle[name] != thorough[name] for name in gentle)
        assert read_outputs(tmp_path / directory) in (gentle, thorough)
    gentle, thorough = (read_results(tmp_path / name) for name in strengths)
    results = read_results(tmp_path)
    assert results.keys() == gentle.keys() == thorough.keys()
    assert all(value in (gentle[key], thorough[key]) for key, value in results.items())


def test_full_disk_fails_without_partial_files(tmp_path, start_run, expected_results):
    limit = len(create_take_variant(0)) - 50_000
    full = start_run(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert "too large" in full.communicate()[1]
    assert full.returncode == 1
    assert not list(tmp_path.rglob(".unhem-*"))
    assert_no_partial_files(tmp_path, expected_results)
    assert wait_for_exit_code(start_run()) == 0
    assert read_results(tmp_path) == expected_results


def test_recording_that_crashes_worker_fails_alone(tmp_path, start_run, expected_results):
    for name in ("0-poison.mp4", "alone/1-poison.mp4"):  # the first is read to find its lecture
        write_take(tmp_path / "in" / name, 99)
    (tmp_path / "poison.py").write_text(CRASH_PRELOAD_SCRIPT)
    dask, port = Path(sys.executable).with_name("dask"), find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    process_options = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    cluster = [
        subprocess.Popen(
            [dask, "scheduler", "--port", str(port), *LOOPBACK_OPTIONS], **process_options
        ),
        subprocess.Popen(
            [
                dask,
                "worker",
                address,
                "--nthreads",
                "2",
                "--preload",
                "poison.py",
                *LOOPBACK_OPTIONS,
            ],
            **process_options,
        ),
    ]
    try:
        process = start_run("--scheduler", address)
        assert process.communicate()[1].splitlines() == [
            f"error: {number}-poison.mp4 kills the worker that reads it; convert it"
            for number in range(2)
        ]
    finally:
        for service in reversed(cluster):
            service.terminate()
            service.wait()
    assert process.returncode == 1
    assert expected_results.items() <= read_results(tmp_path).items()


def test_run_waits_out_s3_outage(tmp_path, api, bucket, expected_results):
    for number, name in enumerate(SOURCE_PATHS):
        bucket.files.pipe_file(f"campus/in/{name}", create_take_variant(number))
    arguments = [
        "run",
        "s3://campus/in",
        "--out",
        "s3://campus/out",
        "--store",
        "s3://campus/store",
    ]
    process = start_cli(*arguments, "--workers", 2, env={"PREFECT_API_URL": api})
    wait_until(lambda: bucket.files.find("campus/store/cache/ingest"))
    bucket.stop()
    time.sleep(12)
    bucket.start()
    assert (process.communicate()[1], process.returncode) == ("", 0)
    for name in ("out", "store"):
        bucket.files.get(f"campus/{name}/", f"{tmp_path}/{name}/", recursive=True)
    assert read_results(tmp_path) == expected_results
