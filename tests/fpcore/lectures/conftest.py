from dataclasses import dataclass
from pathlib import Path

import pytest

import fpcore
from fpcore.config.settings import OptionOverrides, ScheduleSettings, Settings
from fpcore.execution.context import ExecutionContext
from fpcore.lectures.status import list_current_lectures
from fpcore.scheduling.batch_planner import BatchRequest
from tests.helpers.batch import run_batch
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.review_client import ReviewClient


@dataclass
class LectureFixture:
    """A noise recording under `in/` for the fake detector, with its outputs under `out/`."""

    root: Path
    relative_path: str
    context: ExecutionContext

    @property
    def source(self):
        return self.root / "in" / self.relative_path

    @property
    def output(self):
        return self.root / "out" / self.relative_path

    @property
    def cut_list_path(self):
        return self.output.with_suffix(".cuts.json")

    @property
    def record(self):
        return next(
            lecture
            for lecture in list_current_lectures(self.context.store)
            if lecture.source == str(self.source)
        )

    def clean(self, take=0, model="scripted", **options):
        self.outcome = fpcore.clean(self.source, self.output.parent, model=model, **options)
        return find_removed_seconds(self.output, take)

    def run_weekly(self, since=None):
        settings = Settings(
            sources=[str(self.root / "in")],
            output=str(self.root / "out"),
            pattern="{course}/{lecturer}/{date}",
            defaults=OptionOverrides(model="scripted"),
            courses={"LAW": OptionOverrides(hold=True)},
            schedule=ScheduleSettings(settle_seconds=0),
        )
        return run_batch(settings, self.context, BatchRequest(since=since, weekly=True))

    def open_review(self):
        return ReviewClient(self.source, self.context)


@pytest.fixture
def create_fake_lecture(tmp_path, context, fake_model):
    def create(relative_path, take=0):
        fake_lecture = LectureFixture(tmp_path, relative_path, context)
        write_noise_recording(fake_lecture.source, take)
        return fake_lecture

    return create


@pytest.fixture
def fake_lecture(create_fake_lecture):
    fake_lecture = create_fake_lecture("PHY/a/2020-01-06.wav")
    assert fake_lecture.clean() == {1, 4, 6, 13}
    return fake_lecture
