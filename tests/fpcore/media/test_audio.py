import numpy as np
import pytest

from fpcore.core.timeline import Span
from fpcore.media.audio import read_audio
from tests.helpers.media import write_tracks
from tests.helpers.signals import SPEECH_RATE, synthesize_tones


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("a.m4a", "aac", 44_100),
        ("a.mp3", "libmp3lame", 44_100),
        ("a.opus", "libopus", 48_000),
        ("a.flac", "flac", 96_000),
        ("a.wav", "pcm_s16le", 8000),
    ],
)
def test_read_audio_returns_the_samples_of_the_requested_span(tmp_path, name, codec, rate):
    path = write_tracks(tmp_path / name, synthesize_tones(12, rate), rate=rate, codec=codec)
    (chunk,) = read_audio(str(path), 0, Span(7, 9))
    assert (
        np.std(chunk - synthesize_tones(12, SPEECH_RATE)[7 * SPEECH_RATE : 9 * SPEECH_RATE]) < 0.025
    )


def test_sample_rate_change_mid_stream_preserves_timing(tmp_path):
    segments = [
        write_tracks(tmp_path / f"{rate}.aac", samples, rate=rate).read_bytes()
        for rate, samples in (
            (48_000, np.zeros(96_000)),
            (24_000, np.stack([synthesize_tones(2, 24_000)] * 2)),
        )
    ]
    path = tmp_path / "a.aac"
    path.write_bytes(b"".join(segments))
    (samples,) = read_audio(str(path), 0, Span(0, 4))
    assert not samples[: 2 * SPEECH_RATE].any()
    assert samples[round(2.3 * SPEECH_RATE) : 3 * SPEECH_RATE].std() > 0.1


def test_read_audio_is_independent_of_earlier_reads_and_detects_a_replaced_file(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 20 * 48_000)
    path = str(write_tracks(tmp_path / "a.m4a", noise))
    span = Span(5, 7)
    first = read_audio(path, 0, span)
    for other_span in (Span(15, 25), Span(0, 3)):
        read_audio(path, 0, other_span)
        assert np.array_equal(read_audio(path, 0, span), first)
    write_tracks(tmp_path / "b.m4a", noise / 10).replace(path)
    assert read_audio(path, 0, span).std() < first.std() / 5
