"""Test the deployed flows in process, with a Prefect server, a cluster and notification servers."""

import datetime
import html
import re

import httpx
import pytest

import flows  # noqa: F401  (turns telemetry off before Prefect is imported)
from fpcore.config.settings import ClusterSettings
from fpcore.core.errors import UsageError
from fpcore.store.layout import Store
from tests.helpers.cli import run_cli
from tests.helpers.media import write_labelled_speech
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.notification_servers import (
    SMTP_PASSWORD,
    WEBHOOK_TOKEN,
    start_notification_servers,
)
from tests.helpers.polling import wait_until
from tests.helpers.review_client import ReviewClient

SETTINGS_TEMPLATE = """
sources = ["in"]
labelled = ["labelled"]
output = "out"
pattern = "{{course}}/{{lecturer}}/{{date}}"
notify = ["{inbox.mail_url}", "{inbox.hook_url}"]
review_url = "https://review.example.edu"
lecturers.b.address = "b@example.edu"
defaults = {{model = "gmm", together = false}}
courses.LAW = {{hold = true, exports = ["csv"]}}
cluster = {{scheduler = "{scheduler}", in_flight = 1}}
schedule = {{settle_seconds = 0, timezone = "Asia/Tokyo"}}
"""
LECTURE_DATE = datetime.date(2026, 11, 2)


@pytest.fixture(scope="module")
def scheduler(api):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from tasks.runtime.services import start_services

    with (
        temporary_settings({PREFECT_API_URL: api}),
        start_services(Store(""), ClusterSettings(workers=1)) as backend,
    ):
        yield backend.scheduler


@pytest.fixture
def inbox():
    with start_notification_servers() as servers:
        yield servers


@pytest.fixture
def entrypoints(tmp_path, scheduler, inbox, monkeypatch):
    from flows import campus

    (tmp_path / "in").mkdir()
    (tmp_path / "unhem.toml").write_text(SETTINGS_TEMPLATE.format(inbox=inbox, scheduler=scheduler))
    monkeypatch.setenv("UNHEM_CONFIG", str(tmp_path / "unhem.toml"))
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", "s" * 32)
    return campus


class RecordedRun:
    """Run `flow`, and expose the report, log and events that the server recorded."""

    def __init__(self, api, flow, **parameters):
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        self.api, self.state = api, flow(**parameters, return_state=True)
        APILogWorker.drain_all()
        EventsWorker.drain_all()
        self.id = str(self.state.state_details.flow_run_id)
        self.name = httpx.get(f"{api}/flow_runs/{self.id}").json()["name"]

    def query_api(self, kind, **query):
        return httpx.post(f"{self.api}/{kind}/filter", json=query).json()

    @property
    def report(self):
        artifacts = self.query_api("artifacts", artifacts={"flow_run_id": {"any_": [self.id]}})
        (text,) = (artifact["data"] for artifact in artifacts if artifact["type"] == "markdown")
        return html.unescape(text).replace("\N{ZERO WIDTH SPACE}", "")

    @property
    def log(self):
        lines = self.query_api("logs", logs={"flow_run_id": {"any_": [self.id]}})
        return "\n".join(line["message"] for line in lines)

    def list_events(self):
        """Wait for the run's final state event, and return its `unhem.*` events."""
        run_filter = {"resource": {"id": [f"prefect.flow-run.{self.id}"]}}
        final_state_filter = run_filter | {
            "event": {"name": [f"prefect.flow-run.{self.state.name}"]}
        }
        wait_until(lambda: self.query_api("events", filter=final_state_filter)["events"])
        unhem_filter = {"event": {"prefix": ["unhem."]}, "related": run_filter["resource"]}
        events = self.query_api("events", filter=unhem_filter)["events"]
        return sorted(
            (event["event"], event["payload"]["source"], event["payload"]["outputs"])
            for event in events
        )


