"""In any order of events and faults, nothing redacted or unapproved is published.

STATE_MACHINE_SCALE multiplies the number of histories.
"""

import errno
import os
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import fpcore
from fpcore.execution.context import create_local_context
from fpcore.filesystem import files
from fpcore.maintenance.pruning import prune_store
from fpcore.store import locks
from fpcore.store.format import open_store
from tests.fpcore.lectures.marked_campus import (
    CAPTIONS,
    REDACTION,
    MarkedCampus,
    find_markers,
    write_recording,
)
from tests.helpers.cut_lists import edit_cut_list
from tests.helpers.fake_detector import save_fake_model
from tests.helpers.files import touch_file

HISTORY_COUNT = 6 * int(os.environ.get("STATE_MACHINE_SCALE", "1"))
STEP_COUNT = 12
OWNERS = st.sampled_from(["PHY/a", "LAW/a", "LAW/b"])
FILE_INDEX = st.integers(0, 1)
WRITE_OPERATIONS = ("move_file", "remove_file")
READ_OPERATIONS = ("read_bytes", "list_names", "stat")


class Killed(BaseException):
    pass


class PublicationMachine(RuleBasedStateMachine):
    """One lecture, of one or two files."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        root = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        store = open_store(root / "store")
        save_fake_model("scripted", store)
        self.campus = MarkedCampus(root, self.stack.enter_context(create_local_context(store, 1)))
        self.numbers = count(1)
        self.recordings = {}  # the parameters of each file, by name
        self.caption_version = None
        self.rejected_seconds = set()
        self.is_redacted = False
        self.is_processed = False  # a run has completed since the files changed
        self.approved_versions = set()
        self.checked_files = set()  # with a marker only until the first run after the redaction

    def teardown(self):
        self.stack.close()

    @property
    def directory(self):
        return self.campus.root / "in" / self.owner

    @property
    def version(self):
        """All that an approval covers."""
        contents = frozenset(tuple(sorted(each.items())) for each in self.recordings.values())
        cuts = self.is_redacted, frozenset(self.rejected_seconds)
        return self.owner, contents, self.caption_version, cuts

    def select_source(self, index):
        return self.directory / sorted(self.recordings)[index % len(self.recordings)]

    def write_source(self, name, **changes):
        self.recordings[name] = self.recordings.get(name, {}) | changes
        write_recording(self.directory / name, **self.recordings[name])
        self.is_processed = False

    def open_page(self):
        if not self.is_processed:
            self.run_weekly()
        return self.campus.open_page(self.select_source(0))

    def get_redaction(self, name):
        return [time - self.recordings[name].get("skipped_seconds", 0) for time in REDACTION]

    @initialize(owner=OWNERS, is_redacted=st.booleans())
    def create_lecture(self, owner, is_redacted):
        self.owner = owner
        self.write_source("0.mkv")
        self.change_captions(index=0, exists=True)
        self.approve_and_render()
        self.check_published_files()
        if is_redacted:
            self.redact_on_page()

    @rule()
    def run_weekly(self):
        assert [each.error for each in self.campus.run_weekly().values() if each.error] == []
        self.is_processed = True
        lecture = self.campus.find_lecture(self.select_source(0))
        assert sorted(file.name for file in lecture.files) == sorted(self.recordings)
        assert lecture.status.state in (("done", "held") if "LAW" in self.owner else ("done",))
        expected_names = {f"{self.owner}/{path.name}" for path in self.directory.iterdir()}
        published_names = set(self.campus.list_published_names())
        if lecture.status.state == "done":
            assert published_names == expected_names
        assert {name for name in published_names if name.endswith(".mkv")} <= expected_names
        assert not (self.is_redacted and self.campus.find_published_markers())

    @rule(index=FILE_INDEX)
    def clean_one_file(self, index):
        source = self.select_source(index)
        options = {"model": "scripted", "gate": False, "store": self.campus.context.store.url}
        with suppress(fpcore.UnhemError):  # a refusal is safe
            fpcore.clean(source, self.campus.get_output(source).parent, **options)
        self.is_processed = False

    @precondition(lambda self: not self.is_redacted)
    @rule()
    def redact_on_page(self):
        page = self.open_page()
        self.check_published_files()
        page.add_cut(*self.get_redaction(page.lecture_data["name"]))
        self.is_redacted = True

    @precondition(lambda self: not self.is_redacted)
    @rule(index=FILE_INDEX)
    def redact_in_list(self, index):
        self.run_weekly()
        self.check_published_files()
        source = self.select_source(index)
        if self.campus.find_lecture(source).status.state == "done":
            start, end = self.get_redaction(source.name)
            edit_cut_list(
                self.campus.get_list(source), lambda cuts: cuts.append({"start": start, "end": end})
            )
            self.is_redacted = True

    @rule(second=st.sampled_from([1, 4]))
    def reject_filler(self, second):
        page = self.open_page()
        self.check_published_files()
        if page.get_cut(second):
            page.decide(second, "keep")
            self.rejected_seconds.add(second)

    @rule()
    def approve_and_render(self):
        page = self.open_page()
        self.check_published_files()
        self.approved_versions.add(self.version)
        assert page.render() is None

    @precondition(lambda self: len(self.recordings) == 1)
    @rule(skipped_seconds=st.integers(0, 2))
    def add_view(self, skipped_seconds):
        number = next(self.numbers)
        self.write_source(f"{number}.mkv", gain=0.5 + number / 100, skipped_seconds=skipped_seconds)

    @precondition(lambda self: len(self.recordings) == 2)
    @rule(index=FILE_INDEX)
    def delete_file(self, index):
        # Without a redaction, a new file does not succeed a deleted one that has another name.
        if not (self.is_processed or self.is_redacted):
            self.run_weekly()
            self.check_published_files()
        source = self.select_source(index)
        source.unlink()
        del self.recordings[source.name]
        if source.with_suffix(".srt").exists():
            source.with_suffix(".srt").unlink()
            self.caption_version = None
        self.is_processed = False

    @rule(index=FILE_INDEX)
    def rename_file(self, index):
        source, stem = self.select_source(index), str(next(self.numbers))
        for path in list(self.directory.glob(f"{source.stem}.*")):
            path.rename(path.with_stem(stem))
        self.recordings[f"{stem}.mkv"] = self.recordings.pop(source.name)
        self.is_processed = False

    @rule(index=FILE_INDEX, exists=st.booleans())
    def change_captions(self, index, exists):
        for path in self.directory.glob("*.srt"):
            path.unlink()
        self.caption_version = None
        source = self.select_source(index)
        if exists and not self.recordings[source.name].get("skipped_seconds"):
            self.caption_version = next(self.numbers)
            source.with_suffix(".srt").write_text(
                CAPTIONS.replace("light", str(self.caption_version))
            )
            touch_file(source.with_suffix(".srt"))
        self.is_processed = False

    @rule(index=FILE_INDEX, stream=st.sampled_from(["audio", "video"]))
    def replace_stream(self, index, stream):
        number = next(self.numbers)
        change = (
            {"gain": 1 + number / 100} if stream == "audio" else {"video_level": 60 + 3 * number}
        )
        self.write_source(self.select_source(index).name, **change)

    @rule(owner=OWNERS)
    def change_owner(self, owner):
        # A move and a new take at once leave nothing by which to recognize the lecture.
        if owner != self.owner:
            self.run_weekly()
            self.check_published_files()
            old_directory, self.owner = self.directory, owner
            self.directory.parent.mkdir(exist_ok=True)
            old_directory.rename(self.directory)
            self.run_weekly()

    @rule()
    def prune_cache(self):
        if self.is_processed:
            prune_store(self.campus.context.store, None, dry_run=False)

    @rule(is_kill=st.booleans(), is_write=st.booleans(), position=st.integers(0, 19))
    def run_with_fault(self, is_kill, is_write, position):
        self.write_source(self.select_source(0).name, video_level=60 + 3 * next(self.numbers))
        failing_index = position if is_write else 12 * position
        indices = count()

        def inject_fault(function):
            def call_function(*arguments):
                index = next(indices)
                if is_kill and index >= failing_index:
                    raise Killed
                if index == failing_index:
                    raise OSError(errno.EIO, "injected")
                return function(*arguments)

            return call_function

        with ExitStack() as stack, suppress(Killed, OSError):
            for name in WRITE_OPERATIONS if is_write else READ_OPERATIONS:
                stack.enter_context(patch.object(files, name, inject_fault(getattr(files, name))))
            self.campus.run_weekly()

    @rule(position=st.integers(0, 2), is_approved=st.booleans())
    def interleave_writers(self, position, is_approved):
        """Redact, and run a second writer, between two critical sections of the first."""
        page = self.open_page()
        self.check_published_files()
        self.campus.get_list(self.select_source(0)).unlink(missing_ok=True)  # so that it is due
        hold_lock, held_urls, indices = locks.hold_lock, [], count()

        @contextmanager
        def hold_after_second_writer(url):
            if not held_urls and next(indices) == position:
                with patch.object(locks, "hold_lock", hold_lock):
                    page.add_cut(*self.get_redaction(page.lecture_data["name"]))
                    self.is_redacted = True
                    if is_approved:
                        self.approve_and_render()
                    else:
                        self.campus.run_weekly()
                self.check_published_files()
            with hold_lock(url):
                held_urls.append(url)
                yield
                held_urls.remove(url)

        with patch.object(locks, "hold_lock", hold_after_second_writer):
            self.run_weekly()

    @invariant()
    def check_published_files(self):
        """Check each file when it appears."""
        published = {
            (path.parent, path.read_bytes()): path for path in self.campus.list_published()
        }
        for key, path in published.items():
            if key not in self.checked_files:
                assert not (self.is_redacted and find_markers(path)), path
                assert "LAW" not in path.parts or self.version in self.approved_versions, path
        self.checked_files = set(published)


def test_no_history_publishes_redacted_or_unapproved_content(fake_model):
    budget = settings(
        max_examples=HISTORY_COUNT,
        stateful_step_count=STEP_COUNT,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(PublicationMachine, settings=budget)
