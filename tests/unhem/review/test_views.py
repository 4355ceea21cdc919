"""Test the review page of a lecture with several files in Chromium."""

import json

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from fpcore.media.probe import probe_media
from synthetic.encode import write_lecture
from synthetic.screen import Screen
from tests.helpers.cli import run_cli
from tests.helpers.media import read_samples, write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.unhem.review.browser_actions import open_page, press_keys

RATE = 16_000
CAMERA_OFFSET_SECONDS = 6
VIDEO_ELEMENT = "document.querySelector('video')"


def write_video_only(path):
    with av.open(str(EXAMPLE_PATH)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = stream
                output.mux(packet)


def download(page, start):
    with page.expect_download() as started:
        start()
    return started.value.suggested_filename, started.value.path()


def test_three_files_share_one_review_and_have_separate_outputs_and_exports(
    tmp_path, start_site, page
):
    (directory := tmp_path / "in").mkdir()
    samples = read_samples(EXAMPLE_PATH, rate=RATE)[0]
    write_tracks(directory / "audio.m4a", samples, rate=RATE)
    write_video_only(directory / "screen.mp4")
    noisy = samples[CAMERA_OFFSET_SECONDS * RATE :] + np.random.default_rng(0).normal(
        0, 0.003, len(samples) - CAMERA_OFFSET_SECONDS * RATE
    )
    write_lecture(directory / "camera.mp4", noisy.astype(np.float32), RATE, Screen(320, 180))
    (directory / "camera.srt").write_text(
        "1\n00:00:01,200 --> 00:00:05,000\nWe look at um the vowel\n"
    )
    run_cli("clean", directory, "--out", tmp_path / "out", "--no-gate").check_returncode()

    expect(open_page(page, start_site()).locator("#lectures li")).to_have_count(1)
    page.get_by_role("link", name="audio.m4a", exact=True).click()
    page.select_option("#shown", "time")
    page.uncheck("#autoplay")
    rows = page.locator("#cuts li")
    rows.first.click()
    expect(page.locator("#view")).to_contain_text("View 1 of 2: camera.mp4")
    expect(page.locator("#no-picture")).to_have_text("This view wasn't recording at this moment.")
    expect(rows.nth(1)).to_contain_text("We look at [um] the vowel")
    rows.nth(1).click()
    cut = json.loads((tmp_path / "out/audio.cuts.json").read_text())["cuts"][1]
    for width, time in (
        (320, cut["start"] - 1.5 - CAMERA_OFFSET_SECONDS),
        (1280, cut["start"] - 1.5),
    ):
        is_at_time = f"Math.abs({VIDEO_ELEMENT}.currentTime - {time}) < 0.04"
        page.wait_for_function(f"() => {VIDEO_ELEMENT}.videoWidth === {width} && {is_at_time}")
        press_keys(page, "v")

    before = {
        path.name: probe_media(str(path)).duration for path in (tmp_path / "out").glob("*.m*")
    }
    press_keys(page, "r")
    page.click("#render")
    expect(page.locator("#message")).to_contain_text("The cleaned file has these cuts.")
    for name in ("audio.m4a", "camera.mp4", "screen.mp4"):
        _, path = download(page, page.get_by_role("link", name=f"Download: {name}").click)
        output = tmp_path / "out" / name
        assert path.read_bytes() == output.read_bytes()
        added_seconds = probe_media(str(output)).duration - before[name]
        assert added_seconds == pytest.approx(cut["end"] - cut["start"], abs=0.07)
    index = page.evaluate("document.querySelector('[label=\"camera.mp4\"] option').index")
    name, path = download(page, lambda: page.select_option("#export", index=index))
    first = json.loads(path.read_text())["cuts"][0]
    assert (name, first["action"]) == ("camera.cuts.json", "keep")
    assert first["start"] == pytest.approx(cut["start"] - CAMERA_OFFSET_SECONDS, abs=0.02)
    name, path = download(page, lambda: page.select_option("#export", index=index + 3))
    assert (name, str(first["start"]) in path.read_text("utf-8-sig")) == ("camera.csv", True)
