"""Measure the audio/video offset in hour-long sync test patterns after 500 cuts."""

import argparse
import os
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import fpcore
from benchmarks.timing import print_header, print_row
from synthetic.sync_patterns import SYNC_PATTERNS, measure_sync_offsets

_CUTS_PER_HOUR = 500


def measure_pattern(seconds: int, name: str) -> list[str]:
    """Render the sync pattern `name` with cuts, and return the cells of its table row."""
    pattern = SYNC_PATTERNS[name]
    is_clustered = list(SYNC_PATTERNS).index(name) % 2 == 1
    with tempfile.TemporaryDirectory() as directory:
        source = pattern.write(Path(directory, f"source{pattern.suffix}"), seconds)
        cuts = pattern.generate_cuts(seconds, seconds * _CUTS_PER_HOUR // 3600, is_clustered)
        output = source.with_stem("out")
        outcome = fpcore.render(source, cuts, output, store=Path(directory, "store"), workers=1)
        offsets_by_pts, offsets_by_samples = measure_sync_offsets(output)
        transcoded = source.with_name("constant.mkv")
        command = ["ffmpeg", "-v", "error", "-i", str(output), "-fps_mode", "cfr"]
        command += ["-r", str(pattern.fps), "-c:v", "rawvideo", "-s", "16x16", "-c:a", "pcm_s16le"]
        subprocess.run([*command, transcoded], check=True)
        all_offsets = offsets_by_pts, offsets_by_samples, measure_sync_offsets(transcoded)[1]
    max_offsets = [np.abs(values).max() for values in all_offsets]
    drift = offsets_by_samples[-100:].mean() - offsets_by_samples[:100].mean()
    if is_clustered:
        name += ", clusters"
    if outcome.notes:
        name += ", encoded"
    frame_seconds = float(1 / pattern.fps)
    return [name, *(f"{1000 * value:.1f}" for value in (*max_offsets, drift, frame_seconds))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=3600)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    os.environ["SVT_LOG"] = "0"
    print_header(
        "Worst offset, ms", "By timestamps", "Back to back", "After ffmpeg", "Growth", "A frame"
    )
    with ProcessPoolExecutor(arguments.workers) as pool:
        for cells in pool.map(partial(measure_pattern, arguments.seconds), SYNC_PATTERNS):
            print_row(*cells)


if __name__ == "__main__":
    main()
