"""The order of the stages that prepare training data."""

from collections.abc import Sequence

from fpcore.core.errors import Diagnostic, UnhemError
from fpcore.core.options import (
    LabelVocabulary,
    ProcessingOptions,
    TrainingConfig,
    get_default_worker_count,
)
from fpcore.detectors import DETECTOR_SPECS
from fpcore.execution.context import ExecutionContext
from fpcore.execution.parallel import parallel_map
from fpcore.execution.runner import LocalRunner, StageRunner
from fpcore.formats.labels import find_label_file
from fpcore.lectures.jobs import Outcome
from fpcore.lectures.lookup import find_by_take
from fpcore.media.recording import Recording
from fpcore.model_training.train_set import (
    TrainSet,
    build_train_set,
    load_review_decisions,
    publish_labels,
)
from fpcore.stages.features import FeaturesRef, extract_features
from fpcore.stages.gate import GateQuery, scan_video_spans
from fpcore.stages.ingest import ingest_recording
from fpcore.stages.packet_scan import scan_recording
from fpcore.stages.tables import publish_features


def ingest_all(urls: Sequence[str], run: StageRunner) -> list[Recording]:
    """Return the recordings with their takes, and the track and channel of their lectures."""

    def load_recording(url: str) -> Recording:
        recording = run(scan_recording, run(ingest_recording, url))
        stored = find_by_take(recording, run.context)
        options = stored.lecture.options if stored else ProcessingOptions()
        return recording.select_audio(options.track, options.channel)

    return list(parallel_map(load_recording, urls, get_default_worker_count() + 1))


def assemble_train_set(
    recordings: Sequence[Recording], recipe: TrainingConfig, run: StageRunner
) -> TrainSet:
    def load_features(recording: Recording) -> FeaturesRef:
        return run(extract_features, recording, DETECTOR_SPECS[recipe.detector].frontend)

    features = list(parallel_map(load_features, recordings, get_default_worker_count() + 1))
    return run(build_train_set, features, recipe)


def populate_feature_tables(
    url: str, options: ProcessingOptions, vocabulary: LabelVocabulary, context: ExecutionContext
) -> Outcome:
    """Write the tables that cleaning does not need: the papers' features, frames and labels."""
    (recording,) = ingest_all([url], LocalRunner(context))
    if options.track or options.channel:
        recording = recording.select_audio(options.track, options.channel)
    if options.gate:
        scan_video_spans(recording, None, context, query=GateQuery.WRITING)
    for detector in ("gmm", "prosody"):
        features = extract_features(recording, DETECTOR_SPECS[detector].frontend, context).value
        publish_features(features, context.store)
    if find_label_file(url) or load_review_decisions(recording, context):
        try:
            (member,) = build_train_set(
                [features], TrainingConfig(vocabulary=vocabulary), context
            ).value.members
        except UnhemError as error:  # a chat log may have the recording's name too
            return Outcome(
                url, diagnostics=(Diagnostic("no_labels", f"it has no labels, as {error}"),)
            )
        publish_labels(member, context.store)
    return Outcome(url)
