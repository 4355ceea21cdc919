"""One `unhem serve` on a bucket, with its schedule, its UI and its watchdog."""

import datetime
import re
import shutil
import signal
import time
from contextlib import contextmanager

import httpx
import psutil
from distributed import LocalCluster
from playwright.sync_api import sync_playwright

from fpcore.core.options import DetectorType
from tests.helpers.cli import run_cli, start_cli
from tests.helpers.media import create_take_variant
from tests.helpers.notification_servers import WEBHOOK_TOKEN, start_notification_servers
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.polling import wait_until
from tests.helpers.ports import find_free_port

SETTINGS = """
sources = ["s3://campus/in"]
output = "s3://campus/in/cleaned"
store = "s3://campus/store"
pattern = "{course}/{lecturer}/{date}"
schedule = {cron = "* * * * * */20", timezone = "Europe/Athens"}
cluster = {workers = 1}
courses.LAW = {hold = true}
"""
SECRET = "not-for-the-logs"
LONG_NAME = (
    "PHY/a/2026_11_02_GMT20261102_090000_Recording_1920x1080_shared_screen_with_speaker_view"
)
CHROMIUM_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
# How far the report's text and images reach into the side panel, which begins with "Flow Run".
OVERLAP_SCRIPT = """() => {
    const report = [...document.querySelectorAll('.prose')].pop(), range = new Range();
    const panel = [...document.querySelectorAll('*')].findLast(e => e.textContent == 'Flow Run');
    const rights = [...report.querySelectorAll('p, li, td, img, h4')].map(part => {
        part.matches('img') ? range.selectNode(part) : range.selectNodeContents(part);
        return range.getBoundingClientRect().right;
    });
    return Math.max(...rights) - panel.getBoundingClientRect().left;
}"""


def test_schedule_cleans_the_recordings_in_a_bucket(tmp_path, bucket):
    """Run all checks against one server, since it takes most of the test's time to start."""
    write_inputs(tmp_path, bucket)
    port = find_free_port()
    site = f"http://127.0.0.1:{port}"
    environment = {
        "UNHEM_SERVER__PORT": str(port),
        "UNHEM_STORE": "s3://campus/store",
        "TMPDIR": str(tmp_path),
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }

    def query_api(kind, **query):
        return httpx.post(f"{site}/api/{kind}/filter", json=query)

    with (
        start_notification_servers() as inbox,
        start_server(tmp_path, environment, inbox) as process,
    ):
        (watchdog,) = wait_until(
            lambda: process.poll() is not None or query_api("automations").json()
        )
        with start_blocked_run(tmp_path, f"{site}/api"):
            run = wait_for_failed_weekly_run(process, query_api)
            artifacts = query_api("artifacts").json()
            kinds = ("flow_runs", "deployments", "logs", "artifacts")
            api_text = "".join(query_api(kind).text for kind in kinds)
            assert_deployments_are_registered(query_api)
            children = psutil.Process(process.pid).children(recursive=True)
            assert_only_loopback_is_bound([psutil.Process(process.pid), *children])
            assert_reports_fit_the_ui(site, artifacts)
            assert_watchdog_receives_heartbeats(watchdog, query_api)
    wait_for_exit(children)
    assert_logs_have_no_secrets_or_dask_noise(api_text, (tmp_path / "log").read_text())
    assert_failure_is_notified_once(inbox, run)
    assert_report_is_escaped(artifacts)
    assert_outputs_and_status(bucket, environment)


def write_inputs(directory, bucket):
    (directory / "unhem.toml").write_text(SETTINGS)
    (directory / "flows.py").write_text("raise SystemExit('the wrong flows module')")
    (directory / "runner_storage").touch()  # unwritable, like another user's directory in /tmp
    recordings = {
        f"{LONG_NAME}.mp4": create_take_variant(1),
        "LAW/b/2026-11-02.mp4": create_take_variant(2),
        "PHY/a/![x](y)|<b>.mp4": b"no",
    }
    for name, data in recordings.items():
        bucket.files.pipe_file(f"campus/in/{name}", data)


@contextmanager
def start_server(directory, environment, inbox):
    environment = environment | {"UNHEM_NOTIFY": f'["{inbox.hook_url}"]'}
    with (directory / "log").open("w") as log:
        process = start_cli("serve", cwd=directory, env=environment, stdout=log, stderr=log)
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
            process.wait()


def wait_for_failed_weekly_run(process, query_api):
    query = {
        "flows": {"name": {"any_": ["weekly"]}},
        "flow_runs": {"state": {"type": {"any_": ["FAILED", "COMPLETED", "CRASHED"]}}},
        "sort": "START_TIME_ASC",
    }
    run = wait_until(lambda: process.poll() is not None or query_api("flow_runs", **query).json())[
        0
    ]
    assert run["state_name"] == "Failed"
    assert "1 of 3 failed" in run["state"]["message"]
    return run


