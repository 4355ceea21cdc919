import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.dataset as ds
import pytest

import fpcore
from fpcore.stages import features, gate, plan, render
from fpcore.store.format import open_store
from fpcore.store.schemas import TABLES
from tests.helpers.fake_detector import HIGH_SCORE, save_fake_model
from tests.helpers.files import read_mtimes
from tests.helpers.media import read_samples, write_sync_pattern, write_tracks
from tests.helpers.noise_recordings import write_noise_recording
from tests.helpers.paths import EXAMPLE_PATH
from tests.helpers.signals import synthesize_tones


def clean_lecture(lecture, context, **options):
    return fpcore.clean(lecture, lecture.parent.parent / "out", **options)


def test_second_run_writes_nothing(tmp_path, lecture, context):
    first, before = clean_lecture(lecture, context), read_mtimes(tmp_path)
    second = clean_lecture(lecture, context)
    assert (first.cached, second.cached) == (False, True)
    assert (second.cuts, second.seconds_saved) == (first.cuts, first.seconds_saved)
    assert read_mtimes(tmp_path) == before


def test_another_model_and_renamed_copy_reuse_gate_cache(
    tmp_path, lecture, context, fake_model, monkeypatch
):
    monkeypatch.setattr(gate, "MAX_FULL_SCAN_PIXELS", 0)  # else this small video is scanned in full
    for name, fillers in (("some", (4, 9, 20)), ("fewer", (9,)), ("more", (4, 14))):
        save_fake_model(name, context.store, dict.fromkeys(fillers, HIGH_SCORE))
    assert clean_lecture(lecture, context, model="some").cuts.watched < 5
    before = read_mtimes(tmp_path / "store/cache/gate")
    clean_lecture(Path(shutil.copy(lecture, lecture.with_name("copy.mp4"))), context, model="fewer")
    assert read_mtimes(tmp_path / "store/cache/gate") == before != {}
    clean_lecture(lecture, context, model="more")
    assert read_mtimes(tmp_path / "store/cache/gate") != before


@pytest.mark.parametrize(
    "corrupt", [lambda data: data[:-20], lambda data: data[:40] + bytes([data[40] ^ 4]) + data[41:]]
)
def test_corrupt_cache_files_are_recomputed(tmp_path, lecture, context, corrupt):
    first = clean_lecture(lecture, context)
    for path in (tmp_path / "store").rglob("*.parquet"):
        path.write_bytes(corrupt(path.read_bytes()))
    assert clean_lecture(lecture, context).cuts == first.cuts


def test_changed_source_gets_new_fingerprint(tmp_path, context):
    (source := tmp_path / "in" / "a.m4a").parent.mkdir()
    first = clean_lecture(write_tracks(source, synthesize_tones(2)), context)
    second = clean_lecture(write_tracks(source, synthesize_tones(3)), context)
    assert second.cuts.fingerprint != first.cuts.fingerprint
    assert len(read_samples(second.output)[0]) / 48_000 == pytest.approx(3, abs=0.05)


def test_file_with_same_size_and_mtime_is_another_take(tmp_path, fake_model):
    first = fpcore.detect(source := write_noise_recording(tmp_path / "a.wav"), model="scripted")
    times = (source.stat().st_mtime_ns,) * 2
    os.utime(write_noise_recording(source, take=1), ns=times)
    assert fpcore.detect(source, model="scripted").take != first.take


