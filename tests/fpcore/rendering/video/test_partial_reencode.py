import av
import numpy as np
import pytest

import fpcore
from fpcore.core.timeline import Span, TimeMap
from fpcore.rendering.video.h264 import split_nal_units
from synthetic.screen import Screen
from tests.fpcore.rendering.video.indexed_frames import (
    HIGH_QUALITY_OPTIONS,
    read_frame_indices,
    write_indexed_video,
)
from tests.helpers.cut_lists import create_model_cuts
from tests.helpers.media import read_packets, remux_with_new_title


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flv"])
@pytest.mark.parametrize("cut", [(0, 4.3), (2.5, 7.5), (4, 8), (8.2, 12)])
def test_long_cut_drops_its_frames_and_other_gops_are_copied(tmp_path, monkeypatch, name, cut):
    source, _ = write_indexed_video(
        tmp_path, monkeypatch, name, Screen(320, 180), 12, video_options=HIGH_QUALITY_OPTIONS
    )
    outcome = fpcore.render(source, [cut], output_path := source.with_stem("out"))
    source_times, _ = read_frame_indices(source)
    time, frame_indices = read_frame_indices(output_path)
    displayed_source_times = source_times[frame_indices.astype(int)]
    assert outcome.notes == ()
    assert not (
        (displayed_source_times > cut[0] + 0.03) & (displayed_source_times < cut[1] - 0.06)
    ).any()
    assert len(frame_indices) == pytest.approx(360 - 30 * (cut[1] - cut[0]), abs=3)
    assert time == pytest.approx(
        [TimeMap([Span(*cut)], 13).map_audio_time(t) for t in displayed_source_times], abs=0.025
    )
    assert len(set(read_packets(output_path, "video")) - set(read_packets(source, "video"))) < 100


def test_reviewed_cut_drops_frames_only_during_handwriting(tmp_path, monkeypatch):
    screen = Screen(480, 270, pen=1, seed=50)
    source, writing = write_indexed_video(
        tmp_path, monkeypatch, "a.mp4", screen, 20, video_options=HIGH_QUALITY_OPTIONS
    )
    stroke_start = np.flatnonzero(writing)[0]
    spans = [(1.0, 1.5), (stroke_start / 30, stroke_start / 30 + 0.5)]
    fpcore.render(
        source, create_model_cuts(spans, reviewed=True), output_path := tmp_path / "out.mp4"
    )
    missing = set(range(600)) - set(read_frame_indices(output_path)[1])
    assert (
        set(range(stroke_start + 1, stroke_start + 14))
        <= missing
        <= set(range(stroke_start - 1, stroke_start + 16))
    )


@pytest.mark.parametrize("video", ["retime", "exact"])
@pytest.mark.parametrize("webcam", [False, True])
def test_manual_cut_of_any_duration_drops_all_its_frames(tmp_path, monkeypatch, video, webcam):
    screen = Screen(320, 180, webcam=webcam)
    source, _ = write_indexed_video(
        tmp_path, monkeypatch, "a.mp4", screen, 8, video_options=HIGH_QUALITY_OPTIONS
    )
    cut_ranges = [range(0, 3), range(45, 46), range(90, 100), range(150, 165), range(236, 240)]
    cuts = [(cut_range[0] / 30, cut_range[-1] / 30 + 0.033) for cut_range in cut_ranges]
    fpcore.render(source, cuts, output_path := tmp_path / "out.mp4", video=video)
    output_indices = set(read_frame_indices(output_path)[1])
    assert output_indices.isdisjoint(index for cut_range in cut_ranges for index in cut_range)
    assert len(output_indices) >= 240 - sum(map(len, cut_ranges)) - 5


def test_output_of_source_with_in_band_parameter_sets_can_be_remuxed(tmp_path, monkeypatch):
    original, _ = write_indexed_video(
        tmp_path, monkeypatch, "a.mp4", Screen(320, 180), 12, video_options=HIGH_QUALITY_OPTIONS
    )
    source = remux_with_new_title(
        remux_with_new_title(original, tmp_path / "a.ts"), tmp_path / "repeating.mp4"
    )
    output_path = tmp_path / "out.mp4"
    assert fpcore.render(source, [(2.5, 7.5)], output_path).notes == ()
    # Older FFmpeg inserts no parameter sets once it has seen some in the stream.
    with av.open(str(output_path)) as container:
        keyframes = [bytes(packet) for packet in container.demux(video=0) if packet.is_keyframe]
    assert all(
        sum(unit[0] & 0x1F == 7 for unit in split_nal_units(keyframe)) >= 2
        for keyframe in keyframes
    )
    with av.open(str(remux_with_new_title(output_path, tmp_path / "out.ts"))) as container:
        packets = [packet for packet in container.demux(video=0) if packet.size]
        # As in HLS, a decoder may start at any keyframe.
        for first in (i for i, packet in enumerate(packets) if packet.is_keyframe):
            decoder = av.CodecContext.create("h264", "r")
            decoded = [
                frame for packet in [*packets[first:], None] for frame in decoder.decode(packet)
            ]
            assert len(decoded) == len(packets) - first
