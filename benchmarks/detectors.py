"""The real-time factor of detection on one core, including decoding and the store."""

import argparse
import tempfile
import time
from pathlib import Path

from threadpoolctl import threadpool_limits

import fpcore
from fpcore.core.timeline import Span
from fpcore.features.frontends import compute_prosodic_features
from fpcore.media.audio import read_audio

WARM_UP_PATH = Path(__file__).parent.parent / "examples" / "lecture.mp4"


def measure_speed(path: Path, model: str) -> float:
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        cut_list = fpcore.detect(path, model=model, gate=False, store=store, workers=1)
        return (cut_list.duration or 0) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+", help="audio files of 4 minutes or more")
    paths = parser.parse_args().recordings
    models = ("default", "gmm", "prosody")
    for model in models:
        measure_speed(WARM_UP_PATH, model)
    print("| Recording |", *(f"`{model}` |" for model in models), "Prosodic features alone |")
    print("|---" * (len(models) + 2) + "|")
    for path in paths:
        samples = read_audio(str(path), 0, Span(0, 240))[0]
        with threadpool_limits(1):
            start = time.perf_counter()
            compute_prosodic_features(samples)
            feature_speed = 240 / (time.perf_counter() - start)
        print(
            f"| {path.name} |",
            *(f"{measure_speed(path, m):.0f} |" for m in models),
            f"{feature_speed:.0f} |",
        )


if __name__ == "__main__":
    main()
