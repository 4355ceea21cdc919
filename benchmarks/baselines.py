"""Evaluate the methods of both papers, and variants of them, on the parliament clips."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score, precision_score, recall_score
from sklearn.model_selection import GroupKFold, StratifiedKFold

from benchmarks.timing import print_header, print_row
from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.core.labels import PHONE
from fpcore.core.options import DetectorType, OnsetUnit, TrainingConfig
from fpcore.core.timeline import merge_spans, split_duration
from fpcore.detectors.base import Filler, Run, apply_logistic
from fpcore.detectors.cross_validation import CallExecutor, Example, calibrate_score, to_frame_slice
from fpcore.detectors.gmm import detector as gmm
from fpcore.detectors.gmm import training as gmm_training
from fpcore.detectors.prosody import detector as prosody
from fpcore.detectors.prosody import training as prosody_training
from fpcore.detectors.prosody.forest import Forest
from fpcore.evaluation.metrics import (
    EvaluationItem,
    compute_metric_differences,
    compute_metric_estimates,
)
from fpcore.execution.context import create_local_context
from fpcore.execution.runner import LocalRunner
from fpcore.features.frames import FRAME_RATE, FrameFeatures
from fpcore.features.prosody_columns import FEATURE_NAMES, NUCLEUS_COLUMN
from fpcore.gate.scan import scan_block
from fpcore.gate.settings import GateSettings
from fpcore.model_training.pipeline import assemble_train_set, ingest_all
from fpcore.model_training.training import load_examples
from fpcore.scheduling.discovery import discover_recordings
from fpcore.store.format import open_store
from synthetic.encode import write_lecture
from synthetic.screen import Screen, compute_pen_down_labels

Examples = Sequence[Example]
Detections = Sequence[Sequence[Filler]]  # for each example
TABLET = Screen(320, 180, fps=20, pen=1, seed=300)  # the paper's frame rate
CROSS_VALIDATED = "train, cross-validated"
COLUMNS = ("Method", "Data", "Precision", "Recall", "F1", "Over 230 ms", "F1 gain", "95% interval")
_METRIC_NAMES = (
    "precision, any overlap",
    "recall, any overlap",
    "F1, any overlap",
    "recall over 230 ms",
)
_MASKED_LOG_LIKELIHOOD = -99
_ONSET_RADIUS_FRAMES = 8


def create_items(examples: Examples, detections: Detections) -> list[EvaluationItem]:
    items = []
    for example, fillers in zip(examples, detections, strict=True):
        duration = len(example.frames.energy_db) / FRAME_RATE
        items.append(EvaluationItem("", example.group, duration, example.fillers, fillers, []))
    return items


def print_scores(
    method: str,
    dataset: str,
    examples: Examples,
    detections: Detections,
    baseline: Detections | None = None,
) -> None:
    """Print the event metrics of `detections` as a row, with the F1 gain over `baseline`."""
    items = create_items(examples, detections)
    metrics = compute_metric_estimates(items)
    cells = [f"{metrics[name].value:.2f}" for name in _METRIC_NAMES]
    if baseline is not None:
        gain = compute_metric_differences(items, create_items(examples, baseline))[
            "F1, any overlap"
        ]
        cells += [f"{gain.value:+.3f}", f"{gain.low:+.3f} to {gain.high:+.3f}"]
    print_row(method, dataset, *cells)


def evaluate_balanced_onsets(examples: Examples, executor: CallExecutor) -> None:
    """Replicate table 2 of the prosody paper: cross-validation on balanced onsets."""
    for unit in (OnsetUnit.AUTSYL, OnsetUnit.TS):
        items = prosody_training.build_balanced_dataset(examples, unit)
        x, y = items.features, items.is_filler
        splits = {
            "random": list(StratifiedKFold(10, shuffle=True, random_state=0).split(x, y)),
            "by recording": list(GroupKFold(10).split(x, y, items.example_indexes)),
        }
        for name, folds in splits.items():
            forests = executor(
                [partial(prosody_training.fit_forest, x[train], y[train]) for train, _ in folds]
            )
            predicted = np.zeros(len(y), bool)
            for forest, (_, test) in zip(forests, folds, strict=True):
                predicted[test] = forest.predict_probability(x[test]) > 0.5
            metrics = (
                precision_score(y, predicted),
                recall_score(y, predicted),
                f1_score(y, predicted, average="macro"),
            )
            dataset = f"train, {len(y)} balanced items, 10 folds {name}"
            print_row(f"prosody, {unit.name}", dataset, *(f"{value:.2f}" for value in metrics))
    has_nucleus = [
        example.frames.values[to_frame_slice(span), NUCLEUS_COLUMN].any()
        for example in examples
        for span in example.fillers
    ]
    print_row("fillers with a syllable nucleus", "train", "", f"{np.mean(has_nucleus):.2f}")


def _create_screen(examples: Examples) -> tuple[Screen, list[slice]]:
    """Return a tablet for the concatenated `examples`, and each example's feature frames in it.

    As in the paper, the pen is idle during fillers.
    """
    ends = np.cumsum([len(example.frames.energy_db) for example in examples]).tolist()
    slices = list(map(slice, [0, *ends], ends, strict=False))
    idle_spans = merge_spans(
        span.shift(frame_slice.start / FRAME_RATE)
        for example, frame_slice in zip(examples, slices, strict=True)
        for span in example.fillers
    )
    return replace(TABLET, idle_spans=tuple(idle_spans)), slices


def compute_writing_masks(examples: Examples, video: Path | None) -> list[BoolArray]:
    """Return, for each example, which feature frames coincide with handwriting.

    The gate detects it in a synthetic video that is cached at `video`. If `video` is None, the
    masks are the generator's ground truth.
    """
    screen, slices = _create_screen(examples)
    seconds = slices[-1].stop // FRAME_RATE + 2
    if video is None:
        is_writing = compute_pen_down_labels(screen, seconds)
    else:
        if not video.exists():
            silence = np.zeros(seconds * 8000)
            write_lecture(video, silence, 8000, screen, rate=8000, audio_bit_rate=8000)
        blocks = split_duration(seconds, GateSettings.block_seconds)
        is_writing = np.concatenate(
            [scan_block(str(video), 0, block, GateSettings()).writing for block in blocks]
        )
    # A video frame shows the ink of the interval that precedes it.
    mask = is_writing[1:].repeat(FRAME_RATE // screen.fps)
    return [mask[frame_slice] for frame_slice in slices]


def mask_likelihoods(likelihoods: gmm.FrameLikelihoods, mask: BoolArray) -> gmm.FrameLikelihoods:
    """Return `likelihoods` with both filler classes suppressed where `mask` is true."""
    return replace(
        likelihoods,
        ee=np.where(mask, _MASKED_LOG_LIKELIHOOD, likelihoods.ee),
        eem=np.where(mask, _MASKED_LOG_LIKELIHOOD, likelihoods.eem),
    )


def compute_onset_probability(forest: Forest, frames: FrameFeatures, frame_index: int) -> float:
    """Return the forest's maximum filler onset probability within 80 ms of `frame_index`."""
    start = max(0, frame_index - _ONSET_RADIUS_FRAMES)
    features = frames.values[start : frame_index + _ONSET_RADIUS_FRAMES + 1, : len(FEATURE_NAMES)]
    return float(forest.predict_probability(features).max())


