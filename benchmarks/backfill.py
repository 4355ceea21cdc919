"""Measure the orchestration overhead of many short recordings, and of a fully cached rerun."""

import argparse
import os
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np

from benchmarks.timing import UNHEM, measure_command, print_header, print_row, start_prefect_server
from fpcore.core.timeline import Span
from fpcore.features.frames import SAMPLE_RATE
from fpcore.media.audio import read_audio
from synthetic.encode import write_lecture

EXAMPLE_PATH = Path(__file__).parent.parent / "examples" / "lecture.mp4"
BACKFILL_ARGUMENTS = "run", "in", "--out", "out", "--store", "store", "--since", "2000-01-01"


def write_recordings(count: int) -> None:
    """Write `count` recordings, each offset by one more sample so that it is a distinct take."""
    samples = read_audio(str(EXAMPLE_PATH), 1, Span(0, 6))[0]
    for index in range(count):
        directory = Path(f"in/course-{index // 100}")
        directory.mkdir(parents=True, exist_ok=True)
        write_lecture(
            directory / f"{index}.m4a",
            samples[index:][: 5 * SAMPLE_RATE],
            SAMPLE_RATE,
            rate=SAMPLE_RATE,
        )


def measure_first_run(count: int) -> None:
    write_recordings(count)
    direct = measure_command(UNHEM, "clean", "in", "--out", "direct", "--store", "direct-store")
    with start_prefect_server():
        backfill = measure_command(UNHEM, *BACKFILL_ARGUMENTS)
    overhead_seconds = (backfill.seconds - direct.seconds) / count
    print_row(f"`clean`, {count} recordings of 5 s", f"{direct.seconds:.1f} s")
    print_row(
        "A backfill of them", f"{backfill.seconds:.1f} s, or {overhead_seconds:.2f} s more for each"
    )
    peaks = (f"{quarter.max():.0f}" for quarter in np.array_split(np.array(backfill.memory_mib), 4))
    print_row("Its largest process in each quarter", f"{', '.join(peaks)} MiB")


def measure_cached_rerun(count: int) -> None:
    write_recordings(count)
    measure_command(UNHEM, "clean", "in", "--out", "out", "--store", "store")
    os.environ["PREFECT_API_URL"] = "http://127.0.0.1:9/api"  # so that starting any flow fails
    rerun = measure_command(UNHEM, *BACKFILL_ARGUMENTS)
    print_row(f"A rerun over {count} finished ones", f"{rerun.seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", type=int, default=100)
    parser.add_argument("--finished", type=int, default=1000)
    arguments = parser.parse_args()
    print_header("Work", "Measured")
    counts = {measure_first_run: arguments.fresh, measure_cached_rerun: arguments.finished}
    for run_benchmark, count in counts.items():
        if count:
            with tempfile.TemporaryDirectory() as directory, chdir(directory):
                run_benchmark(count)


if __name__ == "__main__":
    main()
