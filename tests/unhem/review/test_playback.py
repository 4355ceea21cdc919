"""Playback and decisions during playback, in Chromium and in Firefox."""

import shutil

import pytest

import fpcore
from fpcore.core.hashing import hash_values
from tests.helpers.noise_recordings import find_removed_seconds
from tests.unhem.review.browser_actions import (
    open_page,
    press_keys,
    wait_for_text,
    wait_until_saved,
)
from tests.unhem.review.firefox import launch_firefox

SELECTED_ROW = "#cuts [aria-selected=true]"
VIDEO_TIME = "document.querySelector('video').currentTime"
LIST_BY_TIME = """() => {
    const filter = document.getElementById('shown');
    filter.value = 'time';
    filter.dispatchEvent(new Event('change'));
}"""
SEEK_TO_TEN_PERCENT = """() => {
  const minimap = document.getElementById("minimap");
  const { left, width } = minimap.getBoundingClientRect();
  minimap.dispatchEvent(new MouseEvent("click", { clientX: left + width / 10 }));
}"""
# Records each played span in `playedSpans`. The audio context is suspended at the start of the next
# `suspendCount` spans, so that a key press arrives at that position on a slow machine too.
RECORD_PLAYBACK = """() => {
  const start = AudioBufferSourceNode.prototype.start;
  window.playedSpans = [];
  AudioBufferSourceNode.prototype.start = function (when, offset, duration) {
    playedSpans.push([offset, offset + duration]);
    start.call(this, when, offset, duration);
    if (window.suspendCount-- > 0) (window.suspendedContext = this.context).suspend();
  };
}"""


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (executable := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox isn't on the PATH")
    with launch_firefox(executable, tmp_path_factory.mktemp("firefox") / "profile") as browser_page:
        yield browser_page


@pytest.fixture(params=["page", "firefox"], ids=["Chromium", "Firefox"])
def browser_page(request, start_site):
    browser_page = request.getfixturevalue(request.param)
    yield browser_page
    browser_page.goto("about:blank")


def pop_played_spans(browser_page, count):
    """Wait until `count` spans have been played, and return and clear the recorded spans."""
    browser_page.wait_for_function(f"() => playedSpans.length >= {count}")
    return [
        [round(time, 2) for time in span]
        for span in browser_page.evaluate("() => playedSpans.splice(0)")
    ]


def test_enter_plays_review_queue_and_decision_applies_to_last_played_cut(
    fake_lecture, start_site, browser_page
):
    url = start_site() + fake_lecture.path
    open_page(browser_page, url).evaluate(RECORD_PLAYBACK)
    wait_for_text(
        browser_page, "#queue-status", "To check: 2 doubtful cuts and 1 unsure filler, about 10 s."
    )
    browser_page.evaluate("() => (window.suspendCount = 2)")
    press_keys(browser_page, "Enter")
    for expected_message in ("no filler has been played yet", "Rejected “uh” at 0:01."):
        pop_played_spans(browser_page, 1)  # the preroll of the first cut, and then of the second
        press_keys(browser_page, "r")
        wait_for_text(browser_page, "#message", expected_message)
        browser_page.evaluate("() => suspendedContext.resume()")
    wait_for_text(browser_page, "#message", "That was the last.")
    press_keys(browser_page, "a")
    wait_until_saved(browser_page)
    assert fake_lecture.verdicts == [(1, "keep"), (8, "cut")]

    browser_page.evaluate("() => document.getElementById('render').click()")
    wait_for_text(
        browser_page, "#message", "Rendering has finished. The cleaned file has these cuts."
    )
    assert find_removed_seconds(fake_lecture.output) == {4, 6, 8, 13}
    # The cut at 0:06 has no decision, but it was played.
    wait_for_text(open_page(browser_page, url), "#queue-status", "Nothing is left to check.")


def test_o_plays_original_audio_and_space_plays_edited_audio(
    fake_lecture, start_site, browser_page
):
    cut = next(cut for cut in fake_lecture.clean().cuts.cuts if int(cut.start + 0.2) == 6)
    boundaries = [cut.start - 1.5, cut.start, cut.end, cut.end + 1.5]
    first, start, end, last = (pytest.approx(edge, abs=0.011) for edge in boundaries)
    open_page(browser_page, start_site() + fake_lecture.path).evaluate(RECORD_PLAYBACK)
    for key, expected_spans in [
        ("n", [[first, last]]),
        ("o", [[first, last]]),
        (" ", [[first, start], [end, last]]),
    ]:
        press_keys(browser_page, key)
        assert pop_played_spans(browser_page, len(expected_spans)) == expected_spans


def test_reject_during_preview_applies_to_last_played_cut_and_playback_continues(
    tmp_path, lecture, start_site, browser_page
):
    first = fpcore.clean(lecture, tmp_path / "out", gate=False).cuts.cuts[0]
    open_page(browser_page, f"{start_site()}/lectures/{hash_values(str(lecture))}")
    browser_page.evaluate(LIST_BY_TIME)
    press_keys(browser_page, "n")  # so that a different cut is selected when the preview starts
    browser_page.evaluate(SEEK_TO_TEN_PERCENT)
    press_keys(browser_page, "p")
    wait_for_text(browser_page, SELECTED_ROW, "0:04")
    press_keys(browser_page, "r")
    wait_for_text(browser_page, "#message", f"Rejected “{first.label}” at 0:04.")
    browser_page.wait_for_function(f"() => {VIDEO_TIME} > {first.end + 0.8}")
    assert browser_page.evaluate("() => document.getElementById('preview').ariaPressed") == "true"
    wait_until_saved(browser_page)
    reviewed_cuts = [cut for cut in fpcore.detect(lecture, gate=False).cuts if cut.reviewed]
    assert [(cut.filler, cut.action) for cut in reviewed_cuts] == [(first.filler, "keep")]
