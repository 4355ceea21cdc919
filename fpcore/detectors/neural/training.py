"""Fitting of an adapter for the default model, from label files and from review decisions.

Two logistic regressions start from the default model's scores, with priors that keep them close
to those. The first reads the frozen encoder and offsets each frame's logit, so it can raise a
filler that the default model never proposed. The second calibrates the candidates' scores.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from fpcore.core.arrays import BoolArray, FloatArray, IntArray
from fpcore.core.errors import UnhemError
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.detectors.base import MIN_LISTED_SCORE, Filler, LinearAdapter
from fpcore.detectors.cross_validation import (
    CallExecutor,
    assign_folds,
    create_training_sets,
    execute_sequentially,
    mark_frames,
)
from fpcore.detectors.neural.detector import Candidate, find_candidates
from fpcore.detectors.neural.sliding_window import STRIDE

# The standard deviations of the priors, in logits.
_FEATURE_WEIGHT_STD = 0.05
_FRAME_BIAS_STD = 0.3
_CALIBRATION_SLOPE_STD = 0.15
_CALIBRATION_BIAS_STD = 1.5
_FILLER_WEIGHT = 3.0  # fillers were oversampled in the default model's training too
_MAX_EASY_LOGIT = -4.0
_EASY_ROW_PERIOD = 50  # one negative row in this many is kept below _MAX_EASY_LOGIT
_UNKNOWN_MARGIN_SECONDS = 0.1
_MAX_GROUP_FRACTION = 0.8  # a group with more of the labels cannot be held out whole


@dataclass(frozen=True)
class EncodedSegment:
    """The default model's output for a segment, with labels timed from its first frame."""

    energy_db: FloatArray
    logits: FloatArray  # (frames, LOGIT_COUNT)
    embeddings: FloatArray  # (frames / STRIDE, EMBEDDING_WIDTH)
    fillers: Sequence[Span]
    annotated: Sequence[Span]  # where a person has labelled or reviewed the audio
    group: str
    non_fillers: Sequence[Span] = ()  # explicitly labelled as something else, or rejected


@dataclass(frozen=True)
class HardNegatives:
    """Candidates of the default model that are words or noise. The field names are stored."""

    frames: IntArray
    peak: FloatArray
    encoded: FloatArray  # the mean embedding of each

    def to_candidates(self, adapter: LinearAdapter) -> list[Candidate]:
        adapted_peaks = self.peak + adapter.compute_offsets(self.encoded)
        columns = (column.tolist() for column in (self.frames, adapted_peaks, self.peak))
        return [Candidate(0, frames, "uh", *peaks) for frames, *peaks in zip(*columns, strict=True)]


@dataclass(frozen=True)
class AdapterFit:
    """Each list has an entry for each segment, and has only detections whose truth is known."""

    logistic: FloatArray  # the default model's
    adapter: LinearAdapter
    fillers: list[Sequence[Span]]
    default_detections: list[list[Filler]]
    # The adapter that was fitted without the segment's fold, and its candidates in the segment.
    held_out: list[tuple[LinearAdapter, list[Candidate]]]

    def score_held_out(self, penalty: float = 0.0) -> list[list[Filler]]:
        return [
            [c.to_filler(self.logistic, replace(adapter, doubt=penalty)) for c in candidates]
            for adapter, candidates in self.held_out
        ]


@dataclass(frozen=True)
class _TrainingFrames:
    """The part of a segment that stays in memory: about a twentieth of its rows."""

    group: str
    label_count: int
    embeddings: FloatArray
    logit: FloatArray
    is_filler: BoolArray
    weight: FloatArray


def _find_unknown_spans(segment: EncodedSegment, logistic: FloatArray) -> list[Span]:
    """Return the default model's detections that are excluded from training and validation.

    Those are the listed ones without any label or decision. Label files omit some fillers, and
    learning those as speech would lower the recall. All other audio near a label counts as
    speech, which errs towards fewer cuts.
    """
    labelled = merge_spans([*segment.fillers, *segment.non_fillers])
    fillers = (c.to_filler(logistic) for c in find_candidates(segment.logits, segment.energy_db))
    return merge_spans(
        filler.span.pad(_UNKNOWN_MARGIN_SECONDS)
        for filler in fillers
        if filler.score >= MIN_LISTED_SCORE and not overlaps_any(labelled, filler.span)
    )


def _find_known_candidates(
    segment: EncodedSegment, logistic: FloatArray, adapter: LinearAdapter | None
) -> list[Candidate]:
    unknown_spans = _find_unknown_spans(segment, logistic)
    labelled = merge_spans([*segment.fillers, *segment.non_fillers])
    offsets = adapter.compute_offsets(segment.embeddings) if adapter else None
    return [
        candidate
        for candidate in find_candidates(segment.logits, segment.energy_db, offsets)
        if overlaps_any(labelled, candidate.span) or not overlaps_any(unknown_spans, candidate.span)
    ]


def detect_known_fillers(
    segment: EncodedSegment, logistic: FloatArray, adapter: LinearAdapter | None = None
) -> list[Filler]:
    """Return the detections whose truth is known. `logistic` is the default model's."""
    candidates = _find_known_candidates(segment, logistic, adapter)
    return [candidate.to_filler(logistic, adapter) for candidate in candidates]


