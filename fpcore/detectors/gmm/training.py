"""Trains the GMM detector, and calibrates it on recordings that are held out from its mixtures."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from itertools import compress, product
from operator import itemgetter
from typing import Any

import numpy as np

from fpcore.core.event_matching import count_matches, match_events
from fpcore.core.timeline import Span
from fpcore.detectors.base import MIN_LISTED_SCORE, apply_logistic
from fpcore.detectors.cross_validation import (
    CallExecutor,
    Example,
    TrainingResult,
    assign_example_folds,
    calibrate_score,
    convert_runs_to_spans,
    create_training_sets,
    execute_sequentially,
)
from fpcore.detectors.gmm.detector import (
    DecisionThresholds,
    FrameLikelihoods,
    GmmDetector,
    Mixtures,
    dump_weights,
    find_candidates,
    find_nasal_end,
    find_vowel_runs,
)
from fpcore.detectors.gmm.features import is_audible
from fpcore.detectors.gmm.mixture_fitting import fit_mixtures
from fpcore.features.frames import FRAME_RATE

_OFFSET_RELAXATIONS = (0.0, 1.0, 2.0)
_SWITCH_COSTS = (5.0, 15.0)
# These reject the adjacent phones, music and hum that the context model also detects.
_CONTEXT_THRESHOLDS = {
    "min_edge_log_ratio": 3.0,
    "max_steady_fraction": 0.55,
    "min_voiced_fraction": 0.4,
}
_MIN_HMM_F1_GAIN = 0.03  # the HMM is used only where it gains more than chance would
_SEPARATOR_FRAMES = 100  # of silence between concatenated examples
_SEPARATOR_LEVEL_DB = -99


def cross_validate_mixtures(
    examples: Sequence[Example], run_calls: CallExecutor = execute_sequentially
) -> tuple[Mixtures, list[FrameLikelihoods]]:
    """Return the mixtures of all `examples`, and each example's held-out likelihoods."""
    folds = assign_example_folds(examples)
    calls = [partial(fit_mixtures, subset) for subset in create_training_sets(examples, folds)]
    *mixtures_by_fold, final_mixtures = run_calls(calls)
    return final_mixtures, [
        mixtures_by_fold[fold].compute_likelihoods(example.frames)
        for example, fold in zip(examples, folds, strict=True)
    ]


def calibrate_detector(
    mixtures: Mixtures,
    held_out_likelihoods: Sequence[FrameLikelihoods],
    references: Sequence[Sequence[Span]],
    **fixed_thresholds: float,
) -> GmmDetector:
    """Return the detector with the best F1 against `references`, the fillers of each example.

    `fixed_thresholds` are fields of `DecisionThresholds` that aren't searched, such as those that
    disable an extension of the paper's method.
    """
    likelihoods, reference = _concatenate_examples(held_out_likelihoods, references)
    initial = _calibrate_ratio_test(likelihoods, reference, fixed_thresholds)
    if np.isfinite(initial.speech_offset):
        initial = replace(initial, **_CONTEXT_THRESHOLDS)

    def evaluate_thresholds(thresholds: DecisionThresholds) -> tuple[float, GmmDetector]:
        thresholds = _calibrate_nasal_threshold(likelihoods, reference, thresholds)
        filler_runs, score_features = find_candidates(likelihoods, thresholds)
        logistic = calibrate_score([(filler_runs, score_features)], [reference])
        is_listed = apply_logistic(score_features, logistic) >= MIN_LISTED_SCORE
        objective = count_matches(
            reference, list(compress(convert_runs_to_spans(filler_runs), is_listed))
        ).compute_f_score()
        if thresholds.switch_cost:
            objective -= _MIN_HMM_F1_GAIN
        return objective, GmmDetector(mixtures, thresholds, logistic)

    # The best number of low-confidence runs to keep is known only after they are scored.
    relaxed_thresholds = dict.fromkeys(
        replace(
            initial,
            speech_offset=initial.speech_offset - speech_relaxation,
            consonant_offset=initial.consonant_offset - 2 * other_relaxation,
            log_p_other=initial.log_p_other - 2 * other_relaxation,
        )
        for speech_relaxation, other_relaxation in product(_OFFSET_RELAXATIONS, repeat=2)
    )
    best_objective, best = max(map(evaluate_thresholds, relaxed_thresholds), key=itemgetter(0))
    if "switch_cost" in fixed_thresholds:
        return best
    hmm_results = [
        evaluate_thresholds(replace(best.thresholds, switch_cost=cost)) for cost in _SWITCH_COSTS
    ]
    _, best = max([(best_objective, best), *hmm_results], key=itemgetter(0))
    return best


