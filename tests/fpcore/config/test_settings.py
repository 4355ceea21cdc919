import datetime

import pytest

from fpcore.config.path_pattern import PathFields, PathPattern
from fpcore.config.settings import load_settings
from fpcore.core.errors import UsageError

SETTINGS_TOML = """
sources = ["in"]
pattern = "{course}/{lecturer}"
defaults = {strength = "gentle"}
[courses.Law101]
hold = true
track = 2
"""
LECTURER_TOML = "pattern = '{lecturer}'\nlecturers.a.address = 'a@example.edu'\n"
REVIEW_URL_TOML = "review_url = 'https://review.example.edu'\n"


def test_course_overrides_defaults_and_environment_overrides_file(tmp_path, monkeypatch):
    (path := tmp_path / "unhem.toml").write_text(f"\ufeff{SETTINGS_TOML}", newline="\r\n")
    monkeypatch.setenv("UNHEM_COURSES__LAW101__TRACK", "3")
    monkeypatch.setenv("UNHEM_SCHEDULE__TIMEZONE", "Europe/Athens")
    settings = load_settings(path)
    law, other = settings.get_options("LAW101"), settings.get_options("PHY")
    assert (law.hold, law.track, law.strength) == (True, 3, "gentle")
    assert (other.hold, other.track, other.strength) == (False, None, "gentle")
    assert (settings.sources, settings.schedule.timezone) == (
        [str(tmp_path / "in")],
        "Europe/Athens",
    )


@pytest.mark.parametrize(
    ("text", "variable", "message"),
    [
        (
            SETTINGS_TOML.replace("hold", "hodl"),
            None,
            "courses.Law101.hodl: there is no such setting",
        ),
        ("ouput = 'x'", None, "ouput: there is no such setting"),
        ("schedule.timezone = 'Athens'", None, "schedule.timezone: it should be a name like"),
        ("pattern = '{teacher}'", None, "pattern: {teacher} should be"),
        ("courses.A.hold = true", None, "its pattern needs a {course}"),
        (
            f"{SETTINGS_TOML}[courses.'LAW 101']",
            None,
            "courses: Law101 and LAW 101 are the same name",
        ),
        (LECTURER_TOML, None, "it needs the review_url"),
        (LECTURER_TOML + REVIEW_URL_TOML, None, "needs a mailtos:// URL"),
        (LECTURER_TOML.replace("a@", "b@example.edu, a@"), None, "it should be one mail address"),
        (LECTURER_TOML.replace(".a.", ".'*'.") + REVIEW_URL_TOML, None, "would open every lecture"),
        ("review_url = 'review.example.edu'", None, "review_url: the review page's address"),
        ("sources = [", None, "unhem.toml: Invalid"),
        ("", "UNHEM_OUPUT", "UNHEM_OUPUT is not a setting"),
        ("", "UNHEM_SCHEDULE__CORN", "schedule.corn: there is no such setting"),
    ],
)
def test_invalid_setting_is_named_in_error(tmp_path, monkeypatch, text, variable, message):
    (path := tmp_path / "unhem.toml").write_text(text)
    if variable:
        monkeypatch.setenv(variable, "x")
    with pytest.raises(UsageError) as error:
        load_settings(path)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        (
            "{course}/{lecturer}/{date}",
            "PHY/dr. a/2026-11-02 optics.mp4",
            ("PHY", "dr. a", datetime.date(2026, 11, 2)),
        ),
        (
            "{course}/{lecturer}/{date}",
            "PHY/a/20261102/screen.mp4",
            ("PHY", "a", datetime.date(2026, 11, 2)),
        ),
        ("{course}/{lecturer}/{date}", "PHY/misfiled.mp4", ("PHY", None, None)),
        ("*/{course}_{lecturer}_{date}", "x/PHY_a_2026-13-02.mp4", ("PHY", "a", None)),
        ("", "a.mp4", (None, None, None)),
    ],
)
def test_pattern_parses_course_lecturer_and_date(pattern, path, expected):
    assert PathPattern(pattern).parse_path(path) == PathFields(*expected)