def train_adapter(
    load_segments: Callable[[], Iterable[EncodedSegment]],
    logistic: FloatArray,
    executor: CallExecutor = execute_sequentially,
) -> AdapterFit:
    """Return an adapter with its cross-validation.

    `load_segments` is called twice, so that hours of embeddings need not be in memory at once.
    """
    examples = [_select_training_frames(segment, logistic) for segment in load_segments()]
    if sum(example.label_count > 0 for example in examples) < 2:
        raise UnhemError("the labels lie within ten seconds, too close to test a model; add more")
    folds = _assign_segment_folds(examples)
    uncalibrated = executor(
        [partial(_fit_frames, each) for each in create_training_sets(examples, folds)]
    )
    fillers, default_detections, candidates = [], [], []
    for segment, fold in zip(load_segments(), folds, strict=True):
        fillers.append(segment.fillers)
        default_detections.append(detect_known_fillers(segment, logistic))
        candidates.append(_find_known_candidates(segment, logistic, uncalibrated[fold]))
    calibration_sets = create_training_sets(list(zip(candidates, fillers, strict=True)), folds)
    adapters = [
        replace(adapter, logistic=tuple(_fit_calibration(each, logistic).tolist()))
        for adapter, each in zip(uncalibrated, calibration_sets, strict=True)
    ]
    held_out = [(adapters[fold], each) for fold, each in zip(folds, candidates, strict=True)]
    return AdapterFit(logistic, adapters[-1], fillers, default_detections, held_out)


def _select_training_frames(segment: EncodedSegment, logistic: FloatArray) -> _TrainingFrames:
    frame_count = len(segment.logits)
    logit = segment.logits[:, 0].reshape(-1, STRIDE).mean(axis=1)
    is_filler = mark_frames(segment.fillers, frame_count)[::STRIDE]
    is_known = (
        is_filler | ~mark_frames(_find_unknown_spans(segment, logistic), frame_count)[::STRIDE]
    )
    is_easy = ~is_filler & (logit < _MAX_EASY_LOGIT)
    is_selected = segment.embeddings.any(axis=1) & is_known
    is_selected &= ~is_easy | (np.arange(len(logit)) % _EASY_ROW_PERIOD == 0)
    weight = np.where(is_filler, _FILLER_WEIGHT, np.where(is_easy, _EASY_ROW_PERIOD, 1.0))
    return _TrainingFrames(
        segment.group,
        max(len(segment.fillers), len(segment.annotated)),
        segment.embeddings[is_selected],
        logit[is_selected],
        is_filler[is_selected],
        weight[is_selected],
    )


def _assign_segment_folds(examples: Sequence[_TrainingFrames]) -> list[int]:
    """Return a fold for each example; groups stay whole unless one has most of the labels."""
    groups = [example.group for example in examples]
    label_counts = [example.label_count for example in examples]
    max_group_size = np.bincount(np.unique(groups, return_inverse=True)[1], label_counts).max()
    if max_group_size > _MAX_GROUP_FRACTION * sum(label_counts):
        groups = [f"{index:06}" for index in range(len(examples))]
    return assign_folds(groups, label_counts)


def _fit_frames(examples: Sequence[_TrainingFrames]) -> LinearAdapter:
    embeddings, logit, is_filler, weight = (
        np.concatenate([getattr(example, name) for example in examples])
        for name in ("embeddings", "logit", "is_filler", "weight")
    )
    mean = embeddings.sum(axis=0, dtype=np.float32) / max(len(embeddings), 1)
    features = np.column_stack([embeddings - mean, np.ones(len(embeddings), np.float32)])
    prior_std = np.r_[np.full(len(mean), _FEATURE_WEIGHT_STD), _FRAME_BIAS_STD]
    coefficients = _fit_offset_regression(features, prior_std, logit, is_filler, weight)
    bias = float(coefficients[-1] - coefficients[:-1] @ mean)
    return LinearAdapter(tuple(coefficients[:-1].round(6).tolist()), round(bias, 6), ())


def _fit_calibration(
    results: Sequence[tuple[Sequence[Candidate], Sequence[Span]]], logistic: FloatArray
) -> FloatArray:
    """Return `logistic`, scaled and shifted to fit the held-out candidates in `results`."""
    is_filler = [
        overlaps_any(merge_spans(fillers), c.span) for each, fillers in results for c in each
    ]
    score_features = [c.score_features for each, _ in results for c in each]
    logit = np.array(score_features).reshape(-1, 2) @ logistic[:-1] + logistic[-1]
    ones = np.ones(len(logit))
    prior_std = np.array([_CALIBRATION_SLOPE_STD, _CALIBRATION_BIAS_STD])
    slope, bias = _fit_offset_regression(
        np.column_stack([logit, ones]), prior_std, logit, np.array(is_filler, bool), ones
    )
    return np.asarray((logistic * (1 + slope) + [0, 0, bias]).round(6))


def _fit_offset_regression(
    features: FloatArray,
    prior_std: FloatArray,
    offset: FloatArray,
    targets: BoolArray,
    weight: FloatArray,
) -> FloatArray:
    """Return logistic coefficients for `features` on top of the logits `offset`.

    Their priors have zero mean and the standard deviations `prior_std`. scikit-learn has no
    offsets, so `offset` is one more feature, whose coefficient two heavy samples fix at 1.
    """
    samples = np.zeros((len(features) + 2, features.shape[1] + 1), np.float64)
    samples[:-2, :-1] = features * prior_std
    samples[:, -1] = np.r_[offset, 1, 1]
    sample_weights = np.r_[weight, 1000 * (1 + weight.sum()) * expit([1.0, -1.0])]
    model = LogisticRegression(fit_intercept=False, solver="newton-cholesky", tol=1e-8)
    model.fit(samples, np.r_[targets, True, False], sample_weights)
    return np.asarray(model.coef_[0, :-1] * prior_std)
