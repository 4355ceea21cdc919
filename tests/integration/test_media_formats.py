"""Real-world variants of a recording: each is cleaned like the example, or rejected."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly

import fpcore
from synthetic.encode import write_lecture
from synthetic.screen import Screen
from synthetic.sync_patterns import SyncPattern, measure_sync_offsets
from tests.helpers.media import read_frame_levels, read_packets, read_samples, write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import synthesize_tones

SPEECH_SECONDS = 16


@pytest.fixture(scope="module")
def speech():
    return read_samples(EXAMPLE_PATH)[0][: SPEECH_SECONDS * 48_000]


@pytest.fixture(scope="module")
def best_cut(tmp_path_factory):
    cuts = fpcore.detect(EXAMPLE_PATH, gate=False, store=tmp_path_factory.mktemp("store")).cuts
    return max((cut for cut in cuts if cut.end < SPEECH_SECONDS - 1), key=lambda cut: cut.score)


def clean_and_verify(source, best_cut, **options):
    outcome = fpcore.clean(
        source, source.parent / "out", gate=False, strength="thorough", **options
    )
    starts = [cut.filler_start for cut in outcome.cuts.cuts if cut.action == "cut"]
    assert min(abs(start - best_cut.filler_start) for start in starts) < 0.25  # it may start late
    before, rate = read_samples(source)
    after, output_rate = read_samples(outcome.output)
    assert rate == output_rate
    assert (len(before) - len(after)) / rate == pytest.approx(outcome.seconds_saved, abs=0.12)
    assert after.std() == pytest.approx(before.std(), rel=0.1, abs=1e-4)
    with av.open(str(source)) as original, av.open(outcome.output) as rewritten:
        assert [(s.type, s.cctx.name) for s in rewritten.streams] == [
            (s.type, s.cctx.name) for s in original.streams
        ]
        assert rewritten.streams.audio[0].cctx.channels == original.streams.audio[0].cctx.channels
    return outcome


@pytest.mark.parametrize(
    ("name", "video", "audio", "rate", "layout"),
    [
        ("a.mp4", "libx264", "aac", 44_100, "5.1"),
        ("a.MOV", "libx264", "pcm_s24le", 96_000, "stereo"),
        ("a.mkv", "libx264", "ac3", 48_000, "5.1(side)"),
        ("a.webm", "libvpx", "libopus", 48_000, "mono"),
        ("a.avi", "mpeg4", "libmp3lame", 44_100, "stereo"),
        ("a.flv", "libx264", "aac", 22_050, "mono"),
        ("a.ts", "libx264", "aac", 48_000, "stereo"),
        ("a.wmv", "wmv2", "wmav2", 44_100, "stereo"),
        ("a.mp3", None, "libmp3lame", 32_000, "mono"),
        ("a.m4a", None, "alac", 44_100, "stereo"),
        ("a.wav", None, "pcm_s16le", 8_000, "mono"),
        ("a.flac", None, "flac", 96_000, "5.1"),
        ("a.ogg", None, "libopus", 48_000, "stereo"),
    ],
)
def test_each_format_is_cleaned_and_keeps_its_codecs(
    tmp_path, speech, best_cut, name, video, audio, rate, layout
):
    screen = Screen(160, 90, fps=10) if video else None
    options = {"audio_codec": audio, "video_codec": video, "video_options": {"threads": "1"}}
    write_lecture(tmp_path / name, speech, 48_000, screen, rate=rate, layout=layout, **options)
    clean_and_verify(tmp_path / name, best_cut)


def remux_file(
    source, target, packet_filter=lambda packet: True, get_delay=lambda packet: 0, **options
):
    """Copy the packets that pass `packet_filter`, each delayed by `get_delay(packet)` seconds."""
    with av.open(str(source)) as original, av.open(target, "w", **options) as rewritten:
        streams = [
            rewritten.add_stream_from_template(stream, opaque=True) for stream in original.streams
        ]
        for packet in original.demux():
            if packet.size and packet_filter(packet):
                shift = round(get_delay(packet) / packet.time_base)
                packet.pts += shift
                packet.dts = None if packet.dts is None else packet.dts + shift
                packet.stream = streams[packet.stream_index]
                rewritten.mux(packet)
    return target


class UnseekableBuffer(io.BytesIO):
    """Prevents a muxer from seeking back to write the duration or the index."""

    def seekable(self):
        return False


@pytest.mark.parametrize(
    ("name", "format_name", "options"),
    [
        ("a.mkv", "matroska", {"live": "1"}),
        ("a.flv", "flv", {}),
        ("a.mp4", "mp4", {"movflags": "frag_keyframe+empty_moov", "frag_duration": "1000000"}),
    ],
)
@pytest.mark.parametrize("crashed", [False, True])
def test_file_without_duration_or_index_is_cleaned(tmp_path, name, format_name, options, crashed):
    data = remux_file(
        EXAMPLE_PATH, UnseekableBuffer(), format=format_name, options=options
    ).getvalue()
    source = tmp_path / name
    source.write_bytes(data[: len(data) * 9 // 10 + 7] if crashed else data)
    outcome = fpcore.clean(source, tmp_path / "out")
    assert outcome.seconds_saved > 0.3
    assert len(read_samples(outcome.output)[0]) / 48_000 == pytest.approx(
        outcome.cuts.duration - outcome.seconds_saved, abs=0.6
    )
    assert outcome.cuts.duration > 0.8 * len(read_samples(EXAMPLE_PATH)[0]) / 48_000


def get_packet_time(packet):
    return float(packet.pts * packet.time_base)


@pytest.mark.parametrize("name", ["a.ts", "a.mkv"])
@pytest.mark.parametrize("video", ["retime", "exact"])
def test_file_that_starts_between_keyframes_stays_in_sync(tmp_path, name, video):
    original_path = SyncPattern().write(tmp_path / "original.mp4", 24)
    source = remux_file(
        original_path,
        str(tmp_path / name),
        packet_filter=lambda packet: packet.dts * packet.time_base > 7,
    )
    fpcore.render(source, [(6.2, 6.7), (10.2, 10.6)], out := tmp_path / f"out-{name}", video=video)
    assert np.abs(measure_sync_offsets(out)[0][-7:]).max() < 1 / 30


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts"])
def test_file_with_timestamp_gap_stays_in_sync(tmp_path, name):
    original_path = SyncPattern(video_codec="mpeg2video").write(tmp_path / "original.mp4", 20)
    source = remux_file(
        original_path,
        str(tmp_path / name),
        get_delay=lambda packet: 4 * (get_packet_time(packet) > 7.5),
    )
    fpcore.render(source, [(3.2, 3.7), (15.2, 15.6)], out := tmp_path / f"out-{name}")
    assert np.abs(measure_sync_offsets(out)[0]).max() < 1 / 30
    assert fpcore.detect(source).duration == pytest.approx(24, abs=0.1)


@pytest.mark.parametrize("video", ["retime", "exact"])
def test_file_with_resolution_change_is_cleaned(tmp_path, speech, video):
    segments = []
    for index, screen in enumerate((Screen(320, 180), Screen(240, 180))):
        half = np.array_split(speech, 2)[index][: 374 * 1024]
        path = tmp_path / f"{index}.mkv"
        write_lecture(path, half, 48_000, screen, video_options={"bf": "0"})
        segment = remux_file(
            path, io.BytesIO(), get_delay=lambda _, i=index: 1 + 8 * i, format="mpegts"
        )
        segments.append(segment.getvalue())
    source = tmp_path / "a.ts"
    source.write_bytes(b"".join(segments))
    outcome = fpcore.clean(source, tmp_path / "out", video=video, strength="thorough")
    assert outcome.cuts.cuts
    assert read_frame_levels(outcome.output)[0][-1] == pytest.approx(
        SPEECH_SECONDS - outcome.seconds_saved, abs=0.2
    )


@pytest.mark.parametrize("video", ["retime", "exact"])
def test_ten_bit_h264_is_retimed_unchanged_or_reencoded_with_eight_bits(tmp_path, video):
    with (
        av.open(str(EXAMPLE_PATH)) as original,
        av.open(str(source := tmp_path / "a.mp4"), "w") as rewritten,
    ):
        video_stream = rewritten.add_stream(
            "libx264", 30, {"preset": "ultrafast"}, width=480, height=270, pix_fmt="yuv420p10le"
        )
        audio_stream = rewritten.add_stream_from_template(original.streams.audio[0])
        for packet in original.demux():
            if packet.stream.type == "video":
                rewritten.mux([p for frame in packet.decode() for p in video_stream.encode(frame)])
            elif packet.size:
                packet.stream = audio_stream
                rewritten.mux(packet)
        rewritten.mux(video_stream.encode(None))
    outcome = fpcore.clean(source, tmp_path / "out", video=video)
    assert {cut.reason for cut in outcome.cuts.cuts} >= {None, "writing"}
    with av.open(outcome.output) as container:
        pixel_format = container.streams.video[0].cctx.pix_fmt
    if video == "exact":
        assert (pixel_format, outcome.notes) == (
            "yuv420p",
            ("the video was converted from 10 to 8 bits",),
        )
    else:
        assert (pixel_format, outcome.notes) == ("yuv420p10le", ())


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp3", "libmp3lame"), ("a.m4a", "aac"), ("a.flac", "flac")]
)
def test_cover_art_and_non_utf8_tags_are_preserved(tmp_path, speech, best_cut, name, codec):
    with av.open(str(source := tmp_path / name), "w", {"aac": "mp4"}.get(codec)) as output:
        output.metadata["title"] = "cafX talk"
        audio_stream = output.add_stream(codec, 48_000, layout="mono")
        cover = output.add_stream("png", 1, width=32, height=32, pix_fmt="rgb24")
        cover.disposition = av.stream.Disposition.attached_pic
        output.mux([*cover.encode(av.VideoFrame(32, 32, "rgb24")), *cover.encode(None)])
        frame = av.AudioFrame.from_ndarray(speech[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        output.mux([*audio_stream.encode(frame), *audio_stream.encode(None)])
    assert read_packets(clean_and_verify(source, best_cut).output, "video") == read_packets(
        source, "video"
    )
    latin1_source = tmp_path / f"latin-{name}"
    latin1_source.write_bytes(source.read_bytes().replace(b"cafX", b"caf\xe9"))
    with av.open(fpcore.clean(latin1_source, tmp_path / "out").output) as container:
        assert container.metadata["title"].endswith(" talk")


def test_ogg_vorbis_with_one_silent_channel_is_cleaned(tmp_path, speech, best_cut):
    left = resample_poly(speech, 147, 160)
    with soundfile.SoundFile(source := tmp_path / "a.ogg", "w", 44_100, 2) as file:
        for block in np.array_split(np.column_stack([0 * left, left]), 20):
            file.write(block)
    clean_and_verify(source, best_cut)


def test_track_and_channel_options_select_the_analyzed_audio(tmp_path, speech, best_cut):
    delayed = np.roll(speech, 48_000)
    two_tracks = write_tracks(tmp_path / "tracks.mkv", speech, delayed)
    stereo = write_tracks(tmp_path / "channels.m4a", np.stack([speech, 0.5 * delayed]))
    for cuts in (fpcore.detect(two_tracks, track=2).cuts, fpcore.detect(stereo, channel=2).cuts):
        assert min(abs(cut.filler_start - 1 - best_cut.filler_start) for cut in cuts) < 0.06
    with pytest.raises(fpcore.UnhemError, match="no audio track 3, only 2"):
        fpcore.detect(two_tracks, track=3)
    with pytest.raises(fpcore.UnhemError, match="no channel 3, only 2"):
        fpcore.detect(stereo, channel=3)


def test_music_without_speech_gets_no_cuts(tmp_path):
    note_signals = [
        np.exp(-np.arange(24_000) / 9000) * np.sin(np.arange(24_000) * 0.03 * 2 ** (n / 12))
        for n in [0, 4, 7, 12, 5, 9] * 4
    ]
    outcome = fpcore.clean(
        write_tracks(tmp_path / "a.m4a", 0.3 * np.hstack(note_signals)), tmp_path / "out"
    )
    assert outcome.cuts.cuts == []
    assert read_packets(outcome.output, "audio") == read_packets(outcome.source, "audio")


@pytest.mark.parametrize("corruption", ["zeros", "noise"])
@pytest.mark.parametrize(
    ("name", "video", "audio"),
    [
        ("a.mp4", "libx264", "aac"),
        ("a.mkv", "libx264", "aac"),
        ("a.webm", "libvpx", "libopus"),
        ("a.flv", "libx264", "aac"),
        ("a.ts", "libx264", "aac"),
        ("a.avi", "mpeg4", "libmp3lame"),
        ("a.wmv", "wmv2", "wmav2"),
        ("a.mp3", None, "libmp3lame"),
        ("a.flac", None, "flac"),
        ("a.ogg", None, "libopus"),
    ],
)
def test_corruption_mid_file_is_rejected_without_output(tmp_path, name, video, audio, corruption):
    screen = Screen(160, 90, fps=10) if video else None
    write_lecture(
        source := tmp_path / name,
        synthesize_tones(20),
        48_000,
        screen,
        audio_codec=audio,
        video_codec=video,
        video_options={"threads": "1"},
    )
    data = bytearray(source.read_bytes())
    start = len(data) // 2
    byte_count = len(data) // 30
    data[start : start + byte_count] = (
        bytes(byte_count) if corruption == "zeros" else np.random.default_rng(1).bytes(byte_count)
    )
    source.write_bytes(data)
    with pytest.raises(fpcore.UnhemError, match=r"damaged|cut short"):
        fpcore.clean(source, tmp_path / "out")
    assert not list((tmp_path / "out").glob("*"))


def test_input_beyond_the_limits_is_rejected(tmp_path):
    short_path = write_tracks(tmp_path / "a.mka", synthesize_tones(2))
    long_path = remux_file(
        short_path,
        str(tmp_path / "long.mka"),
        get_delay=lambda packet: 90_000 * (get_packet_time(packet) > 1),
    )
    with pytest.raises(fpcore.UnhemError, match="longer than 24 hours"):
        fpcore.detect(long_path)
    with av.open(str(large_path := tmp_path / "large.mkv"), "w") as output:
        video = output.add_stream("mjpeg", Fraction(1), width=9000, height=4400, pix_fmt="yuvj420p")
        output.mux([*video.encode(av.VideoFrame(9000, 4400, "yuvj420p")), *video.encode(None)])
    with pytest.raises(fpcore.UnhemError, match="larger than 8K"):
        fpcore.detect(large_path)
    with pytest.raises(fpcore.UnhemError, match="at most 100000"):
        fpcore.render(short_path, [(0.1, 0.2)] * 100_001, tmp_path / "out.mka")
