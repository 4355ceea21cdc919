"""The front ends: the sets of per-frame features that a detector can request."""

from collections.abc import Callable

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.features.pitch import MIN_VOICED_PERIODICITY, estimate_pitch
from fpcore.features.spectrum import MFCC_COUNT, compute_mel_db

# The columns of the cepstral front end that follow the MFCCs.
F0_DELTA_COLUMN, MFCC_DELTA_NORM_COLUMN, F0_COLUMN = range(MFCC_COUNT, MFCC_COUNT + 3)


def compute_cepstral_features(samples: FloatArray) -> FloatArray:
    """Return (frames, 15): the feature vector of Tsiaras et al., section 2.1, and then F0.

    The vector is MFCC 1-12, the delta of F0, and the norm of the MFCC delta. F0 is in Hz, and NaN
    in unvoiced frames.
    """
    from fpcore.features.cepstrum import compute_delta, compute_mfcc  # librosa imports slowly

    mfcc = compute_mfcc(samples)
    f0_hz, periodicity = estimate_pitch(samples)
    # The delta is computed before unvoiced frames become NaN, so it is large there, as intended.
    f0_delta = compute_delta(f0_hz)
    mfcc_delta_norm = np.linalg.norm(compute_delta(mfcc), axis=1)
    voiced_f0_hz = np.where(periodicity >= MIN_VOICED_PERIODICITY, f0_hz, np.nan)
    return np.column_stack([mfcc, f0_delta, mfcc_delta_norm, voiced_f0_hz])


def compute_prosodic_features(samples: FloatArray) -> FloatArray:
    """Return the features of Reichel et al., in the order of `prosody_columns.COLUMN_NAMES`."""
    # This precedes the import, so that all threads import librosa's circular modules in one order.
    cepstral = compute_cepstral_features(samples)
    from fpcore.features.prosody import compute_prosody

    return compute_prosody(samples, cepstral[:, F0_COLUMN], cepstral[:, MFCC_DELTA_NORM_COLUMN])


FRONTENDS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "cepstral": compute_cepstral_features,
    "mel": compute_mel_db,
    "prosody": compute_prosodic_features,
}
