"""Output status, unsaved decisions, model adaptation and accessibility, in Chromium."""

import re
from dataclasses import replace
from threading import Event

import pytest
from playwright.sync_api import expect

import fpcore
from fpcore.core.hashing import hash_values
from fpcore.lectures.commit import update_lecture
from fpcore.model_training import adaptation
from fpcore.models.registry import find_model
from fpcore.notifications.review_tokens import create_review_link, revoke_links
from fpcore.stages import render
from fpcore.store.lectures import list_lectures
from tests.helpers.media import write_take
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.paths import PROJECT_ROOT
from tests.helpers.review_client import ReviewClient
from tests.unhem.review.browser_actions import open_page, press_keys

AXE_PATH = PROJECT_ROOT / "build/node_modules/axe-core/axe.min.js"  # installed by .ci/run
FIND_WRAPPED_WORDS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const wrappedWords = [];
  const range = new Range();
  while (walker.nextNode()) {
    for (const { 0: word, index } of walker.currentNode.data.matchAll(/(?<!\\S)\\w+(?!\\S)/g)) {
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + word.length);
      if (range.getClientRects().length > 1) wrappedWords.push(word);
    }
  }
  return wrappedWords;
}"""


def enable_hold(store):
    (lecture,) = list_lectures(store)
    update_lecture(lecture.id, store, options=replace(lecture.options, hold=True))


def download_removed_seconds(page, link_text):
    """Download the output through the link, and return the seconds that it lacks."""
    with page.expect_download() as download:
        page.get_by_role("link", name=f"{link_text}: 1.wav").click()
    return find_removed_seconds(download.value.path())


def test_overview_and_lecture_page_show_output_status_and_download_link(
    fake_lecture, store, start_site, context, page
):
    def assert_status_on_both_pages(expected_status, link_text, expected_removed_seconds):
        url = start_site()  # a new server each time
        for path, selector in (("/", "#lectures"), (fake_lecture.path, "#output")):
            expect(open_page(page, url + path).locator(selector)).to_contain_text(expected_status)
            expect(page.locator(selector)).to_contain_text(str(fake_lecture.output))
            assert download_removed_seconds(page, link_text) == expected_removed_seconds

    ReviewClient(fake_lecture.source, context).decide(1, "keep")
    assert_status_on_both_pages(
        "Changed The cleaned file is out of", "Download the earlier version", {1, 4, 6, 13}
    )
    fake_lecture.clean()  # as the weekly run would, while the page is open
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#state")).to_contain_text("Current")
    assert_status_on_both_pages("Current", "Download", {4, 6, 13})
    ReviewClient(fake_lecture.source, context).decide(4, "keep")
    enable_hold(store)
    assert_status_on_both_pages(
        "approval. An earlier version is published", "Download the earlier version", {4, 6, 13}
    )
    page.get_by_role("button", name="Approve and render").click()
    expect(page.locator("#state")).to_contain_text("Current")
    assert download_removed_seconds(page, "Download") == {6, 13}


def test_leaving_prompts_to_render_and_both_pages_show_progress(
    fake_lecture, start_site, page, monkeypatch
):
    write_tracks = render.write_tracks
    unblock = Event()

    def write_and_block(*arguments):
        result = write_tracks(*arguments)
        assert unblock.wait(60)
        return result

    monkeypatch.setattr(render, "write_tracks", write_and_block)
    url = start_site()
    dialog = open_page(page, url + fake_lecture.path).get_by_role("dialog")
    press_keys(page, "r")
    page.once("dialog", lambda native_dialog: native_dialog.dismiss())
    page.close(run_before_unload=True)
    dialog.get_by_role("button", name="Not now").click()
    page.click("#home")
    dialog.get_by_role("button", name="Render").click()
    expect(page.locator("#lectures li")).to_contain_text("Rendering")

    second_tab = open_page(page.context.new_page(), url + fake_lecture.path)
    expect(second_tab.locator("#state")).to_have_text("Rendering Writing the file…")
    second_tab.wait_for_function("() => document.getElementById('progress').value > 0.5")
    unblock.set()
    expect(second_tab.locator("#message")).to_contain_text("Rendering has finished.")
    expect(page.locator("#lectures li")).to_contain_text("3 of 4 fillers cut, 1.5 s shorterCurrent")
    assert find_removed_seconds(fake_lecture.output) == {4, 6, 13}


def test_unsaved_decisions_are_marked_survive_reload_and_are_saved_once(
    fake_lecture, start_site, page
):
    def drop_response(route):
        route.fetch()
        route.abort()

    # Chromium enables interception asynchronously, so both routes are set before navigating.
    page.route(re.compile("/decisions"), drop_response)
    page.context.route(re.compile("/undo"), drop_response, times=1)
    open_page(page, start_site() + fake_lecture.path)
    press_keys(page, "r", "a", "m")
    expected_labels = ["kept, not saved", "cut, not saved", "muted, not saved"]
    expect(page.locator("#cuts .unsaved")).to_have_text(expected_labels)
    expect(page.locator("#state")).to_contain_text("Changed")
    page.click("#render")
    expect(page.locator("#error")).to_contain_text("until your decisions are saved")
    page.on("dialog", lambda native_dialog: native_dialog.accept())
    page.reload()
    expect(page.locator("#unsaved")).to_contain_text("3 decisions not saved")
    page.unroute_all(behavior="wait")
    expect(page.locator("#unsaved")).to_be_hidden()
    assert fake_lecture.verdicts == [(1, "keep"), (6, "cut"), (8, "mute")]

    press_keys(page, "u")
    expect(page.locator("#unsaved")).to_be_visible()
    expect(page.locator("#unsaved")).to_be_hidden()
    assert fake_lecture.verdicts == [(1, "keep"), (6, "cut")]


def test_revoked_link_shows_error_and_new_link_saves_pending_decisions(
    fake_lecture, store, start_site, page
):
    url = start_site(links=True)
    open_page(page, create_review_link("a", url, store, days=30))
    (cookie,) = page.context.cookies()  # a bookmark stays valid until the link expires
    assert cookie["expires"] - page.evaluate("Date.now() / 1000") == pytest.approx(
        30 * 86_400, abs=300
    )
    open_page(page, url + fake_lecture.path)
    revoke_links("a", store)
    press_keys(page, "r")
    expect(page.locator("#unsaved")).to_contain_text(
        "1 decision not saved: your link or sign-in has expired. Open a new link"
    )
    assert fake_lecture.verdicts == []
    open_page(page.context.new_page(), create_review_link("a", url, store))
    expect(page.locator("#unsaved")).to_be_hidden()
    assert fake_lecture.verdicts == [(1, "keep")]


def test_messages_for_lecturer_omit_server_paths_and_cli_options(
    tmp_path, fake_lecture, store, start_site, page
):
    fake_lecture.output.write_text("someone else's")
    url = start_site(links=True)
    open_page(page, create_review_link("a", url, store))
    open_page(page, url + fake_lecture.path).select_option("#export", "Opencast")
    expect(page.locator("#message")).to_contain_text("choose the export “Opencast, every cut”")
    page.click("#render")
    expected_error = (
        "1.wav exists, and isn't as unhem last wrote it for this recording; ask whoever runs"
    )
    expect(page.locator("#error")).to_contain_text(f"Not rendered: {expected_error}")
    for path in (fake_lecture.path, "/"):
        text = open_page(page, url + path).inner_text("body")
        assert f"Failed {expected_error}" in text
        assert "Will be written to PHY/a/1.wav" in text
        assert not re.search(f"--|{re.escape(tmp_path.name)}|Download", text)


def test_moved_recording_shows_error_and_is_not_listed(fake_lecture, start_site, page):
    fake_lecture.source.rename(fake_lecture.source.with_name("2.wav"))
    url = start_site()
    page.goto(url + fake_lecture.path)
    expect(page.locator("h1")).to_have_text("This lecture can't be opened")
    expect(page.locator("#error")).to_contain_text("1.wav was moved or deleted")
    expect(open_page(page, url).locator("#lectures li")).to_have_count(0)
    expect(page.locator("#overview-status")).to_contain_text(
        "Not listed: 1 recording that was moved"
    )
    page.fill("#lecture-search", "chemistry")
    expect(page.locator("#overview-status")).to_have_text("No lecture matches “chemistry”.")


@pytest.mark.usefixtures("warm_cache")
def test_teach_button_trains_lecturer_model_once_there_are_enough_decisions(
    tmp_path, store, start_site, context, page, monkeypatch
):
    adapt_model = adaptation.adapt_model
    messages = []

    def record_message(*arguments):
        result = adapt_model(*arguments)
        messages.append(result.value)
        return result

    monkeypatch.setattr(adaptation, "adapt_model", record_message)
    sources = [write_take(tmp_path / f"{index}.mp4", index) for index in range(4)]
    for source in sources:
        fpcore.clean(source, tmp_path / "out", gate=False, lecturer="a", together=False)
    # Each take has six cuts. This lecturer always rejects the first, which a model can learn.
    for source in sources[:3]:
        client = ReviewClient(source, context)
        for index, cut in enumerate(client.lecture_data["cuts"]):
            verdict = "cut" if index else "keep"
            client.post("decisions", cut | {"verdict": verdict}).raise_for_status()

    open_page(page, f"{start_site()}/lectures/{hash_values(str(sources[3]))}")
    status = page.locator("#adaptation-status")
    expect(status).to_contain_text("18 of the 20 decisions")
    expect(page.locator("#adapt")).to_be_disabled()
    page.select_option("#shown", "time")
    page.locator("#cuts li").first.click()
    press_keys(page, "r", "a")
    expect(status).to_contain_text("20 decisions, of 20 needed")
    assert find_model("default", store, "a").correction is None

    page.click("#adapt")
    expect(page.locator("#adapt")).to_be_enabled()
    (message,) = messages
    expect(status).to_have_text(message)
    assert find_model("default", store, "a").correction is not None, message


@pytest.mark.skipif(not AXE_PATH.exists(), reason="axe-core isn't installed; see CONTRIBUTING.md")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_pages_are_accessible_at_every_width(
    tmp_path, fake_lecture, store, start_site, context, page, scheme
):
    fake_lecture.source.with_suffix(".srt").write_text(
        "1\n00:00:00,000 --> 00:00:07,000\nSo the slope\n"
    )
    ReviewClient(fake_lecture.source, context).decide(6, "mute")
    long_named_lecture = replace(
        fake_lecture,
        source=write_noise_recording(tmp_path / "in/Thermodynamics and heat, part two.wav", 1),
    )
    long_named_lecture.clean(lecturer="Παπαδοπούλου-Αντωνίου")
    page.emulate_media(color_scheme=scheme)
    url = start_site()

    def assert_accessible(*widths):
        page.evaluate(AXE_PATH.read_text("utf-8"))
        for width in widths:
            page.set_viewport_size({"width": width, "height": 900})
            violations = page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
            assert [
                (violation["id"], violation["nodes"][0]["html"]) for violation in violations
            ] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.evaluate(FIND_WRAPPED_WORDS) == []

    open_page(page, url)
    assert_accessible(390, 768, 1280)
    page.route(re.compile("/decisions"), lambda route: route.abort())
    open_page(page, url + fake_lecture.path)
    press_keys(page, "r")
    expect(page.locator("#unsaved")).to_be_visible()
    assert_accessible(390, 768, 1280)
