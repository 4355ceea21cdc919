"""Compare the vetoes of the on-demand gate and the every-frame gate on random cuts."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.timing import print_header, print_row
from fpcore.core.timeline import Span, overlaps_any
from fpcore.execution.context import ExecutionContext, create_local_context
from fpcore.gate.settings import GateSettings
from fpcore.planning.plan import WRITING_MARGIN_SECONDS
from fpcore.stages import gate
from fpcore.stages.ingest import ingest_recording
from fpcore.store.format import open_store

_CUT_INTERVAL_SECONDS = 12.0
_TRIAL_COUNT = 6  # each trial has its cuts at other times


def count_vetoes(video: Path, context: ExecutionContext) -> Counter[tuple[bool, bool]]:
    """Return the number of cuts for each pair (vetoed on every frame, vetoed on demand)."""
    rng = np.random.default_rng(0)
    counts = Counter[tuple[bool, bool]]()
    recording = ingest_recording(str(video.absolute()), context).value
    dense_settings = GateSettings(every_frame=True)
    dense = gate.scan_video_spans(
        recording, None, context, dense_settings, gate.GateQuery.WRITING
    ).value
    for trial in range(_TRIAL_COUNT):
        first_start = 1 + trial * _CUT_INTERVAL_SECONDS / _TRIAL_COUNT
        starts = np.arange(first_start, recording.info.duration - 3, _CUT_INTERVAL_SECONDS)
        starts += rng.uniform(0, 1, len(starts))
        cuts = [
            Span(start, start + rng.uniform(0.2, 0.8)).pad(WRITING_MARGIN_SECONDS)
            for start in starts.tolist()
        ]
        # A different block length gives each trial its own cache key.
        settings = GateSettings(block_seconds=120.0 + trial)
        sparse = gate.scan_video_spans(
            recording, cuts, context, settings, gate.GateQuery.WRITING
        ).value
        counts.update(
            (overlaps_any(dense.writing, cut), overlaps_any(sparse.writing, cut)) for cut in cuts
        )
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    arguments = parser.parse_args()
    gate.MAX_FULL_SCAN_PIXELS = 0  # else the gate scans every frame of a small video
    print_header("Video", "Both veto", "Neither", "Only every frame", "Only on demand")
    for video in arguments.videos:
        with (
            tempfile.TemporaryDirectory() as store,
            create_local_context(open_store(store)) as context,
        ):
            counts = count_vetoes(video, context)
        columns = (True, True), (False, False), (True, False), (False, True)
        print_row(video.name, *(counts[column] for column in columns))


if __name__ == "__main__":
    main()
