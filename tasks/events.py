"""The Prefect events `unhem.lecture.done`, `.held` and `.failed`, for a campus's automations."""

from collections.abc import Sequence

from prefect.events import emit_event

from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.jobs import LectureJob, Outcome
from fpcore.notifications.sent_log import SentLog
from fpcore.scheduling.stored_groups import load_lectures_at
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture, list_lectures
from fpcore.store.manifests import load_manifest

_TOPIC = "event"
_MAX_LABEL_LENGTH = 500  # Prefect's limit


class LectureEventEmitter:
    """Emits an event for a lecture only if it has changed since its last one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sent_log = SentLog(store)

    def emit_outcome(self, job: LectureJob, outcome: Outcome) -> None:
        lecture = None
        with files.suppress_storage_errors():
            lecture = next(iter(load_lectures_at([job.source], self._store)), None)
        if lecture and outcome.cached and self._was_emitted(lecture):
            return
        state = "failed" if outcome.error else "held" if outcome.held else "done"
        _emit_event(state, lecture or job, outcome.outputs, outcome.error)
        if lecture:
            self._record_event(lecture)

    def emit_missed_events(self, held: Sequence[Lecture]) -> None:
        """Emit `done` for the lectures that were rendered on the review page, outside any flow."""
        tracked_ids = set(self._sent_log.list_lecture_ids(_TOPIC))
        for lecture in held:
            if lecture.id not in tracked_ids:
                self._record_event(lecture)
        for lecture in list_lectures(self._store):
            is_done = lecture.status.state == "done"
            if is_done and lecture.id in tracked_ids and not self._was_emitted(lecture):
                directories = {files.get_parent(file.output) for file in lecture.files}
                outputs = [
                    entry.url
                    for role in ("media", "export")
                    for entry in load_manifest(lecture.id, self._store).files
                    if entry.role == role and files.get_parent(entry.url) in directories
                ]
                _emit_event("done", lecture, outputs, None)
                self._record_event(lecture)

    def _was_emitted(self, lecture: Lecture) -> bool:
        return self._sent_log.has_entry(lecture.id, _TOPIC, _get_content(lecture))

    def _record_event(self, lecture: Lecture) -> None:
        self._sent_log.replace_entry(lecture.id, _TOPIC, _get_content(lecture))


def _get_content(lecture: Lecture) -> object:
    return lecture.status.state, lecture.main.fingerprint or None, lecture.main.written_list


def _emit_event(
    state: str, subject: Lecture | LectureJob, outputs: Sequence[str], error: str | None
) -> None:
    lecture_id = subject.id if isinstance(subject, Lecture) else hash_values(subject.source)
    labels = {
        "prefect.resource.id": f"unhem.lecture.{lecture_id}",
        "prefect.resource.name": subject.title,
        "unhem.course": subject.course,
        "unhem.lecturer": subject.options.lecturer,
    }
    values = {
        "source": subject.source,
        "cut_list": subject.main.cut_list,
        "course": subject.course,
        "lecturer": subject.options.lecturer,
        "date": subject.date and str(subject.date),
        "error": error,
    }
    payload = {name: value and files.to_utf8(value) for name, value in values.items()}
    emit_event(
        f"unhem.lecture.{state}",
        {name: sanitize_text(label)[:_MAX_LABEL_LENGTH] for name, label in labels.items() if label},
        payload={**payload, "outputs": list(map(files.to_utf8, outputs))},
    )
