"""Mixture fitting and calibration, on synthetic speech."""

from dataclasses import replace

import numpy as np
import pytest

from fpcore.core.event_matching import count_matches
from fpcore.core.labels import Label
from fpcore.core.timeline import Span
from fpcore.detectors.cross_validation import Example, assign_example_folds, to_frame_slice
from fpcore.detectors.gmm.detector import load
from fpcore.detectors.gmm.features import compute_feature_vectors
from fpcore.detectors.gmm.mixture_fitting import fit_mixtures
from fpcore.detectors.gmm.training import train_detector
from fpcore.features.frames import FrameFeatures, compute_energy_db
from fpcore.features.frontends import compute_cepstral_features
from tests.helpers.signals import synthesize_speech

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def create_example(seed, filler_count=8):
    samples, fillers = synthesize_speech(filler_count, seed)
    labels = [Label(Span(start, end), "uh", "ee") for start, end in fillers]
    frames = FrameFeatures(compute_energy_db(samples), compute_cepstral_features(samples))
    return Example(frames, labels, str(seed))


def compute_best_consonant_fit(mixtures, features):
    return max(mixture.compute_log_likelihood(features).mean() for mixture in mixtures.consonants)


@pytest.fixture(scope="module")
def example():
    return create_example(0, filler_count=20)


def test_trained_and_reloaded_detector_finds_fillers_of_held_out_recording():
    detector = load(train_detector([create_example(seed) for seed in range(4)]).weights)
    held_out = create_example(9)
    detections = [
        filler.span for filler in detector.detect_fillers(held_out.frames) if filler.score >= 0.5
    ]
    assert count_matches(held_out.fillers, detections, collar=0.1).compute_f_score() > 0.9
    assert len(detector.mixtures.ee.weights) == 25
    assert len(detector.mixtures.consonants) == 10
    assert max(len(mixture.weights) for mixture in detector.mixtures.consonants) == 5


def test_phone_and_nasal_labels_are_used_when_present(example):
    span = example.fillers[0]
    um_labels = [replace(label, kind="um") for label in example.labels]
    annotated = replace(example, labels=um_labels + [Label(span, "phone", "z")] * 3)
    without_labels, with_labels = fit_mixtures([example]), fit_mixtures([annotated])
    features, _ = compute_feature_vectors(example.frames)
    interior = features[to_frame_slice(span)][3:-3]
    baseline = compute_best_consonant_fit(without_labels, interior)
    assert compute_best_consonant_fit(with_labels, interior) > baseline + 5
    assert not np.array_equal(without_labels.eem.means, with_labels.eem.means)


def test_consonants_most_confusable_with_fillers_are_modelled(example):
    gaps = [Span(filler.end + 0.1, filler.end + 0.9) for filler in example.fillers[:12]]
    frequent = [Label(gap, "phone", f"t{index}") for index, gap in enumerate(gaps)] * 3
    rare = [Label(filler, "phone", "l") for filler in example.fillers[:3]]
    without_rare = fit_mixtures([replace(example, labels=[*example.labels, *frequent])])
    with_rare = fit_mixtures([replace(example, labels=[*example.labels, *frequent, *rare])])
    features, _ = compute_feature_vectors(example.frames)
    filler_features = features[to_frame_slice(example.fillers[0])]
    baseline = compute_best_consonant_fit(without_rare, filler_features)
    assert len(with_rare.consonants) == 10
    assert compute_best_consonant_fit(with_rare, filler_features) > baseline + 5


def test_nasal_labels_alone_train_vowel_mixture(example):
    only_nasals = replace(example, labels=[replace(label, kind="mm") for label in example.labels])
    assert len(fit_mixtures([only_nasals]).ee.weights) > 1


def test_examples_of_one_group_share_one_fold(example):
    folds = assign_example_folds([replace(example, group=group) for group in "abcabc"])
    assert folds[:3] == folds[3:]
    assert len(set(folds)) == 3
