"""The detector of Tsiaras et al., sections 2.2 and 2.4, in log likelihoods.

As in the paper, "ee" is a filler's vowel and "eem" its nasal murmur. A run is a half-open range of
frame indexes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import minimum_filter1d

from fpcore.core.arrays import BoolArray, FloatArray, IntArray, find_runs
from fpcore.detectors.base import Filler, Run, apply_logistic
from fpcore.detectors.gmm.features import (
    compute_context_features,
    compute_feature_vectors,
    compute_relative_semitones,
    is_audible,
    is_voiced,
    to_clipped_bels,
)
from fpcore.detectors.weights import pack_arrays, unpack_arrays
from fpcore.features.frames import FrameFeatures
from fpcore.features.frontends import F0_DELTA_COLUMN, MFCC_DELTA_NORM_COLUMN
from fpcore.features.spectrum import MFCC_COUNT

_MIN_RUN_FRAMES = 14
_MAX_FRAGMENT_FRAMES = 6
_MIN_NASAL_FRAMES = 6
_MAX_NASAL_FRAMES = 50
_SCORE_CONTEXT_FRAMES = 30
_STEADINESS_CONTEXT_FRAMES = 300
_STEADINESS_PRIOR_FRAMES = 10  # added to the denominator, so that a few frames can't decide
_MIN_STEADY_LOG_RATIO = -2.5  # over other speech; above it a frame is as steady as a filler
_MAX_LOG_RATIO = 6.0  # limits the influence of a single frame

# Each field of DecisionThresholds with its name in a model card, in the order of the array
# "constants" in the weights. Fields that a model lacks keep their defaults.
_STORED_THRESHOLD_NAMES = {
    "consonant_offset": "consonant_offset",
    "log_p_other": "log_p_other",
    "speech_offset": "speech_offset",
    "log_p_eem": "log_p_eem",
    "switch_cost": "switch_cost",
    "min_edge_log_ratio": "edge_ratio",
    "max_steady_fraction": "most_steady",
    "min_voiced_fraction": "least_voiced",
}


@dataclass(frozen=True)
class Mixture:
    """Gaussians with diagonal covariances (eq. 2-3)."""

    weights: FloatArray
    means: FloatArray
    variances: FloatArray

    def compute_log_likelihood(self, features: FloatArray) -> FloatArray:
        """Return log p(x) for each row x of `features`, ignoring columns beyond the model's."""
        x = features[:, : self.means.shape[1]]
        precisions = 1 / self.variances
        normalizers = self.means**2 * precisions + np.log(2 * np.pi * self.variances)
        component_terms = (self.means * precisions) @ x.T - 0.5 * precisions @ (x * x).T
        component_terms += (np.log(self.weights) - 0.5 * normalizers.sum(axis=1))[:, None]
        max_term = component_terms.max(axis=0)
        return np.asarray(max_term + np.log(np.exp(component_terms - max_term).sum(axis=0)))


@dataclass(frozen=True)
class FrameLikelihoods:
    """The features and log likelihoods of each frame."""

    features: FloatArray  # the paper's vector x
    relative_level_db: FloatArray  # relative to the speech level
    ee: FloatArray
    eem: FloatArray
    consonant: FloatArray  # of the most likely consonant
    speech: FloatArray  # of all other speech, on the scale of `ee`
    is_voiced: BoolArray
    f0_semitones: FloatArray


@dataclass(frozen=True)
class ContextModel:
    """A filler mixture over `compute_context_features`, which the speech mixture then reads too."""

    projection: FloatArray  # after which diagonal covariances fit both fillers and speech
    filler: Mixture


@dataclass(frozen=True)
class Mixtures:
    ee: Mixture
    eem: Mixture
    speech: Mixture
    consonants: tuple[Mixture, ...]
    context: ContextModel | None  # None in models of store format 1

    def compute_likelihoods(self, frames: FrameFeatures) -> FrameLikelihoods:
        """Return the log likelihood of each of `frames` under each class."""
        features, relative_level_db = compute_feature_vectors(frames)
        ee = self.ee.compute_log_likelihood(features)
        consonants = [mixture.compute_log_likelihood(features) for mixture in self.consonants]
        speech: FloatArray
        if self.context is None:
            speech = self.speech.compute_log_likelihood(features)
        else:
            projected = compute_context_features(frames) @ self.context.projection
            filler = self.context.filler.compute_log_likelihood(projected)
            speech = ee + self.speech.compute_log_likelihood(projected) - filler
        return FrameLikelihoods(
            features=features,
            relative_level_db=relative_level_db,
            ee=ee,
            eem=self.eem.compute_log_likelihood(features),
            consonant=np.stack(consonants).max(axis=0),
            speech=speech,
            is_voiced=is_voiced(frames),
            f0_semitones=compute_relative_semitones(frames),
        )