def fuse_with_onsets(
    candidates: Sequence[tuple[list[Run], FloatArray]], prosodic: Examples, executor: CallExecutor
) -> Detections:
    """Score the GMM's held-out `candidates` with the onset probability as an extra feature."""
    _, held_out_forests = prosody_training.cross_validate_forests(prosodic, OnsetUnit.TS, executor)
    fused = []
    for (runs, features), forest, example in zip(
        candidates, held_out_forests, prosodic, strict=True
    ):
        onsets = [compute_onset_probability(forest, example.frames, start) for start, _ in runs]
        fused.append((runs, np.column_stack([features, onsets])))
    logistic = calibrate_score(fused, [example.fillers for example in prosodic])
    return [
        [
            Filler.from_frames(start, end, "", score)
            for (start, end), score in zip(runs, apply_logistic(features, logistic), strict=True)
        ]
        for runs, features in fused
    ]


def disable_classes(
    likelihoods: gmm.FrameLikelihoods, class_names: Sequence[str]
) -> gmm.FrameLikelihoods:
    """Return `likelihoods` with the named classes equal to `ee`, so they don't affect the score."""
    replacements: dict[str, Any] = dict.fromkeys(class_names, likelihoods.ee)
    return replace(likelihoods, **replacements)


def evaluate_ablation(train: Examples, dev: Examples, executor: CallExecutor) -> None:
    """Measure the gain from the consonant mixture, without and with the other-speech mixture."""
    train_without_phones = [
        replace(example, labels=[label for label in example.labels if label.kind != PHONE])
        for example in train
    ]
    phone_fit = gmm_training.cross_validate_mixtures(train, executor)
    cluster_fit = gmm_training.cross_validate_mixtures(train_without_phones, executor)
    truth = [example.fillers for example in train]
    for method, always_disabled in (("the paper's test", ["speech"]), ("`gmm`", [])):
        baseline = None
        for variant, (mixtures, held_out), disabled in (
            ("no consonants", phone_fit, [*always_disabled, "consonant"]),
            ("clusters for consonants", cluster_fit, always_disabled),
            ("labelled consonants", phone_fit, always_disabled),
        ):
            fixed_thresholds = {f"{name}_offset": -np.inf for name in disabled}
            if always_disabled:
                fixed_thresholds["switch_cost"] = 0
            train_likelihoods = [disable_classes(each, disabled) for each in held_out]
            dev_likelihoods = [
                disable_classes(mixtures.compute_likelihoods(example.frames), disabled)
                for example in dev
            ]
            detector = gmm_training.calibrate_detector(
                mixtures, train_likelihoods, truth, **fixed_thresholds
            )
            detections = list(map(detector.score_candidates, train_likelihoods))
            title = f"{method}, {variant}"
            print_scores(title, CROSS_VALIDATED, train, detections, baseline)
            print_scores(title, "dev", dev, list(map(detector.score_candidates, dev_likelihoods)))
            baseline = baseline or detections


