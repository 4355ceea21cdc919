"""The train set: recordings, their labels and review decisions, and their features."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from fpcore.core.errors import UnhemError
from fpcore.core.hashing import hash_values
from fpcore.core.labels import FILLERS, LABELLED, OTHER, Label
from fpcore.core.options import LabelVocabulary, TrainingConfig
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.decisions.log import Decision, DecisionLog
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.filesystem import files
from fpcore.formats.labels import find_label_file, read_labels
from fpcore.lectures.lookup import find_by_take
from fpcore.media.recording import Recording
from fpcore.stages.features import FeaturesRef
from fpcore.stages.tables import publish_features
from fpcore.store import schemas
from fpcore.store.artifacts import get_stage_version
from fpcore.store.decision_log import load_log
from fpcore.store.layout import Store
from fpcore.store.lectures import Lecture
from fpcore.store.parquet import build_table, is_valid_parquet, read_table, write_table
from fpcore.store.tables import replace_rows

_MAX_LABEL_OVERRUN_SECONDS = 0.5  # by which a label may start after the end of its recording
REVIEWED_MARGIN_SECONDS = (
    0.1  # seconds around a reviewed event that are assumed to contain no other filler
)


@dataclass(frozen=True)
class LabelledRecording:
    features: FeaturesRef
    labels_key: str  # the key of the stored labels
    group: str
    filler_count: int

    def read_labels(self, store: Store) -> list[Label]:
        table = read_table(
            store.get_labels_url(self.features.recording.fingerprint, self.labels_key)
        )
        return [
            Label(Span(row["start"], row["end"]), row["kind"], row["text"])
            for row in table.to_pylist()
        ]

    def read_frames(self, store: Store) -> Iterator[tuple[Span, pa.Table]]:
        cores = (chunk.core for chunk in self.features.chunks)
        return zip(cores, self.features.iter_core_tables(store), strict=True)


@dataclass(frozen=True)
class TrainSet:
    key: str
    members: tuple[LabelledRecording, ...]


def get_group(recording: Recording, pattern: str | None) -> str:
    """Return the match of `pattern` in the name of `recording`, or else its fingerprint."""
    if pattern is None:
        return recording.fingerprint
    match = re.search(pattern, recording.name)
    if not match:
        raise UnhemError(f"{recording.name} doesn't match --group-by {pattern!r}")
    return match[1] if match.groups() else match[0]


def load_labels(recording: Recording, vocabulary: LabelVocabulary) -> list[Label]:
    """Return the labels in the label file of `recording`. Raise if it is missing or too long."""
    url = find_label_file(recording.url)
    if url is None:
        raise UnhemError(f"{recording.name} has no label file beside it")
    labels = read_labels(url, vocabulary)
    if labels and labels[-1].span.start > recording.info.duration + _MAX_LABEL_OVERRUN_SECONDS:
        raise UnhemError(
            f"{files.get_name(url)} has a label at {labels[-1].span.start:.1f} s, past the end of "
            f"{recording.name}; check that the two belong together, and that it counts seconds"
        )
    return labels


def get_annotated_spans(labels: Sequence[Label], duration: float) -> list[Span]:
    """Return the spans of `duration` seconds in which `labels` include every filler."""
    full_span = Span(0.0, duration)
    spans = merge_spans(
        label.span.intersect(full_span) for label in labels if label.kind == LABELLED
    )
    return spans or [full_span]


def merge_review_labels(
    labels: Sequence[Label] | None, decisions: Sequence[Decision]
) -> list[Label]:
    """Return `labels`, overridden by `decisions`. `labels` is None without a label file."""
    is_partial = labels is None or any(label.kind == LABELLED for label in labels)
    reviewed_spans = merge_spans(decision.filler for decision in decisions)
    merged_labels = [
        label
        for label in labels or ()
        if label.kind not in FILLERS or not overlaps_any(reviewed_spans, label.span)
    ]
    for decision in decisions:
        kind = OTHER
        if decision.is_removal:
            kind = decision.label if decision.label in FILLERS else FILLERS[0]
        merged_labels.append(Label(decision.filler, kind, f"review: {decision.verdict}"))
        if is_partial:
            merged_labels.append(
                Label(decision.filler.pad(REVIEWED_MARGIN_SECONDS), LABELLED, "review")
            )
    return sorted(merged_labels, key=lambda label: label.span)


def load_training_decisions(lecture: Lecture, store: Store) -> list[Decision]:
    log = load_log(lecture.main.take, lecture.id, store)
    return log.get_training_decisions(lecture.training_after)


def load_review_decisions(recording: Recording, context: ExecutionContext) -> list[Decision]:
    """Return the training decisions on `recording`, if it is a lecture's main file."""
    if (stored := find_by_take(recording, context)) is None:
        return []
    entries = load_log(stored.file.take, stored.lecture.id, context.store).entries
    log = DecisionLog(entries, recording.take)
    return log.get_training_decisions(stored.lecture.training_after)