@dataclass(frozen=True)
class DecisionThresholds:
    """The paper's fixed constants hold only at its own feature scale, so these are calibrated."""

    consonant_offset: float  # makes 12-dimensional densities comparable with 14-dimensional ones
    log_p_other: float
    speech_offset: float  # for the mixture of all other speech; -inf gives the paper's own test
    log_p_eem: float
    switch_cost: float  # of the HMM; 0 gives the paper's own test
    min_edge_log_ratio: float = 0.0  # a run's ends are trimmed below it; 0 is the paper's: no trim
    max_steady_fraction: float = 1.0  # of the audio around a filler; above it, it isn't speech
    min_voiced_fraction: float = 0.0  # of a filler's frames

    def to_stored_fields(self) -> dict[str, float]:
        """Return the thresholds under their stored names, in their stored order."""
        return {stored: getattr(self, name) for name, stored in _STORED_THRESHOLD_NAMES.items()}


def compute_log_ratio(likelihoods: FrameLikelihoods, thresholds: DecisionThresholds) -> FloatArray:
    """Return log p(x|H0) - log p(x|H1) for each frame (eq. 6-7)."""
    best_alternative = np.maximum(
        likelihoods.consonant + thresholds.consonant_offset,
        likelihoods.speech + thresholds.speech_offset,
    )
    return np.asarray(likelihoods.ee - np.maximum(best_alternative, thresholds.log_p_other))


def _clip_log_ratio(log_ratio: FloatArray) -> FloatArray:
    return np.asarray(np.clip(log_ratio, -_MAX_LOG_RATIO, _MAX_LOG_RATIO))


def find_vowel_runs(likelihoods: FrameLikelihoods, thresholds: DecisionThresholds) -> list[Run]:
    """Return the runs of "ee" frames that last at least 140 ms."""
    log_ratio = _clip_log_ratio(compute_log_ratio(likelihoods, thresholds))
    audible_ratio = np.where(is_audible(likelihoods.relative_level_db), log_ratio, -_MAX_LOG_RATIO)
    decoded_runs = decode_runs(audible_ratio, thresholds.switch_cost)
    long_runs = [(start, end) for start, end in decoded_runs if end - start >= _MIN_RUN_FRAMES]
    if not thresholds.min_edge_log_ratio:
        return long_runs
    return [_trim_run(log_ratio, run, thresholds.min_edge_log_ratio) for run in long_runs]


def _trim_run(log_ratio: FloatArray, run: Run, min_log_ratio: float) -> Run:
    """Remove the ends of `run` that are below both `min_log_ratio` and the run's median.

    A test that is lenient enough to detect most fillers also accepts the adjacent phones.
    """
    start, end = run
    threshold = min(min_log_ratio, float(np.median(log_ratio[start:end])))
    confident_frames = start + np.flatnonzero(log_ratio[start:end] >= threshold)
    return int(confident_frames[0]), int(confident_frames[-1]) + 1


def decode_runs(log_ratio: FloatArray, switch_cost: float) -> list[Run]:
    """Return the filler runs on the Viterbi path of a two-state HMM; each costs `switch_cost`.

    With a cost of 0 this is the paper's frame-by-frame test. The best path changes state only
    where `log_ratio` changes sign, so the search is over the positive runs, which are few.
    """
    cumulative = np.r_[0, np.cumsum(log_ratio, dtype=np.float64)]
    positive_runs = find_runs(log_ratio > 0)
    boundary_sums = cumulative[np.array(positive_runs, int)].tolist()
    decoded_runs: list[Run] = []
    # The best run that is still open, and `cumulative` at its two ends.
    best_start = best_end = 0
    best_start_sum, best_end_sum = np.inf, -np.inf
    for (start, end), (start_sum, end_sum) in zip(positive_runs, boundary_sums, strict=True):
        if best_end_sum - best_start_sum > switch_cost and best_end_sum - start_sum >= switch_cost:
            decoded_runs.append((best_start, best_end))
            best_start_sum = np.inf
        if start_sum <= best_start_sum:
            best_start, best_start_sum = start, start_sum
            best_end_sum = -np.inf
        if end_sum > best_end_sum:
            best_end, best_end_sum = end, end_sum
    if best_end_sum - best_start_sum > switch_cost:
        decoded_runs.append((best_start, best_end))
    return decoded_runs


