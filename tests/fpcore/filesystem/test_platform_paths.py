"""Windows and macOS path behaviour, as far as it can be simulated on Linux."""

import ntpath
import os
import unicodedata
from pathlib import Path

import pytest

from fpcore.config.settings import load_settings
from fpcore.core.errors import UnhemError
from fpcore.filesystem import files, platform_paths
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from tests.helpers.noise_recordings import write_noise_recording

SETTINGS = r"""
sources = ['campus\recordings']
output = 'campus\cleaned'
pattern = '{course}\{lecturer}\{date}'
exclude = ['Νίκου\raw']
[defaults]
model = 'scripted'
[courses.LAW101]
hold = true
"""


@pytest.fixture
def windows(monkeypatch, tmp_path):
    monkeypatch.setattr(platform_paths, "ON_WINDOWS", True)
    monkeypatch.setattr(platform_paths, "_RETRY_DELAYS_SECONDS", (0, 0, 0))
    monkeypatch.chdir(tmp_path)


def deny_replace(monkeypatch, failure_count):
    """Fail the first `failure_count` calls of `Path.replace`, as Windows does for an open file."""
    original_replace = Path.replace

    def replace_or_fail(path, target):
        nonlocal failure_count
        if failure_count:
            failure_count -= 1
            raise PermissionError(13, "Access is denied")
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_or_fail)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"c:\Lectures\old\..\Δίκαιο\a.mp4", "C:/Lectures/Δίκαιο/a.mp4"),
        ("C:/Lectures\\LAW101\\", "C:/Lectures/LAW101"),
        ("file:///C:/Lectures", "C:/Lectures"),
        (r"\\?\C:\Lectures", "C:/Lectures"),
        (r"\\Server\Share\LAW101", "//server/share/LAW101"),
        (r"\\?\UNC\server\share\LAW101", "//server/share/LAW101"),
        ("e:\\", "E:"),
        (r"s3://bucket/a\b", r"s3://bucket/a\b"),
    ],
)
def test_windows_path_has_one_canonical_form(windows, monkeypatch, path, expected):
    monkeypatch.setattr(ntpath, "abspath", ntpath.normpath)  # every case includes its drive
    assert files.normalize_url(path) == expected
    assert files.normalize_url(expected) == expected


def test_backslash_is_literal_on_posix():
    assert files.normalize_url(r"/a\b/../c\d") == r"/c\d"


def test_case_insensitive_file_system_determines_case_and_unicode_form(tmp_path, monkeypatch):
    stored_path = tmp_path / unicodedata.normalize("NFD", "Δίκαιο")
    stored_path.mkdir()
    assert (
        files.normalize_url(tmp_path / "δίκαιο") == f"{tmp_path}/δίκαιο"
    )  # a distinct path on Linux
    monkeypatch.setattr(os.path, "lexists", lambda path: True)
    assert files.normalize_url(tmp_path / "δίκαιο/New") == f"{stored_path}/New"


@pytest.mark.parametrize("path", [r"campus\recordings\LAW101", r"shortcut\LAW101"])
def test_windows_directory_keeps_its_course_and_hold(windows, tmp_path, store, fake_model, path):
    for name in ("2026-10-05.wav", "raw/2026-10-06.wav"):
        write_noise_recording(tmp_path / "campus/recordings/LAW101/Νίκου" / name)
    (tmp_path / "shortcut").symlink_to("campus/recordings")
    (tmp_path / "unhem.toml").write_text(SETTINGS, "utf-8")
    job = (
        plan_batch(load_settings("unhem.toml"), BatchRequest([files.normalize_url(path)]), store)
        .pending[0]
        .job
    )
    assert (job.course, job.options.lecturer, job.options.hold) == ("LAW101", "Νίκου", True)
    assert job.main.output == f"{tmp_path}/campus/cleaned/LAW101/Νίκου/2026-10-05.wav"


def test_wildcards_are_expanded_and_brackets_are_literal(windows):
    for name in ("[a] 1.mp4", "[a] 2.mp4", "a 1.mp4"):
        Path(name).touch()
    assert platform_paths.expand_wildcards("[a] *.mp4") == ["[a] 1.mp4", "[a] 2.mp4"]
    assert platform_paths.expand_wildcards("*.mov") == ["*.mov"]


def test_temporarily_locked_file_is_replaced_after_retries(windows, tmp_path, monkeypatch):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"old")
    deny_replace(monkeypatch, failure_count=3)
    files.write_bytes(str(path), b"new")
    assert path.read_bytes() == b"new"


def test_permanently_locked_file_is_reported_and_left_unchanged(windows, tmp_path, monkeypatch):
    path = tmp_path / "a.mp4"
    path.write_bytes(b"old")
    deny_replace(monkeypatch, failure_count=99)
    with pytest.raises(UnhemError, match=r"a\.mp4 can't be replaced: it is open in another"):
        files.write_bytes(str(path), b"new")
    assert path.read_bytes() == b"old"
    assert not list(tmp_path.glob(f"{files.TEMPORARY_PREFIX}*"))
