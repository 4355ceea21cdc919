import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

import fpcore
from fpcore.core.arrays import find_runs
from fpcore.core.timeline import Span
from fpcore.detectors.gmm.detector import (
    DecisionThresholds,
    FrameLikelihoods,
    GmmDetector,
    Mixture,
    decode_runs,
    dump_weights,
    find_vowel_runs,
    load,
    merge_short_runs,
)
from fpcore.detectors.weights import unpack_arrays
from tests.helpers.paths import CORPUS_DIRECTORY, PROJECT_ROOT

THRESHOLDS = DecisionThresholds(
    consonant_offset=0, log_p_other=-10, speech_offset=-np.inf, log_p_eem=-5, switch_cost=0
)


def create_likelihoods(ee, eem=(), consonant=()):
    """Return 100 frames in which each mixture fits only its (start, end) ranges."""
    columns = np.full((3, 100), -20.0)
    for column, ranges, value in zip(columns, (ee, eem, consonant), (-4, -4, -2), strict=True):
        for start, end in ranges:
            column[start:end] = value
    zeros = np.zeros(100)
    return FrameLikelihoods(np.zeros((100, 14)), zeros, *columns, zeros, np.ones(100, bool), zeros)


def test_log_likelihood_matches_scikit_learn():
    features = np.random.default_rng(0).normal(size=(300, 4))
    model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(features)
    mixture = Mixture(model.weights_, model.means_, model.covariances_)
    assert mixture.compute_log_likelihood(features) == pytest.approx(model.score_samples(features))


def test_run_shorter_than_140_ms_is_rejected():
    assert find_vowel_runs(create_likelihoods([(10, 23), (40, 54)]), THRESHOLDS) == [(40, 54)]


def test_consonant_splits_run():
    assert find_vowel_runs(create_likelihoods([(10, 30)], consonant=[(19, 21)]), THRESHOLDS) == []


def test_nasal_extends_run_to_right_and_labels_it_um():
    detector = GmmDetector(None, THRESHOLDS, np.zeros(16))
    fillers = detector.score_candidates(
        create_likelihoods([(20, 40), (70, 90)], eem=[(10, 20), (40, 55)])
    )
    expected = [(Span(0.2, 0.55), "um"), (Span(0.7, 0.9), "uh")]
    assert [(filler.span, filler.label) for filler in fillers] == expected


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9), st.integers(0, 9))
def test_decoded_runs_are_optimal_over_all_state_sequences(log_ratio, switch_cost):
    def score_path(filler_runs):
        return sum(sum(log_ratio[start:end]) - switch_cost for start, end in filler_runs)

    state_sequences = product([False, True], repeat=len(log_ratio))
    best_score = max(score_path(find_runs(np.array(states))) for states in state_sequences)
    assert score_path(decode_runs(np.array(log_ratio, float), switch_cost)) == best_score


def test_short_fragments_merge_into_filler_but_word_does_not():
    audible, is_filler = np.zeros((2, 100), bool)
    audible[10:80] = is_filler[14:40] = is_filler[43:60] = True
    assert find_runs(merge_short_runs(is_filler, audible)) == [(10, 60)]


def test_low_confidence_ends_of_run_are_trimmed():
    likelihoods = create_likelihoods([(10, 40)])
    likelihoods.ee[10:14] = likelihoods.ee[37:40] = -9
    assert find_vowel_runs(likelihoods, replace(THRESHOLDS, min_edge_log_ratio=3)) == [(14, 37)]


def test_run_is_rejected_in_steady_audio_or_if_unvoiced():
    thresholds = replace(THRESHOLDS, max_steady_fraction=0.55, min_voiced_fraction=0.4)
    detector = GmmDetector(None, thresholds, np.zeros(16))
    likelihoods = create_likelihoods([(20, 40)])
    assert len(detector.score_candidates(likelihoods)) == 1
    assert detector.score_candidates(replace(likelihoods, speech=likelihoods.ee)) == []
    assert detector.score_candidates(replace(likelihoods, is_voiced=~likelihoods.is_voiced)) == []


def test_bundled_weights_keep_stored_names_and_order_in_round_trip():
    (path,) = (PROJECT_ROOT / "fpcore/models/gmm").glob("*.npz")
    detector = load(path.read_bytes())
    np.testing.assert_equal(unpack_arrays(dump_weights(detector)), unpack_arrays(path.read_bytes()))
    card = json.loads(path.with_name("card.json").read_text())
    assert detector.thresholds.to_stored_fields() == card["about"]["settings"]


@pytest.mark.corpus
def test_bundled_model_cuts_nothing_in_music():
    paths = sorted((CORPUS_DIRECTORY / "music").glob("*.o*"))
    assert paths
    for path in paths:
        assert not fpcore.detect(path, model="gmm").get_spans("cut")
