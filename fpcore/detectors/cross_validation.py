"""The common parts of detector training: examples, folds and score calibration."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from sklearn.linear_model import LogisticRegression

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.core.errors import UnhemError
from fpcore.core.event_matching import match_events
from fpcore.core.labels import FILLERS, Label
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler, Run
from fpcore.features.frames import FRAME_RATE, FrameFeatures

_MAX_FOLD_COUNT = 5


@dataclass(frozen=True)
class Example:
    """A segment of a labelled recording, timed from its first frame."""

    frames: FrameFeatures
    labels: Sequence[Label]
    group: str

    @property
    def fillers(self) -> list[Span]:
        return [label.span for label in self.labels if label.kind in FILLERS]


@dataclass(frozen=True)
class TrainingResult:
    weights: bytes
    held_out: list[list[Filler]]  # the detections in each example, by the model of its fold
    settings: dict[str, Any] = field(default_factory=dict)


class CallExecutor(Protocol):
    """Execute `calls`, possibly concurrently, and return their results in order."""

    def __call__[T](self, calls: Sequence[Callable[[], T]], /) -> list[T]: ...


def execute_sequentially[T](calls: Sequence[Callable[[], T]]) -> list[T]:
    return [call() for call in calls]


def to_frame_slice(span: Span, rate: int = FRAME_RATE) -> slice:
    return slice(max(0, round(span.start * rate)), max(0, round(span.end * rate)))


def mark_frames(spans: Iterable[Span], length: int, start: float = 0.0) -> BoolArray:
    """Return which of `length` frames, from the time `start` on, lie in `spans`."""
    flags = np.zeros(length, bool)
    for span in spans:
        flags[to_frame_slice(span.shift(-start))] = True
    return flags


def convert_runs_to_spans(frame_runs: Iterable[Run]) -> list[Span]:
    return [Span(start / FRAME_RATE, end / FRAME_RATE) for start, end in frame_runs]


def assign_folds(groups: Sequence[str], labels: Sequence[int]) -> list[int]:
    """Return a fold for each item, keeping `groups` whole and balancing the counts in `labels`."""
    sizes: Counter[str] = Counter()
    for group, count in zip(groups, labels, strict=True):
        sizes[group] += count
    loads = [0] * min(_MAX_FOLD_COUNT, sum(size > 0 for size in sizes.values()))
    fold_of = {}
    for i, group in enumerate(sorted(sizes, key=lambda group: (-sizes[group], group))):
        fold_of[group] = loads.index(min(loads)) if sizes[group] else i % len(loads)
        loads[fold_of[group]] += sizes[group]
    return [fold_of[group] for group in groups]


def assign_example_folds(examples: Sequence[Example]) -> list[int]:
    return assign_folds([e.group for e in examples], [len(e.fillers) for e in examples])


def create_training_sets[T](items: Sequence[T], folds: Sequence[int]) -> list[list[T]]:
    """Return `items` without each of the `folds`, and then all of `items`."""
    return [
        [item for item, fold in zip(items, folds, strict=True) if fold != held_out_fold]
        for held_out_fold in range(max(folds) + 2)
    ]


def calibrate_score(
    candidates: Iterable[tuple[Sequence[Run], FloatArray]], truth: Sequence[Sequence[Span]]
) -> FloatArray:
    """Return logistic weights from the features of held-out `candidates` to P(filler)."""
    features, is_filler = [], []
    for (frame_runs, run_features), labelled in zip(candidates, truth, strict=True):
        matched_indices = {j for _, j in match_events(labelled, convert_runs_to_spans(frame_runs))}
        features.append(run_features)
        is_filler += [j in matched_indices for j in range(len(frame_runs))]
    x = np.concatenate(features)
    if not any(is_filler):
        raise UnhemError(
            "no labelled filler was detected in held-out audio; check that the labels "
            "belong to these recordings and that the fillers last 140 ms or more"
        )
    if all(is_filler):  # Laplace's rule, because there are no negative examples
        return np.append(np.zeros(x.shape[1]), np.log(len(is_filler) + 1))
    mean = x.mean(axis=0)
    std = x.std(axis=0) + 1e-6
    model = LogisticRegression().fit((x - mean) / std, is_filler)
    weights = model.coef_[0] / std
    return np.append(weights, model.intercept_[0] - weights @ mean)