def test_weekly_runs_report_failure_hold_and_later_approval(
    tmp_path, api, entrypoints, inbox, context
):
    held, done = (
        write_noise_recording(tmp_path / f"in/{course}/b/{LECTURE_DATE}.wav", take)
        for take, course in enumerate(("LAW", "PHY"))
    )
    (invalid := done.with_name("2026-11-03.wav")).write_text("no")
    first = RecordedRun(api, entrypoints.weekly)
    assert first.state.is_failed()
    assert "1 of 3 failed" in first.log
    assert "Traceback" not in first.log
    assert first.name == f"week of {first.state.timestamp + datetime.timedelta(hours=9):%Y-%m-%d}"
    assert "| 1 | 0 | 1 | 0 | 1 |" in first.report
    graph = httpx.get(f"{api}/flow_runs/{first.id}/graph-v2").json()
    assert [node["parents"] for _, node in graph["nodes"]] == [[]] * 5  # 2 tasks, 3 lectures
    assert f"{invalid}: 2026-11-03.wav is not a recording" in inbox.posts[0].body
    assert f"/runs/flow-run/{first.id}" in inbox.posts[0].body

    invalid.unlink()
    second = RecordedRun(api, entrypoints.weekly)
    assert "| 0 | 1 | 1 | 0 | 0 |" in second.report
    assert f"#### Held\n\n- **LAW/b/{LECTURE_DATE}.wav**" in second.report
    assert ReviewClient(held, context).render() is None
    third, rerun = (
        RecordedRun(api, entrypoints.weekly),
        RecordedRun(api, entrypoints.lecture, path="LAW"),
    )
    assert first.list_events() == [
        ("unhem.lecture.done", str(done), [str(tmp_path / f"out/PHY/b/{LECTURE_DATE}.wav")]),
        ("unhem.lecture.failed", str(invalid), []),
        ("unhem.lecture.held", str(held), []),
    ]
    assert third.list_events() == [
        (
            "unhem.lecture.done",
            str(held),
            [f"{tmp_path}/out/LAW/b/{LECTURE_DATE}.{suffix}" for suffix in ("wav", "csv")],
        )
    ]
    assert rerun.list_events() == second.list_events() == []
    assert [mail.to for mail in inbox.mails] == [["media@example.edu"], ["b@example.edu"]]
    assert len(inbox.posts) == 1

    write_noise_recording(held, 2)
    for _ in range(2):
        report = RecordedRun(api, entrypoints.weekly).report
        assert "| 0 | 1 | 1 | 0 | 0 |" in report
        assert "an older version is published" in report


def test_failed_notification_does_not_fail_run_or_leak_secrets(tmp_path, api, entrypoints, inbox):
    write_noise_recording(tmp_path / f"in/LAW/b/{LECTURE_DATE}.wav")
    inbox.is_down = True
    result = run_cli("run", "--since", LECTURE_DATE, env={"PREFECT_API_URL": api})
    assert result.returncode == 0
    assert result.stderr.startswith("warning: no notice could be sent to the address of b: ")
    query = {"flow_runs": {"name": {"any_": [f"backfill, since {LECTURE_DATE}"]}}}
    (run,) = httpx.post(f"{api}/flow_runs/filter", json=query).json()
    assert run["state_name"] == "Completed"
    responses = [
        httpx.post(f"{api}/{kind}/filter", json=query).text for kind in ("artifacts", "flow_runs")
    ]
    responses.append(
        httpx.post(f"{api}/logs/filter", json={"logs": {"flow_run_id": {"any_": [run["id"]]}}}).text
    )
    assert sum("no notice could be sent" in text for text in responses) == 2
    assert not re.search(f"{SMTP_PASSWORD}|{WEBHOOK_TOKEN}|b@example", "".join(responses))

    inbox.is_down = False
    rerun = run_cli("run", "--since", LECTURE_DATE, env={"PREFECT_API_URL": api})
    assert re.search(rf"held +\S+{LECTURE_DATE}.wav +held; approve it", rerun.stdout)
    assert [mail.to for mail in inbox.mails] == [["b@example.edu"]]


def test_dry_run_lists_lectures_and_changes_nothing(tmp_path, api, entrypoints):
    source = write_noise_recording(tmp_path / f"in/PHY/b/{LECTURE_DATE}.wav")
    write_noise_recording(tmp_path / "in/PHY/b/2025-01-01.wav", 1)
    run = RecordedRun(
        api,
        entrypoints.backfill,
        prefix="PHY",
        since=LECTURE_DATE,
        until=LECTURE_DATE,
        dry_run=True,
    )
    assert run.name == f"dry run PHY, {LECTURE_DATE} to {LECTURE_DATE}"
    assert re.findall(r"\S+\.wav", run.report) == [f"**PHY/b/{LECTURE_DATE}.wav"]
    output = run_cli("run", "--since", LECTURE_DATE, "--dry-run").stdout
    assert re.findall(r"due +(\S+)", output) == [str(source)]
    assert not (tmp_path / "out").exists()


def test_backfill_rejects_reversed_dates(api, entrypoints):
    run = RecordedRun(
        api, entrypoints.backfill, since=LECTURE_DATE, until=LECTURE_DATE - datetime.timedelta(1)
    )
    assert run.state.is_failed()
    assert "must not be after" in run.state.message


