"""The hard negatives that a lecturer's adapted model must not start to cut.

They are the default model's candidates that lie on a transcribed word in the training calls.
"""

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import merge_spans, overlaps_any
from fpcore.detectors.base import MIN_LISTED_SCORE
from fpcore.detectors.neural.sliding_window import STRIDE
from fpcore.detectors.neural.training import HardNegatives
from fpcore.evaluation.metrics import find_lost_words
from training.calibrate import HeldOutClip, select_nearby_spans
from training.frozen import load_encoded_clip
from training.recipe import Ensemble, list_training_clips

_MAX_NEGATIVE_COUNT = 200
_FILLER_MARGIN_SECONDS = 0.3


def find_hard_negatives(ensemble: Ensemble, logistic: FloatArray) -> HardNegatives:
    """Return the highest-scoring words among the unlisted candidates of `ensemble`."""
    negatives = []
    for clip in list_training_clips():
        if clip.source != "earnings":
            continue
        encoded = load_encoded_clip(clip)
        result = HeldOutClip(clip, ensemble.predict_logits(encoded), encoded.energy)
        fillers = result.get_spans("filler", "untimed_filler", "unconfirmed_filler")
        filler_regions = merge_spans(span.pad(_FILLER_MARGIN_SECONDS) for span in fillers)
        words = result.get_spans("word")
        for candidate in result.candidates:
            # A listed candidate may be a filler that the transcript omits.
            score = candidate.to_filler(logistic).score
            if score >= MIN_LISTED_SCORE or overlaps_any(filler_regions, candidate.span):
                continue
            if find_lost_words(select_nearby_spans(words, candidate.span), [candidate.span]):
                rows = encoded.rows[candidate.start // STRIDE : candidate.end // STRIDE]
                frame_count = candidate.end - candidate.start
                negatives.append((score, frame_count, candidate.peak, rows.mean(0, dtype="f4")))
    negatives.sort(key=lambda negative: -negative[0])
    _, frame_counts, peaks, embeddings = zip(*negatives[:_MAX_NEGATIVE_COUNT], strict=True)
    return HardNegatives(np.array(frame_counts), np.array(peaks, "f4"), np.array(embeddings, "f2"))
