from itertools import islice

import av
import numpy as np
import pytest

import fpcore
from fpcore.core.timeline import Span, TimeMap
from synthetic.screen import Screen
from synthetic.sync_patterns import SYNC_PATTERNS, measure_sync_offsets
from tests.fpcore.rendering.video.indexed_frames import (
    HIGH_QUALITY_OPTIONS,
    read_frame_indices,
    write_indexed_video,
)
from tests.helpers.cut_lists import create_model_cuts
from tests.helpers.media import read_frame_levels, write_sync_pattern


@pytest.mark.parametrize("name", SYNC_PATTERNS)
@pytest.mark.parametrize("video", ["retime", "exact"])
def test_each_flash_stays_within_one_frame_of_its_beep(tmp_path, name, video):
    case = SYNC_PATTERNS[name]
    source = case.write(tmp_path / f"a{case.suffix}", 36)
    cuts = case.generate_cuts(36, 12, clustered=list(SYNC_PATTERNS).index(name) % 2 == 1)
    outcome = fpcore.render(source, cuts, output_path := source.with_stem("out"), video=video)
    assert outcome.notes == ()
    assert outcome.seconds_saved == pytest.approx(sum(b - a for a, b in cuts), abs=0.022)
    for sync_errors in measure_sync_offsets(output_path):
        assert len(sync_errors) >= 15
        assert np.abs(sync_errors).max() < (0.004 if video == "retime" else 1 / case.fps)
    if video == "exact":
        assert np.diff(read_frame_levels(output_path)[0]) == pytest.approx(1 / case.fps, abs=0.0011)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize("early_cut", [(0, 0.5), (0.1, 0.4), (0.6, 1.0), (0.31, 3.52)])
def test_retimed_video_respects_h264_level_and_keeps_guessed_frame_rate(
    tmp_path, monkeypatch, name, early_cut
):
    source, _ = write_indexed_video(tmp_path, monkeypatch, name, Screen(320, 180, webcam=True), 8)
    spans = [early_cut, (4.0, 4.9), (4.95, 5.3), (7.5, 8.0)]
    fpcore.render(source, create_model_cuts(spans), output_path := source.with_stem("out"))
    min_frame_seconds = np.diff(read_frame_indices(output_path)[0]).min()
    with av.open(str(output_path)) as container:
        stream = container.streams.video[0]
        assert stream.base_rate == stream.guessed_rate == 30
        macroblocks_per_second = {13: 11_880, 21: 19_800, 30: 40_500, 31: 108_000}[
            stream.cctx.level
        ]
    assert min_frame_seconds >= max(1 / 172, 20 * 12 / macroblocks_per_second)


def test_webcam_video_keeps_lip_sync(tmp_path, monkeypatch):
    screen = Screen(320, 180, webcam=True)
    source, _ = write_indexed_video(
        tmp_path, monkeypatch, "a.mp4", screen, 14, video_options=HIGH_QUALITY_OPTIONS
    )
    spans = [(2, 2.4), (4, 4.9), (4.95, 5.3), (8, 10)]
    fpcore.render(source, create_model_cuts(spans), output_path := tmp_path / "out.mp4")
    time, frame_indices = read_frame_indices(output_path)
    time_map = TimeMap([Span(*span) for span in spans], 14)
    output_times = np.arange(0, 10, 0.005)
    displayed_source_times = frame_indices[np.searchsorted(time, output_times, "right") - 1] / 30
    out_of_sync_times = output_times[
        np.abs(displayed_source_times - [time_map.get_source_time(t) for t in output_times]) > 0.08
    ]
    # Frames are at least 6 ms apart, so the 27 frames of the longest retimed cut take 0.16 s.
    assert all(
        min(abs(t - time_map.map_audio_time(start)) for start, _ in spans) < 0.16
        for t in out_of_sync_times
    )


def test_video_only_file_with_offset_follows_the_same_cuts(tmp_path):
    screen = write_sync_pattern(tmp_path / "screen.mp4", 40)
    with (
        av.open(str(screen)) as source,
        av.open(str(camera := tmp_path / "camera.mp4"), "w") as output,
    ):
        video = output.add_stream("libx264", 30, width=64, height=64)
        for frame in islice(source.decode(video=0), 90, None):
            frame.pts -= 90 * frame.duration
            output.mux(video.encode(frame))
        output.mux(video.encode(None))
    cuts = [(second + 0.3, second + 0.59) for second in range(39)]
    fpcore.render(screen, cuts, tmp_path / "out/screen.mp4")
    fpcore.render(camera, cuts, tmp_path / "out/camera.mp4", offset=3)
    outputs = sorted((tmp_path / "out").iterdir())
    camera_flashes, screen_flashes = (
        times[grey > 150] for times, grey in map(read_frame_levels, outputs)
    )
    assert screen_flashes[3:] - camera_flashes == pytest.approx(3 - 3 * 0.29, abs=0.012)
    with pytest.raises(fpcore.UnhemError, match="no cut falls within"):
        fpcore.render(camera, cuts, tmp_path / "other.mp4", offset=60)
