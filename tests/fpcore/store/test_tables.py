import re
import shutil

import dask.dataframe as dd
import duckdb
import nbformat
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from nbclient import NotebookClient

import fpcore
from fpcore.core.errors import UsageError
from fpcore.core.options import TrainingConfig
from fpcore.execution.runner import LocalRunner
from fpcore.model_training import pipeline
from fpcore.model_training.train_set import publish_train_set
from fpcore.store.dictionary import format_dictionary
from fpcore.store.format import open_store
from fpcore.store.parquet import build_table, try_read_table, write_table
from fpcore.store.schemas import TABLES
from tests.helpers.cli import run_cli
from tests.helpers.media import create_take_variant
from tests.helpers.paths import EXAMPLE_PATH, PROJECT_ROOT
from tests.helpers.review_client import ReviewClient


def test_every_table_opens_completely_and_counts_lecture_once(tmp_path, lecture, context):
    shutil.copy(EXAMPLE_PATH.with_suffix(".txt"), lecture.with_suffix(".txt"))
    fpcore.clean(lecture, tmp_path / "out", model="gmm")
    lecture.write_bytes(create_take_variant(1))  # a new version of the same lecture
    fpcore.clean(lecture, tmp_path / "out", model="gmm")
    outcome = fpcore.clean(lecture, tmp_path / "out")
    assert run_cli("features", lecture).returncode == 0
    recordings = pipeline.ingest_all([str(lecture)], runner := LocalRunner(context))
    publish_train_set(
        pipeline.assemble_train_set(recordings, TrainingConfig(), runner), "m", context.store
    )

    row_counts = {}
    for name, schema in TABLES.items():
        directory = f"{context.store.url}/tables/{name}"
        query = duckdb.sql(f"from '{directory}/**/*.parquet'").df()
        for table in (pd.read_parquet(directory), dd.read_parquet(directory).compute(), query):
            assert set(table.columns) == {*schema.names, "recording"}
            assert set(table.recording) == {outcome.recording}
            assert len(table) == row_counts.setdefault(name, len(table))
        stored = pq.read_table(directory)
        for column in (field.name for field in schema if pa.types.is_floating(field.type)):
            assert not np.isnan(stored[column].drop_null()).any()
    assert row_counts["lectures"] == row_counts["recordings"] == row_counts["train_sets"] == 1
    assert (row_counts["cuts"], row_counts["labels"]) == (len(outcome.cuts.cuts), 7)
    assert (
        row_counts["prosody"]
        == row_counts["audio_frames"]
        == pytest.approx(100 * outcome.duration, abs=1)
    )


def test_chat_log_with_recording_name_warns_and_gives_no_labels(lecture):
    lecture.with_suffix(".txt").write_text("From A to Everyone: hello\n")
    result = run_cli("features", lecture, "--no-gate")
    assert result.returncode == 0
    assert "it has no labels, as week3.txt can't be read as labels" in result.stderr


def test_notebook_computes_statistics_and_classifier_beats_chance(tmp_path, lecture):
    shutil.copy(EXAMPLE_PATH.with_suffix(".txt"), lecture.with_suffix(".txt"))
    outcome = fpcore.detect(lecture, gate=False)
    for source, name in ((lecture, "Ada"), (shutil.copy(lecture, tmp_path / "copy.mp4"), "ada")):
        fpcore.clean(source, tmp_path / "out", gate=False, lecturer=name)
    assert run_cli("features", lecture, "--no-gate").returncode == 0
    # Training stores labels without the features that `unhem features` computes.
    labels = tmp_path / "store/tables/labels"
    shutil.copytree(next(labels.iterdir()), labels / f"recording={'0' * 31}a")
    notebook = nbformat.read(PROJECT_ROOT / "examples/features.ipynb", 4)
    check = "print(*rates.fillers, *rates.fillers_a_minute, *pitch.filler_hz, *pitch.speech_hz)"
    notebook.cells.append(nbformat.v4.new_code_cell(check))
    cells = NotebookClient(notebook).execute().cells
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert any("1 of 2 labelled recordings" in output.get("text", "") for output in outputs)
    precision, chance = map(float, re.findall(r"\d\.\d+", outputs[-2].text))
    assert precision > 3 * chance

    frames = pd.read_parquet(tmp_path / "store/tables/audio_frames")
    filler_mask = sum(
        frames.time.between(cut.filler_start, cut.filler_end, "left") for cut in outcome.cuts
    )
    cut_count, medians = len(outcome.cuts), frames.f0.groupby(filler_mask > 0).median()
    assert list(map(float, outputs[-1].text.split())) == pytest.approx(
        [cut_count, 60 * cut_count / outcome.duration, medians[True], medians[False]], rel=0.01
    )


def test_data_dictionary_is_up_to_date():
    assert (PROJECT_ROOT / "docs/tables.md").read_text() == format_dictionary() + "\n"


def test_newer_store_is_rejected(tmp_path):
    (tmp_path / "store.json").write_text('{"format": 99}')
    with pytest.raises(UsageError, match="upgrade unhem"):
        open_store(tmp_path)


def test_bit_flip_never_changes_loaded_table(tmp_path):
    table = build_table(
        TABLES["fillers"], [{"start": 1.5, "end": 2.0, "label": "um", "score": 0.9}] * 3
    )
    write_table(
        url := str(tmp_path / "a.parquet"), table.replace_schema_metadata({"unhem.key": "1234"})
    )
    data = (tmp_path / "a.parquet").read_bytes()
    for offset in range(len(data)):
        (tmp_path / "a.parquet").write_bytes(
            data[:offset] + bytes([data[offset] ^ 1 << offset % 8]) + data[offset + 1 :]
        )
        if (loaded := try_read_table(url)) is not None:
            assert loaded.to_pylist() == table.to_pylist()
            assert loaded.schema.metadata[b"unhem.key"] == b"1234"


def test_store_with_empty_marker_opens_with_its_decisions(tmp_path, lecture, context):
    fpcore.clean(lecture, tmp_path / "out", gate=False)
    ReviewClient(lecture, context).add_cut(1, 2, "uh")
    (tmp_path / "store/store.json").write_text("")
    assert any(
        cut.reviewed for cut in fpcore.clean(lecture, tmp_path / "out", gate=False).cuts.cuts
    )
