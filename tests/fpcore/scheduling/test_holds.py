import json
import unicodedata

import pytest

from fpcore.config.settings import OptionOverrides, ScheduleSettings, Settings
from fpcore.core.name_matching import has_edit_distance_one, normalize_name
from fpcore.reporting.batch_report import format_skipped_rows
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from tests.helpers.batch import run_batch
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.review_client import ReviewClient

WEEKLY = BatchRequest(weekly=True)


def create_settings(root, *held_courses, **defaults):
    return Settings(
        sources=[str(root / "in")],
        output=str(root / "out"),
        pattern="{course}/{lecturer}/{date}",
        defaults=OptionOverrides(model="scripted", **defaults),
        courses={name: OptionOverrides(hold=True) for name in held_courses},
        schedule=ScheduleSettings(settle_seconds=0),
    )


def plan_holds(root, store, course_key, *paths, request=WEEKLY):
    """Record `paths` with `course_key` held; return each job's hold flag, and the warnings."""
    for path in paths:
        write_noise_recording(root / "in" / path)
    plan = plan_batch(create_settings(root, course_key), request, store)
    return [group.job.options.hold for group in plan.pending], plan.warnings


@pytest.mark.parametrize(
    ("course_key", "directory_name"),
    [
        ("MATH 201", "math201"),
        ("Φυσική", unicodedata.normalize("NFD", "Φυσική")),
        ("ΦΥΣΙΚΗ", "Φυσική"),
        ("ＬＡＷ\u00a0101", "LAW101"),
    ],
)
def test_hold_matches_course_under_any_normalized_spelling(
    tmp_path, store, fake_model, course_key, directory_name
):
    assert plan_holds(tmp_path, store, course_key, f"{directory_name}/a/2026-10-05.wav") == (
        [True],
        [],
    )


def test_course_one_edit_from_unmatched_key_is_held(tmp_path, store, fake_model):
    paths = "LAW101/a/2026-10-05.wav", "PHY101/a/2026-10-05.wav"
    held, (warning,) = plan_holds(tmp_path, store, "LWA101", *paths)
    assert held == [True, False]
    assert (
        warning == '[courses."LWA101"] matches no recording; in case it is misspelt, LAW101 is held'
    )


def test_key_matched_outside_request_does_not_hold_similar_course(tmp_path, store, fake_model):
    paths = "LAW101/a/2026-10-05.wav", "LAW102/a/2026-10-05.wav"
    request = BatchRequest([str(tmp_path / "in/LAW102")])
    assert plan_holds(tmp_path, store, "LAW101", *paths, request=request) == ([False], [])


def test_files_outside_pattern_are_reported_and_held_if_course_is_uncertain(
    tmp_path, store, fake_model
):
    paths = "2026/LAW/a/2026-10-05.wav", "PHY/a/notes.wav", "loose.wav"
    held, warnings = plan_holds(tmp_path, store, "LAW", *paths)
    assert held == [True, False, True]
    assert [sum(path in warning for warning in warnings) for path in paths] == [1, 1, 1]
    assert not any(
        group.job.options.hold
        for group in plan_batch(create_settings(tmp_path), WEEKLY, store).pending
    )


def test_edit_distance_one_covers_insertion_deletion_substitution_and_transposition():
    near, far = ["law10", "law1011", "lav101", "lwa101", "law110"], ["law101", "lwa102", "la1"]
    assert [
        name for name in near + far if has_edit_distance_one(normalize_name("LAW 101"), name)
    ] == near


def test_held_lecture_keeps_published_files_until_next_approval(tmp_path, context, fake_model):
    settings = create_settings(tmp_path, "LAW", exports=["opencast", "csv"])
    source, output_directory = (
        write_noise_recording(tmp_path / "in/LAW/a/2026-10-05.wav"),
        tmp_path / "out/LAW/a",
    )

    def read_published_files():
        return {
            path.name.partition(".")[2]: path.read_bytes() for path in output_directory.iterdir()
        }

    run_batch(settings, context, WEEKLY)
    second_plan = plan_batch(settings, WEEKLY, context.store)
    assert (second_plan.pending, second_plan.finished, len(second_plan.held)) == ([], [], 1)
    assert set(read_published_files()) == {"cuts.json"}

    assert ReviewClient(source, context).render() is None
    approved = read_published_files()
    assert set(approved) == {"cuts.json", "wav", "opencast.json", "csv"}
    for change in (
        lambda: ReviewClient(source, context).decide(4, "keep"),
        lambda: write_noise_recording(source, 1),
    ):
        change()
        warnings = [
            warning
            for outcome in run_batch(settings, context, WEEKLY).values()
            for warning in outcome.notes
        ]
        warnings += [
            row.text for row in format_skipped_rows(plan_batch(settings, WEEKLY, context.store))
        ]
        assert any("an older version is published" in warning for warning in warnings)
        assert read_published_files() == approved

    assert ReviewClient(source, context).render() is None
    cut_lists = [json.loads(files["cuts.json"]) for files in (approved, read_published_files())]
    assert cut_lists[0]["take"] != cut_lists[1]["take"]
    assert read_published_files()["wav"] != approved["wav"]
