from dataclasses import replace

import numpy as np
import pytest
from praatio import textgrid

from fpcore import UnhemError
from fpcore.core.event_matching import count_matches
from fpcore.core.options import OnsetUnit
from fpcore.detectors import load_detector
from fpcore.detectors.cross_validation import Example
from fpcore.detectors.prosody.training import (
    build_balanced_dataset,
    find_onset_candidates,
    train_detector,
)
from fpcore.features.frames import FrameFeatures, compute_energy_db
from fpcore.features.frontends import compute_prosodic_features
from fpcore.formats.labels import read_labels
from tests.helpers.signals import SPEECH_RATE, synthesize_speech


def create_example(seed, textgrid_path):
    """Return an example labelled through a TextGrid, with a syllable every 200 ms of speech."""
    samples, fillers = synthesize_speech(10, seed)
    syllables = []
    previous_end = 0
    for start, end in fillers:
        onsets = np.arange(previous_end + 0.2, start - 0.4, 0.2)
        syllables += [(onset, onset + 0.19, "ta") for onset in onsets]
        syllables.append((start, end, "uh"))
        previous_end = end
    words = [(start, end, "uh") for start, end in fillers]
    duration = len(samples) / SPEECH_RATE
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("words", words, 0, duration))
    grid.addTier(textgrid.IntervalTier("Syllables", syllables, 0, duration))
    grid.save(textgrid_path, "long_textgrid", includeBlankSpaces=True)
    frames = FrameFeatures(compute_energy_db(samples), compute_prosodic_features(samples))
    return Example(frames, read_labels(textgrid_path), str(seed))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    directory = tmp_path_factory.mktemp("textgrids")
    return [create_example(seed, str(directory / f"{seed}.TextGrid")) for seed in range(4)]


@pytest.mark.parametrize(
    ("unit", "positives_per_filler"),
    [(OnsetUnit.TS, 3), (OnsetUnit.AUTSYL, 1), (OnsetUnit.MANSYL, 1)],
)
def test_positive_candidates_lie_at_filler_onsets(examples, unit, positives_per_filler):
    onsets, is_filler = find_onset_candidates(examples[0], unit)
    expected_onsets = [100 * span.start for span in examples[0].fillers]
    assert np.abs(onsets[is_filler, None] - expected_onsets).min(axis=1).max() <= 2
    # The frame before an onset isn't a candidate if it lies in a pause.
    assert is_filler.sum() / len(expected_onsets) == pytest.approx(positives_per_filler, rel=0.2)
    assert build_balanced_dataset(examples, unit).is_filler.mean() == 0.5


@pytest.mark.parametrize("unit", OnsetUnit)
def test_trained_detector_finds_fillers_of_held_out_recording(examples, unit):
    *training_examples, held_out = examples
    detector = load_detector("prosody", train_detector(training_examples, unit).weights)
    detections = [
        filler.span for filler in detector.detect_fillers(held_out.frames) if filler.score >= 0.5
    ]
    assert count_matches(held_out.fillers, detections, collar=0.1).compute_f_score() > 0.85


def test_manual_syllable_unit_requires_syllable_tier(examples):
    without_syllables = [
        replace(example, labels=[label for label in example.labels if label.kind == "uh"])
        for example in examples
    ]
    with pytest.raises(UnhemError, match='tier with "syl" in its name'):
        train_detector(without_syllables, OnsetUnit.MANSYL)
