"""Calibration of the score and of the word probability, on held-out earnings calls."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span, merge_spans, overlaps_any
from fpcore.detectors.base import MIN_LISTED_SCORE, apply_logistic
from fpcore.detectors.neural.detector import Candidate, find_candidates
from fpcore.evaluation.metrics import EvaluationItem, find_lost_words
from fpcore.features.frames import FRAME_RATE
from fpcore.planning.boundaries import EnergyContour, compute_cut_span
from fpcore.planning.plan import plan_cut
from training.corpus import Clip
from training.targets import WORD, read_transcript

_MAX_UNCONFIRMED_FRACTION = 0.15


@dataclass(frozen=True)
class Calibration:
    logistic: FloatArray
    word_logistic: FloatArray


class HeldOutClip:
    """The candidates in the `logits` of a network that was not trained on `clip`."""

    def __init__(self, clip: Clip, logits: FloatArray, energy: FloatArray) -> None:
        self.clip = clip
        self.contour = EnergyContour(energy)
        self.word_logits = logits[:, WORD]
        self.candidates: Sequence[Candidate] = list(find_candidates(logits[:, :WORD], energy))
        self.transcript = read_transcript(clip)

    def get_spans(self, *kinds: str) -> list[Span]:
        return [row.span for row in self.transcript if row.kind in kinds]

    def create_item(self, calibration: Calibration, min_score: float) -> EvaluationItem:
        """Return the evaluation item of the cuts that the product plans from `min_score` on."""
        fillers = []
        for candidate in self.candidates:
            features = candidate.compute_word_features(self.word_logits)
            probability = float(apply_logistic(features, calibration.word_logistic))
            filler = candidate.to_filler(calibration.logistic)
            fillers.append(replace(filler, word_probability=probability))
        listed = (filler for filler in fillers if filler.score >= MIN_LISTED_SCORE)
        planned = (plan_cut(filler, self.contour, min_score, ()) for filler in listed)
        cuts = [cut for cut in planned if cut.action == "cut"]
        return EvaluationItem(
            self.clip.name,
            self.clip.group,
            len(self.word_logits) / FRAME_RATE,
            self.get_spans("filler", "untimed_filler"),
            fillers,
            cut=[cut.filler for cut in cuts],
            removed=[cut.span for cut in cuts],
            words=self.get_spans("word"),
            untimed=self.get_spans("untimed_filler"),
        )


def select_nearby_spans(spans: Sequence[Span], target: Span) -> Sequence[Span]:
    """Return the members of the ordered, disjoint `spans` that may overlap `target`."""
    return spans[max(0, bisect_left(spans, target) - 1) : bisect_left(spans, Span(target.end, 0))]


def has_complete_transcript(clip: Clip) -> bool:
    """Return whether the transcriber of `clip` omitted few of the recognizer's fillers."""
    kinds = Counter(row.kind for row in read_transcript(clip))
    return kinds["unconfirmed_filler"] < _MAX_UNCONFIRMED_FRACTION * kinds["filler"]


def fit_calibration(clips: Sequence[HeldOutClip]) -> Calibration:
    """Return the regressions for "is a filler" and for "a whole cut loses a word"."""
    score_features, is_filler, word_features, loses_word = [], [], [], []
    for clip in clips:
        fillers = merge_spans(clip.get_spans("filler", "untimed_filler"))
        words = clip.get_spans("word")
        for candidate in clip.candidates:
            cut = compute_cut_span(candidate.span, clip.contour, may_be_word=False)
            score_features.append(candidate.score_features)
            is_filler.append(overlaps_any(fillers, candidate.span))
            word_features.append(candidate.compute_word_features(clip.word_logits))
            loses_word.append(bool(find_lost_words(select_nearby_spans(words, cut), [cut])))
    return Calibration(
        _fit_logistic(score_features, is_filler), _fit_logistic(word_features, loses_word)
    )


def _fit_logistic(features: Sequence[FloatArray], targets: Sequence[bool]) -> FloatArray:
    model = LogisticRegression().fit(features, targets)
    return np.asarray(np.append(model.coef_[0], model.intercept_).round(4))
