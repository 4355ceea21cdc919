"""The detector of Reichel et al.: a forest detects filler onsets, and syllables give their ends."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter1d

from fpcore.core.arrays import FloatArray, IntArray
from fpcore.detectors.base import Filler, Run, apply_logistic
from fpcore.detectors.prosody.forest import Forest
from fpcore.detectors.weights import pack_arrays, unpack_arrays
from fpcore.features.frames import FrameFeatures
from fpcore.features.prosody_columns import (
    FEATURE_NAMES,
    IN_IPU_COLUMN,
    ONSET_COLUMN,
    SPEAKING_RATE_COLUMN,
)

_MIN_ONSET_DISTANCE_FRAMES = 20
_MIN_SYLLABLE_FRAMES = 12  # an earlier syllable onset doesn't end a filler
_MIN_FILLER_FRAMES = 6
_MAX_FILLER_FRAMES = 150
_SCORE_FEATURE_COUNT = 4

# Each field of Forest, with the name of its array in the weights.
_STORED_FOREST_NAMES = {
    "feature_medians": "centre",
    "feature_scales": "scale",
    "root_indexes": "roots",
    "split_features": "feature",
    "node_values": "value",
    "right_child_offsets": "right",
}


def predict_onsets(forest: Forest, frames: FrameFeatures, by_syllable: bool) -> FloatArray:
    """Return the probability of a filler onset at each of `frames`, given equal class priors.

    It is 0 outside inter-pausal units and, with `by_syllable`, everywhere but at syllable onsets.
    """
    indexes = np.flatnonzero(frames.values[:, ONSET_COLUMN if by_syllable else IN_IPU_COLUMN])
    probabilities = np.zeros(len(frames.values))
    probabilities[indexes] = forest.predict_with_early_exit(
        frames.values[indexes, : len(FEATURE_NAMES)]
    )
    return probabilities


def find_candidates(
    frames: FrameFeatures, probabilities: FloatArray
) -> tuple[list[Run], FloatArray]:
    """Return a one-syllable run from each likely onset, and (runs, features) for their scores."""
    frame_count = len(frames.values)
    syllable_onsets = np.r_[np.flatnonzero(frames.values[:, ONSET_COLUMN]), frame_count]
    pause_frames = np.r_[np.flatnonzero(frames.values[:, IN_IPU_COLUMN] == 0), frame_count]
    is_peak = probabilities == maximum_filter1d(probabilities, 2 * _MIN_ONSET_DISTANCE_FRAMES + 1)
    filler_runs: list[Run] = []
    score_features = []
    for start in np.flatnonzero(is_peak & (probabilities > 0.5)).tolist():
        next_pause = _find_next(pause_frames, start)
        next_onset = _find_next(syllable_onsets, min(start + _MIN_SYLLABLE_FRAMES, frame_count))
        end = min(next_onset, next_pause, start + _MAX_FILLER_FRAMES)
        overlaps_previous = bool(filler_runs) and start < filler_runs[-1][1]
        if end - start < _MIN_FILLER_FRAMES or overlaps_previous:
            continue
        filler_runs.append((start, end))
        odds = (probabilities[start] + 0.01) / (1.01 - probabilities[start])
        speaking_rate = frames.values[start:end, SPEAKING_RATE_COLUMN].mean()
        score_features.append((np.log(odds), np.log(end - start), speaking_rate, end == next_pause))
    return filler_runs, np.array(score_features).reshape(-1, _SCORE_FEATURE_COUNT)


def _find_next(sorted_indexes: IntArray, min_index: int) -> int:
    return int(sorted_indexes[np.searchsorted(sorted_indexes, min_index)])


@dataclass(frozen=True)
class ProsodyDetector:
    forest: Forest
    by_syllable: bool  # if false, every time stamp is a possible onset
    logistic: FloatArray

    def detect_fillers(self, frames: FrameFeatures) -> list[Filler]:
        return self.score_candidates(frames, predict_onsets(self.forest, frames, self.by_syllable))

    def score_candidates(self, frames: FrameFeatures, probabilities: FloatArray) -> list[Filler]:
        filler_runs, score_features = find_candidates(frames, probabilities)
        scores = apply_logistic(score_features, self.logistic)
        # Prosody can't distinguish a vowel from a nasal murmur, so every label is "uh".
        return [
            Filler.from_frames(start, end, "uh", score)
            for (start, end), score in zip(filler_runs, scores, strict=True)
        ]


def dump_weights(detector: ProsodyDetector) -> bytes:
    """Serialize `detector` as the npz file that `load` reads."""
    arrays = {
        stored: getattr(detector.forest, name) for name, stored in _STORED_FOREST_NAMES.items()
    }
    return pack_arrays(
        arrays | {"by_syllable": detector.by_syllable, "logistic": detector.logistic}
    )


def load(weights: bytes) -> ProsodyDetector:
    arrays = unpack_arrays(weights)
    forest = Forest(**{name: arrays[stored] for name, stored in _STORED_FOREST_NAMES.items()})
    return ProsodyDetector(forest, bool(arrays["by_syllable"]), arrays["logistic"])
