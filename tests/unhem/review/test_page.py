"""The cut list and cut editing in Chromium. Times refer to the fillers in conftest.py."""

import json
import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import fpcore
from fpcore.lectures.commit import update_lecture
from fpcore.store.cut_list_snapshots import load_snapshot, save_snapshot
from fpcore.store.lectures import list_lectures
from tests.helpers.media import read_samples
from tests.helpers.noise_recordings import find_removed_seconds
from tests.helpers.ports import find_free_port
from tests.helpers.review_client import ReviewClient
from tests.unhem.review.browser_actions import open_page, press_keys, wait_until_saved

CAPTIONS = """WEBVTT

00:00.000 --> 00:03.000
So the um, derivative of <b>x</b> &lt;i&gt;

00:05.000 --> 00:07.600
is the Café's slope
"""


def drag_horizontally(page, selector, delta_x, x_fraction=0.5):
    page.evaluate("new Promise(requestAnimationFrame)")
    box = page.locator(selector).bounding_box()
    x = box["x"] + x_fraction * box["width"]
    y = box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + delta_x, y, steps=4)
    page.mouse.up()


def get_handle_positions(page):
    """Return the x coordinates of the selected cut's start and end, in pixels."""
    page.evaluate("new Promise(requestAnimationFrame)")
    start, end = (
        page.locator(f"#handle-{boundary}").bounding_box() for boundary in ("start", "end")
    )
    return start["x"] + start["width"], end["x"]


def test_keyboard_decisions_survive_server_crash_and_reach_output(
    tmp_path, lecture, store, start_review_process, page
):
    name = "<img src=x onerror=alert(1)> & Φ.mp4"
    initial = fpcore.clean(
        lecture.rename(lecture.with_name(name)), tmp_path / "out", lecturer="<i>A"
    )
    cuts = initial.cuts.cuts
    port = find_free_port()
    url, server = start_review_process("--port", port)
    page.goto(url)
    expect(page.locator("#statistics h2")).to_have_text("<i>A")
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("h1")).to_have_text(name)
    page.select_option("#shown", "time")
    page.locator("#cuts li").first.click()
    press_keys(page, "a", "r")
    wait_until_saved(page)

    server.kill()
    server.wait()
    press_keys(page, "m")
    expect(page.locator("#unsaved")).to_contain_text("1 decision not saved: the server doesn't")
    start_review_process("--port", port)
    expect(page.locator("#unsaved")).to_be_hidden()
    reviewed_cells = page.locator("#cuts li > span").filter(has_text="✓")
    expect(reviewed_cells).to_have_text(["✓ cut", "✓ kept", "✓ muted"])

    page.click("#render")
    expect(page.locator("#state")).to_contain_text("Current")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename.endswith("Φ.mp4")
    assert download.value.path().read_bytes() == (tmp_path / "out" / name).read_bytes()
    applied_cuts = [cuts[0], *(cut for cut in cuts[3:] if cut.action == "cut")]
    source, output = (read_samples(path)[0] for path in (initial.source, initial.output))
    assert (len(source) - len(output)) / 48_000 == pytest.approx(
        sum(c.span.duration for c in applied_cuts), abs=0.03
    )
    saved_cuts = json.loads((tmp_path / "out" / name).with_suffix(".cuts.json").read_text())["cuts"]
    assert [cut["action"] for cut in saved_cuts[:3]] == ["cut", "keep", "mute"]
    with page.expect_download() as download:
        page.select_option("#export", "CSV")
    assert download.value.path().read_text("utf-8-sig").count("rejected") == 1


def test_rows_show_caption_context_and_are_searchable(fake_lecture, start_site, page):
    fake_lecture.source.with_suffix(".vtt").write_text(CAPTIONS, "utf-8")  # after it was cleaned
    rows = open_page(page, start_site() + fake_lecture.path).locator("#cuts li")
    expect(rows.first).to_contain_text("So the [um] derivative of x <i> is")
    expect(rows.nth(1)).to_contain_text("is the [uh] Café's slope")
    press_keys(page, "/")
    page.keyboard.type("0:04 CAFE")  # triggers no shortcut, and matches a high-confidence cut
    expect(rows).to_have_count(1)
    press_keys(page, "Enter", "r")
    page.fill("#cut-search", "integral")
    expect(page.locator("#list-status")).to_have_text("Nothing matches “integral”.")
    page.click("#accept")
    wait_until_saved(page)
    assert fake_lecture.verdicts == [(4, "keep")]


