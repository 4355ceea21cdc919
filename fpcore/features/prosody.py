"""The prosodic front end: contours, syllables and discontinuity features for each frame."""

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.features import contours, syllables
from fpcore.features.discontinuity import compute_discontinuity, compute_pause_seconds
from fpcore.features.frames import compute_energy_db, estimate_speech_level_db
from fpcore.features.spectrum import compute_mel_db


def compute_prosody(
    samples: FloatArray, f0_hz: FloatArray, mfcc_delta_norm: FloatArray
) -> FloatArray:
    """Return the columns of `prosody_columns.COLUMN_NAMES`. `f0_hz` is NaN in unvoiced frames."""
    levels_db = compute_energy_db(samples)
    frame_count = len(levels_db)
    in_ipu = syllables.detect_inter_pausal_units(levels_db)
    vowel_db = syllables.compute_vowel_energy_db(compute_mel_db(samples))
    nuclei = syllables.find_nuclei(vowel_db, in_ipu)
    is_nucleus, is_onset = np.zeros((2, frame_count))
    is_nucleus[nuclei] = 1
    is_onset[syllables.find_onsets(vowel_db, in_ipu, nuclei)] = 1

    f0 = contours.compute_f0_semitones(f0_hz, np.isfinite(f0_hz) & in_ipu)
    # Relative to the speech level, because these recordings, unlike the paper's, differ in gain.
    energy = contours.compute_rms(samples) / 10 ** (estimate_speech_level_db(levels_db) / 20)
    phone_boundaries = contours.find_phone_boundaries(mfcc_delta_norm, in_ipu)
    speaking_rate = contours.estimate_speaking_rate(nuclei, phone_boundaries, frame_count)

    features = [compute_discontinuity(contour, in_ipu) for contour in (f0, energy, speaking_rate)]
    features.append(compute_pause_seconds(in_ipu))
    columns = [*features, f0, energy, speaking_rate, in_ipu, is_nucleus, is_onset]
    return np.column_stack([column.astype(np.float32, copy=False) for column in columns])
