import shutil
import socket
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

import fpcore
from fpcore.core.hashing import hash_values
from fpcore.store.decision_log import load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import load_lecture
from tests.helpers.cli import start_cli
from tests.helpers.fake_detector import HIGH_SCORE, LOW_SCORE, MARGINAL_SCORE, save_fake_model
from tests.helpers.noise_recordings import write_noise_recording
from unhem.review.access import AuthConfig
from unhem.review.server import create_app

CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FILLERS = {1: MARGINAL_SCORE, 4: HIGH_SCORE, 6: MARGINAL_SCORE, 8: LOW_SCORE, 13: HIGH_SCORE}
SECRET = "s" * 32

expect.set_options(timeout=60_000)


@pytest.fixture
def start_review_process(store):
    """Yield a function that starts `unhem review` and returns its URL and process."""
    processes = []

    def start(*options, **process_options):
        processes.append(start_cli("review", *(options or ("--port", 0)), **process_options))
        return processes[-1].stdout.readline().split()[-1], processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def start_site(context, monkeypatch):
    """Yield a function that starts the server on a thread, where the fake detector is known."""
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", SECRET)
    with ExitStack() as stack:

        def start(links=False):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            app = create_app(context, AuthConfig.from_options("127.0.0.1", url if links else None))
            server = uvicorn.Server(
                uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
            )
            (thread := Thread(target=server.run, args=[[listener]])).start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            return url

        yield start


@dataclass
class LectureFixture:
    """A lecture with two marginal cuts, two high-score cuts and one low-score filler."""

    source: Path
    output: Path
    store: Store

    def clean(self, **options):
        options = {"model": "scripted", "lecturer": "a"} | options
        return fpcore.clean(self.source, self.output.parent, **options)

    @property
    def path(self):
        return f"/lectures/{hash_values(str(self.source))}"

    @property
    def decisions(self):
        lecture = load_lecture(hash_values(str(self.source)), self.store)
        return load_log(lecture.main.take, lecture.id, self.store).active_decisions

    @property
    def verdicts(self):
        return [(int(decision.filler_start), decision.verdict) for decision in self.decisions]


@pytest.fixture
def fake_lecture(tmp_path, store, fake_model):
    save_fake_model("scripted", store, FILLERS, gentle_score=0.97)
    fake_lecture = LectureFixture(
        write_noise_recording(tmp_path / "in/PHY/a/1.wav"), tmp_path / "out/PHY/a/1.wav", store
    )
    fake_lecture.clean()
    return fake_lecture


@pytest.fixture(scope="module")
def chromium():
    if not (executable := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium isn't on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(chromium, start_site):  # the server must outlive the page
    with chromium.new_context(viewport={"width": 1280, "height": 720}) as context:
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context.new_page()
        assert errors == []
