"""A format-2 store opens whole. The archive is a bucket that commit 942b5a8 wrote."""

import zipfile

import pytest

import fpcore
from fpcore.config.settings import Settings
from fpcore.execution.context import create_local_context
from fpcore.lectures.status import list_current_lectures
from fpcore.models import adapters
from fpcore.scheduling.batch_planner import BatchRequest
from fpcore.store.format import open_store
from tests.helpers.batch import run_batch
from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.review_client import ReviewClient

HELD = "LAW/lecturer-a/2026-10-05"
OPEN = "PHY/lecturer-b/2026-10-06"
SETTINGS = Settings(
    sources=["s3://campus/in"],
    output="s3://campus/out",
    pattern="{course}/{lecturer}/{date}/*",
    courses={"LAW": {"hold": True, "exports": ["csv"]}},
)


@pytest.fixture
def context(bucket):
    with zipfile.ZipFile(PROJECT_ROOT / "tests/fixtures/format-2.zip") as archive:
        bucket.files.pipe({f"campus/{name}": archive.read(name) for name in archive.namelist()})
    with create_local_context(open_store("s3://campus/store")) as opened:
        yield opened


def test_lectures_keep_their_ids_states_decisions_approval_and_model(context, bucket):
    bucket.files.rm("campus/store/store.json")
    open_store(context.store.url)  # as after an interruption
    held, other = list_current_lectures(context.store)
    assert (held.id, held.status.state, held.status.warnings) == (
        "0e5dbd93f5866f9bb1e4e296379247d6",
        "done",
        (),
    )
    assert ([file.name for file in held.files], other.status.state) == (
        ["screen.mp4", "camera.m4a"],
        "done",
    )
    assert run_batch(SETTINGS, context, BatchRequest(weekly=True)) == {}
    (adapter,) = adapters.list_versions("lecturer-a", context.store)
    assert adapter.correction.bias == 0.05

    page = ReviewClient(held.source, context)
    assert (
        page.lecture_data["held"],
        [each["exists"] for each in page.lecture_data["outputs"]],
    ) == (
        False,
        [True, True],
    )
    reviewed = [
        (c["start"], c["action"], c["kind"]) for c in page.lecture_data["cuts"] if c["reviewed"]
    ]
    assert reviewed == [(4.62, "keep", "filler"), (8.38, "cut", "filler"), (16, "cut", "redaction")]

    outcomes = run_batch(SETTINGS, context, BatchRequest(recheck=True))
    assert [(each.error, each.held) for each in outcomes.values()] == [(None, False)] * 2
    assert [span.start for span in outcomes["talk.m4a"].cuts.redactions] == [2]
    assert b"PRIVATE" not in bucket.files.cat(f"campus/out/{HELD}/screen.en.srt")
    fpcore.render(
        f"s3://campus/in/{OPEN}/talk.m4a",
        [(1, 8)],
        "s3://campus/edits/short.m4a",
        store=context.store.url,
    )


def test_migrated_approval_is_void_for_other_captions_and_migrated_outputs_are_deleted(
    context, bucket
):
    bucket.files.mv(f"campus/in/{HELD}/screen.en.srt", f"campus/in/{HELD}/screen.de.srt")
    bucket.files.pipe(f"campus/in/{HELD}/screen.de.srt", b"1\n00:00:01,000 --> 00:00:03,000\nNeu\n")
    assert run_batch(SETTINGS, context, BatchRequest(weekly=True))["screen.mp4"].held
    assert ReviewClient(f"s3://campus/in/{HELD}/screen.mp4", context).render() is None
    assert bucket.files.glob(f"campus/out/{HELD}/*.srt") == [f"campus/out/{HELD}/screen.de.srt"]
