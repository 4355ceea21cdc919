"""Test notifications against an SMTP server and a webhook on loopback."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from fpcore.config.settings import OptionOverrides, Settings
from fpcore.core.errors import UsageError
from fpcore.notifications import messages
from fpcore.notifications.review_tokens import verify_token
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from tests.helpers.batch import run_batch
from tests.helpers.files import touch_file
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.notification_servers import (
    SMTP_PASSWORD,
    WEBHOOK_TOKEN,
    start_notification_servers,
)
from tests.helpers.review_client import ReviewClient

SECRET = "s" * 32
WEEKLY = BatchRequest(weekly=True)


@pytest.fixture
def inbox():
    with start_notification_servers() as servers:
        yield servers


@pytest.fixture
def settings(tmp_path, inbox, fake_model, monkeypatch):
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", SECRET)
    return Settings(
        sources=[str(tmp_path / "in")],
        output=str(tmp_path / "out"),
        pattern="{course}/{lecturer}/*",
        defaults={"model": "scripted", "together": False},
        courses={"LAW": {"hold": True}},
        schedule={"settle_seconds": 0},
        notify=[f"{inbox.mail_url}&cc=head@example.edu&bcc=log@example.edu", inbox.hook_url],
        review_url="https://review.example.edu",
        lecturers={"Dr A": {"address": "a@example.edu"}, "b": {"address": "b@example.edu"}},
    )


def run_and_notify(settings, context):
    """Run a weekly batch, send its notifications, and return the delivery warnings."""
    pending = [group.job for group in plan_batch(settings, WEEKLY, context.store).pending]
    outcomes = run_batch(settings, context, WEEKLY)
    failed = [(job, error) for job in pending if (error := outcomes[job.main.name].error)]
    held = [lecture.source for lecture in plan_batch(settings, WEEKLY, context.store).held]
    return [
        *messages.notify_failures(failed, "week 1", None, settings, context.store),
        *messages.notify_holds(held, settings, context.store),
    ]


def write_invalid_file(path, text="no"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return touch_file(path)


def test_operator_is_notified_of_each_failure_once(tmp_path, settings, context, inbox):
    write_noise_recording(tmp_path / "in/PHY/c/fine.wav")
    assert (run_and_notify(settings, context), inbox.mails, inbox.posts) == ([], [], [])
    first, second = (
        write_invalid_file(tmp_path / f"in/PHY/c/{name}.wav") for name in ("one", "two")
    )
    assert run_and_notify(settings, context) == run_and_notify(settings, context) == []
    for (notification,) in (inbox.mails, inbox.posts):
        assert notification.title == "unhem: 2 lectures failed (week 1)"
        assert f"{first}: one.wav is not a recording" in notification.body
        assert f"{second}: two.wav is not a recording" in notification.body

    write_invalid_file(second, "mended, but not well")
    run_and_notify(settings, context)
    assert "one.wav" not in inbox.posts[1].body
    assert "Still failing, as told before: 1." in inbox.posts[1].body


def test_failure_that_recurs_after_success_is_notified_again(tmp_path, settings, context, inbox):
    write_noise_recording(tmp_path / "in/PHY/c/1.wav")
    for _ in range(2):
        foreign_file = write_invalid_file(tmp_path / "out/PHY/c/1.wav", "someone else's file")
        run_and_notify(settings, context)
        foreign_file.unlink()
        run_and_notify(settings, context)
    assert [post.title for post in inbox.posts] == ["unhem: 1 lecture failed (week 1)"] * 2


def test_only_lecturer_is_notified_once_with_personal_link(tmp_path, settings, context, inbox):
    for take, path in enumerate(("LAW/dr a/1", "LAW/DRA/2", "LAW/b/3", "LAW/c/4", "PHY/b/5")):
        write_noise_recording(tmp_path / f"in/{path}.wav", take)
    assert run_and_notify(settings, context) == run_and_notify(settings, context) == []
    assert sorted(mail.to for mail in inbox.mails) == [["a@example.edu"], ["b@example.edu"]]
    assert inbox.posts == []
    for address, name, numbers in (("a@example.edu", "Dr A", "12"), ("b@example.edu", "b", "3")):
        (mail,) = inbox.list_mails_to(address)
        assert sorted(re.findall(r"(\d)\.wav", mail.body)) == list(numbers)
        link = urlsplit(re.search(r"https://review\S+", mail.body)[0])
        assert (
            verify_token(link.query.removeprefix("token="), SECRET, context.store).lecturer == name
        )


def test_lecturer_is_notified_again_when_new_approval_is_needed(tmp_path, settings, context, inbox):
    source = write_noise_recording(tmp_path / "in/LAW/b/1.wav")
    run_and_notify(settings, context)
    assert ReviewClient(source, context).render() is None
    run_and_notify(settings, context)
    assert len(inbox.mails) == 1
    mute_settings = settings.model_copy(
        update={"courses": {"LAW": OptionOverrides(hold=True, mute=True)}}
    )
    run_and_notify(mute_settings, context)
    assert len(inbox.mails) == 2
    write_noise_recording(source, take=1)
    run_and_notify(mute_settings, context)
    assert [mail.title for mail in inbox.mails] == ["1 lecture waits for your approval"] * 3


def test_failed_delivery_is_retried_and_leaks_no_secret(tmp_path, settings, context, inbox):
    write_noise_recording(tmp_path / "in/LAW/b/1.wav")
    write_invalid_file(tmp_path / "in/PHY/b/2.wav")
    inbox.is_down = True
    warnings = run_and_notify(settings, context)
    assert [
        warning.split(":")[0].removeprefix("no notice could be sent to ") for warning in warnings
    ] == [
        "URL 1 of notify",
        "URL 2 of notify",
        "the address of b",
    ]
    assert "503" in warnings[1]
    inbox.is_down = False
    assert run_and_notify(settings, context) == []
    assert (len(inbox.mails), len(inbox.posts)) == (2, 1)
    stored = [
        (path, path.read_bytes()) for path in Path(context.store.url).rglob("*") if path.is_file()
    ]
    exposed_text = f"{warnings} {settings!r} {settings.model_dump_json()} {stored}"
    assert not [
        secret
        for secret in (SMTP_PASSWORD, WEBHOOK_TOKEN, "b@example.edu")
        if secret in exposed_text
    ]


def test_check_recipients_rejects_invalid_url_and_missing_secret(settings, monkeypatch):
    messages.check_recipients(settings)
    with pytest.raises(UsageError, match=r"^URL 1 of notify is not a URL that Apprise can use$"):
        messages.check_recipients(Settings(notify=[f"slak://{WEBHOOK_TOKEN}"]))
    monkeypatch.delenv("UNHEM_REVIEW_SECRET")
    with pytest.raises(UsageError, match="set UNHEM_REVIEW_SECRET"):
        messages.check_recipients(settings)