def evaluate_additions(
    train: Examples, dev: Examples, prosodic: Examples, executor: CallExecutor, video: Path
) -> None:
    """Measure `gmm` with an HMM, with prosodic onsets, and with the gate after or before it."""
    mixtures, train_likelihoods = gmm_training.cross_validate_mixtures(train, executor)
    dev_likelihoods = [mixtures.compute_likelihoods(example.frames) for example in dev]
    truth = [example.fillers for example in train]
    detector = gmm_training.calibrate_detector(mixtures, train_likelihoods, truth)
    train_baseline = list(map(detector.score_candidates, train_likelihoods))
    dev_baseline = list(map(detector.score_candidates, dev_likelihoods))

    hmm = gmm_training.calibrate_detector(mixtures, train_likelihoods, truth, switch_cost=5)
    detections: Detections = list(map(hmm.score_candidates, train_likelihoods))
    print_scores("`gmm` + HMM decoding", CROSS_VALIDATED, train, detections, train_baseline)

    candidates = [gmm.find_candidates(each, detector.thresholds) for each in train_likelihoods]
    detections = fuse_with_onsets(candidates, prosodic, executor)
    print_scores("`gmm` + prosodic onsets", CROSS_VALIDATED, train, detections, train_baseline)

    dataset = "dev under generated ink"
    dev_masks = compute_writing_masks(dev, video)
    detections = [
        [filler for filler in fillers if not mask[to_frame_slice(filler.span)].any()]
        for fillers, mask in zip(dev_baseline, dev_masks, strict=True)
    ]
    print_scores("`gmm`, then the gate's veto", dataset, dev, detections, dev_baseline)

    train_masks = compute_writing_masks(train, None)
    masked_train = list(map(mask_likelihoods, train_likelihoods, train_masks, strict=True))
    masked_dev = map(mask_likelihoods, dev_likelihoods, dev_masks, strict=True)
    recalibrated = gmm_training.calibrate_detector(mixtures, masked_train, truth)
    detections = list(map(recalibrated.score_candidates, masked_dev))
    title = "the gate's mask, then `gmm` calibrated anew"
    print_scores(title, dataset, dev, detections, dev_baseline)


def evaluate_prosody(train: Examples, dev: Examples, executor: CallExecutor) -> None:
    evaluate_balanced_onsets(train, executor)
    result = prosody_training.train_detector(train, OnsetUnit.TS, executor)
    detector = prosody.load(result.weights)
    title = "`prosody`, continuous speech"
    print_scores(title, CROSS_VALIDATED, train, result.held_out)
    print_scores(title, "dev", dev, [detector.detect_fillers(example.frames) for example in dev])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=Path, help="the train clips, with labels of consonants too")
    parser.add_argument("dev", type=Path)
    parser.add_argument("--only", choices=["prosody", "ablation", "additions"])
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    with create_local_context(open_store(arguments.work / "store")) as context:

        @cache
        def load_split(directory: Path, detector: DetectorType = DetectorType.GMM) -> list[Example]:
            runner = LocalRunner(context)
            config = TrainingConfig(detector=detector, group_by="^(.*)_u")
            ingested = ingest_all(list(discover_recordings([directory])), runner)
            return load_examples(assemble_train_set(ingested, config, runner), context.store)

        executor = partial(context.map_chunks, "", "")
        train, dev = arguments.train, arguments.dev
        print_header(*COLUMNS)
        if arguments.only in (None, "prosody"):
            prosodic = load_split(train, DetectorType.PROSODY)
            evaluate_prosody(prosodic, load_split(dev, DetectorType.PROSODY), executor)
        if arguments.only in (None, "ablation"):
            evaluate_ablation(load_split(train), load_split(dev), executor)
        if arguments.only in (None, "additions"):
            prosodic = load_split(train, DetectorType.PROSODY)
            video = arguments.work / "dev-ink.mp4"
            evaluate_additions(load_split(train), load_split(dev), prosodic, executor, video)


if __name__ == "__main__":
    main()
