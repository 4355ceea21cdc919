import re
import shutil

import numpy as np
import pytest

import fpcore
from fpcore import pipeline
from fpcore.core.options import DetectorType, ProcessingOptions, TrainingConfig
from fpcore.core.timeline import Span
from fpcore.decisions.log import Decision
from fpcore.detectors.base import LinearAdapter
from fpcore.execution.runner import LocalRunner
from fpcore.model_training import adaptation
from fpcore.model_training.pipeline import assemble_train_set, ingest_all
from fpcore.model_training.training import load_examples, train_model
from fpcore.models import adapters
from fpcore.models.registry import find_model
from fpcore.store.decision_log import append_entries, load_log
from fpcore.store.lectures import list_lectures
from tests.helpers.cli import run_cli
from tests.helpers.media import read_samples, write_take, write_tracks
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.review_client import ReviewClient

pytestmark = pytest.mark.usefixtures("warm_cache")


def post_decisions(outcome, verdicts, context):
    review_client = ReviewClient(outcome.source, context)
    for cut, verdict in zip(review_client.lecture_data["cuts"], verdicts, strict=False):
        review_client.post("decisions", cut | {"verdict": verdict}).raise_for_status()


def build_train_set(urls, context, config=TrainingConfig()):  # noqa: B008 (it is frozen)
    runner = LocalRunner(context)
    return assemble_train_set(ingest_all(urls, runner), config, runner)


def test_train_set_uses_reviewed_track_and_channel(tmp_path, context):
    speech, _ = read_samples(EXAMPLE_PATH)
    second_track = np.stack([0 * speech, speech[::-1]])
    source = write_tracks(tmp_path / "a.mkv", speech, second_track)
    ReviewClient(
        fpcore.clean(source, tmp_path / "out", track=2, channel=2).source, context
    ).add_cut(1, 1.5, "uh")
    (member,) = build_train_set([str(source)], context).members
    recording = member.features.recording
    assert (recording.speech_stream, recording.speech_channel, member.filler_count) == (1, 1, 1)


def test_train_set_contains_only_labelled_and_reviewed_spans(tmp_path, context):
    urls = [str(write_take(tmp_path / f"{index}.mp4", index)) for index in range(7)]
    for url in urls[1:]:
        outcome = fpcore.clean(url, tmp_path / "out", gate=False, together=False)
        post_decisions(outcome, ["keep", "cut", "cut", "mute"], context)
    (tmp_path / "0.txt").write_text("10\t20\tlabelled\n12\t12.5\tuh\n14\t14.5\tum\n25\t26\tum\n")
    examples = load_examples(build_train_set(urls, context), context.store)
    assert sum(len(example.fillers) for example in examples) == 2 + 6 * 3
    reviewed_seconds = sum(cut.filler.duration + 0.2 for cut in outcome.cuts.cuts[:4])
    assert sum(len(example.frames.energy_db) for example in examples) / 100 == pytest.approx(
        10 + 6 * reviewed_seconds, abs=0.3
    )


def create_reviewed_lecture(tmp_path, context, index, get_verdict):
    source = write_take(tmp_path / f"{index}.mp4", index)
    outcome = fpcore.clean(source, tmp_path / "out", gate=False, lecturer="A  B", together=False)
    post_decisions(outcome, map(get_verdict, outcome.cuts.cuts), context)
    return source


def keep_first_filler(cut):
    return "keep" if cut.start < 6 else "cut"


def detect_cut_seconds(lecturer, tmp_path):
    cut_list = fpcore.detect(write_take(tmp_path / "next.mp4", 99), gate=False, lecturer=lecturer)
    return [round(cut.filler_start) for cut in cut_list.cuts if cut.action == "cut"]


