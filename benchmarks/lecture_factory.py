"""Input files for the speed benchmarks: looped video with real speech, cached on disk."""

import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import inf
from pathlib import Path
from typing import Any

import av
import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span
from fpcore.features.frames import SAMPLE_RATE
from fpcore.media.audio import read_audio
from fpcore.media.probe import probe_media
from synthetic.encode import mux_interleaved, write_lecture
from synthetic.room_simulation import simulate_far_field, simulate_recorder_clock
from synthetic.screen import Screen

_SCREEN = Screen(seed=200)
_CAMERA_FILTER = "crop=iw/4:ih/4:iw*3/4:ih*3/4,scale=1920:1080,noise=alls=6:allf=t"


@dataclass(frozen=True)
class LectureFactory:
    """Creates files with H.264 (x264 veryfast, default GOP) and stereo AAC at 48 kHz."""

    corpus: Path
    cache_directory: Path

    def get_or_create(self, name: str, write: Callable[[Path], object]) -> Path:
        """Return the path of the cached file `name`, which `write` creates if it is missing."""
        path = self.cache_directory / name
        if not path.exists():
            self.cache_directory.mkdir(parents=True, exist_ok=True)
            temporary_path = path.with_stem("unfinished")
            write(temporary_path)
            temporary_path.rename(path)
        return path

    def create_speech(self, minutes: float) -> Path:
        """Return an audio file of narrated screencasts.

        The ten minutes with the most fillers occur twice, so that an hour has over 200 cuts, and
        longer files loop the hour. No stage is faster on repeated audio.
        """
        name = f"speech-{minutes}min.m4a"
        if minutes > 60:
            return self._create_loop(name, [self.create_speech(60)], minutes * 60)

        def write_speech(path: Path) -> None:
            samples = self._read_concatenated("english/screencasts/*.opus")
            minute = 60 * SAMPLE_RATE
            hour = np.concatenate([samples[: 50 * minute], samples[25 * minute : 35 * minute]])
            write_lecture(path, hour[: round(minutes * minute)], SAMPLE_RATE)

        return self.get_or_create(name, write_speech)

    def create_interviews(self, minutes: float) -> Path:
        """Return an audio file of speech that was not used for any optimization."""
        return self.get_or_create(
            f"interviews-{minutes}min.m4a",
            lambda path: write_lecture(path, self._read_interviews(minutes), SAMPLE_RATE),
        )

    def create_far_field_interviews(self, minutes: float) -> Path:
        """Return the interviews from a simulated distant microphone that starts 4.2 s later."""

        def write_audio(path: Path) -> None:
            samples = simulate_far_field(self._read_interviews(minutes), SAMPLE_RATE)
            write_lecture(
                path,
                simulate_recorder_clock(samples, SAMPLE_RATE, offset=4.2, drift=1e-4),
                SAMPLE_RATE,
            )

        return self.get_or_create(f"far-interviews-{minutes}min.m4a", write_audio)

    def create_lecture(self, video_kind: str, minutes: float) -> Path:
        sources = [self._create_video(video_kind), self.create_speech(minutes)]
        return self._create_loop(f"{video_kind}-{minutes}min.mp4", sources, minutes * 60)

    def add_video(self, video_kind: str, audio: Path) -> Path:
        """Return a file that has the audio of `audio` and a looped video of `video_kind`."""
        sources = [self._create_video(video_kind), audio]
        duration = probe_media(str(audio)).duration
        return self._create_loop(f"{video_kind}-{audio.stem}.mp4", sources, duration)

    def _read_interviews(self, minutes: float) -> FloatArray:
        return self._read_concatenated("english/interviews/*.mp3")[
            : round(minutes * 60 * SAMPLE_RATE)
        ]

    def _read_concatenated(self, pattern: str) -> FloatArray:
        return np.concatenate([read_mono(str(path)) for path in sorted(self.corpus.glob(pattern))])

    def _create_loop(self, name: str, sources: list[Path], seconds: float) -> Path:
        return self.get_or_create(name, partial(_write_loop, sources, seconds))

    def _create_screen(self, name: str, seconds: int, screen: Screen, **options: str) -> Path:
        silence = np.zeros(seconds * 8000)
        options = {"preset": "veryfast", **options}
        return self.get_or_create(
            f"{name}-loop.mp4",
            lambda path: write_lecture(path, silence, 8000, screen, video_options=options),
        )

    def _create_video(self, kind: str) -> Path:
        match kind:
            case "1080p":
                return self._create_screen(kind, 300, _SCREEN)
            case "1080p-webcam":
                return self._create_screen(kind, 300, replace(_SCREEN, webcam=True))
            case "no-b-frames":
                return self._create_screen(kind, 100, replace(_SCREEN, seed=201), bf="0")
            case "4k":
                screen = replace(_SCREEN, width=3840, height=2160, seed=202)
                return self._create_screen(kind, 50, screen)
            case "camera":
                command = ["ffmpeg", "-v", "error", "-i", str(self._create_video("1080p-webcam"))]
                command += ["-an", "-t", "25", "-vf", _CAMERA_FILTER, "-preset", "veryfast"]
                return self.get_or_create(
                    "camera-loop.mp4", lambda path: subprocess.check_call([*command, path])
                )
            case "lecturer":
                return self.corpus / "video-camera/lecturer.mp4"
        return self.corpus / "video" / f"{kind}.mp4"


def read_mono(url: str) -> FloatArray:
    """Return the whole first channel of `url`, at the analysis sample rate."""
    return np.asarray(read_audio(url, 0, Span(0, probe_media(url).duration))[0])


def write_unique_copy(source: Path, destination: Path, index: int) -> None:
    """Copy `source` with `index` appended in an MP4 `free` box, which changes its fingerprint."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(source.read_bytes() + (12).to_bytes(4) + b"free" + index.to_bytes(4))


def _write_loop(sources: list[Path], seconds: float, path: Path) -> None:
    """Loop the video of each of `sources`, or its audio if it has no video, for `seconds`."""
    with av.open(path, "w") as output:
        tracks = []
        for source in sources:
            with av.open(source) as container:
                stream = [*container.streams.video, *container.streams.audio][0]
                output_stream = output.add_stream_from_template(stream)
                tracks.append(_loop_packets(source, seconds, output_stream))
        mux_interleaved(output, tracks)


def _loop_packets(source: Path, seconds: float, output_stream: Any) -> Iterator[Any]:
    end_pts = 0
    last_dts = -inf
    for repetition in count():
        with av.open(source) as container:
            shift = None
            for packet in container.demux(**{output_stream.type: 0}):
                if packet.pts is None or packet.dts is None or (repetition and packet.pts < 0):
                    continue
                if shift is None:
                    shift = int(max(end_pts, last_dts + 1 - packet.dts))
                packet.pts += shift
                packet.dts += shift
                packet.stream = output_stream
                if packet.dts * (packet.time_base or 0) >= seconds:
                    return
                end_pts = max(end_pts, packet.pts + (packet.duration or 0))
                last_dts = packet.dts
                yield packet
