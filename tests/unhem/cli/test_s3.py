import json

import dask.dataframe as dd
import duckdb
import pandas as pd

from tests.helpers.cli import run_cli
from tests.helpers.paths import EXAMPLE_PATH


def test_source_store_and_output_can_be_on_s3(tmp_path, bucket):
    s3, source = bucket.files, "s3://campus/in/physics/week [3] #1.mp4"
    s3.put_file(str(EXAMPLE_PATH), source)
    s3.pipe_file(source.replace(".mp4", ".srt"), b"1\n00:00:30,000 --> 00:00:31,000\nbye\n")
    (scratch := tmp_path / "scratch").mkdir()
    arguments = ["clean", "s3://campus/in", "--out", "s3://campus/out", "--video", "exact"]
    s3_environment = {"UNHEM_STORE": "s3://campus/store", "TMPDIR": str(scratch)}
    first, second = (run_cli(*arguments, env=s3_environment) for _ in range(2))
    assert first.returncode == 0, first.stderr
    assert "cached" in second.stdout
    assert not list(scratch.iterdir())
    assert not s3.find("campus/store/cache/scratch")

    run_cli("clean", EXAMPLE_PATH, "--out", tmp_path, "--video", "exact")
    cuts = json.loads((tmp_path / "lecture.cuts.json").read_text())["cuts"]
    assert json.loads(s3.cat_file("campus/out/physics/week [3] #1.cuts.json"))["cuts"] == cuts
    assert (
        s3.cat_file("campus/out/physics/week [3] #1.mp4") == (tmp_path / "lecture.mp4").read_bytes()
    )
    assert b"00:00:29," in s3.cat_file("campus/out/physics/week [3] #1.srt")

    content_types = [
        s3.info(f"campus/out/physics/week [3] #1.{suffix}")["ContentType"]
        for suffix in ("mp4", "cuts.json")
    ]
    assert content_types == ["video/mp4", "application/json"]

    table, options = "s3://campus/store/tables/cuts", {"endpoint_url": bucket.endpoint}
    assert len(pd.read_parquet(table, storage_options=options)) == len(cuts)
    assert len(dd.read_parquet(table, storage_options=options).compute()) == len(cuts)
    (database := duckdb.connect()).register_filesystem(s3)
    assert database.sql(f"select count(*) from '{table}/*/*.parquet'").fetchall() == [(len(cuts),)]

    assert run_cli("forget", source, env=s3_environment).returncode == 0
    assert s3.find("campus/store") == ["campus/store/store.json"]


def test_archived_object_is_reported_as_archived(tmp_path, bucket):
    bucket.files.pipe_file("campus/a.mp4", EXAMPLE_PATH.read_bytes(), StorageClass="GLACIER")
    result = run_cli("clean", "s3://campus/a.mp4", "--out", tmp_path)
    assert (
        result.stderr
        == "error: a.mp4 can't be opened: it is archived in Glacier; restore it first\n"
    )


def test_url_with_password_is_rejected_without_printing_it(tmp_path):
    result = run_cli("clean", "s3://me:hunter2@campus/in", "--out", tmp_path)
    assert result.returncode == 2
    assert "hunter2" not in result.stderr
