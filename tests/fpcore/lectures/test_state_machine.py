"""Stateful test: after any sequence of operations, each output matches a reference model."""

import shutil
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import fpcore
from fpcore.config.settings import OptionOverrides, ScheduleSettings, Settings
from fpcore.execution.context import create_local_context
from fpcore.lectures.status import list_current_lectures
from fpcore.maintenance.pruning import prune_store
from fpcore.scheduling.batch_planner import BatchRequest
from fpcore.store.format import open_store
from tests.helpers.batch import run_batch, run_direct_batch
from tests.helpers.cut_lists import edit_cut_list, find_cut_entry
from tests.helpers.fake_detector import FILLER_SCORES, HIGH_SCORE, LOW_SCORE, save_fake_model
from tests.helpers.files import touch_file
from tests.helpers.media import remux_with_new_title
from tests.helpers.noise_recordings import find_removed_seconds, write_noise_recording
from tests.helpers.review_client import ReviewClient, create_http_client

MODEL_SCORES = FILLER_SCORES, {1: HIGH_SCORE, 4: LOW_SCORE, 6: HIGH_SCORE, 11: HIGH_SCORE}
# Added fillers; test_publication_safety.py has the redactions. The second span contains a filler
# that only one model detects.
MANUAL_CUTS = (2, 3), (10, 12)
FINAL_STATES = "done", "held"
lecture_indices = st.integers(0, 2)
filler_seconds = st.sampled_from([1, 4, 6, 8, 13])


@dataclass
class TakeState:
    """The expected state of one take of one lecture."""

    take: int
    model: int | None = None  # index of the model that produced its plan
    decisions: list = field(default_factory=list)  # (filler second or manual cut span, is_cut)
    is_reviewed: bool = False
    approved_edits: list = field(default_factory=list)

    @property
    def edits(self):
        latest_decisions = dict(self.decisions)
        planned = {
            second for second, score in MODEL_SCORES[self.model].items() if score == HIGH_SCORE
        }
        return planned - latest_decisions.keys() | {
            target for target, is_cut in latest_decisions.items() if is_cut
        }

    @property
    def removed_seconds(self):
        return {
            second
            for edit in self.edits
            for second in ([edit] if type(edit) is int else range(*edit))
        }


@dataclass
class LectureState:
    relative_path: str
    current: TakeState
    is_processed: bool = False  # a run has processed this take at this path
    pending_edit_count: int = 0  # cut list entries edited since the last import
    output: tuple | None = None  # (take, edits, removed seconds) of the output file
    is_stale: bool = False  # the source has changed since the last run

    @property
    def is_held(self):
        return (
            self.relative_path.startswith("LAW")
            and self.current.edits not in self.current.approved_edits
        )


class LectureStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.counter = count()
        self.model = 0
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.store = open_store(self.root / "store")
        self.context = self.stack.enter_context(create_local_context(self.store, 1))
        self.client = self.stack.enter_context(create_http_client(self.context))
        save_fake_model("scripted", self.store, MODEL_SCORES[0])
        self.lectures = [
            LectureState(self.create_relative_path(course), TakeState(0))
            for course in ("PHY", "LAW")
        ]
        for lecture in self.lectures:
            write_noise_recording(self.get_source_path(lecture))
        self.run_weekly_batch()

    def teardown(self):
        self.stack.close()

    def create_relative_path(self, course):
        return f"{course}/{next(self.counter)}.wav"

    def get_source_path(self, lecture):
        return self.root / "in" / lecture.relative_path

    def get_output_path(self, lecture):
        return self.root / "out" / lecture.relative_path

    def get_cut_list_path(self, lecture):
        return self.get_output_path(lecture).with_suffix(".cuts.json")

    def select_lecture(self, index):
        """Return a lecture whose current file has been processed."""
        lecture = self.lectures[index % len(self.lectures)]
        if not lecture.is_processed:
            self.run_weekly_batch()
        return lecture

    def create_review_client(self, lecture):
        return ReviewClient(self.get_source_path(lecture), self.context, self.client)

    def update_expected_state(self, lecture, should_render=True):
        current = lecture.current
        current.is_reviewed |= bool(lecture.pending_edit_count)
        current.model = current.model if current.is_reviewed else self.model
        lecture.is_processed, lecture.pending_edit_count = True, 0
        if should_render and not lecture.is_held:
            lecture.output = current.take, current.edits, current.removed_seconds
            lecture.is_stale = False

    def get_expected_state(self, lecture):
        if lecture.is_held:
            return "held"
        if lecture.output is None:
            return "waiting"
        is_current = lecture.output[:2] == (lecture.current.take, lecture.current.edits)
        return "done" if is_current and not lecture.is_stale else "changed"

    @rule()
    def run_weekly_batch(self):
        batch_settings = Settings(
            sources=[str(self.root / "in")],
            output=str(self.root / "out"),
            pattern="{course}/*",
            defaults=OptionOverrides(model="scripted", together=False),
            courses={"LAW": OptionOverrides(hold=True)},
            schedule=ScheduleSettings(settle_seconds=0),
        )
        outcomes = run_batch(batch_settings, self.context, BatchRequest(weekly=True))
        assert [outcome.error for outcome in outcomes.values() if outcome.error] == []
        for lecture in self.lectures:
            must_run = (
                not lecture.is_processed or self.get_expected_state(lecture) not in FINAL_STATES
            )
            if Path(lecture.relative_path).name in outcomes:
                self.update_expected_state(lecture)
            else:
                assert not must_run

    @rule(index=lecture_indices)
    def clean(self, index):
        lecture = self.select_lecture(index)
        output_directory = self.get_output_path(lecture).parent
        fpcore.clean(
            self.get_source_path(lecture),
            output_directory,
            model="scripted",
            together=False,
            store=self.store.url,
        )
        self.update_expected_state(lecture)

    @rule(index=lecture_indices)
    def detect(self, index):
        lecture = self.select_lecture(index)
        directory = self.get_output_path(lecture).parent
        options = {"render": False, "model": "scripted", "together": False}
        (outcome,) = run_direct_batch(
            [self.get_source_path(lecture)], directory, self.context, **options
        ).values()
        assert outcome.error is None
        self.update_expected_state(lecture, should_render=False)

    def is_repeated(self, lecture, target, is_cut):
        """Return whether the server could take this decision for a resent one, and ignore it."""
        return lecture.current.decisions[-1:] == [(target, is_cut)]

    def record_decision(self, lecture, target, is_cut):
        lecture.current.decisions.append((target, is_cut))
        lecture.current.is_reviewed, lecture.pending_edit_count = True, 0

    @rule(index=lecture_indices, second=filler_seconds, is_cut=st.booleans())
    def decide(self, index, second, is_cut):
        review_client = self.create_review_client(lecture := self.select_lecture(index))
        if review_client.get_cut(second) and not self.is_repeated(lecture, second, is_cut):
            review_client.decide(second, "cut" if is_cut else "keep")
            self.record_decision(lecture, second, is_cut)

    @rule(index=lecture_indices, span=st.sampled_from(MANUAL_CUTS))
    def add_cut(self, index, span):
        lecture = self.select_lecture(index)
        if not self.is_repeated(lecture, span, True):
            self.create_review_client(lecture).add_cut(*span, label="uh")
            self.record_decision(lecture, span, True)

    @rule(index=lecture_indices)
    def undo(self, index):
        self.create_review_client(lecture := self.select_lecture(index)).undo()
        lecture.current.is_reviewed |= bool(lecture.pending_edit_count)
        lecture.current.decisions, lecture.pending_edit_count = lecture.current.decisions[:-1], 0

    @rule(index=lecture_indices, second=filler_seconds, should_delete=st.booleans())
    def edit_cut_list_entry(self, index, second, should_delete):
        def toggle_entry(cuts):
            if (cut := find_cut_entry(cuts, second)) is None:
                return
            is_cut = cut["action"] == "keep"
            if should_delete and not is_cut:
                cuts.remove(cut)
            cut["action"] = "cut" if is_cut else "keep"
            lecture.current.decisions.append((second, is_cut))
            lecture.pending_edit_count = 1

        # Two edits between imports would form one undo step, in line order.
        if not (lecture := self.select_lecture(index)).pending_edit_count:
            edit_cut_list(self.get_cut_list_path(lecture), toggle_entry)

    @rule(index=lecture_indices)
    def touch_cut_list(self, index):
        touch_file(self.get_cut_list_path(self.select_lecture(index)))

    @rule(index=lecture_indices)
    def retag_source(self, index):
        touch_file(
            remux_with_new_title(self.get_source_path(lecture := self.select_lecture(index)))
        )
        lecture.is_stale, lecture.is_processed = True, False

    @rule(index=lecture_indices)
    def move_source(self, index):
        old_path = self.get_source_path(lecture := self.select_lecture(index))
        # An unprocessed copy could be mistaken for the moved file.
        if all(other.is_processed for other in self.lectures):
            lecture.relative_path = self.create_relative_path(old_path.parent.name)
            old_path.rename(self.get_source_path(lecture))
            lecture.is_processed, lecture.output = False, None
            self.run_weekly_batch()

    @rule(index=lecture_indices, course=st.sampled_from(["PHY", "LAW"]))
    def copy_source(self, index, course):
        if len(self.lectures) < 3:
            original = self.select_lecture(index)
            self.lectures.append(
                LectureState(self.create_relative_path(course), TakeState(original.current.take))
            )
            shutil.copy(self.get_source_path(original), self.get_source_path(self.lectures[-1]))
            self.run_weekly_batch()

    @rule(index=lecture_indices)
    def replace_take(self, index):
        lecture = self.select_lecture(index)
        self.get_cut_list_path(lecture).unlink()  # an edited list would block the new take
        lecture.current = TakeState(1 + next(self.counter))
        lecture.is_processed, lecture.pending_edit_count = False, 0
        write_noise_recording(self.get_source_path(lecture), lecture.current.take)

    @rule()
    def switch_model(self):
        self.model = 1 - self.model
        save_fake_model("scripted", self.store, MODEL_SCORES[self.model])

    @rule(index=lecture_indices)
    def approve_and_render(self, index):
        lecture = self.select_lecture(index)
        assert self.create_review_client(lecture).render() is None
        lecture.current.approved_edits.append(lecture.current.edits)
        lecture.current.is_reviewed = True
        self.update_expected_state(lecture)

    @rule(index=lecture_indices)
    def render(self, index):
        lecture, output_path = self.select_lecture(index), self.root / f"{next(self.counter)}.wav"
        fpcore.render(
            self.get_source_path(lecture),
            self.get_cut_list_path(lecture),
            output_path,
            store=self.store.url,
        )
        assert (
            find_removed_seconds(output_path, lecture.current.take)
            == lecture.current.removed_seconds
        )

    @rule(days=st.sampled_from([None, 0]))
    def prune(self, days):
        prune_store(self.store, days, dry_run=False)

    @invariant()
    def check_outputs_and_states(self):
        states = {row.source: row.status.state for row in list_current_lectures(self.store)}
        assert len(states) == len(self.lectures)
        for lecture in self.lectures:
            if lecture.output:
                assert (
                    find_removed_seconds(self.get_output_path(lecture), lecture.output[0])
                    == lecture.output[2]
                )
            else:
                assert not self.get_output_path(lecture).exists()
            if lecture.is_processed:
                assert states[str(self.get_source_path(lecture))] == self.get_expected_state(
                    lecture
                )


def test_random_operation_sequences_match_reference_model(fake_model):
    hypothesis_settings = settings(
        max_examples=25,
        stateful_step_count=25,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(LectureStateMachine, settings=hypothesis_settings)
