import datetime
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import fpcore
from fpcore.config.settings import OptionOverrides, ScheduleSettings, Settings
from fpcore.core.hashing import hash_values
from fpcore.lectures.review import load_review
from fpcore.lectures.review_service import approve_lecture
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from fpcore.store import artifacts
from fpcore.store.lectures import load_lecture
from tests.helpers.batch import run_batch
from tests.helpers.cli import run_cli
from tests.helpers.media import write_take, write_tracks
from tests.helpers.review_client import ReviewClient
from tests.helpers.signals import synthesize_tones

WEEKLY = BatchRequest(weekly=True)


@pytest.fixture
def settings(tmp_path):
    return Settings(
        sources=[str(tmp_path / "in"), str(tmp_path / "annex")],
        output=str(tmp_path / "in/cleaned"),
        pattern="{course}/{lecturer}/{date}",
        courses={"LAW": OptionOverrides(hold=True)},
        schedule=ScheduleSettings(settle_seconds=0),
    )


def write_upload(path, seconds=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_tracks(path, synthesize_tones(seconds))


def test_weekly_run_processes_new_and_changed_sources_but_not_outputs(tmp_path, settings, context):
    first, _ = (
        write_upload(tmp_path / "in/PHY/a/1.m4a"),
        write_upload(tmp_path / "annex/PHY/a/1.m4a", 2),
    )
    assert len(plan_batch(settings, WEEKLY, context.store).pending) == 2
    run_batch(settings, context, WEEKLY)
    assert (tmp_path / "in/cleaned/annex/PHY/a/1.m4a").exists()
    fpcore.render(first, [(0.2, 0.4)], tmp_path / "in/PHY/a/by hand.m4a")
    assert run_batch(settings, context, WEEKLY) == {}

    shutil.copy(first, first.with_name("copy.m4a"))
    cached_paths = list((tmp_path / "store/cache/fillers").rglob("*"))
    assert list(run_batch(settings, context, WEEKLY)) == ["copy.m4a"]
    assert list((tmp_path / "store/cache/fillers").rglob("*")) == cached_paths
    for change in (
        lambda: write_upload(first, 3),
        lambda: first.with_suffix(".srt").write_text("1\n0:00:00,1 --> 0:00:00,9\nx\n"),
        (tmp_path / "in/cleaned/PHY/a/1.m4a").unlink,
    ):
        change()
        assert list(run_batch(settings, context, WEEKLY)) == ["1.m4a"]
        assert run_batch(settings, context, WEEKLY) == {}


def test_recently_modified_file_is_deferred(tmp_path, settings, store):
    write_upload(tmp_path / "in/1.m4a")
    (tmp_path / "annex").mkdir()
    plan = plan_batch(settings.model_copy(update={"schedule": ScheduleSettings()}), WEEKLY, store)
    assert (plan.pending, len(plan.uploading)) == ([], 1)


def test_backfill_filters_by_prefix_and_dates_and_resumes(tmp_path, settings, context):
    for number, name in enumerate(
        ["PHY/a/2019-03-01", "PHY/a/2020-03-01", "PHY/a/2021-03-01", "ART/b/2020-03-01"]
    ):
        write_upload(tmp_path / f"in/{name}.m4a", number + 1)
    request = BatchRequest(
        [str(tmp_path / "in/PHY")], datetime.date(2020, 3, 1), datetime.date(2020, 12, 31)
    )
    (outcome,) = run_batch(settings, context, request).values()
    assert outcome.output == str(tmp_path / "in/cleaned/PHY/a/2020-03-01.m4a")

    (config := tmp_path / "unhem.toml").write_text(
        f"sources = ['in']\noutput = 'in/cleaned'\npattern = '{settings.pattern}'"
    )
    result = run_cli("run", "--config", config, "--since", "2020-01-01", "--dry-run")
    assert result.stdout.startswith("2 recordings to clean (0.00 GB), 1 finished.\n")
    assert len(list((tmp_path / "in/cleaned").rglob("*.m4a"))) == 1


def test_held_lecture_is_rendered_only_when_current_cuts_are_approved(tmp_path, settings, context):
    write_take(tmp_path / "in/LAW/b/1.mp4", 1)
    (tmp_path / "annex").mkdir()
    held = run_batch(settings, context, WEEKLY)["1.mp4"]
    assert (held.held, held.output) == (True, None)
    assert run_batch(settings, context, WEEKLY) == {}

    cut = next(cut for cut in held.cuts.cuts if cut.action == "cut")

    def approve():
        lecture = load_lecture(hash_values(held.source), context.store)
        approve_lecture(lecture, load_review(lecture, context.store).approval_token, context.store)

    approve()
    ReviewClient(held.source, context).decide(cut.filler_start, "keep")
    assert run_batch(settings, context, WEEKLY) == {}
    assert not list((tmp_path / "in/cleaned").rglob("*.mp4"))

    approve()
    published = run_batch(settings, context, WEEKLY)["1.mp4"]
    assert Path(published.output).exists()
    assert published.seconds_saved == pytest.approx(
        held.seconds_saved - cut.span.duration, abs=0.03
    )


def test_new_packet_scan_version_invalidates_gate_cache_and_backfill(
    tmp_path, settings, context, monkeypatch
):
    write_take(tmp_path / "in/PHY/a/1.mp4", 1)
    backfill = BatchRequest([str(tmp_path / "in/PHY")])
    run_batch(settings, context, backfill)
    assert run_batch(settings, context, backfill) == {}
    blocks = list((tmp_path / "store/cache/gate").rglob("*.parquet"))
    monkeypatch.setitem(artifacts.STAGES, "survey", artifacts.Stage(99, ("ingest",)))
    assert plan_batch(settings, replace(backfill, weekly=True), context.store).pending == []
    assert list(run_batch(settings, context, backfill)) == ["1.mp4"]
    assert len(list((tmp_path / "store/cache/gate").rglob("*.parquet"))) == 2 * len(blocks)


def test_directory_listing_detects_same_changes_as_individual_stats(
    tmp_path, settings, context, monkeypatch
):
    monkeypatch.setattr("fpcore.scheduling.batch_planner._MAX_INDIVIDUAL_STAT_COUNT", 0)
    for number in range(3):
        write_upload(tmp_path / f"in/PHY/a/{number}.m4a", number + 1)
    (tmp_path / "annex").mkdir()
    assert len(run_batch(settings, context, WEEKLY)) == 3
    assert run_batch(settings, context, WEEKLY) == {}
    (tmp_path / "in/cleaned/PHY/a/0.cuts.json").write_text('{"cuts": [{"start": 0.2, "end": 0.4}]}')
    ReviewClient(tmp_path / "in/PHY/a/1.m4a", context).add_cut(0.2, 0.4)
    assert list(run_batch(settings, context, WEEKLY)) == ["0.m4a", "1.m4a"]
