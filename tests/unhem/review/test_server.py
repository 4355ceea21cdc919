import mimetypes
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

import fpcore
from fpcore.core.errors import Diagnostic
from fpcore.notifications.review_tokens import create_review_link, revoke_links, verify_token
from fpcore.store.lectures import list_lectures
from tests.helpers.cli import run_cli
from tests.helpers.media import write_take
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.ports import find_free_port
from tests.helpers.review_client import ReviewClient, create_http_client
from unhem.review.access import Principal
from unhem.review.messages import format_for_web

SECRET_ENVIRONMENT = {"UNHEM_REVIEW_SECRET": "s" * 32}
CUT_DECISION = {"verdict": "cut", "start": 1, "end": 1.5, "filler_start": 1, "filler_end": 1.5}


def test_loopback_server_serves_only_own_origin_and_stored_lectures(
    tmp_path, lecture, store, start_review_process
):
    fpcore.clean(lecture, tmp_path / "out", gate=False)
    client = httpx.Client(base_url=start_review_process()[0], timeout=60)
    lecture_url = f"/api/lectures/{list_lectures(store)[0].id}"
    assert (
        client.post(f"{lecture_url}/decisions", json=CUT_DECISION).status_code == 422
    )  # take is missing
    client.params = {"take": client.get(lecture_url).json()["take"]}
    assert client.get("/", headers={"Host": "other.example"}).status_code == 403
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert (
            client.post(
                f"{lecture_url}/decisions", json=CUT_DECISION, headers={"Origin": origin}
            ).status_code
            == 403
        )
    for path in (
        f"/api/lectures/{'0' * 32}/media",
        "/api/lectures/..%2Fstore/media",
        "/static/..%2Fserver.py",
    ):
        assert client.get(path).status_code == 404
    assert (
        client.post(f"{lecture_url}/decisions", json=CUT_DECISION | {"end": 999}).status_code == 422
    )
    assert (
        client.post(f"{lecture_url}/decisions", json=CUT_DECISION | {"end": 0.5}).status_code == 422
    )
    assert not (tmp_path / "store/decisions").exists()

    data = lecture.read_bytes()
    for byte_range, expected in {"10-19": data[10:20], "-5": data[-5:], "7-": data[7:]}.items():
        response = client.get(f"{lecture_url}/media", headers={"Range": f"bytes={byte_range}"})
        assert (response.status_code, response.content) == (206, expected)
    assert (
        client.get(f"{lecture_url}/media", headers={"Range": f"bytes={len(data)}-"}).status_code
        == 416
    )

    stale_edits = client.get(lecture_url).json()["edits"]
    client.post(f"{lecture_url}/decisions", json=CUT_DECISION)
    assert (
        "changed elsewhere"
        in client.post(f"{lecture_url}/render", json={"edits": stale_edits}).text
    )


def test_lecturer_link_grants_access_only_to_own_lectures(
    tmp_path, store, start_review_process, monkeypatch
):
    for number, name in enumerate(("Α", "B", None)):
        fpcore.clean(
            write_take(
                tmp_path / f"{number}/{number}.mp4", number
            ),  # same audio, separate lectures
            tmp_path / "out",
            gate=False,
            lecturer=name,
        )
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    assert "--url" in run_cli("review", "--host", "0.0.0.0", env=SECRET_ENVIRONMENT).stderr
    assert "UNHEM_REVIEW_SECRET" in run_cli("review", "--url", url).stderr
    start_review_process("--port", port, "--url", url, env=SECRET_ENVIRONMENT)
    link = run_cli("review", "--url", url, "--link", "α", env=SECRET_ENVIRONMENT).stdout.strip()

    client = httpx.Client(base_url=url, follow_redirects=True, timeout=60)
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", "o" * 32)
    forged = create_review_link("*", url, store)
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", SECRET_ENVIRONMENT["UNHEM_REVIEW_SECRET"])
    expired = create_review_link("*", url, store, -1)
    for rejected_url in ("/api/lectures", link[:-1] + "x", link + "é", expired, forged):
        assert client.get(rejected_url).status_code == 401
    assert client.get(link).url.query == b""
    overview = client.get("/api/lectures").json()
    assert [lecture["name"] for lecture in overview["lectures"]] == ["0.mp4"]
    assert len(overview["statistics"]) == 1
    for lecture, expected in zip(list_lectures(store), (200, 404, 404), strict=True):
        client.params = {"take": lecture.main.take.id, "piece": 0}
        for path in (
            "",
            "/media",
            "/sound",
            "/outline",
            "/words",
            "/render",
            "/adaptation",
            "/download/recording",
            "/download/csv",
        ):
            assert client.get(f"/api/lectures/{lecture.id}{path}").status_code == expected
        assert (
            client.post(f"/api/lectures/{lecture.id}/decisions", json=CUT_DECISION).status_code
            == expected
        )


