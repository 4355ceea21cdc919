"""Measure multi-file lectures: the sync of their outputs, and grouping's accuracy and cost."""

import argparse
import tempfile
import time
from pathlib import Path

import av
import numpy as np
from scipy.signal import correlate

from benchmarks.lecture_factory import read_mono
from fpcore.config.settings import Settings
from fpcore.core.arrays import SAMPLE_RATE, FloatArray
from fpcore.core.cut_list import Cut, CutList
from fpcore.execution.context import ExecutionContext, create_local_context
from fpcore.execution.runner import LocalRunner
from fpcore.filesystem import files
from fpcore.lectures.jobs import LectureGroup, LectureJob
from fpcore.media.audio import create_audio_frame
from fpcore.pipeline import analyze_files, process_locally
from fpcore.scheduling.batch_planner import BatchRequest, group_lectures, plan_batch
from fpcore.store.format import open_store
from synthetic.room_simulation import simulate_far_field, simulate_recorder_clock

_OFFSET_SECONDS = 187.3
_DRIFT = 1e-4
_CUT_COUNT = 500


def _write_mono(path: Path, samples: FloatArray, codec: str, rate: int) -> None:
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, rate, {"aac_coder": "fast"}, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for start in range(0, len(samples), 10 * SAMPLE_RATE):
            block = samples[None, start : start + 10 * SAMPLE_RATE]
            output.mux(
                stream.encode(create_audio_frame(block, av.AudioLayout("mono"), SAMPLE_RATE, start))
            )
        output.mux(stream.encode(None))


def _group_files(directory: Path, context: ExecutionContext) -> list[LectureJob]:
    request = BatchRequest([str(directory)], direct_output=f"{directory}-out")
    plan = group_lectures(plan_batch(Settings(), request, context.store), context).value
    return [planned.job for planned in plan.pending]


def measure_output_sync(speech: FloatArray, directory: Path, context: ExecutionContext) -> None:
    """Cut an hour of `speech` and a late, fast far-field copy; print their outputs' offset."""
    hour = speech[: 3600 * SAMPLE_RATE]
    rng = np.random.default_rng(0)
    _write_mono(directory / "lapel.m4a", hour, "aac", 48_000)
    far_field = simulate_recorder_clock(
        simulate_far_field(hour, SAMPLE_RATE), SAMPLE_RATE, _OFFSET_SECONDS, _DRIFT
    )
    _write_mono(directory / "camera.m4a", 0.3 * far_field, "aac", 44_100)
    (job,) = _group_files(directory, context)
    _, view = analyze_files(job.sources, job.options, LocalRunner(context)).parts
    sync = view.sync
    print(
        f"Main file: {job.main.name}. Offset {sync.offset:.3f} s, drift {sync.drift * 1e6:.1f} ppm."
    )
    starts = np.linspace(_OFFSET_SECONDS + 5, 3590, _CUT_COUNT) + rng.uniform(-2, 2, _CUT_COUNT)
    cuts = CutList(
        cuts=[Cut(start=start, end=start + rng.uniform(0.1, 0.8)) for start in starts.tolist()]
    )
    files.write_bytes(job.main.cut_list, cuts.model_dump_json(exclude_none=True).encode())
    outcome = process_locally(LectureGroup(job), context)
    main_output, view_output = map(read_mono, outcome.outputs)
    offset_errors = []
    for start in range(round(_OFFSET_SECONDS) + 10, len(main_output) // SAMPLE_RATE - 10, 10):
        view_index = round((start - _OFFSET_SECONDS) * (1 + _DRIFT) * SAMPLE_RATE)
        template = np.diff(main_output[start * SAMPLE_RATE :][:SAMPLE_RATE])
        window = np.diff(view_output[view_index - SAMPLE_RATE // 4 :][: SAMPLE_RATE * 3 // 2])
        correlation = np.abs(correlate(window, template, "valid"))
        has_speech = correlation.max() > 0.35 * np.linalg.norm(template) * np.linalg.norm(window)
        if has_speech:
            offset_errors.append(abs(correlation.argmax() / SAMPLE_RATE - 0.25))
    print(
        f"At {len(offset_errors)} positions: median {np.median(offset_errors):.4f} s, "
        f"maximum {max(offset_errors):.4f} s."
    )


def measure_grouping(
    speech: FloatArray, directory: Path, context: ExecutionContext, lecture_count: int
) -> None:
    """Group `lecture_count` segments of `speech`, of which every tenth has a far-field copy."""
    sample_count = len(speech) // lecture_count
    expected_pairs = set()
    for index in range(lecture_count):
        samples = speech[index * sample_count :][:sample_count]
        _write_mono(directory / f"{index}.flac", samples, "flac", SAMPLE_RATE)
        if index % 10 == 0:
            far_field = simulate_recorder_clock(
                simulate_far_field(samples, SAMPLE_RATE, seed=index),
                SAMPLE_RATE,
                sample_count / SAMPLE_RATE / 10,
            )
            _write_mono(directory / f"{index}-far.flac", far_field, "flac", SAMPLE_RATE)
            expected_pairs.add(frozenset({f"{index}.flac", f"{index}-far.flac"}))
    start_time = time.process_time()
    jobs = _group_files(directory, context)
    seconds = time.process_time() - start_time
    detected_pairs = {frozenset(file.name for file in job.files) for job in jobs if job.files[1:]}
    print(
        f"{lecture_count + len(expected_pairs)} files of {sample_count / SAMPLE_RATE:.0f} s: "
        f"{len(detected_pairs & expected_pairs)} of {len(expected_pairs)} pairs found, "
        f"{len(detected_pairs - expected_pairs)} wrong, in {seconds:.0f} core-seconds."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--lectures", type=int, default=910)
    arguments = parser.parse_args()
    english = arguments.corpus / "english"
    paths = [*sorted(english.glob("interviews/*.mp3")), *sorted(english.glob("screencasts/*.opus"))]
    speech = np.concatenate([read_mono(str(path)) for path in paths])
    with (
        tempfile.TemporaryDirectory() as directory,
        create_local_context(open_store(f"{directory}/s")) as context,
    ):
        for name in ("many", "hour"):
            Path(directory, name).mkdir()
        measure_grouping(speech, Path(directory, "many"), context, arguments.lectures)
        measure_output_sync(speech, Path(directory, "hour"), context)


if __name__ == "__main__":
    main()
