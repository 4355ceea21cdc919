"""Audio/video sync test patterns: a simultaneous flash and beep every two seconds."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from math import ceil
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.frame import PictureType

from fpcore.core.arrays import FloatArray
from fpcore.media.audio import create_audio_frame
from synthetic.encode import encode_frames, mux_interleaved

_SAMPLE_RATE = 48_000
_MIN_FLASH_LUMA = 150
_MIN_BEEP_AMPLITUDE = 0.2
_MIN_BEEP_INTERVAL_SECONDS = 0.15
_FAST_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:scenecut=0:pools=none"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
    "libsvtav1": {"preset": "12", "svtav1-params": "lp=1"},
    "aac": {"aac_coder": "fast"},
    "libopus": {"compression_level": "0"},
}


@dataclass(frozen=True)
class SyncPattern:
    suffix: str = ".mp4"
    video_codec: str = "libx264"
    audio_codec: str = "aac"
    fps: Fraction = Fraction(30)
    is_variable_rate: bool = False  # down to 1 fps, with keyframes 100 s apart
    start_seconds: float = 0.0  # of both streams; an MP4's edit list hides negative times
    video_delay_periods: int = 0
    audio_delay_periods: int = 0

    @property
    def period_seconds(self) -> float:
        return float(round(2 * self.fps) / self.fps)

    def write(self, path: Path, seconds: float) -> Path:
        period_count = int(seconds / self.period_seconds)
        video_options = dict(_FAST_ENCODER_OPTIONS.get(self.video_codec, {}))
        if self.is_variable_rate:
            video_options["g"] = "9999"
        audio_options = _FAST_ENCODER_OPTIONS.get(self.audio_codec)
        with av.open(str(path), "w") as output:
            video: Any = output.add_stream(
                self.video_codec, self.fps, video_options, width=64, height=64
            )
            audio = output.add_stream(
                self.audio_codec, _SAMPLE_RATE, audio_options, layout="mono", bit_rate=64_000
            )
            video_packets = encode_frames(video, self._generate_video(period_count))
            audio_packets = encode_frames(audio, self._generate_audio(period_count))
            mux_interleaved(output, [video_packets, audio_packets])
        return path

    def _generate_video(self, period_count: int) -> Iterator[av.VideoFrame]:
        """Yield dark frames, with one bright frame half a second into each period."""
        period_frames = round(2 * self.fps)
        flash_phase = round(self.fps / 2)
        low_rate_phases = flash_phase, flash_phase + period_frames // 2
        for index in range(self.video_delay_periods * period_frames, period_count * period_frames):
            period, phase = divmod(index, period_frames)
            if self.is_variable_rate and period % 7 and phase not in low_rate_phases:
                continue
            planes = np.full((96, 64), 128, np.uint8)
            planes[:64] = 235 if phase == flash_phase else 40
            frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
            frame.pts = index + round(self.start_seconds * self.fps)
            frame.time_base = 1 / self.fps
            if self.is_variable_rate and period % 50 == 0 and phase == flash_phase:
                frame.pict_type = PictureType.I
            yield frame

    def _generate_audio(self, period_count: int) -> Iterator[av.AudioFrame]:
        """Yield one frame for each period, with a 50 ms beep that starts at the flash."""
        period_samples = round(self.period_seconds * _SAMPLE_RATE)
        flash_seconds = round(self.fps / 2) / float(self.fps)
        time = np.arange(period_samples) / _SAMPLE_RATE - flash_seconds
        beep = 0.5 * np.sin(2 * np.pi * 1000 * time) * (time >= 0) * (time < 0.05)
        first_pts = round(round(self.start_seconds * self.fps) / self.fps * _SAMPLE_RATE)
        for period in range(self.audio_delay_periods, period_count):
            pts = first_pts + period * period_samples
            yield create_audio_frame(beep[None], av.AudioLayout("mono"), _SAMPLE_RATE, pts)

    def generate_cuts(
        self, seconds: float, cut_count: int, clustered: bool
    ) -> list[tuple[float, float]]:
        """Return `cut_count` random cuts between the flashes, in presentation time.

        If `clustered` is true, the cuts are in groups of three that are 50 ms apart.
        """
        rng = np.random.default_rng(0)
        delay_periods = min(self.video_delay_periods, self.audio_delay_periods)
        origin = min(self.start_seconds, 0) - delay_periods * self.period_seconds
        periods = np.arange(3, int(seconds / self.period_seconds) - 2)
        group_count = ceil(cut_count / 3) if clustered else cut_count
        cuts = []
        for period in sorted(rng.choice(periods, group_count, replace=False)):
            start = origin + period * self.period_seconds + rng.uniform(1.0, 1.2)
            durations = rng.uniform(0.1, 0.25, 3) if clustered else rng.uniform(0.1, 0.7, 1)
            for duration in durations:
                cuts.append((start, start + duration))
                start += duration + 0.05
        return cuts[:cut_count]


def _find_beep_index(frame: av.AudioFrame) -> int | None:
    """Return the index of the first sample of `frame` that is part of a beep, or None."""
    samples = frame.to_ndarray()[0]
    full_scale = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    indices = np.flatnonzero(np.abs(samples) > _MIN_BEEP_AMPLITUDE * full_scale)
    return int(indices[0]) if len(indices) else None


def measure_sync_offsets(path: Path) -> tuple[FloatArray, FloatArray]:
    """Return two arrays of each flash's delay after its beep, in seconds.

    The first takes beep times from timestamps. The second takes them from the number of decoded
    samples, as a player does that plays the audio without gaps.
    """
    flash_times = []
    beep_times_by_pts = []
    beep_times_by_samples: list[float] = []
    was_bright = False
    audio_start = None
    sample_count = 0
    last_beep_time = -1.0
    with av.open(str(path)) as container:
        for frame in container.decode(video=0, audio=0):
            if isinstance(frame, av.VideoFrame):
                is_bright = memoryview(frame.planes[0])[0] > _MIN_FLASH_LUMA
                if is_bright and not was_bright:
                    flash_times.append(frame.time)
                was_bright = is_bright
            elif isinstance(frame, av.AudioFrame):
                frame_time = frame.time or 0.0
                if audio_start is None:
                    audio_start = frame_time
                if (index := _find_beep_index(frame)) is not None:
                    beep_time = audio_start + (sample_count + index) / frame.sample_rate
                    if beep_time > last_beep_time + _MIN_BEEP_INTERVAL_SECONDS:
                        last_beep_time = beep_time
                        beep_times_by_samples.append(beep_time)
                        beep_times_by_pts.append(frame_time + index / frame.sample_rate)
                sample_count += frame.samples
    if abs(len(flash_times) - len(beep_times_by_pts)) > 2:
        raise ValueError(
            f"{path} has {len(flash_times)} flashes but {len(beep_times_by_pts)} beeps"
        )
    pair_count = min(len(flash_times), len(beep_times_by_pts))
    flashes = np.array(flash_times[-pair_count:])
    return flashes - beep_times_by_pts[-pair_count:], flashes - beep_times_by_samples[-pair_count:]


NTSC_FPS = Fraction(30_000, 1001)
SYNC_PATTERNS = {
    "MP4, H.264, 25 fps": SyncPattern(fps=Fraction(25)),
    "MP4, H.264, 29.97 fps, edit list": SyncPattern(fps=NTSC_FPS, start_seconds=-1.3),
    "MP4, H.264, 59.94 fps": SyncPattern(fps=2 * NTSC_FPS),
    "MP4, H.264, variable rate": SyncPattern(is_variable_rate=True),
    "MP4, HEVC, delayed audio": SyncPattern(video_codec="libx265", audio_delay_periods=1),
    "MP4, AV1, 25 fps": SyncPattern(video_codec="libsvtav1", fps=Fraction(25)),
    "MOV, H.264, PCM, delayed video": SyncPattern(
        ".mov", audio_codec="pcm_s16le", video_delay_periods=1
    ),
    "MOV, HEVC, 29.97 fps": SyncPattern(".mov", "libx265", fps=NTSC_FPS),
    "MKV, H.264, 59.94 fps": SyncPattern(".mkv", fps=2 * NTSC_FPS),
    "MKV, HEVC, variable rate, late start": SyncPattern(
        ".mkv", "libx265", is_variable_rate=True, start_seconds=7
    ),
    "MKV, VP9, FLAC, delayed audio": SyncPattern(
        ".mkv", "libvpx-vp9", "flac", audio_delay_periods=1
    ),
    "WebM, VP9, Opus, 29.97 fps": SyncPattern(".webm", "libvpx-vp9", "libopus", NTSC_FPS),
    "WebM, AV1, Opus, variable rate": SyncPattern(
        ".webm", "libsvtav1", "libopus", is_variable_rate=True
    ),
}
