"""Measure the tables of docs/speed.md: end-to-end commands on a cold store, and reference tools."""

import argparse
import json
import shutil
import sys
from functools import partial
from pathlib import Path

from benchmarks.lecture_factory import LectureFactory, write_unique_copy
from benchmarks.reference_tools import install_erm, install_smartcut
from benchmarks.timing import (
    UNHEM,
    Measurement,
    measure_command,
    print_header,
    print_row,
    start_prefect_server,
)

VIDEO_TITLES = {
    "slides-vfr": "Real slides, variable rate",
    "tablet-ink": "Real tablet ink",
    "1080p": "1080p screen",
    "no-b-frames": "1080p screen without B-frames",
    "1080p-webcam": "1080p screen with a webcam inset",
    "camera": "1080p camera",
    "lecturer": "Real filmed lecturer, 720p",
    "4k": "4K screen",
}
API_SCRIPT = "import sys, fpcore; fpcore.clean(sys.argv[1], sys.argv[2], store=sys.argv[3])"


class SpeedBenchmark:
    def __init__(self, factory: LectureFactory, is_quick: bool = False) -> None:
        self.factory = factory
        self.is_quick = is_quick
        self.scratch_directory = factory.cache_directory / "scratch"
        self.output_directory = self.scratch_directory / "out"
        self.store = self.scratch_directory / "store"

    def run_cli(
        self, command: str, source: Path, *options: object, is_cold: bool = True
    ) -> Measurement:
        """Measure `unhem COMMAND SOURCE`. If `is_cold`, first delete the store and the outputs."""
        if is_cold:
            shutil.rmtree(self.scratch_directory, ignore_errors=True)
        path_options: list[str | Path] = ["--store", self.store]
        if command == "render":
            path_options += ["--out", self.output_directory / source.name]
        elif command != "features":
            path_options += ["--out", self.output_directory]
        return measure_command(UNHEM, command, source, *path_options, *options)

    def copy_cut_list(self, source: Path) -> tuple[Path, list[tuple[float, float]]]:
        """Copy the cut list of `source` out of the scratch directory; return its path and cuts."""
        original = self.output_directory / f"{source.stem}.cuts.json"
        path = Path(shutil.copy(original, self.factory.cache_directory))
        cuts = json.loads(path.read_text())["cuts"]
        return path, [(cut["start"], cut["end"]) for cut in cuts if cut["action"] == "cut"]

    def detect_cuts(self, source: Path) -> tuple[Path, list[tuple[float, float]]]:
        self.run_cli("detect", source)
        return self.copy_cut_list(source)

    def measure_long_lectures(self) -> None:
        hour = self.factory.create_lecture("1080p", 60)
        ten_hours = self.factory.create_lecture("1080p", 600)
        hour_result = self.run_cli("clean", hour)
        _print_result("`clean`, an hour", hour_result, "ffmpeg", _measure_decode(hour))
        _print_result("the same again, all cached", self.run_cli("clean", hour, is_cold=False))
        _print_result("the same with `--no-gate`", self.run_cli("clean", hour, "--no-gate"))
        result = self.run_cli("clean", ten_hours, "--workers", 4)
        _print_result("`clean`, ten hours, four workers", result, "an hour", hour_result)
        cut_list, _ = self.copy_cut_list(ten_hours)
        _print_result("`render`, ten hours", self.run_cli("render", ten_hours, "--cuts", cut_list))

    def measure_gate(self) -> None:
        """Measure the videos on which the gate is slowest."""
        for kind in ("1080p", "1080p-webcam", "slides-vfr"):
            source = self.factory.create_lecture(kind, 60)
            result = self.run_cli("clean", source)
            _, cuts = self.copy_cut_list(source)
            title = f"{VIDEO_TITLES[kind]}, an hour, {len(cuts)} cuts"
            if self.is_quick:  # the video is a loop, so decoding time is proportional to duration
                reference = _measure_decode(self.factory.create_lecture(kind, 10))
                _print_result(title, result, "ffmpeg on a sixth, times 6", reference, 6)
            else:
                _print_result(title, result, "ffmpeg", _measure_decode(source))
        source = self.factory.create_lecture("lecturer", 20)
        result = self.run_cli("clean", source)
        ungated = self.run_cli("clean", source, "--no-gate")
        _print_result("A filmed lecturer, 20 minutes", result, "`--no-gate`", ungated)
        result = self.run_cli("clean", self.factory.create_lecture("4k", 10), "--workers", 4)
        _print_result("4K screen, 10 minutes, four workers", result)

    def measure_views(self) -> None:
        """Measure a screen with the lecturer's microphone and a camera with a distant one."""
        screen = self.factory.add_video("1080p", self.factory.create_interviews(60))
        camera = self.factory.add_video("lecturer", self.factory.create_far_field_interviews(60))
        result = self.run_cli("clean", screen, camera)
        seconds = sum(self.run_cli("clean", source).seconds for source in (screen, camera))
        _print_result("Two views of an hour", result, "sequentially", Measurement(seconds, []))

    def measure_options(self) -> None:
        """Measure pause shortening and view grouping, on speech that no optimization used."""
        for kind in ("1080p", "lecturer"):
            source = self.factory.add_video(kind, self.factory.create_interviews(60))
            result = self.run_cli("clean", source, "--max-pause", 1, "--trim")
            title = f"`--max-pause 1 --trim`, an hour: {VIDEO_TITLES[kind]}"
            _print_result(title, result, "without", self.run_cli("clean", source))
        directory = self.factory.cache_directory / "unrelated"
        for source in sorted(self.factory.corpus.glob("english/interviews/*.mp3")):
            write_unique_copy(source, directory / source.name, 0)
        result = self.run_cli("detect", directory)
        ungrouped = self.run_cli("detect", directory, "--apart")
        _print_result(
            "`detect`, a directory of 12 unrelated recordings", result, "`--apart`", ungrouped
        )

    def measure_training(self) -> None:
        train_directory = self.factory.corpus / "parliament/train"
        for detector in ("neural", "gmm", "prosody"):
            shutil.rmtree(self.scratch_directory, ignore_errors=True)
            with start_prefect_server():
                options = "--name", "timed", "--detector", detector, "--store", self.store
                result = measure_command(UNHEM, "train", train_directory, *options)
            _print_result(f"`train --detector {detector}`, 467 clips", result)

    def measure_audio_encoding(self) -> None:
        """Measure rendering of audio codecs that must be re-encoded."""
        speech = self.factory.create_speech(60)
        cut_list, cuts = self.detect_cuts(speech)
        # Without the source's fingerprint, the list applies to any file.
        cut_list.write_text(json.dumps({"cuts": json.loads(cut_list.read_text())["cuts"]}))
        for codec, options in (("Opus", "-b:a 96k"), ("MP3", "-b:a 128k -ar 44100")):
            transcode = partial(measure_command, "ffmpeg", "-i", speech, *options.split())
            source = self.factory.get_or_create(f"{speech.stem}.{codec.lower()}", transcode)
            parallel = self.run_cli("render", source, "--cuts", cut_list, "--workers", 2)
            serial = self.run_cli("render", source, "--cuts", cut_list, "--workers", 1)
            title = f"`render`, an hour of {codec}, {len(cuts)} cuts"
            _print_result(title, parallel, "one worker", serial)

    def measure_reference_tools(self) -> None:
        tools_directory = self.factory.cache_directory
        reference_output = self.output_directory / "reference.mp4"
        result = self.run_cli("detect", self.factory.create_speech(60))
        reference = measure_command(*install_erm(tools_directory), self.factory.create_speech(10))
        title = "`detect`, an hour of audio"
        _print_result(title, result, "erm on a sixth of it, times 6", reference, 6)

        source = self.factory.create_lecture("1080p", 10)
        cut_list, cuts = self.detect_cuts(source)
        result = self.run_cli("render", source, "--cuts", cut_list)
        times = ",".join(f"{time:.3f}" for cut in cuts for time in cut)
        smartcut = install_smartcut(tools_directory)
        reference = measure_command(smartcut, source, reference_output, "--cut", times)
        _print_result(f"`render`, 10 minutes, {len(cuts)} cuts", result, "smartcut", reference)

        source = self.factory.create_lecture("1080p", 3)
        cut_list, cuts = self.detect_cuts(source)
        result = self.run_cli("render", source, "--cuts", cut_list, "--video", "exact")
        kept = "'not(" + "+".join(f"between(t,{start},{end})" for start, end in cuts) + ")'"
        filters = "-vf", f"select={kept},setpts=N/30/TB", "-af", f"aselect={kept},asetpts=N/SR/TB"
        x264_options = "-c:v", "libx264", "-preset", "veryfast", "-crf", 18
        reference = measure_command(
            "ffmpeg", "-i", source, *filters, *x264_options, reference_output
        )
        _print_result("`render --video exact`, 3 minutes", result, "ffmpeg with x264", reference)

    def measure_flows(self) -> None:
        directory = self.factory.cache_directory / "ten"
        source = self.factory.create_lecture("1080p", 60)
        for index in range(10):
            write_unique_copy(source, directory / f"{index}.mp4", index)
        direct = self.run_cli("clean", directory, "--workers", 2)
        with start_prefect_server():
            parallel = self.run_cli("run", directory, "--workers", 2)
            serial = self.run_cli("run", directory, "--workers", 1)
        _print_result("`run`, ten lectures of an hour", parallel, "`clean`", direct)
        _print_result("the same with one worker", serial, "two workers", parallel)

    def measure_short_clip(self) -> None:
        clip = self.factory.create_lecture("1080p", 0.5)
        _print_result("`clean`, 30 seconds", self.run_cli("clean", clip))
        _print_result("the same again, all cached", self.run_cli("clean", clip, is_cold=False))
        shutil.rmtree(self.scratch_directory)
        result = measure_command(
            sys.executable, "-c", API_SCRIPT, clip, self.output_directory, self.store
        )
        _print_result("`fpcore.clean`, 30 seconds", result)
        with start_prefect_server():
            _print_result("`run`, 30 seconds", self.run_cli("run", clip))
        _print_result("`--help`", measure_command(UNHEM, "--help"))

    def measure_video_kinds(self) -> None:
        source = self.factory.create_speech(10)
        result = self.run_cli("clean", source)
        _print_result("`clean`, 10 minutes: audio only", result, "ffmpeg", _measure_decode(source))
        for kind, title in VIDEO_TITLES.items():
            source = self.factory.create_lecture(kind, 10)
            _print_result(title, self.run_cli("clean", source), "ffmpeg", _measure_decode(source))

    def measure_commands(self) -> None:
        source = self.factory.create_lecture("1080p", 10)
        cut_list, _ = self.detect_cuts(source)
        options = "--cuts", cut_list, "--format", "otio", "--out", self.scratch_directory / "edit"
        result = measure_command(UNHEM, "export", source, *options, "--store", self.store)
        _print_result("`export`, 10 minutes", result)
        for model in ("default", "gmm", "prosody"):
            result = self.run_cli("detect", source, "--model", model)
            _print_result(f"`detect --model {model}`", result)
        result = self.run_cli("features", source)
        _print_result("`features`", result, "ffmpeg", _measure_decode(source))


