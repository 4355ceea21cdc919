import pytest

from tests.fpcore.scheduling.lecture_directory import LectureDirectory, write_camera_audio


@pytest.fixture
def directory(tmp_path, context, fake_model):
    """Return a directory that contains only `lapel.wav`, not yet processed."""
    return LectureDirectory(tmp_path, context)


@pytest.fixture
def grouped_directory(directory):
    """Return a directory whose `lapel.wav` and `camera.wav` were processed as one lecture."""
    write_camera_audio(directory.input_path / "camera.wav")
    assert directory.run_weekly()["lapel.wav"].views == (str(directory.input_path / "camera.wav"),)
    return directory
