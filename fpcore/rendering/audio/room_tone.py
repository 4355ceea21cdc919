"""Synthesis of the room tone that fills a mute, from the spectrum of a nearby pause."""

from functools import lru_cache, partial

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span
from fpcore.features.frames import estimate_speech_level_db, power_to_db
from fpcore.media.audio import read_audio

_INTERVAL_SECONDS = 60.0  # all mutes within an interval share one room tone
_SEARCH_SECONDS = 12.0  # of each interval, searched for a pause
_WINDOW_SECONDS = 0.15
_LOOP_WINDOW_COUNT = 16
_MIN_ATTENUATION_DB = 25  # below the speech level, in case the searched audio has no pause


def _synthesize_room_tone(
    url: str, stream_index: int, sample_rate: int, duration: float, interval_start: float
) -> FloatArray:
    """Return a (channels, samples) array that loops seamlessly."""
    search_start = max(0.0, min(interval_start + _INTERVAL_SECONDS / 2, duration) - _SEARCH_SECONDS)
    search_span = Span(search_start, min(search_start + _SEARCH_SECONDS, duration))
    samples = read_audio(url, stream_index, search_span, sample_rate)
    window_size = round(_WINDOW_SECONDS * sample_rate) // 2 * 2
    window_count = samples.shape[1] // window_size
    if not window_count:
        return np.zeros((len(samples), window_size), np.float32)
    windows = samples[:, : window_count * window_size].reshape(-1, window_count, window_size)
    levels_db = power_to_db(windows.var(axis=2).mean(axis=0))
    # The quietest windows may be a dropout, or the padding at the start of the recording.
    pause_index = int(np.argsort(levels_db, kind="stable")[window_count // 30])
    level_db = min(
        levels_db[pause_index], estimate_speech_level_db(levels_db) - _MIN_ATTENUATION_DB
    )
    pause = windows[:, pause_index] - windows[:, pause_index].mean(axis=1, keepdims=True)
    # Randomize the phases. All channels get the same rotation, which preserves the stereo image.
    spectrum = np.fft.rfft(pause * np.hanning(window_size), _LOOP_WINDOW_COUNT * window_size)
    rotations = np.exp(2j * np.pi * np.random.default_rng(0).random(spectrum.shape[1]))
    tone = np.fft.irfft(spectrum * rotations)
    return np.asarray(tone * 10 ** (level_db / 20) / max(tone.std(), 1e-12), np.float32)


class RoomToneCache:
    """Returns a stream's room tone at a source time. Efficient for calls in time order."""

    def __init__(self, url: str, stream_index: int, sample_rate: int, duration: float) -> None:
        synthesize = partial(_synthesize_room_tone, url, stream_index, sample_rate, duration)
        self._synthesize = lru_cache(2)(synthesize)

    def __call__(self, time: float) -> FloatArray:
        return self._synthesize(time // _INTERVAL_SECONDS * _INTERVAL_SECONDS)
