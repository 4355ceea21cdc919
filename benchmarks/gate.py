"""Measure the gate on synthetic lectures with known pen strokes, and on real ones."""

import argparse
import subprocess
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from scipy.ndimage import binary_dilation

import fpcore
from benchmarks.timing import print_header, print_row
from fpcore.core.arrays import BoolArray
from fpcore.core.timeline import Span, overlaps_any, split_duration, sum_durations
from fpcore.execution.context import create_local_context
from fpcore.gate.scan import scan_block
from fpcore.gate.settings import GateSettings
from fpcore.planning.plan import WRITING, WRITING_MARGIN_SECONDS
from fpcore.stages.gate import scan_video_spans
from fpcore.stages.ingest import ingest_recording
from fpcore.store.format import open_store
from synthetic.camera_scenes import CAMERA_SCENES
from synthetic.desktop_scenes import DESKTOP_SCENES
from synthetic.encode import write_lecture
from synthetic.handwriting_scenes import HANDWRITING_SCENES
from synthetic.screen import Screen

_SMALL_SCREEN = Screen(480, 270, pen=1)
_INK_CASES: dict[str, tuple[Screen, dict[str, str]]] = {
    "1080p, 2 px pen": (Screen(), {}),
    "1080p, 1 px pen, webcam and clock": (Screen(pen=1, webcam=True, clock=True), {}),
    "1080p, webcam, CRF 38": (Screen(webcam=True), {"crf": "38"}),
    "480x270, 1 px pen": (_SMALL_SCREEN, {}),
    "480x270, CRF 36": (_SMALL_SCREEN, {"crf": "36"}),
    "480x270, webcam and clock, CRF 32": (
        replace(_SMALL_SCREEN, webcam=True, clock=True),
        {"crf": "32"},
    ),
    "1080p, an arrow on the pen's tip": (Screen(pointer_on_pen=True), {}),
    "480x270, an arrow on the pen's tip": (replace(_SMALL_SCREEN, pointer_on_pen=True), {}),
}
_SCENE_SECONDS = 60
_SETTLE_SECONDS = 0.6
_SPEECH_SECONDS = 600


def get_or_create_lecture(path: Path, screen: Screen, seconds: int, **options: str) -> BoolArray:
    """Write the lecture to `path` unless it exists, and return each frame's event label."""
    labels_path = path.with_suffix(".npy")
    if not labels_path.exists():
        silence = np.zeros(seconds * 8000, np.float32)
        options = {"preset": "veryfast", **options}
        labels = write_lecture(
            path, silence, 8000, screen, rate=8000, audio_bit_rate=8000, video_options=options
        )
        np.save(labels_path, labels)
    return np.asarray(np.load(labels_path))


def _detect_writing(path: Path, seconds: float) -> BoolArray:
    settings = GateSettings()
    blocks = split_duration(seconds, settings.block_seconds)
    return np.concatenate([scan_block(str(path), 0, block, settings).writing for block in blocks])


def _format_detection_rates(detected: BoolArray, truth: BoolArray) -> list[str]:
    """Return the recall and false positive rate, first exact and then within one frame."""
    dilated_detected = binary_dilation(detected)
    dilated_truth = binary_dilation(truth)
    samples = detected[truth], detected[~truth], dilated_detected[truth], detected[~dilated_truth]
    return [f"{sample.mean():.2%}" for sample in samples]


def measure_synthetic_ink(cache_directory: Path, seconds: int, first_seed: int) -> None:
    print_header(
        "Lecture", "kb/s", "Found", "False alarms", "Found, ±1 frame", "False alarms, ±1 frame"
    )
    for seed, (name, (screen, options)) in enumerate(_INK_CASES.items(), first_seed):
        path = cache_directory / f"gate-{seed}-{seconds}.mp4"
        truth = get_or_create_lecture(path, replace(screen, seed=seed), seconds, **options)
        with av.open(path) as container:
            bit_rate = (container.streams.video[0].cctx.bit_rate or 0) / 1000
        print_row(
            name, f"{bit_rate:.0f}", *_format_detection_rates(_detect_writing(path, seconds), truth)
        )