@pytest.mark.parametrize("module", [features, gate, render])
def test_source_replaced_during_read_leaves_no_output_or_cache(
    tmp_path, lecture, context, monkeypatch, module
):
    expected = fpcore.detect(lecture, store=tmp_path / "undisturbed")
    name = {features: "_compute_chunk_table", gate: "_create_request", render: "write_tracks"}[
        module
    ]
    step = getattr(module, name)

    def replace_then_run(*arguments, **keywords):
        write_sync_pattern(lecture, 37)
        return step(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(module, name, replace_then_run)
        with pytest.raises(fpcore.UnhemError):
            clean_lecture(lecture, context, workers=1)
    assert not (tmp_path / "out/week3.mp4").exists()
    shutil.copy(EXAMPLE_PATH, lecture)
    assert clean_lecture(lecture, context).cuts == expected


def detect_top_filler_starts(path, count=3, **options):
    cuts = sorted(fpcore.detect(path, gate=False, **options).cuts, key=lambda cut: -cut.score)
    return sorted(cut.filler_start for cut in cuts[:count])


def test_filler_on_chunk_boundary_is_detected_once_for_any_worker_count(tmp_path, monkeypatch):
    expected = detect_top_filler_starts(EXAMPLE_PATH)
    for module in (features, plan):
        monkeypatch.setattr(module, "CHUNK_SECONDS", round(expected[0] + 0.25, 1))
    one_worker, three_workers = (
        detect_top_filler_starts(EXAMPLE_PATH, store=tmp_path / str(n), workers=n) for n in (1, 3)
    )
    assert one_worker == three_workers == pytest.approx(expected, abs=0.03)


def test_tables_open_with_pyarrow(tmp_path, lecture, context):
    for model in ("gmm", "prosody"):
        clean_lecture(lecture, context, model=model)
    cuts = clean_lecture(lecture, context).cuts
    tables = {
        path.name: ds.dataset(path, partitioning="hive").to_table()
        for path in (tmp_path / "store/tables").iterdir()
    }
    assert set(tables) == set(TABLES) - {"labels", "train_sets"}
    assert set(tables["cuts"]["model"].to_pylist()) == {cuts.model}
    assert tables["recordings"]["recording"].to_pylist() == [cuts.fingerprint]
    assert np.diff(tables["audio_frames"]["time"]) == pytest.approx(0.01)
    assert tables["video_frames"].num_rows == pytest.approx(cuts.duration * 30, abs=2)


def test_speech_is_detected_after_silent_track_and_in_opposite_phase(tmp_path):
    speech, _ = read_samples(EXAMPLE_PATH)
    path = write_tracks(tmp_path / "a.mkv", 0 * speech, np.stack([speech, -speech]))
    assert detect_top_filler_starts(path) == pytest.approx(
        detect_top_filler_starts(EXAMPLE_PATH), abs=0.06
    )


def test_filler_is_kept_during_speech_on_another_track(tmp_path):
    first, second = detect_top_filler_starts(EXAMPLE_PATH, count=2)
    speech, rate = read_samples(EXAMPLE_PATH)
    student, start_sample = np.zeros_like(speech), round((first - 0.3) * rate)
    student[start_sample : start_sample + rate] = synthesize_tones(1)
    cuts = fpcore.detect(
        write_tracks(tmp_path / "a.mkv", speech, student), strength="thorough"
    ).cuts
    reasons = [min(cuts, key=lambda cut: abs(cut.start - time)).reason for time in (first, second)]
    assert reasons == ["other sound", None]


@pytest.mark.parametrize("model", ["default", "gmm", "prosody"])
@pytest.mark.parametrize(
    "samples", [np.zeros(96_000), synthesize_tones(0.3), synthesize_tones(0.005)], ids=len
)
def test_silent_and_very_short_files_give_output_without_cuts(tmp_path, samples, model):
    source = write_tracks(tmp_path / "a.wav", samples, codec="pcm_s16le")
    outcome = fpcore.clean(source, tmp_path / "out", model=model)
    assert outcome.cuts.cuts == []
    assert np.array_equal(read_samples(outcome.output)[0], read_samples(source)[0])


def test_store_of_later_format_is_rejected(tmp_path):
    (tmp_path / "store" / "store.json").write_text('{"format": 4}')
    with pytest.raises(fpcore.UnhemError, match="upgrade unhem"):
        open_store()
