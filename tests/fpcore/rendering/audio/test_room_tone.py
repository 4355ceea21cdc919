import numpy as np
import pytest

import fpcore
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.signals import synthesize_tones


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.wav", "pcm_s16le")])
def test_mute_is_filled_with_room_tone_and_shifts_no_sample(tmp_path, name, codec):
    time = np.arange(6 * 48_000) / 48_000
    noise = np.random.default_rng(0).normal(0, 3e-4, len(time))
    room = 0.003 * np.sin(2 * np.pi * 300 * time) + noise
    source = write_tracks(
        tmp_path / name, room + synthesize_tones(6) * (time % 1.5 < 1), codec=codec
    )
    fpcore.render(source, [(1.5, 2.5)], output_path := tmp_path / f"out-{name}", mute=True)
    before, after = read_samples(source)[0], read_samples(output_path)[0]
    muted = after[74_000:118_000]
    assert muted.std() == pytest.approx(room.std(), rel=0.35)
    assert np.abs(np.fft.rfft(muted)).argmax() * 48_000 / len(muted) == pytest.approx(300, abs=15)
    assert len(after) == len(before)
    assert after[130_000:280_000] == pytest.approx(before[130_000:280_000], abs=5e-3)
