"""Measure clicks at the joins of cleaned speech, compared with pauses that have no cut."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import solve_toeplitz
from scipy.signal import lfilter

import fpcore
from benchmarks.timing import print_header, print_row
from fpcore.core.arrays import FloatArray, find_runs
from fpcore.core.timeline import Span, TimeMap
from fpcore.features.frames import FRAME_RATE, compute_energy_db, estimate_speech_level_db
from fpcore.media.audio import read_audio
from fpcore.media.probe import probe_media
from fpcore.rendering.audio.aac import AAC_FRAME_SAMPLES

_LPC_ORDER = 16
_PEAK_RADIUS_SECONDS = 0.015
_WINDOW_RADIUS_SECONDS = 0.045
_MIN_PAUSE_DEPTH_DB = 20  # below the speech level
_MIN_PAUSE_FRAMES = 10


def compute_click_db(samples: FloatArray, rate: int, time: float) -> float:
    """Return the LPC residual's peak near `time`, in dB over its RMS on the louder side."""
    center = round(time * rate)
    peak_radius = round(_PEAK_RADIUS_SECONDS * rate)
    radius = round(_WINDOW_RADIUS_SECONDS * rate)
    segment = samples[center - radius - _LPC_ORDER : center + radius].astype(float)
    windowed = segment * np.hanning(len(segment))
    autocorrelation = np.correlate(windowed, windowed, "full")[len(segment) - 1 :][: _LPC_ORDER + 1]
    autocorrelation[0] = autocorrelation[0] * (1 + 1e-6) + 1e-12
    coefficients = solve_toeplitz(autocorrelation[:-1], autocorrelation[1:])
    residual = lfilter(np.r_[1, -coefficients], 1, segment)[_LPC_ORDER:]
    before, middle, after = np.split(residual, [radius - peak_radius, radius + peak_radius])
    peak = np.abs(middle).max() + 1e-5
    return float(20 * np.log10(peak / (max(before.std(), after.std()) + 1e-5)))


def measure_clicks(source: Path, output_directory: Path) -> dict[str, list[float]]:
    """Clean `source`, and return click levels in dB at its joins and at three sets of controls."""
    outcome = fpcore.clean(source, output_directory, gate=False, store=output_directory / "store")
    assert outcome.cuts
    assert outcome.output
    info = probe_media(str(source))
    rate = info.sample_rate or 0
    stream = info.audio_streams[0]
    time_map = TimeMap(outcome.cuts.get_spans("cut"), info.duration)
    if info.audio_codec == "aac":
        time_map = time_map.quantize_cuts(AAC_FRAME_SAMPLES / rate)
    output_span = Span(0, info.duration - time_map.removed_seconds)
    cleaned = read_audio(outcome.output, stream, output_span, rate)[0]
    original = read_audio(str(source), stream, Span(0, info.duration), rate)[0]
    hard_spliced = np.concatenate(
        [
            original[round(span.start * rate) : round(span.end * rate)]
            for span in time_map.kept_spans
        ]
    )
    join_times = [time_map.map_audio_time(cut.start) for cut in time_map.cuts]
    join_times = [time for time in join_times if 1 < time < output_span.end - 1]

    energy = compute_energy_db(read_audio(outcome.output, stream, output_span)[0])
    pauses = find_runs(
        (energy < estimate_speech_level_db(energy) - _MIN_PAUSE_DEPTH_DB) & (energy > -90)
    )
    pause_times = [
        (start + end) / 2 / FRAME_RATE for start, end in pauses if end - start >= _MIN_PAUSE_FRAMES
    ]
    boundaries = np.r_[0, join_times, output_span.end]
    pause_times = [time for time in pause_times if np.abs(boundaries - time).min() > 0.5]
    grid_times = np.linspace(1, info.duration - 1, 1000).tolist()
    conditions = {
        "joins": (cleaned, join_times),
        "pauses that weren't cut": (cleaned, pause_times),
        "anywhere in the source": (original, grid_times),
        "the same cuts as bare splices": (hard_spliced, join_times),
    }
    return {
        name: [compute_click_db(samples, rate, time) for time in times]
        for name, (samples, times) in conditions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    arguments = parser.parse_args()
    print_header("Recording", "At", "Places", "Median, dB", "95th percentile", "Highest")
    for source in arguments.recordings:
        with tempfile.TemporaryDirectory() as directory:
            for condition, levels_db in measure_clicks(source, Path(directory)).items():
                percentiles = (f"{level:.1f}" for level in np.percentile(levels_db, [50, 95, 100]))
                print_row(source.name, condition, len(levels_db), *percentiles)


if __name__ == "__main__":
    main()