def train_detector(
    examples: Sequence[Example], run_calls: CallExecutor = execute_sequentially
) -> TrainingResult:
    mixtures, held_out_likelihoods = cross_validate_mixtures(examples, run_calls)
    detector = calibrate_detector(
        mixtures, held_out_likelihoods, [example.fillers for example in examples]
    )
    detections = [detector.score_candidates(likelihoods) for likelihoods in held_out_likelihoods]
    settings = {
        name: value if np.isfinite(value) else None  # JSON has no infinity
        for name, value in detector.thresholds.to_stored_fields().items()
    }
    return TrainingResult(dump_weights(detector), detections, settings)


def _concatenate_examples(
    examples: Sequence[FrameLikelihoods], references: Sequence[Sequence[Span]]
) -> tuple[FrameLikelihoods, list[Span]]:
    """Return one long example, on which thresholds are evaluated much faster than on many."""

    def concatenate_field(name: str) -> Any:
        fill_value = _SEPARATOR_LEVEL_DB if name == "relative_level_db" else 0
        arrays = (getattr(example, name) for example in examples)
        return np.concatenate(
            [np.insert(a, [len(a)] * _SEPARATOR_FRAMES, fill_value, axis=0) for a in arrays]
        )

    frame_counts = [len(example.ee) + _SEPARATOR_FRAMES for example in examples]
    offsets = np.cumsum([0, *frame_counts[:-1]]) / FRAME_RATE
    shifted_reference = [
        span.shift(offset)
        for offset, reference in zip(offsets, references, strict=True)
        for span in reference
    ]
    likelihoods = FrameLikelihoods(
        *(concatenate_field(field.name) for field in fields(FrameLikelihoods))
    )
    return likelihoods, shifted_reference


def _calibrate_ratio_test(
    likelihoods: FrameLikelihoods, reference: Sequence[Span], fixed_thresholds: dict[str, float]
) -> DecisionThresholds:
    """Return the constants of eq. 7, by coordinate ascent on the F-score of the vowel runs."""

    def compute_objective(thresholds: DecisionThresholds) -> float:
        # Recall has more weight: the later score can reject a run but never add one.
        return count_matches(
            reference, convert_runs_to_spans(find_vowel_runs(likelihoods, thresholds))
        ).compute_f_score(beta=3)

    audible_ee = likelihoods.ee[is_audible(likelihoods.relative_level_db)]
    grids = {
        "speech_offset": [-np.inf, *np.arange(-6.0, 3.0, 0.5)],
        "log_p_other": np.percentile(audible_ee, [0.1, 5, *range(20, 100, 5)]).tolist(),
        "consonant_offset": [*np.arange(4.0, -13.0, -1), -np.inf],
    }
    grids |= {name: [value] for name, value in fixed_thresholds.items()}
    best = DecisionThresholds(
        consonant_offset=-6.0,
        log_p_other=grids["log_p_other"][0],
        speech_offset=-np.inf,
        log_p_eem=np.inf,
        switch_cost=0.0,
    )
    best = replace(best, **fixed_thresholds)
    for _ in range(2):
        for name, grid in grids.items():
            variants = [replace(best, **{name: float(value)}) for value in grid]
            best = max(variants, key=compute_objective)
    return best


def _calibrate_nasal_threshold(
    likelihoods: FrameLikelihoods, reference: Sequence[Span], thresholds: DecisionThresholds
) -> DecisionThresholds:
    """Return `thresholds` with the `log_p_eem` that ends the runs closest to `reference`'s ends."""
    vowel_runs = find_vowel_runs(likelihoods, thresholds)
    pairs = match_events(reference, convert_runs_to_spans(vowel_runs))
    vowel_ends = [vowel_runs[run_index][1] for _, run_index in pairs]
    reference_ends = np.array([reference[reference_index].end for reference_index, _ in pairs])

    def compute_error(log_p_eem: float) -> float:
        ends = np.array([find_nasal_end(likelihoods, end, log_p_eem) for end in vowel_ends])
        overshoot_seconds = ends / FRAME_RATE - reference_ends
        # A late end cuts into a word, so it counts double.
        errors = np.where(overshoot_seconds > 0, 2 * overshoot_seconds, -overshoot_seconds)
        return float(errors.sum())

    audible_eem = likelihoods.eem[is_audible(likelihoods.relative_level_db)]
    grid = np.percentile(audible_eem, range(100, 30, -2))
    return replace(thresholds, log_p_eem=min(grid.tolist(), key=compute_error))