def test_lecturer_adapter_activates_only_if_better_and_supports_rollback(tmp_path, context):
    def run_train_command(*options):
        return run_cli("train", "--lecturer", "ab", *options).stdout

    sources = [create_reviewed_lecture(tmp_path, context, 0, keep_first_filler)]
    assert "6 of the 20 decisions" in run_train_command()
    sources += [
        create_reviewed_lecture(tmp_path, context, index, keep_first_filler)
        for index in range(1, 5)
    ]
    sources[0].unlink()  # its audio features are still in the cache
    assert adaptation.get_adaptation_status("a b", context.store) == adaptation.AdaptationStatus(
        30, 20
    )
    assert "made 5 wrong cuts" in (message := run_train_command())
    assert "is used from now on" in message
    default_cuts = detect_cut_seconds(None, tmp_path)
    assert detect_cut_seconds("someone else", tmp_path) == default_cuts
    assert detect_cut_seconds("A B", tmp_path) == default_cuts[1:]
    assert "A B" in run_cli("report").stdout.replace("  ", " ")

    assert "back to the default model" in run_train_command("--rollback")
    assert "no new decisions" in adaptation.adapt_model("a b", "default", context).value
    assert re.search(r"30 +rolled back", run_train_command("--history"))
    assert detect_cut_seconds("A B", tmp_path) == default_cuts


def test_adapter_is_deactivated_if_later_decisions_show_false_cuts(tmp_path, context):
    for index in range(4):
        create_reviewed_lecture(tmp_path, context, index, lambda cut: cut.action)
    default = find_model("default", context.store)
    biased_adapter = LinearAdapter((0.0,) * 512, 12.0, (1.0, 0.0, 0.0))
    version = adapters.AdapterVersion(
        lecturer="a b", base=default.digest, correction=biased_adapter
    )
    adapters.append_version(version, context.store)
    assert "no longer used" in adaptation.adapt_model("a b", "default", context).value
    assert find_model("default", context.store, "a b") == default


def test_adaptation_ignores_decisions_on_pauses_and_missing_recordings(tmp_path, context):
    sources = [
        create_reviewed_lecture(tmp_path, context, index, keep_first_filler) for index in range(4)
    ]
    lecture = list_lectures(context.store)[0]
    log = load_log(lecture.main.take, lecture.id, context.store)
    pause = Decision("cut", 2, 3, 2, 3, label="pause")
    append_entries([pause], log, context.store.get_log_url(lecture.main.take.id, lecture.id))
    assert adaptation.get_adaptation_status("a b", context.store).decisions == 24
    sources[0].unlink()
    shutil.rmtree(context.store.get_cache_directory("mel"))
    message = adaptation.adapt_model("a b", "default", context).value
    assert "18 of the 20 decisions" in message
    assert "6 more are on recordings that are gone" in message


def test_neural_training_learns_fillers_missed_by_default_model(tmp_path, context):
    """Label a word of the example recording as a filler, and expect its detection."""
    word, urls = Span(11.0, 11.4), []
    for index in range(3):
        urls.append(str(write_take(tmp_path / f"{index}.mp4", index)))
        labels = EXAMPLE_PATH.with_suffix(".txt").read_text() + f"{word.start}\t{word.end}\tuh\n"
        (tmp_path / f"{index}.txt").write_text(labels)
    config = TrainingConfig(detector=DetectorType.NEURAL)
    card = train_model(build_train_set(urls, context, config), config, context).value
    assert card.about["cross_validated"]["recall"] > card.about["default"]["recall"]
    assert train_model(build_train_set(urls, context, config), config, context).cached

    def get_word_scores(model):
        source = str(write_take(tmp_path / "next.mp4", 99))
        options, runner = ProcessingOptions(model, gate=False), LocalRunner(context)
        result = pipeline.detect_fillers(
            pipeline.analyze_files([source], options, runner), options, runner
        )
        return [
            filler.score
            for filler in result.detections.load(context.store)
            if filler.span.compute_overlap(word) > 0
        ]

    assert get_word_scores("default") == []
    assert max(get_word_scores("mine")) > 0.5