SUITES = {
    "hours": SpeedBenchmark.measure_long_lectures,
    "gate": SpeedBenchmark.measure_gate,
    "sound": SpeedBenchmark.measure_audio_encoding,
    "views": SpeedBenchmark.measure_views,
    "options": SpeedBenchmark.measure_options,
    "training": SpeedBenchmark.measure_training,
    "peers": SpeedBenchmark.measure_reference_tools,
    "flows": SpeedBenchmark.measure_flows,
    "short": SpeedBenchmark.measure_short_clip,
    "pictures": SpeedBenchmark.measure_video_kinds,
    "commands": SpeedBenchmark.measure_commands,
}


def _measure_decode(source: Path) -> Measurement:
    return measure_command("ffmpeg", "-v", "error", "-i", source, "-f", "null", "-")


def _print_result(
    title: str,
    result: Measurement,
    reference_name: str = "",
    reference: Measurement | None = None,
    reference_scale: int = 1,
) -> None:
    """Print a table row that compares `result` with `reference_scale` times `reference`."""
    comparison = "", ""
    if reference:
        seconds = reference_scale * reference.seconds
        comparison = f"{reference_name}, {seconds:.1f} s", f"{result.seconds / seconds:.3g}"
    memory = f"{result.peak_mib:.0f}" if result.seconds > 1 else ""
    print_row(title, f"{result.seconds:.2f}", memory, *comparison)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="with english/screencasts and video")
    parser.add_argument("--work", type=Path, default=Path("build/benchmarks"))
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--quick", action="store_true", help="in `gate`, ffmpeg decodes a sixth")
    arguments = parser.parse_args()
    factory = LectureFactory(arguments.corpus.absolute(), arguments.work.absolute())
    benchmark = SpeedBenchmark(factory, arguments.quick)
    print_header("Work", "Seconds", "Largest process, MiB", "Reference", "Ratio")
    for name in arguments.only:
        SUITES[name](benchmark)


if __name__ == "__main__":
    main()
