"""Training of a detector on a train set, and its model card."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import cast

from fpcore.core.arrays import FloatArray
from fpcore.core.errors import UnhemError
from fpcore.core.event_matching import MatchCounts, count_matches
from fpcore.core.hashing import hash_bytes, hash_values
from fpcore.core.labels import FILLERS, LABELLED
from fpcore.core.options import DetectorType, TrainingConfig, get_default_worker_count
from fpcore.core.timeline import Span, overlaps_any, sum_durations
from fpcore.detectors.base import MIN_LISTED_SCORE, Filler
from fpcore.detectors.cross_validation import Example
from fpcore.detectors.gmm import training as gmm_training
from fpcore.detectors.neural.detector import NeuralDetector
from fpcore.detectors.neural.training import (
    AdapterFit,
    EncodedSegment,
    detect_known_fillers,
    train_adapter,
)
from fpcore.detectors.prosody import training as prosody_training
from fpcore.evaluation.thresholds import compute_pr_curve, select_cut_scores
from fpcore.execution.context import ExecutionContext, StageResult
from fpcore.execution.parallel import parallel_map
from fpcore.features.frames import FRAME_RATE, FrameFeatures
from fpcore.filesystem import files
from fpcore.model_training.embeddings import EmbeddingsRef, encode_labelled
from fpcore.model_training.train_set import (
    LabelledRecording,
    TrainSet,
    get_annotated_spans,
    publish_train_set,
)
from fpcore.model_training.validation import CutErrorCounts, count_cut_errors
from fpcore.models.registry import (
    BUNDLED_DIRECTORY,
    Model,
    ModelCard,
    find_model,
    load_model_detector,
    save_model,
)
from fpcore.stages.features import to_frame_features
from fpcore.store.artifacts import get_stage_version
from fpcore.store.layout import Store

_MIN_FILLER_COUNT = 20
_MIN_EXAMPLE_SECONDS = 0.2


def train_model(
    train_set: TrainSet, recipe: TrainingConfig, context: ExecutionContext
) -> StageResult[ModelCard]:
    """Train and save the model of `recipe` unless it is up to date, and return its card."""
    store = context.store
    is_neural = recipe.detector is DetectorType.NEURAL
    default = find_model("default", store)
    directory = store.get_model_directory(recipe.name)
    variant = default.digest if is_neural else recipe.unit
    key = hash_values(get_stage_version("train"), train_set.key, recipe.detector, variant)
    if files.exists(url := f"{directory}/card.json"):
        card = ModelCard.model_validate_json(files.read_bytes(url))
        if card.about.get("key") == key and files.exists(f"{directory}/{card.weights}"):
            return StageResult(card, cached=True)
    labels = [member.read_labels(store) for member in train_set.members]
    annotated_spans = [
        get_annotated_spans(each, member.features.recording.info.duration)
        for each, member in zip(labels, train_set.members, strict=True)
    ]
    kinds = Counter(
        label.kind
        for each, spans in zip(labels, annotated_spans, strict=True)
        for label in each
        if label.kind != LABELLED and overlaps_any(spans, label.span)
    )
    _check_filler_count(sum(kinds[kind] for kind in FILLERS))
    fit_model = _fit_neural_model if is_neural else _fit_classical_model
    card, weights = fit_model(train_set, recipe, context)
    card.about = {
        "key": key,
        "train_set": train_set.key,
        "recordings": len(train_set.members),
        "minutes": round(sum(map(sum_durations, annotated_spans)) / 60, 1),
        "labels": kinds,
        "group_by": recipe.group_by,
        **card.about,
    }
    publish_train_set(train_set, recipe.name, store)
    save_model(directory, card, weights)
    return StageResult(card, cached=False)


def _check_filler_count(filler_count: int) -> None:
    if filler_count < _MIN_FILLER_COUNT:
        raise UnhemError(
            f"the labels hold {filler_count} fillers, and training needs {_MIN_FILLER_COUNT}; "
            "label more, as uh, um, ee, eem or mm"
        )


def _compute_event_metrics(
    labelled_spans: Sequence[Sequence[Span]], detections: Sequence[Sequence[Filler]]
) -> dict[str, float]:
    listed = ([f.span for f in each if f.score >= MIN_LISTED_SCORE] for each in detections)
    counts = sum(map(count_matches, labelled_spans, listed, strict=True), MatchCounts())
    scores = {
        "precision": counts.precision,
        "recall": counts.recall,
        "f1": counts.compute_f_score(),
    }
    return {name: round(score, 3) for name, score in scores.items()}


def _fit_classical_model(
    train_set: TrainSet, recipe: TrainingConfig, context: ExecutionContext
) -> tuple[ModelCard, bytes]:
    examples = load_examples(train_set, context.store)
    run = partial(context.map_chunks, recipe.name, "training")
    _check_filler_count(sum(len(example.fillers) for example in examples))
    if recipe.detector is DetectorType.GMM:
        trained = gmm_training.train_detector(examples, run)
    else:
        trained = prosody_training.train_detector(examples, recipe.unit, run)
    labelled_spans = [example.fillers for example in examples]
    card = ModelCard(
        detector=recipe.detector,
        weights=f"{hash_bytes(trained.weights)[:12]}.npz",
        digest=hash_bytes(trained.weights),
        cut_scores=select_cut_scores(compute_pr_curve(labelled_spans, trained.held_out)),
        about={
            "settings": trained.settings,
            "cross_validated": _compute_event_metrics(labelled_spans, trained.held_out),
        },
    )
    return card, trained.weights


def _fit_neural_model(
    train_set: TrainSet, recipe: TrainingConfig, context: ExecutionContext
) -> tuple[ModelCard, bytes]:
    """Return an adapted model with its own copy of the weights, which survives an upgrade."""
    store = context.store
    default = find_model("default", store)

    def encode_member(member: LabelledRecording) -> EmbeddingsRef:
        labels = member.read_labels(store)
        return encode_labelled(
            EmbeddingsRef(member.features, default, labels, member.group), context
        ).value

    references = list(
        parallel_map(encode_member, train_set.members, get_default_worker_count() + 1)
    )
    fit = fit_adapter(references, recipe.name, context)

    def compute_metrics(detections: Sequence[Sequence[Filler]]) -> dict[str, float]:
        error_counts = count_cut_errors(fit.fillers, detections, default.normal_cut_score)
        return (
            _compute_event_metrics(fit.fillers, detections)
            | asdict(error_counts)
            | {"cost": error_counts.cost}
        )

    card = ModelCard(
        detector=recipe.detector,
        weights=f"{default.digest[:12]}.onnx",
        digest=default.digest,
        cut_scores=default.cut_scores,
        correction=fit.adapter,
        about={
            "cross_validated": compute_metrics(fit.score_held_out()),
            "default": compute_metrics(fit.default_detections),
        },
    )
    return card, (BUNDLED_DIRECTORY / "default" / default.weights).read_bytes()


def _load_segments(references: Sequence[EmbeddingsRef], store: Store) -> Iterator[EncodedSegment]:
    return (segment for each in references for segment in each.load_segments(store))


def _load_default_logistic(store: Store) -> FloatArray:
    return cast(NeuralDetector, load_model_detector(find_model("default", store), store)).logistic


def fit_adapter(
    references: Sequence[EmbeddingsRef], name: str, context: ExecutionContext
) -> AdapterFit:
    load_segments = partial(_load_segments, references, context.store)
    run = partial(context.map_chunks, name, "training")
    return train_adapter(load_segments, _load_default_logistic(context.store), run)


def count_model_errors(
    model: Model, references: Sequence[EmbeddingsRef], store: Store
) -> CutErrorCounts:
    """Return the errors at normal strength of `model`, the default model with an adapter."""
    logistic = _load_default_logistic(store)
    fillers, detections = [], []
    for segment in _load_segments(references, store):
        fillers.append(segment.fillers)
        detections.append(detect_known_fillers(segment, logistic, model.correction))
    return count_cut_errors(fillers, detections, model.normal_cut_score)


def load_examples(train_set: TrainSet, store: Store) -> list[Example]:
    examples = []
    for member in train_set.members:
        labels = member.read_labels(store)
        annotated_spans = get_annotated_spans(labels, member.features.recording.info.duration)
        for core, table in member.read_frames(store):
            for part in (
                span.intersect(core)
                for span in annotated_spans
                if span.compute_overlap(core) >= _MIN_EXAMPLE_SECONDS
            ):
                first = round((part.start - core.start) * FRAME_RATE)
                frames = to_frame_features(table.slice(first, round(part.duration * FRAME_RATE)))
                inside = [
                    a
                    for a in labels
                    if part.start <= a.span.start < part.end and a.kind != LABELLED
                ]
                examples.append(_shift_labels(part.start, Example(frames, inside, member.group)))
    if len({example.group for example in examples if example.fillers}) > 1:
        return examples
    # One lecture can still be cross-validated, by holding out one part of it at a time.
    parts = [part for example in examples for part in _split_example(example)]
    return [replace(part, group=str(i)) for i, part in enumerate(parts)]


def _shift_labels(start: float, example: Example) -> Example:
    """Return `example` with its labels timed from `start`."""
    moved = [replace(label, span=label.span.shift(-start)) for label in example.labels]
    return replace(example, labels=moved)


def _split_example(example: Example) -> Iterable[Example]:
    """Yield segments of `example` with ten fillers each, divided between two fillers."""
    fillers = example.fillers
    frames = example.frames
    midpoints = [(a.end + b.start) / 2 for a, b in zip(fillers, fillers[1:], strict=False)]
    boundaries = [0, *(round(t * FRAME_RATE) for t in midpoints[9::10]), len(frames.energy_db)]
    for low, high in zip(boundaries, boundaries[1:], strict=False):
        inside = [a for a in example.labels if low <= a.span.start * FRAME_RATE < high]
        segment_frames = FrameFeatures(frames.energy_db[low:high], frames.values[low:high])
        yield _shift_labels(low / FRAME_RATE, Example(segment_frames, inside, example.group))
