"""Evaluation items: a recording's labels, with the output of a model or of another program."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fpcore.core.cut_list import LIST_SUFFIX, PAUSE, CutList
from fpcore.core.errors import UnhemError
from fpcore.core.labels import FILLERS, OTHER
from fpcore.core.options import Strength, TrainingConfig
from fpcore.core.timeline import Span, overlaps_any, sum_durations
from fpcore.detectors.base import Filler
from fpcore.evaluation.metrics import EvaluationItem
from fpcore.execution.context import ExecutionContext
from fpcore.filesystem import files
from fpcore.formats import cut_list_file
from fpcore.formats.labels import find_label_file, read_labels
from fpcore.formats.labels.aligned_transcript import UNTIMED_FILLER
from fpcore.media.recording import Recording
from fpcore.model_training.train_set import get_annotated_spans, get_group, load_labels
from fpcore.models.registry import Model
from fpcore.stages.classify import classify_audio
from fpcore.stages.features import extract_features
from fpcore.stages.ingest import ingest_recording
from fpcore.stages.plan import plan_cuts


@dataclass(frozen=True)
class Reference:
    item: EvaluationItem  # without detections
    annotated_spans: Sequence[Span]
    ignored_label_count: int

    def create_item(self, detections: Sequence[Filler], cut_list: CutList | None) -> EvaluationItem:
        """Return the item for the annotated `detections`; without `cut_list`, all are cut whole."""
        detections = [f for f in detections if overlaps_any(self.annotated_spans, f.span)]
        if cut_list is None:
            spans = [filler.span for filler in detections]
            return replace(self.item, detections=detections, cut=spans, removed=spans)
        edits = [cut for cut in cut_list.cuts if cut.action != "keep"]
        filler_spans = [cut.filler for cut in edits if cut.label != PAUSE]
        return replace(
            self.item,
            detections=detections,
            cut=[span for span in filler_spans if overlaps_any(self.annotated_spans, span)],
            removed=[cut.span for cut in edits],
        )


def load_recording(url: str, context: ExecutionContext) -> Recording:
    return ingest_recording(url, context).value


def load_reference(recording: Recording, config: TrainingConfig) -> Reference:
    """Return the reference in the label file of `recording`."""
    labels = load_labels(recording, config.vocabulary)
    annotated_spans = get_annotated_spans(labels, recording.info.duration)
    annotated = [label for label in labels if overlaps_any(annotated_spans, label.span)]
    fillers = [label.span for label in annotated if label.kind in (*FILLERS, UNTIMED_FILLER)]
    others = [label.span for label in annotated if label.kind == OTHER]
    # A transcript has more words than fillers. In other files, such labels mark noises or notes.
    words = others if len(others) > len(fillers) else []
    item = EvaluationItem(
        recording.name,
        get_group(recording, config.group_by),
        sum_durations(annotated_spans),
        fillers,
        detections=[],
        cut=[],
        words=words,
        untimed=[label.span for label in annotated if label.kind == UNTIMED_FILLER],
    )
    return Reference(item, annotated_spans, sum(label.kind == OTHER for label in labels))


def evaluate_model(
    reference: Reference,
    recording: Recording,
    model: Model,
    strength: Strength,
    context: ExecutionContext,
) -> EvaluationItem:
    """Return the item for `model`, without the gate, whose vetoes are not detection errors."""
    features = extract_features(recording, model.frontend, context).value
    detections = classify_audio(features, model, context).value
    plan = plan_cuts(detections, strength, context).value
    return reference.create_item(detections.load(context.store), plan)


def evaluate_predictions(
    reference: Reference, directory: str, relative_path: str
) -> EvaluationItem:
    """Return the item for the cut list or label file at `relative_path` in `directory`."""
    url = f"{directory}/{relative_path}"
    for name in (url, files.strip_suffix(url)):
        if files.exists(name + LIST_SUFFIX):
            cut_list = cut_list_file.read_cut_list(name + LIST_SUFFIX).cut_list
            cuts = (cut for cut in cut_list.cuts if cut.label != PAUSE)
            detections = [Filler(cut.filler, cut.label or "", cut.score or 1.0) for cut in cuts]
            return reference.create_item(detections, cut_list)
    label_url = find_label_file(url)
    if label_url is None:
        raise UnhemError(
            f"{directory} has no predictions for {relative_path}; "
            "an empty label file says there are none"
        )
    # Another program has its own label names, so every label counts as a filler.
    detections = [Filler(label.span, label.text, 1.0) for label in read_labels(label_url)]
    return reference.create_item(detections, None)
