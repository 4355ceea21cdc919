import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

from fpcore.formats.labels import read_labels
from synthetic.encode import write_lecture
from tests.helpers.cli import run_cli
from tests.helpers.media import read_samples, write_sync_pattern, write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import synthesize_tones

pytestmark = pytest.mark.usefixtures("warm_cache")


def list_relative_paths(directory):
    return sorted(
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    )


def read_cuts(path):
    return json.loads(path.read_text())["cuts"]


def test_help_imports_no_heavy_module():
    command = [sys.executable, "-X", "importtime", "-m", "unhem", "run", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--out" in result.stdout
    assert "typer" in imported
    assert not imported & {"prefect", "dask", "numpy", "av"}


def test_clean_cuts_example_fillers_except_during_writing(tmp_path, lecture):
    result = run_cli("clean", lecture, "--out", output_directory := tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert list_relative_paths(output_directory) == ["week3.cuts.json", "week3.mp4"]
    assert lecture.read_bytes() == EXAMPLE_PATH.read_bytes()
    cuts = read_cuts(output_directory / "week3.cuts.json")
    assert {cut.get("reason") for cut in cuts} >= {None, "writing"}
    fillers = [label.span.pad(0.1) for label in read_labels(str(EXAMPLE_PATH.with_suffix(".txt")))]
    cut_spans = [(cut["start"], cut["end"]) for cut in cuts if cut["action"] == "cut"]
    assert all(
        any(filler.start <= start and end <= filler.end for filler in fillers)
        for start, end in cut_spans
    )
    saved_seconds = (
        len(read_samples(lecture)[0]) - len(read_samples(output_directory / "week3.mp4")[0])
    ) / 48_000
    assert saved_seconds == pytest.approx(
        sum(end - start for start, end in cut_spans), abs=0.022 * len(cut_spans)
    )
    assert f"{saved_seconds:.1f} s" in result.stdout

    run_cli("detect", lecture, "--out", tmp_path / "ungated", "--no-gate")
    assert list_relative_paths(tmp_path / "ungated") == ["week3.cuts.json"]
    assert "writing" not in (tmp_path / "ungated/week3.cuts.json").read_text()


def test_each_invalid_file_gets_one_error_line_and_others_finish(tmp_path, lecture):
    directory = lecture.parent
    (directory / "notes.mp4").write_text("not a recording")
    (directory / "empty.mp3").touch()
    (directory / "playlist.mp4").write_text(f"ffconcat version 1.0\nfile {lecture.name}\n")
    (directory / "headless.mp4").write_bytes(lecture.read_bytes()[:200_000])
    complete = write_sync_pattern(tmp_path / "whole.mkv", 20).read_bytes()
    (directory / "half.mkv").write_bytes(complete[: len(complete) // 2])
    damaged = bytearray(write_tracks(tmp_path / "whole.m4a", synthesize_tones(10)).read_bytes())
    damaged[30_000:40_000] = np.random.default_rng(0).bytes(10_000)
    (directory / "damaged.m4a").write_bytes(damaged)
    with av.open(str(lecture)) as source, av.open(str(directory / "mute.mp4"), "w") as silent:
        video = silent.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size and packet.dts * packet.time_base < 5:  # too short to be a view
                packet.stream = video
                silent.mux(packet)

    result = run_cli("clean", directory, tmp_path / "gone.mp4", "--out", tmp_path / "out")
    assert result.returncode == 1
    assert list_relative_paths(tmp_path / "out") == ["week3.cuts.json", "week3.mp4"]
    causes = [
        "gone.mp4 doesn't exist",
        "damaged.m4a is damaged",
        "empty.mp3 is not a recording",
        "half.mkv is cut short",
        "headless.mp4 is not a recording, or was cut short",
        "mute.mp4 has no audio track",
        "notes.mp4 is not a recording",
        "playlist.mp4 is not a recording",
    ]
    for line, cause in zip(result.stderr.splitlines(), causes, strict=True):
        assert cause in line


def test_subdirectories_are_mirrored_and_shared_stems_keep_extension(tmp_path):
    (directory := tmp_path / "in" / "Φυσική [b]").mkdir(parents=True)
    for name, codec in [("a.wav", "pcm_s16le"), ("a.FLAC", "flac"), ("-50% #1:x.m4a", "aac")]:
        shutil.move(
            write_tracks(tmp_path / f"x{name[-5:]}", synthesize_tones(1), codec=codec),
            directory / name,
        )
    (directory / "._a.wav").write_text("resource fork")
    (directory / "slides.pdf").write_text("slides")
    for _ in range(2):  # the second run must not treat the first run's outputs as sources
        assert run_cli("clean", "in", "--out", "in/out", cwd=tmp_path).returncode == 0
    expected = ["-50% #1:x.cuts.json", "-50% #1:x.m4a", "a.FLAC", "a.FLAC.cuts.json", "a.wav"]
    assert list_relative_paths(tmp_path / "in/out") == [
        f"Φυσική [b]/{name}" for name in [*expected, "a.wav.cuts.json"]
    ]


def test_two_sources_never_share_output(tmp_path):
    for course, seconds in (("a", 1), ("b", 2)):
        (tmp_path / course).mkdir()
        write_lecture(tmp_path / course / "week1.m4a", synthesize_tones(seconds), 48_000)
    together = run_cli("clean", "a", "b", "--out", "out", cwd=tmp_path)
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    later = run_cli("clean", "b", "--out", "out", cwd=tmp_path)
    assert (together.returncode, later.returncode) == (1, 1)
    assert "would share" in together.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before


def test_source_is_never_overwritten_through_symlink(tmp_path, lecture):
    (tmp_path / "link").symlink_to(lecture.parent)
    (cuts := tmp_path / "cuts.json").write_text('{"cuts": [{"start": 1, "end": 2}]}')
    for result in (
        run_cli("clean", lecture, "--out", tmp_path / "link", "--overwrite"),
        run_cli(
            "render", lecture, "--cuts", cuts, "--out", tmp_path / "link/week3.mp4", "--overwrite"
        ),
    ):
        assert result.returncode == 1
        assert "never written to" in result.stderr
    assert list_relative_paths(lecture.parent) == ["week3.mp4"]
    assert lecture.read_bytes() == EXAMPLE_PATH.read_bytes()


def test_foreign_file_is_replaced_only_with_overwrite(tmp_path, lecture):
    (output_directory := tmp_path / "out").mkdir()
    (output_directory / "week3.mp4").write_text("theirs")
    assert "--overwrite" in run_cli("clean", lecture, "--out", output_directory).stderr
    assert (output_directory / "week3.mp4").read_text() == "theirs"
    assert run_cli("clean", lecture, "--out", output_directory, "--overwrite").returncode == 0
    assert (
        run_cli("clean", lecture, "--out", output_directory, "--store", tmp_path / "new").returncode
        == 0
    )


def test_edited_cut_list_is_preserved_and_applied(tmp_path, lecture):
    run_cli("clean", lecture, "--out", output_directory := tmp_path / "out")
    path = output_directory / "week3.cuts.json"
    path.write_text(edited := path.read_text().replace('"action": "cut"', '"action": "keep"'))
    result = run_cli("clean", lecture, "--out", output_directory, "--model", "gmm")
    assert "edited by a person" in result.stderr
    assert path.read_text() == edited
    assert np.array_equal(read_samples(output_directory / "week3.mp4")[0], read_samples(lecture)[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"cuts": [{"start": 500, "end": 501}]}, "cut 1 ends at 501"),
        ({"fingerprint": "0", "source": "b.mp4", "cuts": []}, "another recording (b.mp4)"),
    ],
)
def test_render_rejects_mismatched_cut_list(tmp_path, lecture, content, cause):
    (cuts := tmp_path / "cuts.json").write_text(json.dumps(content))
    result = run_cli("render", lecture, "--cuts", cuts, "--out", tmp_path / "out.mp4")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert cause in result.stderr


@pytest.mark.parametrize("arguments", [[], ["--out", "out", "--model", "nobody"]])
def test_usage_error_exits_with_2(tmp_path, lecture, arguments):
    assert run_cli("clean", lecture, *arguments, cwd=tmp_path).returncode == 2


def test_other_source_is_never_overwritten_through_symlink(tmp_path):
    for name, seconds in (("lec/w.m4a", 1), ("lec/old/w.m4a", 2)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        old = write_tracks(tmp_path / name, synthesize_tones(seconds)).read_bytes()
    (tmp_path / "out").symlink_to("lec/old")
    for source in ("lec", "lec/w.m4a"):  # in the second run, only the store lists lec/old/w.m4a
        result = run_cli("clean", source, "--out", "out", "--overwrite", cwd=tmp_path)
        assert "never written to" in result.stderr
        assert (tmp_path / "lec/old/w.m4a").read_bytes() == old


def test_dangling_and_cyclic_symlinks_are_skipped(tmp_path, lecture):
    for name, target in (("loop.mp4", "loop.mp4"), ("dangling.mp4", "gone"), ("itself", ".")):
        lecture.with_name(name).symlink_to(target)
    for source in (lecture, lecture.parent):
        result = run_cli("clean", source, "--out", tmp_path / "out", "--no-gate")
        assert (result.returncode, result.stderr) == (0, "")
