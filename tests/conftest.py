import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
import s3fs
from hypothesis import settings

import fpcore
from fpcore.detectors import DETECTOR_SPECS, DetectorSpec
from fpcore.execution.context import create_local_context
from fpcore.store.format import open_store
from tests.helpers.media import write_take
from tests.helpers.paths import CORPUS_DIRECTORY, EXAMPLE_PATH
from tests.helpers.polling import wait_until
from tests.helpers.ports import find_free_port
from tests.helpers.s3 import S3Server

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A background job ignores SIGINT. Servers would inherit that, and tests stop them with SIGINT.
signal.signal(signal.SIGINT, signal.default_int_handler)

for name in [
    name
    for name in os.environ
    if name.startswith(("PREFECT_", "AWS_", "UNHEM_STORE", "UNHEM_CONFIG"))
]:
    del os.environ[name]
os.environ.update(
    DO_NOT_TRACK="1",
    SVT_LOG="0",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
)


def pytest_runtest_setup(item):
    if item.get_closest_marker("corpus") and not CORPUS_DIRECTORY.is_dir():
        pytest.skip("the corpus isn't here; set UNHEM_CORPUS")


@pytest.fixture(autouse=True, scope="session")
def _prefect_home(tmp_path_factory):
    os.environ["PREFECT_HOME"] = str(tmp_path_factory.mktemp("prefect"))


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("UNHEM_STORE", str(tmp_path / "store"))
    return open_store()


@pytest.fixture
def context(store):
    with create_local_context(store) as context:
        yield context


@pytest.fixture(scope="session")
def api(_prefect_home):
    """Start a Prefect server, and yield its API URL."""
    url = f"http://127.0.0.1:{(port := find_free_port())}/api"
    command = [sys.executable, "-m", "tasks.runtime.server", str(port), "127.0.0.1"]
    environment = os.environ | {"PREFECT_API_URL": url, "PREFECT_SERVER_UI_ENABLED": "false"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment):
        wait_until(lambda: httpx.get(f"{url}/health"))
        yield url


@pytest.fixture
def bucket(monkeypatch):
    """Yield an S3 server with the bucket `campus`. A test may stop and restart it."""
    s3fs.S3FileSystem.clear_instance_cache()  # the cache holds an earlier endpoint
    server = S3Server()
    monkeypatch.setenv("AWS_ENDPOINT_URL", server.endpoint)
    yield server
    server.files.rm("campus", recursive=True)
    server.stop()


@pytest.fixture
def lecture(tmp_path):
    (tmp_path / "in").mkdir(exist_ok=True)
    return Path(shutil.copy(EXAMPLE_PATH, tmp_path / "in" / "week3.mp4"))


@pytest.fixture(scope="session")
def _warm_store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("analysed")
    for source in (EXAMPLE_PATH, *(write_take(directory / f"{n}/a.mp4", n) for n in range(3))):
        fpcore.detect(source, store=directory / "store")
    return directory / "store"


@pytest.fixture
def warm_cache(_warm_store, store):
    """Fill the store's filler and gate caches for the example and its first three variants.

    This removes most of the run time of tests that don't test detection.
    """
    for stage in ("fillers", "gate"):
        shutil.copytree(_warm_store / "cache" / stage, Path(store.url, "cache", stage))


@pytest.fixture
def fake_model(monkeypatch, store):
    """Register the fake detector, and save it as the model `scripted`."""
    from tests.helpers.fake_detector import save_fake_model

    monkeypatch.setitem(
        DETECTOR_SPECS, "scripted", DetectorSpec("tests.helpers.fake_detector", "mel")
    )
    save_fake_model("scripted", store)
