"""Measure the error at the splice points of segmented audio encoding, against a single pass."""

import argparse
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any
from unittest.mock import patch

import av
import numpy as np

import fpcore
from benchmarks.timing import print_header, print_row
from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span
from fpcore.media.audio import create_audio_frame, read_audio
from fpcore.media.probe import probe_media
from fpcore.rendering.audio import segmented_encode
from fpcore.rendering.audio.packets import AudioPacket
from fpcore.rendering.audio.splice_points import take_until_splice

FORMATS = {
    "Opus": ("libopus", ".opus", 48_000),
    "MP3": ("libmp3lame", ".mp3", 44_100),
    "AAC": ("aac", ".ts", 48_000),
    "AC-3": ("ac3", ".mka", 48_000),
    "E-AC-3": ("eac3", ".mka", 48_000),
    "MP2": ("mp2", ".mka", 48_000),
}
_SEGMENT_SECONDS = 6.0
_WINDOW_BEFORE_SECONDS = 0.02
_WINDOW_AFTER_SECONDS = 0.08
_NOISE_FLOOR_POWER = 1e-9  # -90 dB


@dataclass(frozen=True)
class SpliceErrors:
    """Errors against the edited audio before encoding, in dB over a single pass's error."""

    extra_sample_count: int
    overall_db: float
    splice_db: FloatArray
    control_db: FloatArray  # one second after each splice point


def write_source(samples: FloatArray, rate: int, codec: str, path: Path) -> Path:
    with av.open(str(path), "w") as output:
        layout = av.AudioLayout(f"{len(samples)}c")
        # With perceptual noise substitution, each decoder's random noise would count as error.
        options = {"aac_pns": "0"} if codec == "aac" else {}
        bit_rate = 48_000 * len(samples)
        stream = output.add_stream(codec, rate, options, layout=layout, bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        output.mux(
            [*stream.encode(create_audio_frame(samples, layout, rate, 0)), *stream.encode(None)]
        )
    return path


def _decode_audio(path: Path) -> tuple[FloatArray, int]:
    """Return the concatenated samples of `path`, ignoring timestamps, and the sample rate."""
    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        resampler = av.AudioResampler("fltp")
        blocks = [
            converted.to_ndarray()
            for frame in container.decode(stream)
            for converted in resampler.resample(frame)
        ]
        return np.hstack(blocks, dtype=np.float32), stream.cctx.rate


def measure_splice_errors(source: Path) -> SpliceErrors:
    """Render `source` with a cut every 17 s, in segments and in one pass; return the errors."""
    # The first cut misaligns the audio with the source's packet boundaries.
    cuts = [
        (time + 0.2, time + 0.6137)
        for time in range(0, int(probe_media(str(source)).duration) - 1, 17)
    ]
    splice_indices: list[int] = []

    def record_splice(*arguments: Any) -> Sequence[AudioPacket]:
        packets = take_until_splice(*arguments)
        splice_indices.append(packets[-1].pts + packets[-1].duration)
        return packets

    def render_and_decode(name: str, segment_seconds: float) -> tuple[FloatArray, int]:
        output = source.with_name(name)
        with patch.multiple(
            segmented_encode, MAX_SEGMENT_SECONDS=segment_seconds, take_until_splice=record_splice
        ):
            fpcore.render(source, cuts, output, store=source.parent / "store")
        return _decode_audio(output)

    reference, rate = render_and_decode("intended.flac", inf)
    single_pass, _ = render_and_decode(f"whole{source.suffix}", inf)
    segmented, _ = render_and_decode(f"joined{source.suffix}", _SEGMENT_SECONDS)
    prefix = reference[0, : 4 * rate]  # some formats keep the encoder's delay
    delay = int(
        np.argmax([single_pass[0, lag : lag + len(prefix)] @ prefix for lag in range(1200)])
    )

    def compute_excess_db(start: int, end: int) -> float:
        segmented_error, single_pass_error = (
            np.square(samples[:, delay + start : delay + end] - reference[:, start:end]).mean()
            for samples in (segmented, single_pass)
        )
        return float(
            10
            * np.log10(
                (segmented_error + _NOISE_FLOOR_POWER) / (single_pass_error + _NOISE_FLOOR_POWER)
            )
        )

    def compute_excess_around(indices: Iterable[int]) -> FloatArray:
        before = round(_WINDOW_BEFORE_SECONDS * rate)
        after = round(_WINDOW_AFTER_SECONDS * rate)
        return np.array([compute_excess_db(index - before, index + after) for index in indices])

    return SpliceErrors(
        segmented.shape[1] - single_pass.shape[1],
        compute_excess_db(0, reference.shape[1] - rate // 10),
        compute_excess_around(splice_indices),
        compute_excess_around(index + rate for index in splice_indices),
    )


def load_test_signals(corpus: Path, rate: int, seconds: float) -> dict[str, FloatArray]:
    def read_start(path: Path, max_seconds: float) -> FloatArray:
        return read_audio(
            str(path), 0, Span(0, min(max_seconds, probe_media(str(path)).duration)), rate
        )

    tracks = [read_start(path, seconds / 4) for path in sorted((corpus / "music").glob("*.ogg"))]
    return {
        "speech": read_start(corpus / "english/interviews/CAR0001.mp3", seconds)[:1],
        "music": np.hstack([np.broadcast_to(track, (2, track.shape[1])) for track in tracks]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="with english/interviews and music")
    parser.add_argument("--seconds", type=float, default=240)
    parser.add_argument("--only", nargs="+", choices=FORMATS, default=FORMATS)
    arguments = parser.parse_args()
    titles = "Seams, median", "Elsewhere, median", "Seams, highest", "Elsewhere, highest"
    print_header("Sound", "Seams", "Extra samples", "Overall", *titles)
    for name in arguments.only:
        codec, suffix, rate = FORMATS[name]
        for kind, samples in load_test_signals(arguments.corpus, rate, arguments.seconds).items():
            with tempfile.TemporaryDirectory() as directory:
                errors = measure_splice_errors(
                    write_source(samples, rate, codec, Path(directory, f"a{suffix}"))
                )
            local_errors = errors.splice_db, errors.control_db
            levels = errors.overall_db, *map(np.median, local_errors), *map(np.max, local_errors)
            counts = len(errors.splice_db), errors.extra_sample_count
            print_row(f"{name}, {kind}", *counts, *(f"{level:.1f}" for level in levels))


if __name__ == "__main__":
    main()
