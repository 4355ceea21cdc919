"""A campus whose recordings have a marker in their video, audio and captions.

The marker lies within REDACTION. The audio is noise, so that two files of one event can be aligned.
"""

import json
from functools import cache

import av
import numpy as np

from fpcore.config.settings import Settings
from fpcore.lectures.status import list_current_lectures
from fpcore.scheduling.batch_planner import BatchRequest
from tests.helpers.batch import run_batch
from tests.helpers.cut_lists import edit_cut_list
from tests.helpers.files import touch_file
from tests.helpers.review_client import ReviewClient, create_http_client

SAMPLE_RATE = 8000
FRAME_RATE = 2
DURATION_SECONDS = 14
REDACTION = (9, 12)
MARKER_SECONDS = (9.5, 11.5)
CAPTIONS = (
    "1\n00:00:02,000 --> 00:00:03,500\nSo um light bends\n\n"
    "2\n00:00:09,500 --> 00:00:11,500\nMARKER\n"
)
_MARKER_AMPLITUDE = 30_000  # no other sample comes near it
_MARKER_LEVEL = 235


@cache
def _create_audio(event):
    rng = np.random.default_rng(event)
    envelope = np.repeat(rng.uniform(0.02, 1, DURATION_SECONDS * 10), SAMPLE_RATE // 10)
    return envelope * rng.uniform(-6000, 6000, len(envelope))


def write_recording(path, event=0, gain=1.0, video_level=60, skipped_seconds=0):
    """Write a Matroska file. `gain` changes its take, and `video_level` only its video stream."""
    samples = _create_audio(event) * gain
    for time in MARKER_SECONDS:
        samples[round(time * SAMPLE_RATE)] = _MARKER_AMPLITUDE
    samples = samples[skipped_seconds * SAMPLE_RATE :].astype("<i2")
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", "matroska", options={"fflags": "+bitexact"}) as output:
        options = {"preset": "ultrafast", "g": "2", "threads": "1"}
        video = output.add_stream("libx264", FRAME_RATE, options, width=32, height=32)
        audio = output.add_stream("pcm_s16le", SAMPLE_RATE, layout="mono")
        for second in range(DURATION_SECONDS - skipped_seconds):
            for index in range(second * FRAME_RATE, (second + 1) * FRAME_RATE):
                time = skipped_seconds + index / FRAME_RATE
                has_marker = MARKER_SECONDS[0] <= time < MARKER_SECONDS[1]
                pixels = np.full((32, 32), _MARKER_LEVEL if has_marker else video_level, np.uint8)
                frame = av.VideoFrame.from_ndarray(pixels, "gray")
                frame.pts = index
                output.mux(video.encode(frame))
            block = samples[None, second * SAMPLE_RATE : (second + 1) * SAMPLE_RATE]
            frame = av.AudioFrame.from_ndarray(block, "s16", "mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, second * SAMPLE_RATE
            output.mux(audio.encode(frame))
        output.mux([*video.encode(None), *audio.encode(None)])
    return touch_file(path)


def find_markers(path):
    """Return which of "video", "audio" and "captions" contain the marker."""
    if path.suffix != ".mkv":
        return {"captions"} if b"MARKER" in path.read_bytes() else set()
    streams = set()
    with av.open(str(path)) as container:
        for frame in container.decode():
            if isinstance(frame, av.AudioFrame):
                if frame.to_ndarray().max() >= _MARKER_AMPLITUDE - 1:
                    streams.add("audio")
            elif frame.to_ndarray(format="gray").mean() > _MARKER_LEVEL - 15:
                streams.add("video")
    return streams


def read_video_level(path):
    with av.open(str(path)) as container:
        return round(next(container.decode(video=0)).to_ndarray(format="gray").mean(), -1)


class MarkedCampus:
    """Sources are below `in/COURSE/LECTURER`, and the course LAW is held."""

    def __init__(self, root, context):
        self.root = root
        self.context = context
        self.client = create_http_client(context)
        self.settings = Settings(
            sources=[str(root / "in")],
            output=str(root / "out"),
            pattern="{course}/{lecturer}/*",
            defaults={"model": "scripted", "gate": False},
            courses={"LAW": {"hold": True}},
            schedule={"settle_seconds": 0},
        )

    def add_recording(self, relative_path, **parameters):
        return write_recording(self.root / "in" / relative_path, **parameters)

    def run_weekly(self):
        return run_batch(self.settings, self.context, BatchRequest(weekly=True))

    def get_output(self, source):
        return self.root / "out" / source.relative_to(self.root / "in")

    def list_published(self):
        paths = (self.root / "out").rglob("[!.]*")
        return sorted(path for path in paths if path.suffix in (".mkv", ".srt", ".txt"))

    def list_published_names(self):
        return [path.relative_to(self.root / "out").as_posix() for path in self.list_published()]

    def find_published_markers(self):
        return {stream for path in self.list_published() for stream in find_markers(path)}

    def find_lecture(self, source):
        lectures = list_current_lectures(self.context.store)
        return next(e for e in lectures if str(source) in (file.source for file in e.files))

    def list_warning_codes(self, source):
        return [warning.code for warning in self.find_lecture(source).status.warnings]

    def open_page(self, source):
        return ReviewClient(self.find_lecture(source).source, self.context, self.client)

    def redact_in_list(self, source):
        entry = dict(zip(("start", "end"), REDACTION, strict=True))
        edit_cut_list(self.get_list(source), lambda cuts: cuts.append(entry))

    def get_list(self, source):
        return self.get_output(source).with_suffix(".cuts.json")

    def read_cuts(self, source):
        return json.loads(self.get_list(source).read_text())["cuts"]