def test_unmatched_settings_are_reported_even_without_pending_jobs(tmp_path, api, entrypoints):
    warning = '[courses."LAW"] matches no recording'
    for run in (
        RecordedRun(api, entrypoints.weekly),
        RecordedRun(api, entrypoints.backfill, dry_run=True),
    ):
        assert warning in run.report
        assert warning in run.log
    unmatched = write_noise_recording(tmp_path / "in/stray.wav")
    output = run_cli("run", "--until", "2000-01-01").stderr
    assert f"warning: {warning}" in output
    assert f"warning: {unmatched} doesn't fit the pattern" in output


def test_log_states_when_uploads_settle(tmp_path, api, entrypoints, monkeypatch):
    monkeypatch.setenv("UNHEM_SCHEDULE__SETTLE_SECONDS", "600")
    last_stat = [
        write_noise_recording(tmp_path / f"in/PHY/b/{take}.wav", take) for take in range(2)
    ][-1].stat()
    tokyo = datetime.timezone(datetime.timedelta(hours=9))
    settled = datetime.datetime.fromtimestamp(
        max(last_stat.st_ctime, last_stat.st_mtime) + 600, tokyo
    )
    expected = f"2 files are still settling after an upload, until {settled:%Y-%m-%d %H:%M:%S} JST"
    assert expected in RecordedRun(api, entrypoints.weekly).log


def test_invalid_settings_are_notified_to_operator(tmp_path, api, entrypoints, inbox):
    with (tmp_path / "unhem.toml").open("a") as settings:
        settings.write("ouput = 'x'")
    assert RecordedRun(api, entrypoints.weekly).state.is_failed()
    assert inbox.posts[0].title.startswith("unhem: a run stopped (weekly: week of 20")
    assert inbox.posts[0].body.startswith("unhem.toml: ouput: there is no such setting")


def test_crash_notification_names_week_of_run(api, entrypoints, inbox):
    from prefect.client.schemas import FlowRun
    from prefect.states import Crashed

    run = RecordedRun(api, entrypoints.weekly)
    scheduled_run = FlowRun(id=run.id, flow_id=run.id, name="violet-bobcat")
    (hook,) = entrypoints.weekly.on_crashed_hooks
    hook(entrypoints.weekly, scheduled_run, Crashed(message="Killed."))
    assert [post.title for post in inbox.posts] == [f"unhem: a run stopped (weekly: {run.name})"]


def test_unexpected_error_keeps_traceback(api, entrypoints, monkeypatch):
    monkeypatch.setattr(entrypoints, "run_batch", lambda *_: 1 / 0)
    assert "Traceback" in RecordedRun(api, entrypoints.weekly).log


def test_training_deployments_train_model_from_labelled_directory(
    tmp_path, api, entrypoints, store
):
    (tmp_path / "labelled/term").mkdir(parents=True)
    write_labelled_speech(tmp_path / "labelled/term/a.wav", 22, seed=1)
    assert entrypoints.ingest("term") == 1
    assert entrypoints.assemble_train_set("term") == 22
    run = RecordedRun(api, entrypoints.train, name="ours", path="term")
    assert "**Detector:** neural" in run.report
    assert "**Labels, uh:** 22" in run.report
    assert (tmp_path / "store/models/ours/card.json").exists()


@pytest.mark.parametrize("path", ["../elsewhere", "{}/elsewhere", "{}/labelled-too", "term/../.."])
def test_flow_parameters_cannot_reach_outside_configured_directories(tmp_path, entrypoints, path):
    for directory in ("elsewhere", "labelled-too", "labelled/term"):
        write_noise_recording(tmp_path / directory / "a.wav")
    path = path.format(tmp_path)
    for flow in (
        entrypoints.ingest,
        entrypoints.assemble_train_set,
        entrypoints.lecture,
        entrypoints.backfill,
    ):
        with pytest.raises(UsageError, match=r"can't hold|none of the directories"):
            flow.fn(path)
    with pytest.raises(UsageError, match=r"can't hold|none of the directories"):
        entrypoints.train.fn("ours", path)
    with pytest.raises(UsageError, match="can't be named"):
        entrypoints.train.fn(path)


def test_existing_watchdog_is_updated_and_keeps_its_actions(api, entrypoints):
    from deployments.definitions import add_watchdog

    def list_automations():
        return httpx.post(f"{api}/automations/filter", json={}).json()

    add_watchdog()
    (older,) = list_automations()
    older["trigger"]["match_related"]["prefect.resource.name"] = ["weekly"]
    older["actions"].append({"type": "do-nothing"})
    url = f"{api}/automations/{older['id']}"
    httpx.put(url, json={key: older[key] for key in ("name", "trigger", "actions")})
    add_watchdog()
    (newer,) = list_automations()
    httpx.delete(url)
    assert "clean-lectures" in newer["trigger"]["match_related"]["prefect.resource.name"]
    assert [action["type"] for action in newer["actions"]] == [
        "change-flow-run-state",
        "do-nothing",
    ]