def test_scrolling_and_zooming_create_no_decisions(fake_lecture, start_site, page):
    open_page(page, start_site() + fake_lecture.path)
    start, end = get_handle_positions(page)
    drag_horizontally(page, "#waveform-canvas", -200)
    assert get_handle_positions(page) == pytest.approx((start - 200, end - 200), abs=1)
    page.mouse.wheel(0, -100)
    page.wait_for_function(f"() => document.getElementById('handle-end').offsetLeft > {end - 150}")
    cdp_session = page.context.new_cdp_session(page)
    y = page.locator("#waveform-canvas").bounding_box()["y"] + 40
    for event_type, x_positions in (
        ("Start", [300]),
        ("Move", [350]),
        ("Move", [400]),
        ("End", []),
    ):
        points = [{"x": x, "y": y} for x in x_positions]
        cdp_session.send(
            "Input.dispatchTouchEvent", {"type": f"touch{event_type}", "touchPoints": points}
        )
    assert get_handle_positions(page) == pytest.approx((start, end), abs=2)
    press_keys(page, "+")
    left, right = get_handle_positions(page)
    assert right - left == pytest.approx(1.5 * (end - start), abs=1)
    wait_until_saved(page)
    assert fake_lecture.decisions == []


def test_boundaries_of_short_cut_move_independently_and_second_tab_refreshes(
    fake_lecture, start_site, context, page
):
    ReviewClient(fake_lecture.source, context).decide(1, "cut", start=1.2, end=1.29)
    url = start_site() + fake_lecture.path
    second_tab = open_page(page.context.new_page(), url)
    page.bring_to_front()
    open_page(page, url).locator("#cuts li").first.click()
    drag_horizontally(page, "#handle-start", -14, x_fraction=0.95)
    drag_horizontally(page, "#handle-end", 28, x_fraction=0.05)
    press_keys(page, "h", "l", "l", "k", "j", "j")
    wait_until_saved(page)
    boundaries = [(decision.start, decision.end) for decision in fake_lecture.decisions]
    assert (boundaries[1], boundaries[2], boundaries[-1]) == (
        (1.1, 1.29),
        (1.1, 1.49),
        (1.12, 1.51),
    )
    page.click("#reject")
    wait_until_saved(page)
    second_tab.evaluate("dispatchEvent(new Event('focus'))")
    expect(second_tab.locator("#cuts li").first).to_contain_text("✓ kept")


def test_moving_boundaries_of_kept_filler_does_not_accept_it(fake_lecture, start_site, page):
    rows = open_page(page, start_site() + fake_lecture.path).locator("#cuts li")
    press_keys(page, "r")
    for row in (rows.first, rows.last):  # the rejected one, and the unsure one
        row.click()
        press_keys(page, "l")
        drag_horizontally(page, "#handle-end", 14)
        expect(page.locator("#message")).to_contain_text("It stays unless you accept it.")
    wait_until_saved(page)
    assert fake_lecture.verdicts == [(1, "keep")]
    initial = next(cut for cut in fake_lecture.clean().cuts.cuts if cut.reason == "unsure")
    press_keys(page, "a")
    wait_until_saved(page)
    assert fake_lecture.decisions[-1].end == pytest.approx(initial.end + 0.12, abs=0.002)


