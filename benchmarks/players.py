"""Play retimed recordings and seek to each join, in Chromium, Firefox and mpv."""

import argparse
import json
import queue
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

import fpcore
from benchmarks.lecture_factory import LectureFactory
from benchmarks.timing import print_header, print_row
from fpcore.core.timeline import Span, TimeMap
from synthetic.sync_patterns import SYNC_PATTERNS

CUTS = [(2, 2.4), (4, 4.9), (6, 6.15), (6.2, 6.4), (6.45, 6.6), (9, 11), (13, 13.6), (16, 16.3)]
PlaybackMetrics = dict[str, float]  # `wait_count`, and `max_stall`, `lag` and `max_seek` in seconds
PAGE_HTML = """<video muted width=640></video><script type=module>
const video = document.querySelector("video");
const parameters = new URLSearchParams(location.search);
const result = { max_stall: 0, max_seek: 0, wait_count: 0 };
const waitForEvent = (name) =>
  new Promise((resolve) => video.addEventListener(name, resolve, { once: true }));
const getSeconds = () => performance.now() / 1000;
const postResult = (body) => fetch("/result", { method: "POST", body: JSON.stringify(body),
  headers: { "Content-Type": "application/json" } });
video.onerror = () => postResult({});
video.src = parameters.get("file");
await waitForEvent("canplaythrough");
await new Promise((resolve) => setTimeout(resolve, 3000)); // the browser is still starting
await video.play();
video.onwaiting = () => result.wait_count++;
const playStart = getSeconds();
let lastAdvance = playStart;
let position = 0;
const timer = setInterval(() => {
  if (video.currentTime > position) {
    lastAdvance = getSeconds();
    position = video.currentTime;
  }
  result.max_stall = Math.max(result.max_stall, getSeconds() - lastAdvance);
}, 10);
await waitForEvent("ended");
clearInterval(timer);
video.onwaiting = null;
result.lag = getSeconds() - playStart - video.duration;
for (const join of parameters.get("joins").split(",").reverse()) {
  const seekStart = getSeconds();
  video.currentTime = join;
  await waitForEvent("seeked");
  result.max_seek = Math.max(result.max_seek, getSeconds() - seekStart);
}
postResult(result);
</script>"""
_FIREFOX_OFFLINE_PREFERENCES = {
    "datareporting.policy.dataSubmissionEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disabled": True,
}


@contextmanager
def _serve_directory(directory: Path) -> Iterator[tuple[str, queue.Queue[PlaybackMetrics]]]:
    """Serve the test page and `directory`; yield the URL and a queue of the posted results."""
    app = FastAPI()
    results = queue.Queue[PlaybackMetrics]()

    @app.post("/result")
    def receive_result(result: PlaybackMetrics) -> None:
        results.put(result)

    app.get("/")(lambda: HTMLResponse(PAGE_HTML))
    app.mount("/media", StaticFiles(directory=directory))
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", results
        finally:
            server.should_exit = True
            thread.join()


def _prepare_chromium(profile: Path) -> list[str]:
    flags = "--disable-background-networking", "--disable-component-update", "--no-sandbox"
    return [
        "chromium",
        "--headless",
        "--remote-debugging-port=0",
        f"--user-data-dir={profile}",
        *flags,
    ]


def _prepare_firefox(profile: Path) -> list[str]:
    lines = (
        f'user_pref("{name}", {json.dumps(value)});'
        for name, value in _FIREFOX_OFFLINE_PREFERENCES.items()
    )
    (profile / "user.js").write_text("\n".join(lines))
    return ["firefox-esr", "--headless", "--profile", str(profile)]


def play_in_browser(
    prepare_command: Callable[[Path], list[str]], path: Path, joins: list[float]
) -> PlaybackMetrics:
    query = urlencode({"file": f"/media/{path.name}", "joins": ",".join(map(str, joins))})
    with (
        _serve_directory(path.parent) as (url, results),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        subprocess.Popen(
            [*prepare_command(Path(profile)), f"{url}/?{query}"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as browser,
    ):
        try:
            return results.get(timeout=90)
        finally:
            browser.terminate()


def play_in_mpv(path: Path, joins: list[float]) -> PlaybackMetrics:
    client_socket, mpv_socket = socket.socketpair()
    options = ["--no-config", "--really-quiet", "--vo=null", "--ao=null", "--keep-open", "--pause"]
    command = ["mpv", *options, f"--input-ipc-client=fd://{mpv_socket.fileno()}", str(path)]
    with client_socket, mpv_socket, subprocess.Popen(command, pass_fds=[mpv_socket.fileno()]):
        messages = map(json.loads, client_socket.makefile())

        def send_command(*arguments: object) -> Any:
            client_socket.sendall(json.dumps({"command": arguments}).encode() + b"\n")
            return next(message for message in messages if "error" in message).get("data")

        time.sleep(1)
        send_command("set_property", "pause", False)
        start = last_advance = time.perf_counter()
        position = 0.0
        result = {"max_stall": 0.0, "max_seek": 0.0, "wait_count": 0.0}
        while not send_command("get_property", "eof-reached"):
            audio_time = send_command("get_property", "audio-pts")
            if audio_time is None or audio_time > position:
                last_advance = time.perf_counter()
                position = audio_time or position
            result["max_stall"] = max(result["max_stall"], time.perf_counter() - last_advance)
            time.sleep(0.01)
        result["lag"] = time.perf_counter() - start - send_command("get_property", "duration")
        for join in reversed(joins):
            start = time.perf_counter()
            send_command("seek", join, "absolute+exact")
            next(message for message in messages if message.get("event") == "playback-restart")
            result["max_seek"] = max(result["max_seek"], time.perf_counter() - start)
        send_command("quit")
    return result


PLAYERS: dict[str, Callable[[Path, list[float]], PlaybackMetrics]] = {
    "Chromium": partial(play_in_browser, _prepare_chromium),
    "Firefox": partial(play_in_browser, _prepare_firefox),
    "mpv": play_in_mpv,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    arguments = parser.parse_args()
    factory = LectureFactory(arguments.corpus, arguments.work)
    time_map = TimeMap([Span(*cut) for cut in CUTS], 18)
    joins = [round(time_map.map_audio_time(cut.start), 3) for cut in time_map.cuts]
    print_header(
        "Recording", "Player", "Waits", "Longest pause", "Behind at the end", "Slowest seek"
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        sources = [
            factory.create_lecture(kind, 0.3) for kind in ("slides-vfr", "1080p", "1080p-webcam")
        ]
        sources.append(
            SYNC_PATTERNS["WebM, VP9, Opus, 29.97 fps"].write(directory / "flashes.webm", 19)
        )
        for source in sources:
            output = directory / "out" / source.name
            fpcore.render(source, CUTS, output, store=directory / "store")
            for player, play in PLAYERS.items():
                metrics = play(output, joins)
                times = (
                    f"{1000 * metrics[key]:.0f} ms" for key in ("max_stall", "lag", "max_seek")
                )
                print_row(source.name, player, int(metrics["wait_count"]), *times)


if __name__ == "__main__":
    main()
