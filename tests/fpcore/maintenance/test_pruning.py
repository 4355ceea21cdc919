import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fpcore
from fpcore.maintenance import pruning
from fpcore.store.lectures import list_lectures
from tests.helpers.cli import run_cli
from tests.helpers.media import write_take
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.review_client import ReviewClient
from unhem.cli import app


def get_stdout(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def test_prune_deletes_only_superseded_cache_files(tmp_path, store, context):
    source = write_take(tmp_path / "a.mp4", 1)
    old_recording = fpcore.clean(source, tmp_path / "out").recording
    ReviewClient(source, context).add_cut(1, 2)
    write_take(source, 2)
    for model in ("gmm", "default"):
        fpcore.clean(source, tmp_path / "out", model=model)
    (stale_temporary := tmp_path / "store/cache/mel/.unhem-1").write_text("of a crash")
    os.utime(stale_temporary, (0, 0))
    persistent_files = {
        path: data for path, data in read_files(store.url).items() if "cache" not in path.parts
    }
    before = read_files(store.url)
    assert run_cli("prune", "--dry-run").stdout.startswith("Would free")
    assert read_files(store.url) == before

    pruning.prune_store(store, None, dry_run=False)
    assert not stale_temporary.exists()
    assert not [
        path for path in read_files(tmp_path / "store/cache") if old_recording in path.parts
    ]
    assert len(read_files(tmp_path / "store/cache/fillers")) == 1
    assert persistent_files.items() <= read_files(store.url).items()
    assert fpcore.clean(source, tmp_path / "out").cached
    pruning.prune_store(store, 0, dry_run=False)
    assert not read_files(tmp_path / "store/cache/mel")


def test_prune_retires_missing_lecture_and_keeps_its_decisions(
    tmp_path, store, context, fake_model
):
    remaining, removed = (
        write_noise_recording(tmp_path / f"in/{take}.wav", take) for take in range(2)
    )
    for source in (remaining, removed):
        fpcore.clean(source, tmp_path / "out", model="scripted", lecturer=source.stem)
    ReviewClient(removed, context).decide(4, "keep")
    moved = removed.rename(tmp_path / "away.wav")
    assert str(removed) in get_stdout("prune", "--dry-run")
    assert len(list_lectures(store)) == 2
    assert f"their decisions stay:\n  {removed}" in get_stdout("prune")
    assert [row["source"] for row in json.loads(get_stdout("status", "--format", "json"))] == [
        str(remaining)
    ]
    assert [row["lecturer"] for row in json.loads(get_stdout("report", "--format", "json"))] == [
        "0"
    ]
    assert len({path.parent for path in read_files(tmp_path / "store/cache/mel")}) == 1

    restored = moved.rename(tmp_path / "in/back.wav")
    assert find_removed_seconds(
        fpcore.clean(restored, tmp_path / "out", model="scripted").output, 1
    ) == {1, 6, 13}


def test_prune_treats_empty_source_directory_as_unmounted(tmp_path, store, fake_model):
    fpcore.clean(
        write_noise_recording(tmp_path / "share/PHY/1.wav"), tmp_path / "out", model="scripted"
    )
    shutil.rmtree(tmp_path / "share/PHY")
    pruned = pruning.prune_store(store, None, False, [str(tmp_path / "share")])
    assert (pruned.retired_sources, len(list_lectures(store))) == ([], 1)
    assert "as if not mounted" in pruned.warnings[0]


def test_status_and_report_escape_names_in_json_and_csv(tmp_path, fake_model):
    source = write_noise_recording(tmp_path / 'a, "b".wav')
    fpcore.clean(source, tmp_path / "out", model="scripted", lecturer="=Ζωή")
    (lecture,) = json.loads(get_stdout("status", "--format", "json"))
    assert (lecture["state"], lecture["lecturer"], lecture["cut"]) == ("done", "=Ζωή", 4)
    csv_outputs = (
        get_stdout(name, "--format", "csv").lstrip("\ufeff") for name in ("status", "report")
    )
    (row,), (week,) = (csv.DictReader(text.splitlines()) for text in csv_outputs)
    assert (row["source"], row["lecturer"], row["saved"]) == (
        str(source),
        "'=Ζωή",
        str(lecture["saved"]),
    )
    assert float(week["fillers_a_minute"]) == pytest.approx(60 * 5 / 14, abs=0.001)