def wait_for_exit(processes):
    wait_until(
        lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in processes), 60
    )


def assert_deployments_are_registered(query_api):
    deployments = {
        each["entrypoint"].rpartition(".")[2]: each for each in query_api("deployments").json()
    }
    assert len(deployments) == 7
    detectors = deployments["train"]["parameter_openapi_schema"]["definitions"]["DetectorType"]
    assert detectors["enum"] == list(DetectorType)


def assert_only_loopback_is_bound(processes):
    addresses = {c.laddr.ip for p in processes for c in list_connections(p) if c.status == "LISTEN"}
    assert addresses == {"127.0.0.1"}


def assert_reports_fit_the_ui(site, artifacts):
    ids = [a["id"] for a in artifacts if a["type"] == "markdown" and "GMT2026" in a["data"]]
    assert [pixels < 0 for pixels in measure_overlaps(site, ids)] == [True, True]


def assert_watchdog_receives_heartbeats(watchdog, query_api):
    for flow in ("clean-lectures", "detect-lecture"):
        assert flow in watchdog["trigger"]["match_related"]["prefect.resource.name"]
        assert measure_heartbeat_interval(query_api, flow) < watchdog["trigger"]["within"] / 2


def assert_logs_have_no_secrets_or_dask_noise(api_text, log_text):
    assert not [secret for secret in (SECRET, WEBHOOK_TOKEN) if secret in api_text + log_text]
    assert not re.search(r"INFO +\| distributed", log_text)


def assert_failure_is_notified_once(inbox, run):
    failures = [post for post in inbox.posts if "stopped" not in post.title]  # from the SIGTERM
    assert [post.title for post in failures] == [f"unhem: 1 lecture failed ({run['name']})"]


def assert_report_is_escaped(artifacts):
    report = next(
        a["data"]
        for a in artifacts
        if a["key"] == "weekly" and "| 1 | 0 | 1 | 0 | 1 |" in a["data"]
    )
    assert "![x]" not in report
    assert "<b>" not in report
    assert sum("data:image/svg+xml" in str(a["data"]) for a in artifacts) == 2


def assert_outputs_and_status(bucket, environment):
    outputs = [
        path.removeprefix("campus/in/cleaned/") for path in bucket.files.find("campus/in/cleaned")
    ]
    assert outputs == ["LAW/b/2026-11-02.cuts.json", f"{LONG_NAME}.cuts.json", f"{LONG_NAME}.mp4"]
    status = run_cli("status", env=environment)
    assert status.returncode == 1
    assert "3 lectures: 1 done, 1 held, 1 failed." in status.stdout


def list_connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def measure_overlaps(site, artifacts):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS
        )
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.route(lambda url: not url.startswith(site), lambda route: route.abort())
        for artifact in artifacts:
            page.goto(f"{site}/artifacts/artifact/{artifact}")
            page.wait_for_selector(".prose li")
            page.get_by_text("Flow Run", exact=True).first.wait_for()
            yield page.evaluate(OVERLAP_SCRIPT)


@contextmanager
def start_blocked_run(directory, api):
    """Start an `unhem run` on a cluster without workers, so that it blocks without using a core."""
    addresses = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, scheduler_kwargs={"dashboard": False}, **addresses) as cluster:
        arguments = [
            "run",
            EXAMPLE_PATH,
            "--out",
            directory / "out",
            "--scheduler",
            cluster.scheduler_address,
        ]
        with start_cli(*arguments, env={"PREFECT_API_URL": api}) as process:
            try:
                yield
            finally:
                process.send_signal(signal.SIGINT)


def measure_heartbeat_interval(query_api, flow):
    """Return the seconds between two heartbeats of the blocked run's `flow`."""
    query = {
        "flows": {"name": {"any_": [flow]}},
        "flow_runs": {"name": {"like_": EXAMPLE_PATH.name}},
    }
    (run,) = wait_until(lambda: query_api("flow_runs", **query).json())
    event_filter = {
        "event": {"name": ["prefect.flow-run.heartbeat"]},
        "resource": {"id": [f"prefect.flow-run.{run['id']}"]},
    }

    def get_heartbeat_times():
        time.sleep(0.5)
        events = query_api("events", filter=event_filter).json()["events"]
        return len(events) > 1 and [datetime.datetime.fromisoformat(e["occurred"]) for e in events]

    later, earlier, *_ = wait_until(get_heartbeat_times, 120)
    return abs(later - earlier).total_seconds()
