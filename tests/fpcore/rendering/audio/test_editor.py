import av
import numpy as np
import pytest
import soundfile

import fpcore
from fpcore.core.timeline import Span
from tests.fpcore.rendering.audio.expected_audio import compute_expected_audio
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.signals import synthesize_tones


@pytest.mark.parametrize(("name", "codec"), [("a.wav", "pcm_s16le"), ("a.flac", "flac")])
def test_lossless_audio_is_unchanged_outside_the_fades(tmp_path, name, codec):
    source = write_tracks(tmp_path / name, synthesize_tones(5), codec=codec)
    cuts = [Span(0, 0.3), Span(1.2345, 1.5), Span(1.52, 2), Span(4.5, 5)]
    fpcore.render(
        source, [(cut.start, cut.end) for cut in cuts], output_path := tmp_path / f"out-{name}"
    )
    expected, outside_fades = compute_expected_audio(read_samples(source)[0], 48_000, cuts)
    assert np.array_equal(read_samples(output_path)[0][outside_fades], expected[outside_fades])


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "libmp3lame"), ("a.opus", "libopus")])
def test_reencoded_lossy_audio_keeps_its_timing(tmp_path, name, codec):
    source = write_tracks(tmp_path / name, synthesize_tones(5), codec=codec)
    fpcore.render(source, [(1, 1.5)], output_path := tmp_path / f"out-{name}")
    expected, outside_fades = compute_expected_audio(
        read_samples(source)[0], 48_000, [Span(1, 1.5)]
    )
    samples = read_samples(output_path)[0]
    assert len(samples) == pytest.approx(len(expected), abs=50)
    assert np.std((samples[:200_000] - expected[:200_000])[outside_fades[:200_000]]) < 0.02


@pytest.mark.parametrize("name", ["a.ogg", "a.webm"])
def test_vorbis_keeps_its_codec_and_sample_rate(tmp_path, name):
    soundfile.write(source := tmp_path / "source.ogg", synthesize_tones(5, 44_100), 44_100)
    fpcore.render(source, [(1, 1.5)], output_path := tmp_path / name)
    with av.open(str(output_path)) as container:
        assert container.streams.audio[0].cctx.name == "vorbis"
    expected, outside_fades = compute_expected_audio(
        read_samples(source)[0], 44_100, [Span(1, 1.5)]
    )
    samples, rate = read_samples(output_path)
    assert rate == 44_100
    assert np.std((samples[:190_000] - expected[:190_000])[outside_fades[:190_000]]) < 0.02
