"""Run each documentation page's code blocks in order, on the example files that it mentions."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import fpcore
from tests.helpers.media import write_labelled_speech, write_take
from tests.helpers.notification_servers import start_notification_servers
from tests.helpers.paths import EXAMPLE_PATH, PROJECT_ROOT

PAGES = sorted([*PROJECT_ROOT.glob("*.md"), *PROJECT_ROOT.glob("docs/*.md")])
CODE_BLOCK_PATTERN = re.compile(r"^```(sh|python|toml|json)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SERVER_COMMAND_PATTERN = re.compile(r"^unhem (serve|review)(?!.*--link).*\n\Z", re.MULTILINE)


def create_example_files(directory):
    for number, name in enumerate(("week3", "camera")):
        write_take(directory / f"lectures/{name}.mp4", number)
    shutil.copy(EXAMPLE_PATH.with_suffix(".txt"), directory / "lectures/week3.txt")
    write_take(directory / "recordings/PHY101/lecturer-a/2026-10-05.mp4", 2)
    write_take(directory / "recordings/LAW101/lecturer-b/2026-10-06.mp4", 3)
    write_take(directory / "zoom/PHY101/lecturer-a/GMT20261005-090000_Recording_1920x1080.mp4", 4)
    write_take(directory / "panopto/PHY101/lecturer-a/2026-10-05/Optics_default.mp4", 5)
    shutil.copytree(EXAMPLE_PATH.parent, directory / "examples")
    (directory / "labelled").mkdir()
    write_labelled_speech(directory / "labelled/a.wav", 24, seed=1)
    shutil.copytree(directory / "labelled", directory / "their-labels")


def stop_server(server):
    os.killpg(server.pid, signal.SIGINT)
    server.communicate()


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if CODE_BLOCK_PATTERN.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_documented_commands_succeed(page, tmp_path, warm_cache, api):
    create_example_files(tmp_path)
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "UNHEM_REVIEW_SECRET": "s" * 32,
    }
    if page.name != "operators.md":  # its commands start their own Prefect server
        environment["PREFECT_API_URL"] = api
    process_options = {"cwd": tmp_path, "env": environment, "text": True, "stdout": subprocess.PIPE}
    with ExitStack() as servers:
        inbox = servers.enter_context(start_notification_servers())
        for language, text in CODE_BLOCK_PATTERN.findall(page.read_text()):
            command = [sys.executable, "-c", text] if language == "python" else ["sh", "-ec", text]
            if language == "toml":
                (tmp_path / "unhem.toml").write_text(
                    re.sub(r'mailtos://[^"]*', inbox.mail_url, text)
                )
            elif language == "json":
                assert fpcore.CutList.model_validate_json(text).cuts
            elif SERVER_COMMAND_PATTERN.search(text):
                server = subprocess.Popen(command, start_new_session=True, **process_options)
                servers.callback(stop_server, server)
                assert any(line.startswith(("Serving", "Review at")) for line in server.stdout)
            else:
                result = subprocess.run(
                    command, timeout=300, stderr=subprocess.PIPE, **process_options
                )
                assert result.returncode == 0, text + result.stderr
                assert "fit the pattern" not in result.stderr
    if page.name == "operators.md":
        failure, hold_notification = inbox.mails
        assert (failure.to, hold_notification.to) == (
            ["media@example.edu"],
            ["lecturer-b@example.edu"],
        )
        assert "2026-10-12.mp4 is not a recording" in failure.body


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_and_anchors_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
