from math import inf
from unittest.mock import Mock

import av
import numpy as np
import pytest

import fpcore
from benchmarks import splice_error
from fpcore.media.seek_index import SeekPoint
from fpcore.rendering.audio import segmented_encode
from synthetic.encode import write_lecture
from tests.helpers.media import read_packets, read_samples, write_sync_pattern, write_tracks
from tests.helpers.paths import CORPUS_DIRECTORY
from tests.helpers.signals import synthesize_speech, synthesize_tones

CUTS = [(1, 1.5123), (4.9, 5.3), (8, 11.01)]


@pytest.fixture
def render(monkeypatch):
    """Return a function that renders a file, and returns its path and its number of splices."""
    splice_spy = Mock(wraps=segmented_encode.take_until_splice)
    monkeypatch.setattr(segmented_encode, "take_until_splice", splice_spy)

    def render_segments(source, name, segment_seconds=4, cuts=CUTS, **options):
        splice_spy.reset_mock()
        monkeypatch.setattr(segmented_encode, "MAX_SEGMENT_SECONDS", segment_seconds)
        output_path = source.with_name(name)
        fpcore.render(source, cuts, output_path, **options)
        return output_path, splice_spy.call_count

    return render_segments


def assert_same_audio(segmented, unsegmented):
    """Compare two renderings of the test tones, in which a one-sample shift differs by 0.01."""
    actual, expected = read_samples(segmented)[0], read_samples(unsegmented)[0]
    assert len(actual) == len(expected)
    errors = (actual - expected)[: len(actual) // 4800 * 4800].reshape(-1, 4800).std(axis=1)
    assert errors.max() < 0.006
    with av.open(str(segmented)) as first, av.open(str(unsegmented)) as second:
        assert (first.start_time, first.duration) == (second.start_time, second.duration)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "suffix"),
    [
        ("a.opus", "libopus", 48_000, ".opus"),
        ("a.webm", "libopus", 48_000, ".webm"),
        ("a.mp3", "libmp3lame", 44_100, ".mp3"),
        ("a.mp3", "libmp3lame", 22_050, ".mp3"),
        ("a.mka", "libmp3lame", 44_100, ".mka"),  # rounded timestamps
        ("a.mka", "ac3", 48_000, ".mka"),
        ("a.wav", "pcm_s16le", 44_100, ".mp3"),
        ("a.ts", "aac", 48_000, ".ts"),
        ("a.flac", "flac", 44_100, ".opus"),  # resampled
    ],
)
def test_spliced_segments_match_single_encoder_output(tmp_path, render, name, codec, rate, suffix):
    source = write_tracks(tmp_path / name, synthesize_tones(20, rate), rate=rate, codec=codec)
    segmented, splice_count = render(source, f"b{suffix}")
    unsegmented, _ = render(source, f"c{suffix}", inf)
    assert splice_count == 3
    assert_same_audio(segmented, unsegmented)


@pytest.mark.parametrize(("rate", "suffix"), [(44_100, ".mp3"), (48_000, ".mp3"), (44_100, ".mka")])
@pytest.mark.parametrize("segment_seconds", [4, inf])
def test_mp3_at_the_highest_bit_rate_ends_on_its_last_sample(
    tmp_path, render, rate, suffix, segment_seconds
):
    source = tmp_path / f"a{suffix}"
    stereo = np.stack([synthesize_tones(9, rate)] * 2)
    write_lecture(source, stereo, rate, rate=rate, audio_codec="libmp3lame", audio_bit_rate=320_000)
    samples = read_samples(render(source, f"b{suffix}", segment_seconds, [(1, 2)])[0])[0]
    assert len(samples) == pytest.approx(8 * rate, abs=0 if suffix == ".mp3" else rate / 1000)
    assert samples[-rate // 20 :].std() == pytest.approx(stereo.std(), rel=0.1)


def test_output_is_independent_of_worker_count(tmp_path, render):
    source = write_tracks(
        tmp_path / "a.mp3", synthesize_speech(8)[0], rate=16_000, codec="libmp3lame"
    )
    one_worker, splice_count = render(source, "1.mp3", workers=1)
    three_workers, _ = render(source, "3.mp3", workers=3)
    assert splice_count > 1
    assert one_worker.read_bytes() == three_workers.read_bytes()


def test_timestamp_jitter_and_gap_shift_no_sample(tmp_path, render):
    steady = write_tracks(tmp_path / "steady.webm", synthesize_tones(20), codec="libopus")
    rng = np.random.default_rng(0)
    with (
        av.open(str(steady)) as original,
        av.open(str(source := tmp_path / "a.webm"), "w") as jittered,
    ):
        output_stream = jittered.add_stream_from_template(original.streams[0])
        for packet in (packet for packet in original.demux() if packet.size):
            delay_ms = int(rng.integers(8)) + (700 if packet.pts > 6000 else 0)
            packet.pts = packet.dts = packet.pts + delay_ms
            packet.stream = output_stream
            jittered.mux(packet)
    segmented, splice_count = render(source, "b.webm")
    unsegmented, _ = render(source, "c.webm", inf)
    assert splice_count >= 3
    assert_same_audio(segmented, unsegmented)


def test_mute_across_splice_point_matches_single_encoder_and_leaves_video_unchanged(
    tmp_path, render
):
    source = write_sync_pattern(tmp_path / "a.mkv", 12, codecs=("libx264", "libmp3lame"))
    options = {"cuts": [(2.5, 6.5)], "mute": True}
    segmented, splice_count = render(source, "b.mkv", **options)
    unsegmented, _ = render(source, "c.mkv", inf, **options)
    assert splice_count == 2
    assert read_packets(segmented, "video") == read_packets(unsegmented, "video")
    assert_same_audio(segmented, unsegmented)


def test_sample_count_mismatch_falls_back_to_single_encoder(tmp_path, render, monkeypatch):
    source = write_tracks(tmp_path / "a.mp3", synthesize_tones(20), codec="libmp3lame")
    unsegmented, _ = render(source, "c.mp3", inf)

    def create_off_by_one_seek_point(pts, packet_size, counter, preroll_pts):
        counter.sample_count += 1
        return SeekPoint(pts, packet_size, counter, preroll_pts)

    monkeypatch.setattr("fpcore.media.seek_index.SeekPoint", create_off_by_one_seek_point)
    segmented, splice_count = render(source, "b.mp3")
    assert splice_count == 0
    assert segmented.read_bytes() == unsegmented.read_bytes()


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["Opus", "MP3"])
@pytest.mark.parametrize("kind", ["speech", "music"])
def test_error_at_splice_points_of_real_audio_is_close_to_single_encoder_error(
    tmp_path, name, kind
):
    codec, suffix, rate = splice_error.FORMATS[name]
    samples = splice_error.load_test_signals(CORPUS_DIRECTORY, rate, 24)[kind]
    result = splice_error.measure_splice_errors(
        splice_error.write_source(samples, rate, codec, tmp_path / f"a{suffix}")
    )
    assert result.extra_sample_count == 0
    assert len(result.splice_db) >= 3
    assert abs(result.overall_db) < 0.5
    assert np.median(result.splice_db) < 1
    assert result.splice_db.max() < 4
