"""Synthesize deterministic audio signals."""

import numpy as np
from scipy.signal import lfilter

SPEECH_RATE = 16_000


def synthesize_tones(seconds, rate=48_000):
    """Return a smooth signal that never repeats, so that a splice or a shift is measurable."""
    time = np.arange(round(seconds * rate)) / rate
    sweep = np.sin(2 * np.pi * (220 * time + 9 * time**2))
    return (0.2 * sweep + 0.1 * np.sin(2 * np.pi * 541 * time)).astype(np.float32)


def synthesize_vowel(seconds, f0, formants):
    time = np.arange(round(seconds * SPEECH_RATE)) / SPEECH_RATE
    phase = np.cumsum(np.linspace(*np.broadcast_to(f0, 2), len(time))) / SPEECH_RATE
    samples = sum(np.sin(2 * np.pi * k * phase) / k for k in range(1, 18))
    for formant_hz in formants:
        samples = lfilter(
            [1], [1, -1.94 * np.cos(2 * np.pi * formant_hz / SPEECH_RATE), 0.97**2], samples
        )
    envelope = np.minimum(np.minimum(time, time[::-1]) / 0.015, 1)
    return (0.1 * envelope * samples / samples.std()).astype(np.float32)


def synthesize_speech(filler_count, seed=0):
    """Return short syllables with `filler_count` long level vowels, and the vowels' spans."""
    rng, segments, spans = np.random.default_rng(seed), [], []
    for _ in range(filler_count):
        for _ in range(rng.integers(5, 9)):
            formants = rng.uniform([300, 900, 2300], [850, 2300, 3000])
            segments.append(rng.normal(0, 0.015, rng.integers(500, 1200)))
            segments.append(
                synthesize_vowel(rng.uniform(0.07, 0.16), rng.uniform(100, 190, 2), formants)
            )
        segments.append(np.zeros(3200))
        start = sum(map(len, segments)) / SPEECH_RATE
        formants = rng.normal([550, 1400, 2500], 20)
        segments += [
            synthesize_vowel(duration := rng.uniform(0.3, 0.6), (122, 116), formants),
            np.zeros(3200),
        ]
        spans.append((start, start + duration))
    samples = np.concatenate(segments)
    return (samples + rng.normal(0, 2e-4, len(samples))).astype(np.float32), spans
