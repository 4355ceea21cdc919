import pytest
from typer.testing import CliRunner

from fpcore import UnhemError
from tests.helpers.media import write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import SPEECH_RATE, synthesize_speech
from unhem.cli import app


def run_plot(*arguments):
    result = CliRunner().invoke(app, ["plot", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    ("arguments", "axis_label"),
    [(["sound", "--start", 4, "--end", 5.5], "F0 (Hz)"), (["gate", "--end", 30], "p(t)")],
)
def test_plot_title_is_literal_file_name(tmp_path, lecture, arguments, axis_label):
    source = lecture.rename(lecture.with_name("$5 ^ $6.mp4"))
    output_path = tmp_path / "a.svg"
    run_plot(*arguments, source, "--out", output_path)
    assert axis_label in output_path.read_text()
    assert source.name in output_path.read_text()


def test_profiles_show_features_of_all_three_contours(tmp_path):
    samples, fillers = synthesize_speech(12)  # too few to train on
    write_tracks(tmp_path / "a.wav", samples, rate=SPEECH_RATE, codec="pcm_s16le")
    (tmp_path / "a.txt").write_text("".join(f"{start}\t{end}\tuh\n" for start, end in fillers))
    run_plot("profiles", tmp_path / "a.wav", "--out", tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text().count("<!-- ry2e -->") == 3


@pytest.mark.parametrize("arguments", [["gate"], ["sound", "--start", 1, "--end", 2]])
def test_plot_does_not_overwrite_its_source(lecture, arguments):
    # An explicit source is opened whatever its suffix, so a recording may be named like an image.
    source = lecture.rename(lecture.with_suffix(".png"))
    with pytest.raises(UnhemError, match="is a source"):
        run_plot(*arguments, source, "--out", source)
    assert source.read_bytes() == EXAMPLE_PATH.read_bytes()
