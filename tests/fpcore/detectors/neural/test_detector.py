from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from fpcore.core.timeline import Span
from fpcore.detectors.neural.detector import find_candidates, load
from fpcore.features.frames import FrameFeatures, compute_energy_db
from fpcore.features.spectrum import compute_mel_db
from fpcore.media.audio import read_audio
from fpcore.models.registry import BUNDLED_DIRECTORY
from tests.helpers.paths import EXAMPLE_PATH


def test_consecutive_fillers_yield_separately_labelled_candidates():
    logits = np.full((300, 2), -8.0)
    logits[100:130, 0], logits[130:133, 0], logits[133:180] = 7, 1, 6
    energy = np.where(logits[:, 0] > 0, -20.0, -60)
    candidates = [(c.start, c.label, c.peak) for c in find_candidates(logits, energy)]
    assert candidates == [(100, "uh", pytest.approx(7)), (131, "um", pytest.approx(6))]


def test_word_probability_is_given_only_by_a_model_with_a_word_output():
    samples = read_audio(str(EXAMPLE_PATH), 1, Span(28, 36)).mean(axis=0)
    frames = FrameFeatures(compute_energy_db(samples), compute_mel_db(samples))
    detector = load((BUNDLED_DIRECTORY / "default/model.onnx").read_bytes())
    fillers = detector.detect_fillers(frames)
    assert fillers
    assert all(0 < filler.word_probability < 1 for filler in fillers)

    # A model that a user trained earlier has its own weights, with two outputs.
    session = SimpleNamespace(run=lambda _, x: detector.session.run(["logits", "encoded"], x))
    earlier_fillers = replace(detector, session=session, word_logistic=None).detect_fillers(frames)
    assert earlier_fillers == [replace(filler, word_probability=None) for filler in fillers]


def test_bundled_models_total_at_most_30_mb():
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.rglob("*.*")) <= 30e6
