import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import robust_scale

from fpcore.detectors.prosody.training import FOREST_PARAMETERS, fit_forest


def test_array_forest_predicts_as_scikit_learn():
    features = np.random.default_rng(0).normal(size=(600, 6)).astype(np.float32)
    targets = features[:, 0] + features[:, 1] * features[:, 2] > 0
    scaled = robust_scale(features)
    expected = (
        RandomForestClassifier(**FOREST_PARAMETERS).fit(scaled, targets).predict_proba(scaled)
    )
    forest = fit_forest(features, targets)
    probabilities = forest.predict_probability(features)
    assert probabilities == pytest.approx(expected[:, 1], abs=0.005)
    assert np.array_equal(forest.predict_with_early_exit(features) > 0.5, probabilities > 0.5)
