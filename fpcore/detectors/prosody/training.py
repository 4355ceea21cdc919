"""The units of analysis and the classifier of Reichel et al., sections 3.2 and 5.2."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import RobustScaler

from fpcore.core.arrays import BoolArray, FloatArray, IntArray
from fpcore.core.errors import UnhemError
from fpcore.core.labels import SYLLABLE
from fpcore.core.options import OnsetUnit
from fpcore.detectors.cross_validation import (
    CallExecutor,
    Example,
    TrainingResult,
    assign_example_folds,
    calibrate_score,
    create_training_sets,
    execute_sequentially,
    to_frame_slice,
)
from fpcore.detectors.prosody.detector import (
    ProsodyDetector,
    dump_weights,
    find_candidates,
    predict_onsets,
)
from fpcore.detectors.prosody.forest import Forest
from fpcore.features.prosody_columns import (
    FEATURE_NAMES,
    IN_IPU_COLUMN,
    NUCLEUS_COLUMN,
    ONSET_COLUMN,
)

FOREST_PARAMETERS = {
    "n_estimators": 500,
    "min_samples_leaf": 2,
    "min_samples_split": 6,
    "random_state": 0,
}


@dataclass(frozen=True)
class OnsetDataset:
    """A row for each onset candidate."""

    features: FloatArray  # its features
    is_filler: BoolArray  # whether it is the onset of a filler
    example_indexes: IntArray  # the index of the example that it comes from


def find_onset_candidates(example: Example, unit: OnsetUnit) -> tuple[IntArray, BoolArray]:
    """Return the frames of `example` at which `unit` allows an onset, and which start a filler."""
    values = example.frames.values
    in_filler, near_filler_onset = np.zeros((2, len(values)), bool)
    for filler in map(to_frame_slice, example.fillers):
        in_filler[filler] = True
        near_filler_onset[max(0, filler.start - 1) : filler.start + 2] = True
    if unit is OnsetUnit.TS:
        onsets = np.flatnonzero(values[:, IN_IPU_COLUMN])
        return onsets, near_filler_onset[onsets]
    if unit is OnsetUnit.AUTSYL:
        onsets = np.flatnonzero(values[:, ONSET_COLUMN])
        nuclei = np.flatnonzero(values[:, NUCLEUS_COLUMN])
        # A syllable at the end of an example may have its nucleus in the next one.
        onsets = onsets[onsets <= nuclei.max(initial=-1)]
        return onsets, in_filler[nuclei[np.searchsorted(nuclei, onsets)]]
    syllables = [to_frame_slice(label.span) for label in example.labels if label.kind == SYLLABLE]
    onsets = np.array([syllable.start for syllable in syllables], int)
    midpoints = np.array([(syllable.start + syllable.stop) // 2 for syllable in syllables], int)
    in_range = midpoints < len(values)
    return onsets[in_range], in_filler[midpoints[in_range]]


def build_balanced_dataset(
    examples: Sequence[Example], unit: OnsetUnit, seed: int = 0
) -> OnsetDataset:
    """Return every filler onset in `examples`, and as many other candidates, drawn at random."""
    per_example = [find_onset_candidates(example, unit) for example in examples]
    onsets, is_filler = (np.concatenate(arrays) for arrays in zip(*per_example, strict=True))
    if is_filler.all() or not is_filler.any():
        source = (
            'a TextGrid tier with "syl" in its name' if unit is OnsetUnit.MANSYL else "the audio"
        )
        raise UnhemError(
            f"{source} must give syllables both in and outside of the labelled fillers"
        )
    candidate_counts = [len(example_onsets) for example_onsets, _ in per_example]
    example_indexes = np.repeat(np.arange(len(examples)), candidate_counts)
    negatives = np.random.default_rng(seed).permutation(np.flatnonzero(~is_filler))
    selected = np.r_[np.flatnonzero(is_filler), negatives[: is_filler.sum()]]
    features = [
        examples[example_indexes[index]].frames.values[onsets[index], : len(FEATURE_NAMES)]
        for index in selected
    ]
    return OnsetDataset(np.array(features), is_filler[selected], example_indexes[selected])


def fit_forest(features: FloatArray, is_filler: BoolArray) -> Forest:
    """Fit the paper's robust scaler and random forest, and return them as plain arrays."""
    scaler = RobustScaler().fit(features)
    model = RandomForestClassifier(**FOREST_PARAMETERS).fit(scaler.transform(features), is_filler)
    trees = [estimator.tree_ for estimator in model.estimators_]
    split_features = np.concatenate([np.maximum(tree.feature, -1) for tree in trees])
    thresholds = np.concatenate([tree.threshold for tree in trees])
    positive_fractions = np.concatenate([tree.value[:, 0, 1] for tree in trees])
    offsets = np.concatenate([tree.children_right - np.arange(tree.node_count) for tree in trees])
    is_leaf = split_features < 0
    return Forest(
        feature_medians=scaler.center_.astype(np.float32),
        feature_scales=scaler.scale_.astype(np.float32),
        root_indexes=np.cumsum([0] + [tree.node_count for tree in trees[:-1]]),
        split_features=split_features.astype(np.int8),
        node_values=np.where(is_leaf, positive_fractions, thresholds).astype(np.float32),
        right_child_offsets=np.where(is_leaf, 0, offsets).astype(np.int32),
    )


def cross_validate_forests(
    examples: Sequence[Example], unit: OnsetUnit, run_calls: CallExecutor
) -> tuple[Forest, list[Forest]]:
    """Return the forest of all `examples`, and for each example a forest fitted without it."""
    folds = assign_example_folds(examples)
    datasets = [
        build_balanced_dataset(subset, unit) for subset in create_training_sets(examples, folds)
    ]
    calls = [partial(fit_forest, dataset.features, dataset.is_filler) for dataset in datasets]
    *forests_by_fold, final_forest = run_calls(calls)
    return final_forest, [forests_by_fold[fold] for fold in folds]


def train_detector(
    examples: Sequence[Example],
    unit: OnsetUnit = OnsetUnit.TS,
    run_calls: CallExecutor = execute_sequentially,
) -> TrainingResult:
    final_forest, held_out_forests = cross_validate_forests(examples, unit, run_calls)
    by_syllable = unit is not OnsetUnit.TS
    predictions = [
        (example.frames, predict_onsets(forest, example.frames, by_syllable))
        for example, forest in zip(examples, held_out_forests, strict=True)
    ]
    candidates = (find_candidates(frames, probabilities) for frames, probabilities in predictions)
    logistic = calibrate_score(candidates, [example.fillers for example in examples])
    detector = ProsodyDetector(final_forest, by_syllable, logistic)
    detections = [detector.score_candidates(*prediction) for prediction in predictions]
    return TrainingResult(
        dump_weights(detector), detections, {"unit": unit.value, **FOREST_PARAMETERS}
    )