def find_nasal_end(likelihoods: FrameLikelihoods, vowel_end: int, log_p_eem: float) -> int:
    """Return the first frame from `vowel_end` on that is silent or doesn't fit the "eem" model."""
    window = slice(vowel_end, vowel_end + _MAX_NASAL_FRAMES)
    is_nasal = likelihoods.eem[window] > log_p_eem
    is_nasal &= is_audible(likelihoods.relative_level_db[window])
    return vowel_end + int(np.argmin(np.r_[is_nasal, False]))


def merge_short_runs(is_filler: BoolArray, audible: BoolArray) -> BoolArray:
    """Return `is_filler` with the adjacent `audible` fragments that a cut would leave isolated.

    This is the post-processing step of the paper's figure 5.
    """
    extended = is_filler.copy()
    for start, end in find_runs(audible & ~is_filler):
        if end - start <= _MAX_FRAGMENT_FRAMES:
            extended[start:end] = extended[max(0, start - 1) : end + 1].any()
    return extended


def find_candidates(
    likelihoods: FrameLikelihoods, thresholds: DecisionThresholds
) -> tuple[list[Run], FloatArray]:
    """Return the run of each filled pause, and (runs, features) from which to compute its score."""
    is_filler = np.zeros(len(likelihoods.ee), bool)
    for start, end in find_vowel_runs(likelihoods, thresholds):
        is_filler[start : find_nasal_end(likelihoods, end, thresholds.log_p_eem)] = True
    filler_runs = find_runs(merge_short_runs(is_filler, is_audible(likelihoods.relative_level_db)))
    starts, ends = np.array(filler_runs, int).reshape(-1, 2).T
    return filler_runs, _compute_score_features(likelihoods, thresholds, starts, ends)


def _compute_steady_fraction(likelihoods: FrameLikelihoods, start: int, end: int) -> float:
    """Return the fraction of the audible frames around a run that are as steady as a filler.

    Music and hum are steady throughout, and speech is not.
    """
    context_start = max(0, start - _STEADINESS_CONTEXT_FRAMES)
    context_end = min(end + _STEADINESS_CONTEXT_FRAMES, len(likelihoods.ee))
    indexes = np.r_[context_start:start, end:context_end]
    indexes = indexes[is_audible(likelihoods.relative_level_db[indexes])]
    is_steady = likelihoods.ee[indexes] - likelihoods.speech[indexes] > _MIN_STEADY_LOG_RATIO
    return float(np.sum(is_steady) / (len(indexes) + _STEADINESS_PRIOR_FRAMES))