def test_long_cut_requires_confirmation_and_added_cut_is_labelled(fake_lecture, start_site, page):
    dialog = open_page(page, start_site() + fake_lecture.path).get_by_role("dialog")
    drag_horizontally(page, "#handle-end", 280)
    dialog.get_by_role("button", name="No").click()
    for response in ("Escape", "Enter", "Cut 2.0 s"):
        page.keyboard.down("Shift")
        drag_horizontally(page, "#waveform-canvas", 280, x_fraction=0.6)
        page.keyboard.up("Shift")
        expect(dialog).to_contain_text("Cut 2.0 s?")
        assert fake_lecture.decisions == []
        if response in ("Escape", "Enter"):
            press_keys(page, response)
        else:
            dialog.get_by_role("button", name=response).click()
    expect(page.locator("#cuts [aria-selected=true]")).to_contain_text("redaction2.0 s✓ cut")
    press_keys(page, "u")
    expect(page.locator("#message")).to_have_text("Undid adding the redaction at 0:01.")
    press_keys(page, "f")
    expect(page.locator("#cuts [aria-selected=true]")).to_contain_text("uh0.4 s")
    wait_until_saved(page)
    assert [round(decision.end - decision.start, 2) for decision in fake_lecture.decisions] == [0.4]


def test_double_click_submits_one_decision_and_undo_names_reverted_action(
    fake_lecture, start_site, page
):
    open_page(page, start_site() + fake_lecture.path).dblclick("#reject")
    wait_until_saved(page)
    assert fake_lecture.verdicts == [(1, "keep")]
    page.select_option("#shown", "time")
    press_keys(page, "a", "m", "a", "a")
    expect(page.locator("#queue-status")).to_have_text("Every filler is judged.")
    press_keys(page, "u")
    expect(page.locator("#message")).to_have_text(
        "Undid accepting “uh” at 0:04. It is now listed as “cut”."
    )
    expect(page.locator("#queue-status")).to_have_text("1 not heard yet, about 5 s.")
    press_keys(page, "l", "u")
    expect(page.locator("#message")).to_contain_text("Undid moving an edge of “uh” at 0:04.")
    page.dispatch_event("body", "keydown", {"key": "ρ", "code": "KeyR"})  # a Greek keyboard's R
    expect(page.locator("#message")).to_have_text("Rejected “uh” at 0:04.")


def test_muted_lecture_is_never_described_as_cut_or_shorter(fake_lecture, start_site, page):
    fake_lecture.clean(mute=True)
    url = start_site()
    page.goto(url)
    expect(page.locator("#lectures li")).to_contain_text("4 of 5 fillers muted, same length")
    open_page(page, url + fake_lecture.path).get_by_role("button", name="Accept mute").click()
    press_keys(page, "l")
    wait_until_saved(page)
    expect(page.locator("#summary")).to_have_text(
        "4 of 5 fillers to be muted, same length · 2 judged"
    )
    page_text = " ".join(
        page.locator("header, #state, #player, #queue, #sidebar").all_inner_texts()
    )
    assert not re.search(r"\bcut|shorter", page_text)
    fake_lecture.clean()  # without `mute`, the accepted fillers are cut
    assert find_removed_seconds(fake_lecture.output) == {1, 4, 6, 13}


def test_pause_is_reviewable_and_not_counted_as_filler(fake_lecture, store, start_site, page):
    (lecture,) = list_lectures(store)
    plan = load_snapshot(lecture.main.plan.snapshot, store)
    pause = fpcore.Cut(start=9.5, end=12, label="pause", score=1)
    plan = plan.model_copy(update={"cuts": [*plan.cuts, pause]})
    main = replace(
        lecture.main, plan=replace(lecture.main.plan, snapshot=save_snapshot(plan, store))
    )
    update_lecture(lecture.id, store, files=(main,))
    summary = open_page(page, start_site() + fake_lecture.path).locator("#summary")
    expect(summary).to_contain_text(
        "4 of 5 fillers to be cut, 1 pause to be shortened, 4.5 s shorter"
    )
    expect(page.locator("#cuts li")).to_have_count(3)
    page.fill("#cut-search", "pause")
    expect(page.locator("#cuts li")).to_have_text("0:09pause2.5 sshortened")
    press_keys(page, "Enter", "r")
    expect(page.locator("#message")).to_have_text("Rejected the pause at 0:09.")
    expect(summary).to_have_text("4 of 5 fillers cut, 2.0 s shorter · 0 judged")
    assert fake_lecture.verdicts == [(9, "keep")]
