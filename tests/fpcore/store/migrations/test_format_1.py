"""Test that a store of format 1 still opens. Never regenerate the fixture archives."""

import json
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fpcore
from fpcore import pipeline
from fpcore.config.settings import OptionOverrides, Settings
from fpcore.core.hashing import hash_values
from fpcore.execution.runner import LocalRunner
from fpcore.models import adapters
from fpcore.scheduling.batch_planner import BatchRequest, plan_batch
from fpcore.store.decision_log import load_log
from fpcore.store.format import open_store
from fpcore.store.lectures import list_lectures
from fpcore.store.schemas import TABLES
from tests.helpers.cli import run_cli
from tests.helpers.media import remux_with_new_title, write_tracks
from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.signals import synthesize_speech


@pytest.fixture
def archive_root(tmp_path):
    shutil.unpack_archive(PROJECT_ROOT / "tests/fixtures/format-1.zip", tmp_path)
    return tmp_path


def test_tables_open_with_every_column(archive_root):
    assert "1 lectures: 1 done" in run_cli("status").stdout
    for name, schema in TABLES.items():
        table = pd.read_parquet(archive_root / "store/tables" / name)
        assert len(table)
        assert set(table.columns) >= set(schema.names)
    assert "lecturer-a" in run_cli("report").stdout


def test_old_tables_combine_with_new_rows_and_missing_values_are_null(archive_root, lecture):
    old = pd.read_parquet(archive_root / "store/tables/audio_frames")
    assert run_cli("status").returncode == 0
    frames = f"'{archive_root}/store/tables/audio_frames/**/*.parquet'"
    assert duckdb.sql(f"select avg(f0), median(f0), count(*) from {frames}").fetchall()[0] == (
        pytest.approx((old.f0.mean(), old.f0.median(), len(old)))
    )
    fpcore.clean(lecture, archive_root / "out")
    for name in ("lectures", "video_frames"):
        directory = archive_root / "store/tables" / name
        for table in (
            pd.read_parquet(directory),
            duckdb.sql(f"from '{directory}/**/*.parquet'").df(),
        ):
            assert set(table.columns) == {*TABLES[name].names, "recording"}
            assert table.recording.nunique() == 2


@pytest.mark.parametrize("cache", ["kept", "deleted"])
def test_stored_decisions_apply_to_cuts(archive_root, cache):
    if cache == "deleted":
        shutil.rmtree(archive_root / "store/cache")
    outcome = fpcore.clean(archive_root / "talk.mp4", archive_root / "again", lecturer="lecturer-a")
    reviewed = [(cut.start, cut.action) for cut in outcome.cuts.cuts if cut.reviewed]
    assert reviewed == [(0.2, "keep"), (1.5, "mute")]
    (lecture,) = list_lectures(store := open_store())
    verdicts = [entry.verdict for entry in load_log(lecture.main.take, lecture.id, store).entries]
    assert verdicts == ["keep", "mute", "cut", "undo", "approve", "approve"]


def install_lectures(archive_root, *directories, hold=True):
    """Store one format 1 lecture for each of `directories`, and return matching settings."""
    (old,) = (archive_root / "store/tables/lectures").iterdir()
    (row,) = pq.read_table(old).to_pylist()
    old.unlink()
    row["options"] = json.dumps(json.loads(row["options"]) | {"hold": hold})
    for directory in directories:
        for name in ("in", "out"):
            (archive_root / name / directory).mkdir(parents=True)
        paths = {
            "source": shutil.copy(archive_root / "talk.mp4", archive_root / "in" / directory),
            "cut_list": shutil.copy(
                archive_root / "talk.cuts.json", archive_root / "out" / directory
            ),
            "output": str(archive_root / "out" / directory / "talk.mp4"),
        }
        table = pa.Table.from_pylist([row | paths], TABLES["lectures"])
        pq.write_table(table, old.with_stem(hash_values(paths["source"])))
    return Settings(
        sources=[str(archive_root / "in")],
        output=str(archive_root / "out"),
        defaults=OptionOverrides(hold=hold),
    )


def list_reviewed_cuts(outcome):
    return [(cut.start, cut.action) for cut in outcome.cuts.cuts if cut.reviewed]