def test_link_of_first_release_is_valid_until_its_lecturer_is_revoked(store, monkeypatch):
    monkeypatch.setenv("UNHEM_REVIEW_SECRET", secret := "s" * 32)
    first = "zoYgYg.4952690516.158fce9bcaa0cf6acc4c5bacd31e873b46515ac17948e74b83506c36eed74b22"
    other = create_review_link("b", "https://review.example.edu", store).partition("=")[2]
    assert verify_token(first, secret, store).lecturer == "Ά b"
    revoke_links("άB", store)
    later = create_review_link("Ά b", "https://review.example.edu", store).partition("=")[2]
    assert [bool(verify_token(token, secret, store)) for token in (first, other, later)] == [
        False,
        True,
        True,
    ]


def test_link_for_name_without_lectures_prints_warning(fake_lecture):
    fake_lecture.clean(lecturer="lecturer-a")
    url = "https://review.example.edu"
    existing, unknown = (
        run_cli("review", "--url", url, "--link", name, env=SECRET_ENVIRONMENT)
        for name in ("Lecturer-A", "lectuer-a")
    )
    assert (existing.stderr, unknown.returncode) == ("", 0)
    assert "has no lecture by lectuer-a. Did you mean lecturer-a?" in unknown.stderr
    assert unknown.stdout.startswith(f"{url}/?token=")


def test_healthz_needs_no_link_and_fails_without_store(store, start_site):
    url = f"{start_site(links=True)}/healthz"
    assert httpx.get(url, headers={"Host": "10.0.0.7:8421"}).text == "ok"
    Path(store.marker_url).unlink()
    assert httpx.get(url).status_code == 503


def test_content_types_ignore_windows_registry(context, monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css", ".html"):  # simulate values from the registry
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
    client = create_http_client(context)
    content_types = [
        client.get(path).headers["content-type"]
        for path in ("/", "/static/main.js", "/static/style.css")
    ]
    assert [content_type.partition(";")[0] for content_type in content_types] == [
        "text/html",
        "text/javascript",
        "text/css",
    ]


def test_output_of_another_lecture_is_not_served(tmp_path, fake_lecture, context):
    fake_lecture.output.unlink()
    fake_lecture.output.with_suffix(".cuts.json").unlink()
    replace(fake_lecture, source=write_noise_recording(tmp_path / "theirs/1.wav", take=1)).clean(
        lecturer="b"
    )
    page = ReviewClient(fake_lecture.source, context)
    assert [output["exists"] for output in page.lecture_data["outputs"]] == [False]
    assert page.get("download/recording").status_code == 409


def test_overview_lists_newest_existing_lectures_and_searches_all(tmp_path, fake_lecture, context):
    for number, name in enumerate(("Ώρα 2", "3", "4"), 1):
        replace(
            fake_lecture, source=write_noise_recording(tmp_path / f"in/{name}.wav", number)
        ).clean()
    (tmp_path / "in/3.wav").unlink()

    def query_overview(**params):
        overview = create_http_client(context).get("/api/lectures", params=params).json()
        return (
            [lecture["name"] for lecture in overview["lectures"]],
            overview["remaining_count"],
            overview["missing_count"],
        )

    assert query_overview(limit=2) == (["4.wav", "1.wav"], 1, 1)
    assert query_overview(limit=1, search="ΏΡΑ a") == (["Ώρα 2.wav"], 0, 0)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/srv/my lectures/a.mp4 is damaged; copy it again", "a.mp4 is damaged; copy it again"),
        ("s3://campus/in/a.mp4 doesn't exist", "a.mp4 doesn't exist"),
        (r"D:\new lectures\a.mp4 doesn't exist", "a.mp4 doesn't exist"),
        ("a.mp4 failed with OSError: '/srv/out/.x'", "a.mp4 failed with OSError: '.x'"),
        ("PHY / a.mp4 has 1/2 of a frame", "PHY / a.mp4 has 1/2 of a frame"),
        (
            "/srv/a; b/x.json belongs to another copy of x; choose another --out",
            "x.json belongs to another copy of x; ask whoever runs unhem for you to give it "
            "another output directory, then render again",
        ),
    ],
)
def test_message_for_lecturer_has_file_names_but_no_directories(message, expected):
    cause, _, remedy = message.rpartition("; choose ")
    diagnostic = (
        Diagnostic("wrong_output_directory", cause, remedy) if cause else Diagnostic("", message)
    )
    assert format_for_web(diagnostic, Principal(("a",))) == expected
