import av
import numpy as np
import pytest

import fpcore
from fpcore.core.arrays import find_runs
from synthetic.encode import write_lecture
from tests.helpers.cut_lists import create_model_cuts
from tests.helpers.media import (
    read_frame_levels,
    read_packets,
    read_samples,
    write_sync_pattern,
    write_tracks,
)
from tests.helpers.paths import CORPUS_DIRECTORY
from tests.helpers.signals import synthesize_tones

CUTS = [(second + 0.35, second + 0.35 + 0.013 * second) for second in range(2, 20)]


def find_beeps_and_flashes(path):
    """Return the start times of the beeps and of the flashes at `path`."""
    samples, rate = read_samples(path)
    with av.open(str(path)) as container:
        audio_start = next(container.decode(audio=0)).time - (container.start_time or 0) / 1e6
    beeps = [
        audio_start + start / rate for start, _ in find_runs(np.abs(samples) > 0.2, max_gap=200)
    ]
    time, grey = read_frame_levels(path)
    return np.array(beeps), np.array([time[start] for start, _ in find_runs(grey > 150)])


@pytest.mark.parametrize(
    ("name", "codecs", "start", "video"),
    [
        ("a.mp4", ("libx264", "aac"), 0, "retime"),
        ("a.mp4", ("libx264", "aac"), 0, "exact"),
        ("a.mov", ("libx264", "pcm_s16le"), 0, "retime"),
        ("a.mkv", ("libx264", "aac"), 0, "retime"),
        ("a.mkv", ("libx264", "flac"), 7, "retime"),
        ("a.webm", ("libvpx-vp9", "libopus"), 0, "retime"),
        ("a.ts", ("libx264", "aac"), 100, "retime"),
        ("a.flv", ("libx264", "aac"), 0, "retime"),
        ("a.wmv", ("wmv2", "wmav2"), 0, "retime"),
        ("a.avi", ("mpeg4", "pcm_s16le"), 0, "retime"),
    ],
)
def test_audio_and_video_stay_in_sync(tmp_path, name, codecs, start, video):
    source = write_sync_pattern(tmp_path / name, 21, codecs=codecs, start=start)
    outcome = fpcore.render(source, CUTS, output_path := tmp_path / f"out-{name}", video=video)
    beeps, flashes = find_beeps_and_flashes(output_path)
    assert len(beeps) == len(flashes) == 21
    # WMA loses the first 40 ms of any file, so the first beep is excluded.
    assert np.abs(beeps - flashes)[1:].max() < 1 / 30
    assert beeps[-1] - beeps[1] == pytest.approx(19 - outcome.seconds_saved, abs=0.003)
    assert outcome.seconds_saved == pytest.approx(sum(b - a for a, b in CUTS), abs=0.022 * 18)


def test_every_video_packet_and_most_audio_packets_are_copied(tmp_path, lecture):
    fpcore.render(
        lecture, create_model_cuts([(5, 5.5), (20, 20.4)]), output_path := tmp_path / "out.mp4"
    )
    assert read_packets(output_path, "video") == read_packets(lecture, "video")
    assert len(set(read_packets(output_path, "audio")) - set(read_packets(lecture, "audio"))) <= 20


def test_every_audio_track_is_cut(tmp_path):
    source = write_tracks(
        tmp_path / "a.mkv", synthesize_tones(5), np.stack([synthesize_tones(5)] * 2)
    )
    fpcore.render(source, [(1, 2)], output_path := tmp_path / "out.mkv")
    assert [len(read_samples(output_path, i)[0]) / 48_000 for i in (0, 1)] == pytest.approx(
        [4, 4], abs=0.05
    )


def test_cuts_that_remove_everything_are_rejected(tmp_path):
    write_lecture(source := tmp_path / "a.m4a", synthesize_tones(6), 48_000)
    with pytest.raises(fpcore.UnhemError, match="leave nothing"):
        fpcore.render(source, [(0, 6)], tmp_path / "out" / "out.m4a")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.corpus
@pytest.mark.parametrize("name", ["tablet-ink.mp4", "slides-vfr.mp4"])
def test_frames_behind_an_edit_list_stay_hidden(tmp_path, name):
    source = CORPUS_DIRECTORY / "video" / name
    output_path = tmp_path / name
    outcome = fpcore.render(source, create_model_cuts(CUTS), output_path)
    time, grey = read_frame_levels(source)
    new_time, new_grey = read_frame_levels(output_path)
    assert np.array_equal(new_grey, grey)
    assert new_time[0] == time[0]
    assert new_time[-1] == pytest.approx(time[-1] - outcome.seconds_saved, abs=1e-3)
