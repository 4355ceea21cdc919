"""Extracts the speaker's signal from the tracks and channels of a recording."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fpcore.core.arrays import BoolArray, FloatArray, find_runs
from fpcore.features.bleed import (
    detect_local_activity,
    detect_speech_frames,
    detect_track_activity,
    estimate_bleed_db,
    sum_bands_db,
)
from fpcore.features.frames import (
    HOP_SAMPLES,
    SILENCE_DB,
    compute_energy_db,
    estimate_speech_level_db,
)
from fpcore.features.spectrum import compute_mel_db

# Ranges below the speech level.
_AUDIBLE_RANGE_DB = 40  # a signal that stays below it is ignored
_INTERRUPTION_RANGE_DB = 30
_ACTIVE_RANGE_DB = 20
_SPEECH_RANGE_DB = 10

_MIN_ISOLATION_DB = 6  # between two speakers' microphones, summed over both directions
_MAX_GAIN_DB = 20
_MIN_SECOND_SPEAKER_FRAMES = 50
_MAX_TURN_GAP_FRAMES = 60
_TURN_PADDING_FRAMES = 20
_INTERRUPTION_PADDING_FRAMES = 8
_MIN_EVENT_FRAMES = 4
_SYLLABLE_WINDOW_FRAMES = 25
_MIN_SYLLABLE_RANGE_DB = 15


@dataclass(frozen=True)
class SeparatedSpeech:
    samples: FloatArray  # the signal in which fillers are detected
    has_other_audio: BoolArray  # for each frame


def extract_speech(
    channels: FloatArray, channel_index: int | None, other_tracks: Sequence[FloatArray]
) -> SeparatedSpeech:
    """Return the speech in `channels`, and the frames in which another source is active.

    `channels` and each of `other_tracks` are (channels, samples). If `channel_index` is None, the
    speech is a mix of the channels.
    """
    if channel_index is None:
        speech, residuals = separate_channels(channels)
    else:
        speech, residuals = channels[channel_index], np.delete(channels, channel_index, axis=0)
    has_other_audio = np.zeros(len(speech) // HOP_SAMPLES, bool)
    if len(channels) == 1 and not other_tracks:
        return SeparatedSpeech(speech, has_other_audio)
    min_level_db = estimate_speech_level_db(compute_energy_db(speech)) - _AUDIBLE_RANGE_DB

    def is_audible(signal: FloatArray) -> bool:
        return bool(compute_energy_db(signal).max(initial=min_level_db) > min_level_db)

    other_signals = list(filter(is_audible, residuals))
    if other_signals and channel_index is None and (mixed := _mix_speaker_turns(channels)):
        speech, has_other_audio = mixed.samples, mixed.has_other_audio
        other_signals = []
    for track in other_tracks:
        principal, residuals = separate_channels(track)
        other_signals += filter(is_audible, (principal, *residuals))
    if other_signals:
        speech_mel = compute_mel_db(speech)
        for signal in other_signals:
            has_other_audio |= detect_track_activity(speech_mel, compute_mel_db(signal))
    return SeparatedSpeech(speech, has_other_audio)


def _mix_speaker_turns(channels: FloatArray) -> SeparatedSpeech | None:
    """Return a mix that follows the active speaker, or None unless speakers have a channel each."""
    mels = [compute_mel_db(channel) for channel in channels]
    levels_db = [sum_bands_db(mel) for mel in mels]
    # The main speaker's microphone is the loudest one for most of the time.
    max_db = np.max(levels_db, axis=0)
    is_active = max_db > estimate_speech_level_db(max_db) - _ACTIVE_RANGE_DB
    main_index = int(np.bincount(np.argmax(levels_db, axis=0)[is_active], minlength=1).argmax())
    main_level_db = estimate_speech_level_db(levels_db[main_index])
    speech, speech_mel = channels[main_index], mels[main_index]
    has_other_audio = np.zeros(len(max_db), bool)
    has_turns = False
    for index, mel in enumerate(mels):
        if index == main_index:
            continue
        is_local = _remove_short_runs(detect_track_activity(speech_mel, mel))
        is_turn = _detect_turns(mel, speech_mel, is_local)
        if is_turn is None:
            has_other_audio |= is_local
            continue
        has_turns = True
        has_other_audio |= is_local & ~is_turn
        level_db = estimate_speech_level_db(levels_db[index][is_local])
        gain_db = np.clip(main_level_db - level_db, 0, _MAX_GAIN_DB)
        amplified = channels[index] * np.float32(10 ** (gain_db / 20))
        speech = _crossfade_signals(speech, amplified, is_turn)
        speech_mel = np.where(is_turn[:, None], mel + np.float32(gain_db), speech_mel)
    return SeparatedSpeech(speech, has_other_audio) if has_turns else None


def _detect_turns(mel: FloatArray, main_mel: FloatArray, is_local: BoolArray) -> BoolArray | None:
    """Return the frames in which only the speaker of `mel` speaks, or None if it has no speaker.

    `is_local` marks the frames of `mel` that aren't bleed from `main_mel`.
    """
    if is_local.sum() < _MIN_SECOND_SPEAKER_FRAMES:
        return None
    level_db = estimate_speech_level_db(sum_bands_db(mel[is_local]))
    is_speech = is_local & (sum_bands_db(mel) > level_db - _SPEECH_RANGE_DB)
    bleed_into_main_db = estimate_bleed_db(mel, main_mel, is_speech)
    bleed_from_main_db = estimate_bleed_db(main_mel, mel, detect_speech_frames(main_mel))
    if bleed_into_main_db + bleed_from_main_db > -_MIN_ISOLATION_DB:
        return None
    min_level_db = estimate_speech_level_db(sum_bands_db(main_mel)) - _INTERRUPTION_RANGE_DB
    is_overlap = _remove_short_runs(detect_local_activity(mel, main_mel, is_speech, min_level_db))
    is_interrupted = _pad_runs(is_overlap, 0, _INTERRUPTION_PADDING_FRAMES)
    return _pad_runs(is_local, _MAX_TURN_GAP_FRAMES, _TURN_PADDING_FRAMES) & ~is_interrupted


def _remove_short_runs(flags: BoolArray) -> BoolArray:
    filtered = np.zeros_like(flags)
    for start, end in find_runs(flags, max_gap=2):
        filtered[start:end] = end - start >= _MIN_EVENT_FRAMES
    return filtered


def _pad_runs(flags: BoolArray, max_gap_frames: int, padding_frames: int) -> BoolArray:
    padded = np.zeros_like(flags)
    for start, end in find_runs(flags, max_gap=max_gap_frames):
        padded[max(0, start - padding_frames) : end + padding_frames] = True
    return padded


def _crossfade_signals(first: FloatArray, second: FloatArray, use_second: BoolArray) -> FloatArray:
    """Return `second` in the frames `use_second`, and otherwise `first`, with one-frame fades."""
    frame_positions = np.arange(len(second), dtype=np.float32) / HOP_SAMPLES - 0.5
    weights = np.interp(frame_positions, np.arange(len(use_second)), use_second).astype(np.float32)
    return np.asarray(first + weights * (second - first))


def separate_channels(channels: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the principal component of (channels, samples), and the remaining components.

    Unlike an average, it is robust to a silent channel and to a pair in opposite phase.
    """
    if len(channels) == 1:
        return channels[0], channels[:0]
    decimated = channels[:, ::7].astype(np.float64)
    axes = np.linalg.eigh(decimated @ decimated.T).eigenvectors.T[::-1]
    weights = (axes / np.abs(axes[0]).sum()).astype(np.float32)
    components = np.einsum("ij,jk->ik", weights, channels)  # BLAS is slow with so few rows
    return components[0], components[1:]


def estimate_speech_ratio(levels_db: FloatArray) -> float:
    """Return the fraction of 250 ms windows in which `levels_db` rises and falls like a syllable.

    Silence, hum and music have few such windows.
    """
    window_count = len(levels_db) // _SYLLABLE_WINDOW_FRAMES
    if not window_count:
        return 0.0
    windows = levels_db[: window_count * _SYLLABLE_WINDOW_FRAMES].reshape(window_count, -1)
    max_db = windows.max(axis=1)
    is_modulated = max_db - windows.min(axis=1) > _MIN_SYLLABLE_RANGE_DB
    return float(np.mean(is_modulated & (max_db > SILENCE_DB / 2)))
