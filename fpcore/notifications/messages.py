"""Notifies the operator of failures, and lecturers of lectures that wait for their approval.

Each notification is sent once. One that cannot be sent gives a warning, and the next batch retries.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pydantic import SecretStr

from fpcore.config.review_access import SECRET_VARIABLE, read_secret
from fpcore.config.settings import Settings
from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.name_matching import normalize_name
from fpcore.execution.parallel import parallel_map
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureJob
from fpcore.notifications.review_tokens import create_review_link
from fpcore.notifications.sent_log import SentLog
from fpcore.scheduling.stored_groups import load_lectures_at
from fpcore.store.decision_log import load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, find_lecture_ids, try_load_lecture

if TYPE_CHECKING:
    from fpcore.notifications.delivery import Recipient

_MAX_LINE_COUNT = 30
_MAX_CONCURRENCY = 4  # an unresponsive mail server costs each notification 15 s


def check_recipients(settings: Settings) -> None:
    """Raise for an invalid URL or a missing secret now, and not at the first notification."""
    from fpcore.notifications import delivery

    for recipient in (
        *delivery.list_operator_recipients(settings.notify),
        *delivery.get_lecturer_recipients(settings).values(),
    ):
        recipient.create_service()
    if settings.lecturers:
        read_secret(SECRET_VARIABLE)


def notify_failures(
    failures: Sequence[tuple[LectureJob, str]],
    batch_name: str,
    run_url: str | None,
    settings: Settings,
    store: Store,
) -> list[str]:
    """Send the new `failures`, and return warnings.

    A failure is new again after its cause or its file changes, or after a success.
    """
    if not settings.notify:
        return []
    from fpcore.notifications import delivery  # Apprise takes half a second to import

    sent_log = SentLog(store)
    contents = {hash_values(job.source): (cause, _get_signature(job)) for job, cause in failures}

    def notify_operator(recipient: Recipient) -> None:
        topic = f"failed-{recipient.key}"
        for source_key in set(sent_log.list_lecture_ids(topic)) - contents.keys():
            with files.suppress_storage_errors():
                lectures = (
                    try_load_lecture(e, store) for e in find_lecture_ids([source_key], store)
                )
                if not any(lecture and lecture.files and lecture.error for lecture in lectures):
                    sent_log.remove_entry(source_key, topic)
        new_failures = {
            source_key: f"{job.source}: {cause}"
            for job, cause in failures
            if not sent_log.has_entry(
                source_key := hash_values(job.source), topic, contents[source_key]
            )
        }
        if not new_failures:
            return
        lines = _truncate_lines(list(new_failures.values()))
        if older_count := len(failures) - len(new_failures):
            lines += ["", f"Still failing, as told before: {older_count}."]
        lines += [
            "",
            "The next run tries again. `unhem status` lists every failure.",
            run_url or "",
        ]
        title = f"unhem: {_format_count(len(new_failures))} failed ({batch_name})"
        recipient.send(title, lines, is_failure=True)
        for source_key in new_failures:
            sent_log.replace_entry(source_key, topic, contents[source_key])

    return _notify_all(delivery.list_operator_recipients(settings.notify), notify_operator)


def notify_run_aborted(
    run_name: str, cause: str, run_url: str | None, urls: Sequence[SecretStr]
) -> list[str]:
    """Send without consulting the log of sent notifications, since the store may have failed."""
    from fpcore.notifications import delivery

    title, lines = f"unhem: a run stopped ({run_name})", [cause, "", run_url or ""]
    return _notify_all(
        delivery.list_operator_recipients(urls), lambda to: to.send(title, lines, is_failure=True)
    )


def notify_holds(held_sources: Sequence[str], settings: Settings, store: Store) -> list[str]:
    """Notify each lecturer who has a new take, or a lecture that needs a further approval."""
    if not settings.lecturers or not held_sources:
        return []
    from fpcore.notifications import delivery

    sent_log = SentLog(store)
    held_by_lecturer = defaultdict(list)
    with files.suppress_storage_errors():
        # The record names the lecturer, as it does for the page that the link opens.
        for lecture in sorted(load_lectures_at(held_sources, store), key=lambda each: each.source):
            if lecture.lecturer and lecture.status.state == "held":
                held_by_lecturer[lecture.owner_key[1]].append(lecture)
    names = {
        recipient: name for name, recipient in delivery.get_lecturer_recipients(settings).items()
    }

    def notify_lecturer(recipient: Recipient) -> None:
        name, topic = names[recipient], f"held-{recipient.key}"
        lectures = held_by_lecturer[normalize_name(name)]
        contents = {
            each.id: (each.main.take.id, _count_approvals(each, store)) for each in lectures
        }
        if all(sent_log.has_entry(each, topic, content) for each, content in contents.items()):
            return
        lines = [
            "Filled pauses (uh, um) were found in your recordings. Hear the cuts and approve them:",
            create_review_link(name, settings.review_url or "", store),
            "",
            *_truncate_lines([lecture.title for lecture in lectures]),
            "",
            "The link is yours alone: whoever has it can approve your lectures.",
        ]
        verb = "waits" if len(lectures) == 1 else "wait"
        recipient.send(f"{_format_count(len(lectures))} {verb} for your approval", lines)
        for lecture_id, content in contents.items():
            sent_log.replace_entry(lecture_id, topic, content)

    recipients = [each for each, name in names.items() if normalize_name(name) in held_by_lecturer]
    return _notify_all(recipients, notify_lecturer)


def _count_approvals(lecture: Lecture, store: Store) -> int:
    return len(load_log(lecture.main.take, lecture.id, store).approvals)


def _get_signature(job: LectureJob) -> str | None:
    with files.suppress_storage_errors():
        return files.get_stat_signature(job.source)
    return None


def _format_count(lecture_count: int) -> str:
    return "1 lecture" if lecture_count == 1 else f"{lecture_count} lectures"


def _truncate_lines(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LINE_COUNT:
        return lines
    return [*lines[:_MAX_LINE_COUNT], f"And {len(lines) - _MAX_LINE_COUNT} more."]


def _notify_all(recipients: Sequence[Recipient], notify: Callable[[Recipient], None]) -> list[str]:
    """Return a warning for each recipient for whom `notify` fails."""

    def try_notify(recipient: Recipient) -> str | None:
        try:
            notify(recipient)
        except Exception as error:
            # Any other error's text might quote the URL, with its password.
            is_safe = isinstance(error, UnhemError) or type(error) is ConnectionError
            cause = error if is_safe else type(error).__name__
            return f"no notice could be sent to {recipient.name}: {cause}"
        return None

    return list(filter(None, parallel_map(try_notify, recipients, _MAX_CONCURRENCY)))
