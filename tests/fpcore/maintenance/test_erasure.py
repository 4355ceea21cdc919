import json
import shutil
import uuid
from pathlib import Path

import pytest
from typer.testing import CliRunner

import fpcore
from fpcore.config.settings import Settings
from fpcore.core.errors import UnhemError, UsageError
from fpcore.maintenance import inventory, pruning
from fpcore.scheduling.batch_planner import BatchRequest
from fpcore.store.format import open_store
from fpcore.store.lectures import list_lectures
from tests.helpers.batch import run_batch
from tests.helpers.cli import run_cli
from tests.helpers.fake_detector import save_fake_model
from tests.helpers.media import write_take
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.review_client import ReviewClient
from unhem.cli import app

LECTURE_PATHS = ("LAW/Zoë/2025-01-06", "LAW/b/2026-01-05", "LAW2/Zoë/2026-01-06")


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def run_forget(*arguments):
    arguments = ["forget", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_forget_erases_only_one_recording_and_its_earlier_versions(tmp_path, store, context):
    fpcore.clean(write_take(tmp_path / "other/stays.mp4", 1), tmp_path / "out")
    before = read_files(store.url)
    for version in (2, 3):
        outcome = fpcore.clean(
            source := write_take(tmp_path / "goes.mp4", version), tmp_path / "out"
        )
        ReviewClient(outcome.source, context).add_cut(1, 2)
    assert run_cli("features", source).returncode == 0
    source.unlink()
    assert run_cli("forget", source).returncode == 0
    assert read_files(store.url) == before
    assert (tmp_path / "out/goes.mp4").exists()
    assert "holds nothing of" in run_cli("forget", source).stderr


@pytest.fixture
def clean_and_review(tmp_path, context, fake_model):
    settings = Settings(
        sources=[str(tmp_path / "in")],
        output=str(tmp_path / "out"),
        pattern="{course}/{lecturer}/{date}",
        defaults={"model": "scripted"},
    )

    def clean():
        for outcome in run_batch(settings, context, BatchRequest()).values():
            ReviewClient(outcome.source, context).decide(4, "keep")
        run_batch(settings, context, BatchRequest())

    return clean


@pytest.mark.parametrize(
    ("arguments", "erased_indexes"),
    [
        (["in/LAW"], {0, 1}),
        (["--lecturer", "ZOE\N{COMBINING DIAERESIS}"], {0, 2}),
        (["--date", "2026-01-05"], {1}),
        (["--until", "2026-01-05"], {0, 1}),
        (["in/LAW", "--lecturer", "Zoë"], {0}),
    ],
)
def test_forget_erases_only_lectures_matching_directory_lecturer_or_date(
    tmp_path, store, clean_and_review, monkeypatch, arguments, erased_indexes
):
    monkeypatch.chdir(tmp_path)
    for indexes in ({0, 1, 2} - erased_indexes, erased_indexes):
        before = read_files(store.url)
        sources = sorted(
            str(write_noise_recording(tmp_path / f"in/{LECTURE_PATHS[index]}.wav", index))
            for index in indexes
        )
        clean_and_review()
    for source in sources:
        Path(source).unlink()
    populated = read_files(store.url)
    assert run_forget(*arguments, "--dry-run").split()[1:-4] == sources
    assert read_files(store.url) == populated
    pruning.prune_store(store, None, dry_run=False)
    run_forget(*arguments)
    assert read_files(store.url) == before


def test_copy_in_another_directory_keeps_its_decisions(tmp_path, store, clean_and_review):
    old, new = (
        write_noise_recording(tmp_path / f"in/{LECTURE_PATHS[index]}.wav") for index in (0, 2)
    )
    clean_and_review()
    assert f"whose analysis stays:\n  {new}" in run_forget("--until", "2025-12-31")
    assert [lecture.source for lecture in list_lectures(store)] == [str(new)]
    assert len(list((tmp_path / "store/decisions/reviews").glob("*/*"))) == 1
    assert find_removed_seconds(fpcore.clean(new, tmp_path / "again", model="scripted").output) == {
        1,
        6,
        13,
    }
    run_forget(old)  # a file path selects every copy of its recording
    assert not list_lectures(store)


def test_directory_erases_cached_analysis_and_lecturer_erases_adapter(tmp_path, store, fake_model):
    before = read_files(store.url)
    fpcore.detect(write_noise_recording(tmp_path / "labelled/1.wav"), model="scripted")
    shutil.rmtree(tmp_path / "labelled")
    (card := Path(store.get_adapters_url("zoë"), "1.json")).parent.mkdir(parents=True)
    card.write_text(json.dumps({"lecturer": "Zoë"}))
    run_forget(tmp_path / "labelled")
    run_forget("--lecturer", "zoë")
    assert read_files(store.url) == before


@pytest.mark.parametrize(
    "arguments",
    [[], [""], ["--lecturer", " "], ["--since", "2026-02-01", "--until", "2026-01-01"]],
)
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(UsageError):
        run_forget(*arguments)


class VersionedStore:
    """A store in a new bucket. Its name is unique, since moto keeps buckets until process exit."""

    def __init__(self, bucket, directory, **options):
        self.s3, self.name, self.directory = bucket.files, uuid.uuid4().hex, directory
        self.s3.clear_instance_cache()  # the cache holds the previous test's endpoint
        self.call_s3("create_bucket", **options)
        save_fake_model("scripted", store := open_store(f"s3://{self.name}/store"))
        self.store = store

    def call_s3(self, method, **arguments):
        return self.s3.call_s3(method, Bucket=self.name, **arguments)

    def enable_versioning(self):
        self.call_s3("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})

    def clean(self, name, take):
        source = write_noise_recording(self.directory / name, take)
        fpcore.clean(
            source, self.directory / "out", model="scripted", store=self.store.url, overwrite=True
        )
        return source

    def list_versions(self):
        page = self.call_s3("list_object_versions")
        entries = *page.get("Versions", ()), *page.get("DeleteMarkers", ())
        return sorted((entry["Key"], entry["VersionId"]) for entry in entries)

    def forget(self, source):
        return run_forget(source, "--store", self.store.url)


def test_forget_removes_all_object_versions_and_delete_markers(tmp_path, bucket, fake_model):
    versioned = VersionedStore(bucket, tmp_path)
    versioned.clean("other/stays.wav", 0)
    before = versioned.list_versions()
    source = versioned.clean("goes.wav", 1)
    versioned.enable_versioning()
    versioned.clean("goes.wav", 2)
    versioned.forget(source)
    assert versioned.list_versions() == before

    versioned.clean("goes.wav", 3).unlink()
    for key in {key for key, _ in versioned.list_versions()} - {key for key, _ in before}:
        versioned.call_s3("delete_object", Key=key)  # only adds a delete marker
    versioned.forget(source)
    assert versioned.list_versions() == before


def test_forget_fails_until_legal_hold_is_released(tmp_path, bucket, fake_model):
    versioned = VersionedStore(bucket, tmp_path, ObjectLockEnabledForBucket=True)
    before, source = versioned.list_versions(), versioned.clean("goes.wav", 1)
    source.unlink()
    key, version = next(entry for entry in versioned.list_versions() if "/cache/mel/" in entry[0])
    versioned.call_s3(
        "put_object_legal_hold", Key=key, VersionId=version, LegalHold={"Status": "ON"}
    )
    with pytest.raises(
        UnhemError, match=f"not everything was erased: .* refuses to delete .*{key}"
    ):
        versioned.forget(source)
    versioned.call_s3(
        "put_object_legal_hold", Key=key, VersionId=version, LegalHold={"Status": "OFF"}
    )
    versioned.forget(source)
    assert versioned.list_versions() == before


def test_missing_list_versions_permission_fails_only_on_versioned_bucket(
    tmp_path, bucket, fake_model, monkeypatch
):
    def deny_access(directory):
        raise PermissionError("Access Denied")

    versioned = VersionedStore(bucket, tmp_path)
    before = versioned.list_versions()
    with monkeypatch.context() as patch:
        patch.setattr(inventory, "_list_versions", deny_access)
        versioned.forget(versioned.clean("goes.wav", 1))
        assert versioned.list_versions() == before
        versioned.enable_versioning()
        with pytest.raises(UnhemError, match="these keys lack s3:ListBucketVersions"):
            versioned.forget(source := versioned.clean("goes.wav", 2))
    versioned.forget(source)
    assert versioned.list_versions() == before


@pytest.mark.parametrize("view_name", ["board.mp4", "screen.mp4"])
def test_path_of_any_view_erases_whole_lecture(tmp_path, store, view_name):
    before = read_files(store.url)
    for number, name in enumerate(("board.mp4", "camera.mp4", "screen.mp4")):
        write_take(tmp_path / "in" / name, number)
    clean_arguments = ["clean", str(tmp_path / "in"), "--out", str(tmp_path / "out")]
    assert CliRunner().invoke(app, [*clean_arguments, "--model", "gmm"]).exit_code == 0
    (lecture,) = list_lectures(store)
    populated = read_files(store.url)
    assert pruning.prune_store(store, None, dry_run=False).file_count == 0
    planned = CliRunner().invoke(app, ["run", *clean_arguments[1:], "--dry-run"]).stdout
    assert f"{lecture.source} with camera.mp4, screen.mp4" in planned
    assert read_files(store.url) == populated
    shutil.rmtree(tmp_path / "in")
    run_forget(tmp_path / "in" / view_name)
    assert read_files(store.url) == before