def _snapshot_labels(
    features: FeaturesRef, config: TrainingConfig, context: ExecutionContext
) -> StageResult[LabelledRecording]:
    """Copy the recording's labels into the store under their hash, so no later edit alters them."""
    recording = features.recording
    decisions = load_review_decisions(recording, context)
    file_labels = None
    if not decisions or find_label_file(recording.url):
        file_labels = load_labels(recording, config.vocabulary)
    labels = merge_review_labels(file_labels, decisions)
    key = hash_values(labels)
    url = context.store.get_labels_url(recording.fingerprint, key)
    is_cached = is_valid_parquet(url)
    if not is_cached:
        values = (
            {"start": each.span.start, "end": each.span.end, "kind": each.kind, "text": each.text}
            for each in labels
        )
        write_table(url, build_table(schemas.LABELS, values))
    filler_count = sum(label.kind in FILLERS for label in labels)
    group = get_group(recording, config.group_by)
    return StageResult(LabelledRecording(features, key, group, filler_count), is_cached)


def build_train_set(
    features: Sequence[FeaturesRef], config: TrainingConfig, context: ExecutionContext
) -> StageResult[TrainSet]:
    """Return the train set of the recordings in `features`, regardless of order and duplicates."""
    results = [_snapshot_labels(each, config, context) for each in features]
    # Of the copies of a recording, the one with the most fillers is used.
    candidates = sorted(
        (r.value for r in results), key=lambda each: (each.filler_count, each.labels_key)
    )
    by_fingerprint = {member.features.recording.fingerprint: member for member in candidates}
    members = tuple(by_fingerprint[fingerprint] for fingerprint in sorted(by_fingerprint))
    key = hash_values(
        get_stage_version("assemble"), [(m.features.key, m.labels_key, m.group) for m in members]
    )
    return StageResult(TrainSet(key, members), all(result.cached for result in results))


def publish_labels(member: LabelledRecording, store: Store) -> None:
    publish_features(member.features, store)
    fingerprint = member.features.recording.fingerprint
    tables = map(read_table, [store.get_labels_url(fingerprint, member.labels_key)])
    replace_rows("labels", fingerprint, member.labels_key, tables, store)


def publish_train_set(train_set: TrainSet, model_name: str, store: Store) -> None:
    """Replace the rows of `model_name` in the table `train_sets` by those of `train_set`."""
    urls = set()
    for member in train_set.members:
        recording = member.features.recording
        publish_labels(member, store)
        row = {
            "model": model_name,
            "train_set": train_set.key,
            "group": member.group,
            "labels": member.labels_key,
            "duration": recording.info.duration,
            "fillers": member.filler_count,
        }
        url = store.get_table_url("train_sets", recording.fingerprint, model_name)
        urls.add(url)
        write_table(url, build_table(schemas.TRAIN_SET, [row]))
    directory = store.get_table_url("train_sets")
    for path in files.list_files(directory):
        if path.endswith(f"/{model_name}.parquet") and f"{directory}/{path}" not in urls:
            files.remove(f"{directory}/{path}")
