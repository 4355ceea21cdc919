"""Selects the training frames of each of the paper's mixtures, and fits the mixtures."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import eigh
from scipy.ndimage import maximum_filter1d
from sklearn.cluster import Birch, KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.core.labels import FILLERS, PHONE
from fpcore.detectors.cross_validation import Example, to_frame_slice
from fpcore.detectors.gmm.detector import ContextModel, Mixture, Mixtures
from fpcore.detectors.gmm.features import (
    compute_context_features,
    compute_feature_vectors,
    is_audible,
    is_voiced,
    warp_vocal_tract,
)
from fpcore.features.frames import FrameFeatures
from fpcore.features.spectrum import MFCC_COUNT

_CONSONANT_COUNT = 10
_FILLER_COMPONENT_COUNT = 25
_CONSONANT_COMPONENT_COUNT = 5
_SPEECH_COMPONENT_COUNT = 32
_CONTEXT_COMPONENT_COUNT = 4  # more fit the training speakers better, and new ones worse
_FORMANT_SHIFT_BANDS = (-1, 0, 1)  # each frame is augmented with these shifts, in mel bands
_MIN_FRAMES_PER_COMPONENT = 10
_MAX_TRAINING_FRAMES = 60_000
_MAX_BIRCH_FRAMES = 4000
_UM_VOWEL_FRACTION = 0.6  # the rest is its nasal murmur
_MIN_CONSONANT_DIP_DB = 8  # below the nearest syllable's peak
_NON_CONSONANT_PREFIXES = (*"aeiouyæɑɐɒɔəɛɜɪʊʌøœαεηιουω@", "sil", "sp", "pau", "#", "<", "[", "{")

# EM is stopped early on purpose. `catch_warnings` isn't thread-safe, and folds run concurrently.
warnings.filterwarnings("ignore", category=ConvergenceWarning, module=r"sklearn\.(mixture|cluster)")


@dataclass(frozen=True)
class _TrainingFrames:
    """The frames of each class, as one (frames, features) array per label or example."""

    vowels: list[FloatArray] = field(default_factory=list)
    nasals: list[FloatArray] = field(default_factory=list)
    nasal_tails: list[FloatArray] = field(default_factory=list)  # used if `nasals` has too few
    consonants_by_name: dict[str, list[FloatArray]] = field(default_factory=dict)
    unlabelled_consonants: list[FloatArray] = field(default_factory=list)
    context_vowels: list[FloatArray] = field(default_factory=list)
    context_speech: list[FloatArray] = field(default_factory=list)


def fit_mixtures(examples: Sequence[Example]) -> Mixtures:
    """Return the "ee", "eem", consonant, speech and context mixtures, fitted to `examples`."""
    frames = _collect_frames(examples)
    vowels = np.concatenate(frames.vowels)
    ee = _fit_mixture(vowels, _FILLER_COMPONENT_COUNT)
    nasals = np.concatenate(frames.nasals)
    if len(nasals) < _FILLER_COMPONENT_COUNT * _MIN_FRAMES_PER_COMPONENT:
        nasals = np.concatenate([nasals, *frames.nasal_tails])
    consonants = _select_confusable_consonants(frames.consonants_by_name, ee, vowels)
    consonants += _cluster_consonants(
        np.concatenate(frames.unlabelled_consonants), _CONSONANT_COUNT - len(consonants)
    )
    max_speech_frames = _MAX_TRAINING_FRAMES // len(_FORMANT_SHIFT_BANDS)
    speech = _augment_formants(
        _subsample_rows(np.concatenate(frames.context_speech), max_speech_frames)
    )
    filler = _augment_formants(np.concatenate(frames.context_vowels))
    projection = _compute_decorrelating_projection(filler, speech)
    return Mixtures(
        ee=ee,
        eem=_fit_mixture(nasals, _FILLER_COMPONENT_COUNT),
        speech=_fit_mixture(speech @ projection, _SPEECH_COMPONENT_COUNT),
        consonants=tuple(_fit_mixture(mfcc, _CONSONANT_COMPONENT_COUNT) for mfcc in consonants),
        context=ContextModel(
            projection, _fit_mixture(filler @ projection, _CONTEXT_COMPONENT_COUNT)
        ),
    )


def _collect_frames(examples: Sequence[Example]) -> _TrainingFrames:
    kinds = {label.kind for example in examples for label in example.labels}
    # Without any "uh" or "um", the start of each "mm" trains the vowel model.
    mm_vowel_fraction = 0 if kinds & {"uh", "um"} else _UM_VOWEL_FRACTION
    vowel_fractions = {"uh": 1, "um": _UM_VOWEL_FRACTION, "mm": mm_vowel_fraction}
    frames = _TrainingFrames()
    for example in examples:
        features, relative_level_db = compute_feature_vectors(example.frames)
        context_features = compute_context_features(example.frames)
        is_other_speech = is_audible(relative_level_db)
        for label in example.labels:
            frame_range = to_frame_slice(label.span)
            labelled = features[frame_range]
            if label.kind == PHONE and not label.text.lower().startswith(_NON_CONSONANT_PREFIXES):
                frames.consonants_by_name.setdefault(label.text, []).append(labelled)
            elif label.kind in FILLERS and len(labelled):
                is_other_speech[frame_range] = False
                vowel_length = round(vowel_fractions[label.kind] * len(labelled))
                frames.vowels.append(labelled[:vowel_length])
                frames.context_vowels.append(context_features[frame_range][:vowel_length])
                frames.nasals.append(labelled[vowel_length:, :MFCC_COUNT])
                frames.nasal_tails.append(_select_nasal_tail(labelled))
        frames.context_speech.append(context_features[is_other_speech])
        is_consonant = is_other_speech & _is_consonant_like(example.frames)
        frames.unlabelled_consonants.append(features[is_consonant, :MFCC_COUNT])
    return frames


def _augment_formants(context_features: FloatArray) -> FloatArray:
    return np.vstack([warp_vocal_tract(context_features, shift) for shift in _FORMANT_SHIFT_BANDS])


def _compute_decorrelating_projection(filler: FloatArray, speech: FloatArray) -> FloatArray:
    """Return the projection that makes the covariances of both `filler` and `speech` diagonal."""
    ridge = 1e-3 * np.eye(filler.shape[1])
    _, vectors = eigh(np.cov(filler.T, bias=True) + ridge, np.cov(speech.T, bias=True) + ridge)
    return np.asarray(vectors, np.float32)


def _select_nasal_tail(filler: FloatArray) -> FloatArray:
    """Return the third of `filler`'s second half in which low frequencies (MFCC 1) dominate."""
    mfcc = filler[len(filler) // 2 :, :MFCC_COUNT]
    return mfcc[np.argsort(-mfcc[:, 0], kind="stable")[: max(1, len(mfcc) // 3)]]


def _is_consonant_like(frames: FrameFeatures) -> BoolArray:
    syllable_peak_db = maximum_filter1d(frames.energy_db, 21)
    is_dip = frames.energy_db < syllable_peak_db - _MIN_CONSONANT_DIP_DB
    return np.asarray(~is_voiced(frames) | is_dip)


def _select_confusable_consonants(
    consonants_by_name: dict[str, list[FloatArray]], ee: Mixture, vowels: FloatArray
) -> list[FloatArray]:
    """Return the MFCCs of the ten labelled consonants with the most frames that `ee` accepts.

    The paper models consonants because a run that is misclassified as a filler contains one.
    """
    threshold = np.percentile(ee.compute_log_likelihood(vowels), 10)
    min_frame_count = _CONSONANT_COMPONENT_COUNT * _MIN_FRAMES_PER_COMPONENT
    classes = [np.concatenate(consonants_by_name[name]) for name in sorted(consonants_by_name)]
    classes = [features for features in classes if len(features) >= min_frame_count]
    classes.sort(key=lambda features: -int(np.sum(ee.compute_log_likelihood(features) > threshold)))
    return [features[:, :MFCC_COUNT] for features in classes[:_CONSONANT_COUNT]]


def _cluster_consonants(mfcc: FloatArray, max_cluster_count: int) -> list[FloatArray]:
    """Split the rows of `mfcc` into clusters, which replace the consonants that have no labels."""
    cluster_count = min(max_cluster_count, len(mfcc) // _MIN_FRAMES_PER_COMPONENT)
    if not cluster_count:
        return []
    mfcc = _subsample_rows(mfcc, _MAX_TRAINING_FRAMES)
    assignments = KMeans(cluster_count, n_init=1, random_state=0).fit_predict(mfcc)
    return [mfcc[assignments == index] for index in np.flatnonzero(np.bincount(assignments) > 1)]


def _subsample_rows(values: FloatArray, max_row_count: int) -> FloatArray:
    stride = -(-len(values) // max_row_count)
    return values[::stride]


def _fit_mixture(features: FloatArray, max_component_count: int) -> Mixture:
    """Fit a mixture to `features` by EM, initialized with BIRCH clusters (section 2.2)."""
    features = _subsample_rows(features, _MAX_TRAINING_FRAMES).astype(np.float64)
    component_count = max(1, min(max_component_count, len(features) // _MIN_FRAMES_PER_COMPONENT))
    variances = features.var(axis=0)
    variance_floor = 0.01 * variances.mean() + 1e-6
    # A radius well below the spread of the data yields more than `component_count` subclusters.
    radius = 0.4 * np.sqrt(variances.sum()) + 1e-6
    subset = _subsample_rows(features, _MAX_BIRCH_FRAMES)
    assignments = Birch(n_clusters=component_count, threshold=radius).fit_predict(subset)
    clusters = [subset[assignments == index] for index in np.unique(assignments)]
    model = GaussianMixture(
        len(clusters),
        covariance_type="diag",
        reg_covar=variance_floor,
        max_iter=30,
        init_params="random_from_data",
        weights_init=[len(cluster) / len(subset) for cluster in clusters],
        means_init=[cluster.mean(axis=0) for cluster in clusters],
        precisions_init=[1 / (cluster.var(axis=0) + variance_floor) for cluster in clusters],
        random_state=0,
    ).fit(features)
    parameters = model.weights_, model.means_, model.covariances_
    return Mixture(*(array.astype(np.float32) for array in parameters))
