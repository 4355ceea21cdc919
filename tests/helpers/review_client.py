"""Review a lecture through the HTTP API, without a browser."""

from fastapi.testclient import TestClient

from fpcore.lectures.lookup import find_by_source
from tests.helpers.cut_lists import find_cut_entry
from tests.helpers.polling import wait_until
from unhem.review.access import AuthConfig
from unhem.review.server import create_app


class ReviewClient:
    """Send the requests that the review page's scripts send for one lecture."""

    def __init__(self, source, context, client=None):
        self.client = client or create_http_client(context)
        self._lecture_url = f"/api/lectures/{find_by_source(str(source), context.store).lecture.id}"
        self.lecture_data = self.client.get(self._lecture_url).raise_for_status().json()
        self.take = self.lecture_data["take"]

    def get(self, path):
        return self.client.get(f"{self._lecture_url}/{path}", params={"take": self.take})

    def post(self, path, body):
        response = self.client.post(
            f"{self._lecture_url}/{path}", params={"take": self.take}, json=body
        )
        if response.is_success and "cuts" in response.json():
            self.lecture_data = response.json()
        return response

    def get_cut(self, second):
        return find_cut_entry(self.lecture_data["cuts"], second)

    def decide(self, second, verdict, **boundaries):
        self.post(
            "decisions", self.get_cut(second) | boundaries | {"verdict": verdict}
        ).raise_for_status()

    def add_cut(self, start, end, label=None):
        times = {"start": start, "end": end, "filler_start": start, "filler_end": end}
        self.post("decisions", times | {"verdict": "cut", "label": label}).raise_for_status()

    def undo(self):
        self.post("undo", {}).raise_for_status()

    def render(self):
        """Render the lecture, wait for completion, and return the error or None."""
        self.post("render", {"edits": self.lecture_data["edits"]}).raise_for_status()
        wait_until(lambda: self.get("render").json()["finished"])
        return self.get("render").json()["error"]


def create_http_client(context):
    return TestClient(create_app(context, AuthConfig()), base_url="http://127.0.0.1")
