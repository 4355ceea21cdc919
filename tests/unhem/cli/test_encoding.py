from tests.helpers.cli import run_cli


def test_greek_name_is_printed_to_cp1252_pipe(tmp_path):
    source = tmp_path / "Δίκαιο.mp4"
    source.write_text("no recording")
    result = run_cli("clean", source, "--out", tmp_path / "out", env={"PYTHONIOENCODING": "cp1252"})
    assert "Δίκαιο.mp4 is not a recording" in result.stdout + result.stderr
    assert "Δίκαιο.mp4" in run_cli("status", env={"PYTHONIOENCODING": "cp1252"}).stdout
