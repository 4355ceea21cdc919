"""The detector interface and its result types."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span
from fpcore.features.frames import FRAME_RATE, FrameFeatures

MIN_LISTED_SCORE = 0.5
Run = tuple[int, int]  # a half-open range of frames


@dataclass(frozen=True, order=True)
class Filler:
    span: Span
    label: str
    score: float  # the calibrated probability that it is a filler
    # The calibrated probability that cutting the whole span loses a word, if the model has one.
    word_probability: float | None = None

    @classmethod
    def from_frames(cls, start: int, end: int, label: str, score: float) -> Filler:
        return cls(Span(start / FRAME_RATE, end / FRAME_RATE), label, float(score))


@dataclass(frozen=True)
class LinearAdapter:
    """A linear adapter for the default model, fitted to a user's labels or decisions.

    The field names are stored in model cards and hashed into keys.
    """

    weights: tuple[float, ...]  # on the encoder's features
    bias: float
    logistic: tuple[float, ...]  # replaces the default model's
    doubt: float = 0.0  # a penalty in logits on any increase over the default model's score

    def compute_offsets(self, encoded: FloatArray) -> FloatArray:
        """Return the offset of the filler logit for each encoder row in `encoded`."""
        return np.asarray(encoded @ np.array(self.weights, np.float32) + self.bias)


def apply_logistic(features: FloatArray, logistic: FloatArray) -> FloatArray:
    """Return probabilities for `features`; `logistic` has their weights, then the intercept."""
    return np.asarray(0.5 + 0.5 * np.tanh((features @ logistic[:-1] + logistic[-1]) / 2))


class Detector(Protocol):
    def detect_fillers(self, frames: FrameFeatures) -> list[Filler]:
        """Return every candidate in order, at any score, timed from the first of `frames`."""