@pytest.mark.parametrize(("directories", "held"), [("a", False), ("ab", True)])
def test_decisions_migrate_to_every_copy_and_approval_only_if_unambiguous(
    archive_root, context, directories, held
):
    settings = install_lectures(archive_root, *directories)
    for _ in ("upgraded", "then retagged"):
        for group in plan_batch(settings, BatchRequest(recheck=True), open_store()).pending:
            outcome = pipeline.process_lecture(group, LocalRunner(context))
            assert (list_reviewed_cuts(outcome), outcome.held) == (
                [(0.2, "keep"), (1.5, "mute")],
                held,
            )
            assert outcome.cuts.model == "default@c9a63b56fdd2"
            remux_with_new_title(Path(group.job.source))
    assert len(list_lectures(context.store)) == len(directories)


def test_source_retagged_before_first_run_keeps_decisions(archive_root):
    install_lectures(archive_root, "a")
    outcome = fpcore.clean(
        remux_with_new_title(archive_root / "in/a/talk.mp4"), archive_root / "out/a"
    )
    # The store has no evidence that the video is the approved one, so the lecture is held.
    assert (list_reviewed_cuts(outcome), outcome.held) == ([(0.2, "keep"), (1.5, "mute")], True)


def test_copy_made_after_migration_is_new_lecture(archive_root):
    install_lectures(archive_root, "a")
    assert list_reviewed_cuts(fpcore.clean(archive_root / "talk.mp4", archive_root / "again")) == []


def test_decisions_survive_deletion_of_tables_and_cache(archive_root):
    for directory in ("tables", "cache"):
        shutil.rmtree(archive_root / "store" / directory)
    assert list_reviewed_cuts(fpcore.clean(archive_root / "talk.mp4", archive_root / "again")) == [
        (0.2, "keep"),
        (1.5, "mute"),
    ]


def test_edited_cut_list_applies_and_conflicts_with_page_keep_audio(archive_root):
    install_lectures(archive_root, "a", hold=False)
    content = json.loads((path := archive_root / "out/a/talk.cuts.json").read_text())
    rejected = {"start": 0.2, "end": 0.4, "filler_start": 0.2, "filler_end": 0.4}
    content["cuts"] = [
        content["cuts"][0] | {"action": "keep"},
        rejected,
        {"start": 2.0, "end": 2.1},
    ]
    path.write_text(json.dumps(content))
    for _ in range(2):
        outcome = fpcore.clean(archive_root / "in/a/talk.mp4", archive_root / "out/a")
        assert list_reviewed_cuts(outcome) == [
            (0.2, "keep"),
            (0.7, "keep"),
            (1.5, "mute"),
            (2.0, "cut"),
        ]


def test_cut_list_renders(archive_root):
    store = archive_root / "without-the-review"
    outcome = fpcore.render(
        archive_root / "talk.mp4",
        archive_root / "talk.cuts.json",
        archive_root / "a.mp4",
        store=store,
    )
    assert [cut.label for cut in outcome.cuts.cuts] == ["um"]
    assert outcome.seconds_saved == pytest.approx(0.6, abs=0.15)


def test_adapter_is_found_under_any_spelling_of_lecturer_name(archive_root):
    (old,) = (archive_root / "store/models/.lecturers").glob("*/*.json")
    (directory := old.parent.with_name(hash_values("zoë ann"))).mkdir()
    (directory / old.name).write_text(old.read_text().replace("lecturer-a", "Zoë  Ann"))
    (version,) = adapters.list_versions("ZOE\u0308ANN", open_store())
    assert version.lecturer == "Zoë  Ann"


def test_stored_models_load_and_detect(archive_root):
    samples, spans = synthesize_speech(4, seed=2)
    cut_list = fpcore.detect(
        write_tracks(archive_root / "a.wav", samples, rate=16_000, codec="pcm_s16le"), model="mine"
    )
    assert [cut.filler_start for cut in cut_list.cuts] == pytest.approx(
        [start for start, _ in spans], abs=0.06
    )
    (version,) = adapters.list_versions("lecturer-a", open_store())
    assert len(version.logistic) == 98
    history_output = run_cli("train", "--lecturer", "lecturer-a", "--history").stdout
    assert "not used: fitted to another default model" in history_output
    assert "adapted" not in fpcore.detect(archive_root / "talk.mp4", lecturer="lecturer-a").model