def measure_scenes(cache_directory: Path, first_seed: int) -> None:
    """Measure each scene at 720p. Screen scenes get a webcam inset and a clock."""
    print_header(
        "Scene", "Its frames near writing", "Its frames near a change", "Other time in a change"
    )
    for seed, (name, scene) in enumerate(
        (HANDWRITING_SCENES | DESKTOP_SCENES | CAMERA_SCENES).items(), first_seed
    ):
        has_overlays = name not in CAMERA_SCENES
        screen = Screen(1280, 720, clock=has_overlays, webcam=has_overlays, seed=seed, scene=scene)
        path = cache_directory / f"scene-{seed}.mp4"
        truth = get_or_create_lecture(path, screen, _SCENE_SECONDS)
        with (
            tempfile.TemporaryDirectory() as store,
            create_local_context(open_store(store)) as context,
        ):
            gate = scan_video_spans(ingest_recording(str(path), context).value, None, context).value
        frame_spans = [Span(time, time) for time in np.arange(len(truth)) / screen.fps]
        writing, changes = (
            np.array(
                [overlaps_any(spans, span.pad(WRITING_MARGIN_SECONDS)) for span in frame_spans]
            )
            for spans in (gate.writing, gate.changes)
        )
        is_static = ~binary_dilation(truth, iterations=round(_SETTLE_SECONDS * screen.fps))
        is_evaluated = truth if truth.any() else is_static
        print_row(
            name,
            *(
                f"{sample.mean():.1%}"
                for sample in (writing[is_evaluated], changes[is_evaluated], changes[is_static])
            ),
        )


def measure_real_ink(corpus: Path) -> None:
    """Measure a real tablet. The gate uses only luma, so persistent red ink labels pen-down."""
    path = corpus / "video/tablet-ink.mp4"
    with av.open(path) as container:
        frames = container.decode(video=0)
        images = (frame.to_ndarray(format="rgb24").astype(np.int16) for frame in frames)
        is_red = np.array([image[..., 0] - image[..., 1] > 60 for image in images])
    new_red_counts = np.zeros(len(is_red), int)
    for index in range(30, len(is_red) - 30):
        is_new = (
            is_red[index]
            & is_red[index + 30]
            & ~is_red[index - 1]
            & ~binary_dilation(is_red[index - 30])
        )
        new_red_counts[index] = np.count_nonzero(is_new)
    # Red that appears in a single frame is a new slide or a cut in the video.
    is_pen_down = (new_red_counts >= 3) & (
        np.convolve(new_red_counts >= 3, np.ones(13), "same") > 1
    )
    print_header("Real ink", "Found", "False alarms", "Found, ±1 frame", "False alarms, ±1 frame")
    print_row(
        path.name,
        *_format_detection_rates(_detect_writing(path, len(is_red))[: len(is_red)], is_pen_down),
    )


def measure_false_vetoes(corpus: Path, cache_directory: Path) -> None:
    """Measure videos without handwriting, each looped for ten minutes of two interviews."""
    print_header("No pen", "Fillers to cut", "Kept for writing", "Time in a change")
    videos = [*corpus.glob("video-*/*.mp4"), corpus / "video/slides-vfr.mp4"]
    for video in sorted(videos):
        reasons = Counter[str | None]()
        with tempfile.TemporaryDirectory() as store:
            for speech in sorted((corpus / "english/interviews").glob("*.mp3"))[:2]:
                path = cache_directory / f"{video.stem}-{speech.stem}.mkv"
                input_options = ["-stream_loop", "-1", "-an", "-i", str(video), "-i", str(speech)]
                output_options = [
                    "-c",
                    "copy",
                    "-shortest",
                    "-t",
                    str(_SPEECH_SECONDS),
                    "-y",
                    str(path),
                ]
                subprocess.run(
                    ["ffmpeg", "-v", "error", *input_options, *output_options], check=True
                )
                reasons.update(cut.reason for cut in fpcore.detect(path, store=store).cuts)
                path.unlink()
            with create_local_context(open_store(store)) as context:
                recording = ingest_recording(str(video), context).value
                change_seconds = sum_durations(
                    scan_video_spans(recording, None, context).value.changes
                )
        confident_count = reasons[None] + reasons[WRITING]
        print_row(
            video.name,
            confident_count,
            reasons[WRITING],
            f"{change_seconds / recording.info.duration:.0%}",
        )


def main() -> None:
    suites = "ink", "scenes", "real"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="for the real lectures")
    parser.add_argument("--only", nargs="+", choices=suites, default=suites)
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--seconds", type=int, default=120)
    parser.add_argument("--seed", type=int, default=100, help="seeds under 100 were used to tune")
    arguments = parser.parse_args()
    cache_directory = arguments.work.absolute()
    cache_directory.mkdir(parents=True, exist_ok=True)
    if "ink" in arguments.only:
        measure_synthetic_ink(cache_directory, arguments.seconds, arguments.seed)
    if "scenes" in arguments.only:
        measure_scenes(cache_directory, arguments.seed)
    if "real" in arguments.only and arguments.corpus:
        measure_real_ink(arguments.corpus.absolute())
        measure_false_vetoes(arguments.corpus.absolute(), cache_directory)


if __name__ == "__main__":
    main()
