"""A detector that loads like any other and returns the fillers listed in its weights."""

import json
from dataclasses import dataclass

from fpcore.core.hashing import hash_bytes
from fpcore.core.options import Strength
from fpcore.core.timeline import Span
from fpcore.detectors.base import Filler
from fpcore.models.registry import ModelCard, save_model

HIGH_SCORE = 0.99
MARGINAL_SCORE = 0.93
LOW_SCORE = 0.6
# Keys are start times in seconds.
FILLER_SCORES = {1: HIGH_SCORE, 4: HIGH_SCORE, 6: HIGH_SCORE, 8: LOW_SCORE, 13: HIGH_SCORE}
FILLER_SECONDS = 0.6


@dataclass
class FakeDetector:
    fillers: list

    def detect_fillers(self, frames):
        return [Filler(Span(start, end), "uh", score) for start, end, score in self.fillers]


def load(weights):
    return FakeDetector(json.loads(weights))


def save_fake_model(name, store, fillers=FILLER_SCORES, delay_seconds=0.0, gentle_score=0.9):
    """Save the model `name`, which detects `fillers`: a score for each start second."""
    detections = [
        (start + delay_seconds, start + FILLER_SECONDS, score) for start, score in fillers.items()
    ]
    weights = json.dumps(detections).encode()
    scores = dict.fromkeys(Strength, 0.9) | {Strength.GENTLE: gentle_score}
    card = ModelCard(
        detector="scripted", weights="w", digest=hash_bytes(weights), cut_scores=scores
    )
    save_model(store.get_model_directory(name), card, weights)
