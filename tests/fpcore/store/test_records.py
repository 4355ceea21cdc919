"""Stored fields and hashes are frozen. A failure here needs an alias or a migration."""

import json
from dataclasses import fields

from pydantic import TypeAdapter

import fpcore
from fpcore.core.options import ProcessingOptions
from fpcore.decisions.log import Decision
from fpcore.store import schemas
from fpcore.store.artifacts import ARTIFACTS
from fpcore.store.lectures import Lecture, LectureFile, Sidecar
from fpcore.store.manifests import Manifest
from fpcore.store.offsets import ManualOffset
from tests.helpers.paths import PROJECT_ROOT


def list_stored_fields():
    """Return the field names of each stored object, and the values of each enumeration."""
    definitions = TypeAdapter(tuple[Lecture, Manifest, ManualOffset]).json_schema()["$defs"]
    return sorted(sorted(each.get("properties") or each["enum"]) for each in definitions.values())


def test_records_keep_every_stored_field():
    current = list(map(set, list_stored_fields()))
    for names in json.loads((PROJECT_ROOT / "tests/fixtures/records-3.json").read_text()):
        assert any(set(names) <= each for each in current), names
    assert {field.name for field in fields(Decision)} == set(schemas.DECISION.names)


def test_hashes_in_approvals_and_manifests_do_not_change():
    cuts = fpcore.CutList(cuts=[{"start": 1, "end": 2}, {"start": 3, "end": 4, "action": "mute"}])
    file = LectureFile("a.mp4", sidecars=(Sidecar("a.srt", "1:2", "b"),), content_id="c")
    lecture = Lecture("d", (file,), options=ProcessingOptions(lecturer="E"), course="F")
    assert [
        cuts.edits_key,
        lecture.approval_scope,
        lecture.planning_key,
        lecture.get_publication_key(cuts),
    ] == [
        "40cad76fd72f5c5de9e8bf353cd3bf4d",
        "7fb16619549dc391085d3a74fd4962c9",
        "b388652fef8715f13ee35f19f170bbaf",
        "f6c72bb0e7618b0ac4f7eed1f1699579",
    ]


def test_every_cached_result_is_registered(tmp_path, lecture, warm_cache):
    fpcore.clean(lecture, tmp_path / "out", max_pause=1)
    paths = (tmp_path / "store/cache").glob("*/*/*.parquet")
    assert {"survey", "silence"} <= {path.parts[-3] for path in paths} <= ARTIFACTS.keys()
