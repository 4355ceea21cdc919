"""Measure the review page's latency with 600 captioned cuts, and with 10,000 lectures."""

import argparse
import datetime
import json
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

import fpcore
from benchmarks.lecture_factory import LectureFactory
from benchmarks.timing import UNHEM, print_header, print_row
from fpcore.core.hashing import hash_values
from fpcore.filesystem import files
from fpcore.lectures.review import load_review
from fpcore.lectures.status import save_with_status
from fpcore.store.format import open_store
from fpcore.store.layout import Store
from fpcore.store.lectures import list_lectures
from fpcore.store.manifests import load_manifest, save_manifest

LECTURE_MINUTES = 90
CUT_COUNT = 600
RELOAD_COUNT = 5
LECTURER_COUNT = 200
WEEK_COUNT = 50
EXAMPLE = Path(__file__).parent.parent / "examples" / "lecture.mp4"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
WORDS = "so the derivative of this function is what we call its slope at that point"
# Returns the milliseconds from a key press until after the frame that shows its effect.
TIME_KEY_PRESS = """async (key) => {
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""


@contextmanager
def start_browser_and_server(store: Store) -> Iterator[tuple[Page, str]]:
    """Yield a Chromium page and the URL of a newly started review server."""
    command = [str(UNHEM), "review", "--port", "0", "--store", store.url]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS
        )
        page = browser.new_page()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                yield page, server.stdout.readline().split()[-1]
            finally:
                server.terminate()


def _time_page_load(page: Page, url: str) -> float:
    """Return the seconds from navigating to `url` until the page is drawn."""
    start = time.perf_counter()
    page.goto(url)
    page.wait_for_function("() => 'ready' in document.body.dataset", timeout=300_000)
    page.evaluate(TIME_KEY_PRESS, "Shift")
    return time.perf_counter() - start


def _measure_page_loads(title: str, page: Page, url: str) -> None:
    print_row(f"{title}, first after the server's start", f"{_time_page_load(page, url):.2f} s")
    times = []
    for _ in range(RELOAD_COUNT):
        page.wait_for_timeout(2000)
        times.append(_time_page_load(page, url))
    print_row(f"{title}, again", f"{np.median(times):.2f} s")


def pad_cut_list(cut_list: Path) -> None:
    """Add synthetic low-confidence cuts to `cut_list` until it has `CUT_COUNT` entries."""
    content = json.loads(cut_list.read_text())
    used_slots = {round(cut["start"] / 4) for cut in content["cuts"]}
    free_starts = [4.0 * slot for slot in range(1, 15 * LECTURE_MINUTES) if slot not in used_slots]
    starts = np.random.default_rng(0).choice(
        free_starts, CUT_COUNT - len(content["cuts"]), replace=False
    )
    content["cuts"] += [{"start": start, "end": start + 0.4, "score": 0.95} for start in starts]
    cut_list.write_text(json.dumps(content))


def write_captions(source: Path) -> None:
    """Write a WebVTT sidecar for `source`, with 150 random words a minute."""
    rng = np.random.default_rng(0)
    times = [
        f"{datetime.timedelta(seconds=start)}.000".zfill(12)
        for start in range(0, 60 * LECTURE_MINUTES + 1, 4)
    ]
    cues = (
        f"{start} --> {end}\n{' '.join(rng.choice(WORDS.split(), 10))}"
        for start, end in pairwise(times)
    )
    source.with_suffix(".vtt").write_text("\n\n".join(["WEBVTT", *cues]))


def measure_long_lecture(store: Store) -> None:
    with start_browser_and_server(store) as (page, url):
        _time_page_load(page, url)
        _measure_page_loads(
            "Opening a lecture", page, f"{url}/lectures/{list_lectures(store)[0].id}"
        )
        page.select_option("#shown", "time")
        row_count = page.locator("#cuts li").count()
        context_count = page.locator("#cuts .has-context").count()
        print_row("Its cuts, and those with words", f"{row_count}, {context_count}")
        for key, title in (("n", "Next"), ("a", "Accept, and next")):
            times = []
            for _ in range(40):
                page.wait_for_timeout(500)
                times.append(page.evaluate(TIME_KEY_PRESS, key))
            print_row(title, f"median {np.median(times):.0f} ms, slowest {max(times):.0f} ms")


def populate_archive(directory: Path, store: Store) -> None:
    """Clean the example, and copy its record for 10,000 empty files in `directory`."""
    fpcore.clean(EXAMPLE, directory / "first", store=store.url)
    (template,) = list_lectures(store)
    manifest = load_manifest(template.id, store)
    (media,) = (entry for entry in manifest.files if entry.role == "media")
    for index in range(LECTURER_COUNT * WEEK_COUNT):
        week, lecturer_index = divmod(index, LECTURER_COUNT)
        date = datetime.date(2025, 1, 6) + datetime.timedelta(7 * week + lecturer_index % 5)
        course = f"C{lecturer_index}"
        lecturer = f"lecturer-{lecturer_index}"
        source = f"{directory}/in/{course}/{lecturer}/{date}.mp4"
        output = f"{directory}/out/{course}/{lecturer}/{date}.mp4"
        for url in (source, output):
            files.write_bytes(url, b"")
        file = replace(
            template.main,
            source=source,
            output=output,
            date=date,
            signature=files.get_source_signature(source) or "",
            fingerprints=(hash_values(index),),
        )
        options = replace(template.options, lecturer=lecturer)
        lecture = replace(
            template, id=hash_values(source), files=(file,), course=course, options=options
        )
        entry = replace(
            media,
            url=output,
            signature=files.get_stat_signature(output) or "",
            source_key=hash_values(source),
            fingerprint=file.fingerprint,
        )
        key = load_review(lecture, store).publication_key
        save_manifest(replace(manifest, id=lecture.id, files=(entry,), key=key), store)
        save_with_status(lecture, store)


def measure_archive(store: Store) -> None:
    start = time.perf_counter()
    with start_browser_and_server(store) as (page, url):
        print_row(
            f"Starting the browser, and a server with {LECTURER_COUNT * WEEK_COUNT:,} lectures",
            f"{time.perf_counter() - start:.1f} s",
        )
        _measure_page_loads("Their overview", page, url)
        start = time.perf_counter()
        page.fill("#lecture-search", "lecturer-77")
        page.wait_for_function(
            "() => document.querySelectorAll('#statistics article').length === 1"
        )
        print_row("A search in it", f"{time.perf_counter() - start:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    cached_lecture = LectureFactory(arguments.corpus, arguments.work).create_lecture(
        "1080p", LECTURE_MINUTES
    )
    print_header("Step", "Measured")
    with tempfile.TemporaryDirectory() as name:
        source = Path(shutil.copy(cached_lecture, name))
        store = open_store(f"{name}/store")
        options = "--lecturer", "a", "--out", f"{name}/out", "--store", store.url
        subprocess.check_output([UNHEM, "detect", source, *options])
        pad_cut_list(Path(name, "out", f"{source.stem}.cuts.json"))
        write_captions(source)
        measure_long_lecture(store)
        store = open_store(f"{name}/archive")
        populate_archive(Path(name), store)
        measure_archive(store)


if __name__ == "__main__":
    main()