def _compute_score_features(
    likelihoods: FrameLikelihoods, thresholds: DecisionThresholds, starts: IntArray, ends: IntArray
) -> FloatArray:
    """Return (runs, features). Stored logistic weights depend on the order, so only append."""

    def average_runs(
        values: FloatArray | BoolArray, low: IntArray = starts, high: IntArray = ends
    ) -> FloatArray:
        cumulative = np.insert(np.cumsum(values, axis=0, dtype=np.float64), 0, 0, axis=0)
        low, high = np.clip(low, 0, len(values) - 1), np.clip(high, 1, len(values))
        return np.asarray((cumulative[high] - cumulative[low]).T / np.maximum(high - low, 1))

    mfcc = likelihoods.features[:, :MFCC_COUNT]
    mean_mfcc = average_runs(mfcc)
    spectral_change = likelihoods.features[:, MFCC_DELTA_NORM_COLUMN]
    level_bels = to_clipped_bels(likelihoods.relative_level_db)
    min_level_bels = minimum_filter1d(level_bels, 7)
    audible = is_audible(likelihoods.relative_level_db)
    f0 = likelihoods.f0_semitones
    mean_f0 = average_runs(f0)
    midpoints = (starts + ends) // 2
    consonant_log_ratio = likelihoods.ee - likelihoods.consonant
    return np.column_stack(
        [
            np.log(ends - starts),
            average_runs(_clip_log_ratio(compute_log_ratio(likelihoods, thresholds))),
            average_runs(_clip_log_ratio(likelihoods.ee - likelihoods.speech)),
            average_runs(likelihoods.is_voiced),
            average_runs(level_bels),
            average_runs(spectral_change),
            average_runs(np.abs(likelihoods.features[:, F0_DELTA_COLUMN])),
            np.sqrt(np.maximum(average_runs(mfcc**2) - mean_mfcc**2, 0)).mean(axis=0),
            np.linalg.norm(mean_mfcc, axis=0),  # a filler's vowel is the speaker's most central one
            average_runs(audible, starts - _SCORE_CONTEXT_FRAMES // 2, starts),
            average_runs(audible, ends, ends + _SCORE_CONTEXT_FRAMES // 2),
            average_runs(spectral_change, starts - _SCORE_CONTEXT_FRAMES, starts),
            average_runs(spectral_change, ends, ends + _SCORE_CONTEXT_FRAMES),
            min_level_bels[np.maximum(starts - 3, 0)],
            min_level_bels[np.minimum(ends + 2, len(min_level_bels) - 1)],
            mean_f0,
            mean_f0**2,
            average_runs(f0, midpoints, ends) - average_runs(f0, starts, midpoints),
            average_runs(np.clip(consonant_log_ratio, -2 * _MAX_LOG_RATIO, _MAX_LOG_RATIO)),
        ]
    )


@dataclass(frozen=True)
class GmmDetector:
    mixtures: Mixtures
    thresholds: DecisionThresholds
    logistic: FloatArray  # a weight for each score feature that it was trained with, then the bias

    def detect_fillers(self, frames: FrameFeatures) -> list[Filler]:
        return self.score_candidates(self.mixtures.compute_likelihoods(frames))

    def score_candidates(self, likelihoods: FrameLikelihoods) -> list[Filler]:
        """Return the candidates that are voiced and surrounded by speech, with their scores."""
        filler_runs, score_features = find_candidates(likelihoods, self.thresholds)
        scores = apply_logistic(score_features[:, : len(self.logistic) - 1], self.logistic)
        is_vowel = compute_log_ratio(likelihoods, self.thresholds) > 0
        fillers = []
        for (start, end), score in zip(filler_runs, scores, strict=True):
            steady_fraction = _compute_steady_fraction(likelihoods, start, end)
            voiced_fraction = likelihoods.is_voiced[start:end].mean()
            if (
                steady_fraction <= self.thresholds.max_steady_fraction
                and voiced_fraction >= self.thresholds.min_voiced_fraction
            ):
                label = "uh" if is_vowel[end - _MIN_NASAL_FRAMES : end].any() else "um"
                fillers.append(Filler.from_frames(start, end, label, score))
        return fillers


def dump_weights(detector: GmmDetector) -> bytes:
    """Serialize `detector` as the npz file that `load` reads."""
    mixtures = detector.mixtures
    numbered = [mixtures.ee, mixtures.eem, mixtures.speech, *mixtures.consonants]
    mixture_by_suffix = {str(index): mixture for index, mixture in enumerate(numbered)}
    thresholds = list(detector.thresholds.to_stored_fields().values())
    arrays = {"constants": thresholds, "logistic": detector.logistic}
    if mixtures.context is not None:
        mixture_by_suffix["filler"] = mixtures.context.filler
        arrays["projection"] = mixtures.context.projection
    for suffix, mixture in mixture_by_suffix.items():
        arrays[f"weights_{suffix}"] = mixture.weights
        arrays[f"means_{suffix}"] = mixture.means
        arrays[f"variances_{suffix}"] = mixture.variances
    return pack_arrays(arrays)


def load(weights: bytes) -> GmmDetector:
    arrays = unpack_arrays(weights)

    def read_mixture(suffix: int | str) -> Mixture:
        return Mixture(*(arrays[f"{name}_{suffix}"] for name in ("weights", "means", "variances")))

    numbered: list[Mixture] = []
    while f"means_{len(numbered)}" in arrays:
        numbered.append(read_mixture(len(numbered)))
    ee, eem, speech, *consonants = numbered
    context = None
    if "projection" in arrays:
        context = ContextModel(arrays["projection"], read_mixture("filler"))
    thresholds = dict(zip(_STORED_THRESHOLD_NAMES, arrays["constants"].tolist(), strict=False))
    return GmmDetector(
        Mixtures(ee, eem, speech, tuple(consonants), context),
        DecisionThresholds(**thresholds),
        arrays["logistic"],
    )
