"""Files that were concatenated as with `cat`."""

import numpy as np
import pytest
import soundfile

import fpcore
from synthetic.encode import write_lecture
from synthetic.sync_patterns import measure_sync_offsets
from tests.helpers.media import read_samples, write_sync_pattern, write_tracks
from tests.helpers.signals import synthesize_tones


def concatenate_with_itself(path, separator=b""):
    output_path = path.with_stem("concatenated")
    output_path.write_bytes(path.read_bytes() + separator + path.read_bytes())
    return output_path


def measure_audio_seconds(path):
    samples, rate = read_samples(path)
    return len(samples) / rate


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
@pytest.mark.parametrize("video", ["retime", "exact"])
def test_both_segments_of_concatenated_video_are_rendered_in_sync(tmp_path, name, video):
    source = concatenate_with_itself(write_sync_pattern(tmp_path / name, 6))
    fpcore.render(source, [(2.3, 2.8), (8.3, 8.7)], out := source.with_stem("out"), video=video)
    assert measure_audio_seconds(out) == pytest.approx(11.1, abs=0.15)
    sync_errors = measure_sync_offsets(out)[0]
    assert len(sync_errors) >= 10
    assert np.abs(sync_errors).max() < 1 / 30


ID3V2_TAG = b"ID3\4\0\0\0\0\x20\0" + np.random.default_rng(0).bytes(4096).replace(b"\0", b"\xff")


@pytest.mark.parametrize(
    ("name", "codec", "separator"),
    [
        ("a.opus", "libopus", b""),
        ("a.flac", "flac", b""),
        ("a.mp3", "libmp3lame", b"TAG".ljust(128) + ID3V2_TAG),
    ],
    ids=["opus", "flac", "mp3"],
)
def test_both_segments_of_concatenated_audio_are_rendered(tmp_path, name, codec, separator):
    write_lecture(segment := tmp_path / name, synthesize_tones(5), 48_000, audio_codec=codec)
    outcome = fpcore.render(
        concatenate_with_itself(segment, separator), [(7, 8)], segment.with_stem("out")
    )
    assert measure_audio_seconds(outcome.output) == pytest.approx(9, abs=0.15)


def test_chained_vorbis_is_cleaned_unless_its_codebooks_differ(tmp_path):
    for name, rate in (("a", 48_000), ("b", 48_000), ("c", 22_050)):
        soundfile.write(tmp_path / f"{name}.ogg", synthesize_tones(4, rate), rate)
    for second_name in "bc":
        segments = (tmp_path / f"{name}.ogg" for name in ("a", second_name))
        (tmp_path / f"a{second_name}.ogg").write_bytes(
            b"".join(segment.read_bytes() for segment in segments)
        )
    outcome = fpcore.clean(tmp_path / "ab.ogg", tmp_path / "out")
    assert measure_audio_seconds(outcome.output) == pytest.approx(8, abs=0.1)
    with pytest.raises(fpcore.UnhemError, match="encoded differently"):
        fpcore.clean(tmp_path / "ac.ogg", tmp_path / "out")


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.wav", "pcm_s16le")])
def test_trailing_recording_that_players_ignore_is_rejected(tmp_path, name, codec):
    with pytest.raises(fpcore.UnhemError, match="second recording after the first"):
        fpcore.detect(
            concatenate_with_itself(write_tracks(tmp_path / name, synthesize_tones(2), codec=codec))
        )
