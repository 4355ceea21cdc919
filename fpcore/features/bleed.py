"""Separates a microphone's local activity from the voice that bleeds into it from another.

Each `*_mel` argument is (frames, bands) of mel power in dB.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.features.frames import FRAME_RATE, estimate_speech_level_db, power_to_db

# Ranges below the speech level.
_SPEECH_RANGE_DB = 10
_TRACK_AUDIBLE_RANGE_DB = 30  # on a track of the same file
_ROOM_AUDIBLE_RANGE_DB = 12  # on a second recorder, which captures the lecturer too

_REVERB_DECAY_DB_PER_FRAME = 0.6  # a hall with a reverberation time of one second
_NOISE_MARGIN_DB = 10
_TRACK_BLEED_MARGIN_DB = 7
_ROOM_BLEED_MARGIN_DB = 12  # a room resonates with a sustained vowel
_BLEED_ONLY_TOLERANCE_DB = 6  # above the overall bleed gain, for frames with nothing but bleed
_MIN_LOCAL_FRACTION_DB = -5  # the local power, relative to the frame's total
_MIN_BLEED_DB = 3  # above the noise floor
_MAX_NOISE_DB = 18  # above the audible level; a louder steady signal isn't noise

# Background music is music that continues quietly while the lecturer speaks.
_MIN_MUSIC_ATTENUATION_DB = 10  # below the speech level
_MAX_MUSIC_RANGE_DB = 16
_MIN_MUSIC_NOTE_CORRELATION = 0.42
_MUSIC_WINDOW_SECONDS = 3
_MUSIC_CONTEXT_SECONDS = 21
_MIN_MUSIC_FRACTION = 0.6  # of the context
_MIN_SPEECH_FRACTION = 0.15  # of the context
_MUSIC_STEP_FRAMES = 5
_MUSIC_STEPS_PER_SECOND = FRAME_RATE // _MUSIC_STEP_FRAMES
_MUSIC_BANDS = slice(2, 62)  # 75 Hz to 4 kHz
_VOICE_BANDS = slice(7, 50)  # 300 Hz to 2.6 kHz
_VOICE_OVER_MUSIC_DB = 5


def sum_bands_db(mel: FloatArray) -> FloatArray:
    """Return the total power of each frame of `mel`, in dB."""
    return power_to_db(_to_power(mel).sum(axis=1))


def _to_power(levels_db: FloatArray) -> FloatArray:
    return np.asarray(np.exp(levels_db * np.float32(np.log(10) / 10)))


def detect_speech_frames(mel: FloatArray) -> BoolArray:
    levels_db = sum_bands_db(mel)
    return np.asarray(levels_db > estimate_speech_level_db(levels_db) - _SPEECH_RANGE_DB)


def estimate_bleed_db(speech_mel: FloatArray, other_mel: FloatArray, is_speech: BoolArray) -> float:
    """Return the gain of the voice in `other_mel` relative to `speech_mel`, where `is_speech`."""
    gains_db = sum_bands_db(other_mel[is_speech]) - sum_bands_db(speech_mel[is_speech])
    return float(np.percentile(gains_db, 20))


def detect_local_activity(
    speech_mel: FloatArray,
    other_mel: FloatArray,
    is_speech: BoolArray,
    min_level_db: float,
    bleed_margin_db: float = _TRACK_BLEED_MARGIN_DB,
) -> BoolArray:
    """Return the frames in which `other_mel` has a source of its own above `min_level_db`.

    Steady noise is excluded, and so are the voice in `speech_mel` and its reverberation. Each band
    is tested separately, because a second voice dominates the bands that the first leaves empty.
    """
    decay_db = _REVERB_DECAY_DB_PER_FRAME * np.arange(len(speech_mel), dtype=np.float32)[:, None]
    advanced_mel = np.pad(speech_mel, ((0, 2), (0, 0)), "edge")[2:]
    reverb_mel = np.maximum.accumulate(advanced_mel + decay_db) - decay_db
    reverb_mel[:2] = speech_mel[:3].max(axis=0)

    other_db = sum_bands_db(other_mel)
    max_gain_db = estimate_bleed_db(speech_mel, other_mel, is_speech) + _BLEED_ONLY_TOLERANCE_DB
    is_bleed_only = is_speech & (other_db - sum_bands_db(speech_mel) <= max_gain_db)
    band_gains_db = np.percentile((other_mel - reverb_mel)[is_bleed_only][::2], 70, axis=0)
    if np.percentile(other_db[is_speech], 20) < np.percentile(other_db, 5) + _MIN_BLEED_DB:
        band_gains_db = np.full_like(band_gains_db, -np.inf)  # it is as loud without the voice
    bleed_limit_db = reverb_mel + (band_gains_db + bleed_margin_db)

    noise_db = np.percentile(other_mel[::4], 5, axis=0)
    noise_limit_db = np.minimum(noise_db + _NOISE_MARGIN_DB, min_level_db + _MAX_NOISE_DB)
    is_local = other_mel > np.maximum(bleed_limit_db, noise_limit_db).astype(np.float32)
    local_db = power_to_db((_to_power(other_mel) * is_local).sum(axis=1))
    return np.asarray((local_db > min_level_db) & (local_db > other_db + _MIN_LOCAL_FRACTION_DB))


def detect_track_activity(speech_mel: FloatArray, other_mel: FloatArray) -> BoolArray:
    """Return the frames in which another track or channel has content that must not be cut."""
    level_db = estimate_speech_level_db(sum_bands_db(speech_mel))
    min_level_db = level_db - _TRACK_AUDIBLE_RANGE_DB
    is_speech = detect_speech_frames(speech_mel)
    if not is_speech.any() or sum_bands_db(other_mel).max() < min_level_db:
        return np.zeros(len(speech_mel), bool)
    is_active = detect_local_activity(speech_mel, other_mel, is_speech, min_level_db)
    if not is_active.any():
        return is_active
    return is_active & ~_detect_background_music(other_mel, is_speech, level_db)


def detect_room_activity(speech_mel: FloatArray, other_mel: FloatArray) -> BoolArray:
    """Return the frames in which a room recorder has content that must not be cut.

    Unlike a track of the same file, `other_mel` has its own gain and captures the whole room.
    """
    is_speech = detect_speech_frames(speech_mel)
    if not is_speech.any():
        return np.zeros(len(speech_mel), bool)
    level_db = float(np.percentile(sum_bands_db(other_mel[is_speech]), 60))
    is_active = detect_local_activity(
        speech_mel, other_mel, is_speech, level_db - _ROOM_AUDIBLE_RANGE_DB, _ROOM_BLEED_MARGIN_DB
    )
    if not is_active.any():
        return is_active
    return is_active & ~_detect_background_music(other_mel, is_speech, level_db)


def _detect_background_music(mel: FloatArray, is_speech: BoolArray, speech_db: float) -> BoolArray:
    """Return the frames in which `mel` has only music, quiet relative to the level `speech_db`.

    Unlike speech, such music has a small dynamic range and sustains its notes.
    """
    second_count = len(mel) // FRAME_RATE
    if not second_count:
        return np.zeros(len(mel), bool)
    frame_count = second_count * FRAME_RATE
    music_mel = mel[:frame_count, _MUSIC_BANDS]
    step_mel = music_mel.reshape(-1, _MUSIC_STEP_FRAMES, music_mel.shape[1])
    step_mel = np.maximum(step_mel, np.percentile(step_mel[:, 0], 99) - 45).mean(axis=1)
    step_db = sum_bands_db(step_mel)

    # Notes are the spectrum's peaks. Correlate them with those of two steps earlier.
    notes = step_mel - _get_centred_windows(step_mel, 7).mean(axis=-1)
    lagged_product, note_energy = (
        _get_windows_per_second((notes * other).sum(axis=1), _MUSIC_WINDOW_SECONDS).sum(axis=1)
        for other in (np.roll(notes, 2, axis=0), notes)
    )
    has_sustained_notes = lagged_product > _MIN_MUSIC_NOTE_CORRELATION * note_energy
    window_db = _get_windows_per_second(step_db, _MUSIC_WINDOW_SECONDS)
    low_db, high_db = np.percentile(window_db, [15, 90], axis=1)
    is_music = (high_db - low_db < _MAX_MUSIC_RANGE_DB) & has_sustained_notes

    median_db = np.median(_get_windows_per_second(step_db, _MUSIC_CONTEXT_SECONDS), axis=1)
    speech_by_second = is_speech[:frame_count].reshape(second_count, -1).mean(axis=1)
    music_fraction = _get_centred_windows(is_music, _MUSIC_CONTEXT_SECONDS).mean(axis=1)
    speech_fraction = _get_centred_windows(speech_by_second, _MUSIC_CONTEXT_SECONDS).mean(axis=1)
    is_background = (
        (median_db < speech_db - _MIN_MUSIC_ATTENUATION_DB)
        & (music_fraction >= _MIN_MUSIC_FRACTION)
        & (speech_fraction > _MIN_SPEECH_FRACTION)
    )

    # A voice on the same track rises above the music, in the bands where speech is strongest.
    voice_db = sum_bands_db(mel[:, _VOICE_BANDS])
    context_db = _get_windows_per_second(voice_db[::_MUSIC_STEP_FRAMES], _MUSIC_CONTEXT_SECONDS)
    max_music_db = np.percentile(context_db, 75, axis=1) + _VOICE_OVER_MUSIC_DB
    seconds = np.minimum(np.arange(len(mel)) // FRAME_RATE, second_count - 1)
    return np.asarray(is_background[seconds] & (voice_db < max_music_db[seconds]))


def _get_windows_per_second(step_values: FloatArray, window_seconds: int) -> FloatArray:
    """Return the `window_seconds` of `step_values` around the middle of each second."""
    steps = _MUSIC_STEPS_PER_SECOND
    return _get_centred_windows(step_values, steps * window_seconds)[steps // 2 :: steps]


def _get_centred_windows(values: FloatArray | BoolArray, width: int) -> FloatArray:
    """Return the `width` values around each element of the last axis, as a new last axis."""
    padding = [(0, 0)] * (values.ndim - 1) + [(width // 2, (width - 1) // 2)]
    return sliding_window_view(np.pad(values, padding, "symmetric"), width, axis=-1)
