"""A WebDriver BiDi client for stock Firefox, since Playwright can drive only its patched build.

`FirefoxPage` implements the subset of Playwright's `Page` that the cross-browser tests use.
"""

import json
import re
import subprocess
from contextlib import contextmanager
from itertools import count

from websockets.sync.client import connect

from tests.helpers.polling import wait_until

WEBDRIVER_KEYS = {"Enter": "\ue006", "Escape": "\ue00c"}
PREFERENCES = {
    "media.cubeb.force_mock_context": True,  # else the clock stops without an audio device
    "network.dns.disabled": True,  # with no proxy, this blocks requests to Mozilla's services
    "network.proxy.type": 0,
}


class FirefoxPage:
    def __init__(self, socket):
        self._socket = socket
        self._command_ids = count()
        self.keyboard = self
        self._send_command("session.new", capabilities={})
        self._context_id = self._send_command("browsingContext.getTree")["contexts"][0]["context"]

    def _send_command(self, method, **params):
        self._socket.send(
            json.dumps({"id": next(self._command_ids), "method": method, "params": params})
        )
        response = json.loads(self._socket.recv(timeout=120))
        assert response["type"] == "success", response
        return response["result"]

    def goto(self, url):
        self._send_command(
            "browsingContext.navigate", context=self._context_id, url=url, wait="complete"
        )

    def press(self, key):
        key_events = [
            {"type": event_type, "value": WEBDRIVER_KEYS.get(key, key)}
            for event_type in ("keyDown", "keyUp")
        ]
        keyboard = {"type": "key", "id": "keyboard", "actions": key_events}
        self._send_command("input.performActions", context=self._context_id, actions=[keyboard])

    def evaluate(self, function):
        script = f"Promise.resolve(({function})()).then((value) => JSON.stringify(value ?? null))"
        target = {"context": self._context_id}
        response = self._send_command(
            "script.evaluate", expression=script, target=target, awaitPromise=True
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def wait_for_function(self, function):
        wait_until(lambda: self.evaluate(function), 60)


@contextmanager
def launch_firefox(executable, profile_directory):
    """Start headless Firefox with a new profile, and yield a `FirefoxPage` for its tab."""
    profile_directory.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile_directory / "user.js").write_text("".join(lines))
    command = [
        executable,
        "--headless",
        "--profile",
        profile_directory,
        "--remote-debugging-port=0",
        "about:blank",
    ]
    log_path = profile_directory / "log"
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(command, stdout=log_file, stderr=log_file) as process,
    ):
        try:
            url = wait_until(lambda: re.search(r"(ws://\S+)\s", log_path.read_text()))[1]
            with connect(f"{url}/session", proxy=None) as socket:
                yield FirefoxPage(socket)
        finally:
            process.terminate()
