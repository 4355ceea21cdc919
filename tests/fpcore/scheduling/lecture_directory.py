"""Input directories for grouping tests. The fake detector cuts a main file at `CUT_STARTS`."""

import json

import av
import numpy as np

from fpcore.config.settings import OptionOverrides, ScheduleSettings, Settings
from fpcore.lectures.status import list_current_lectures
from fpcore.scheduling.batch_planner import BatchRequest
from synthetic.room_simulation import simulate_far_field, simulate_recorder_clock
from tests.helpers.batch import create_direct_request, plan_jobs, run_batch
from tests.helpers.files import touch_file
from tests.helpers.media import write_tracks
from tests.helpers.signals import SPEECH_RATE, synthesize_speech

SPEECH, OTHER_SPEECH = (synthesize_speech(14, seed)[0][: 24 * SPEECH_RATE] for seed in (0, 1))
CAMERA_OFFSET_SECONDS = 2.5
CUT_STARTS = [1, 4, 6, 13]


def write_audio(path, samples, codec="pcm_s16le"):
    path.parent.mkdir(parents=True, exist_ok=True)
    return touch_file(write_tracks(path, samples, rate=SPEECH_RATE, codec=codec))


def write_camera_audio(path, speech=SPEECH):
    """Write `speech` as a distant microphone that starts `CAMERA_OFFSET_SECONDS` late."""
    far_field = simulate_far_field(speech, SPEECH_RATE, rt60_seconds=0.4)
    return write_audio(
        path, 0.2 * simulate_recorder_clock(far_field, SPEECH_RATE, CAMERA_OFFSET_SECONDS)
    )


def write_silent_video(path, seconds=24):
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", 10, width=64, height=64)
        for index in range(round(seconds * 10)):
            frame = av.VideoFrame.from_ndarray(np.full((64, 64), 90, np.uint8), "gray")
            frame.pts = index
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def read_cut_starts(path, action="cut"):
    cuts = json.loads(path.read_text())["cuts"]
    return [
        round(cut.get("filler_start", cut["start"]), 1)
        for cut in cuts
        if cut.get("action", "cut") == action
    ]


class LectureDirectory:
    def __init__(self, root, context):
        self.root = root
        self.context = context
        self.input_path = root / "in"
        self.output_path = root / "out"
        self.main = write_audio(self.input_path / "lapel.wav", SPEECH)

    def create_settings(self, exclude=(), **choices):
        return Settings(
            sources=[str(self.input_path)],
            output=str(self.output_path),
            exclude=list(exclude),
            defaults=OptionOverrides(model="scripted", **choices),
            schedule=ScheduleSettings(settle_seconds=0),
        )

    def run_weekly(self, **choices):
        return run_batch(self.create_settings(**choices), self.context, BatchRequest(weekly=True))

    def plan_groups(self, **options):
        request = create_direct_request([self.input_path], self.output_path, **options)
        jobs = plan_jobs(Settings(), self.context, request)
        return [[file.name for file in group.job.files] for group in jobs]

    @property
    def states(self):
        return {
            lecture.main.name: lecture.status.state
            for lecture in list_current_lectures(self.context.store)
        }
