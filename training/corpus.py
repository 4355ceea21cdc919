"""The corpus as clips, and their division into training, validation and test splits."""

import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path

import numpy as np

from fpcore.core.arrays import FloatArray
from fpcore.core.timeline import Span
from fpcore.detectors.neural.sliding_window import STRIDE
from fpcore.features.frames import HOP_SAMPLES
from fpcore.media.audio import read_audio
from fpcore.media.container import open_media

CORPUS_DIRECTORY = Path(os.environ.get("UNHEM_CORPUS", "../shared/corpus")).absolute()
WORK_DIRECTORY = Path(os.environ.get("UNHEM_TRAINING", "build/training")).absolute()
STORE_DIRECTORY = WORK_DIRECTORY / "store"
SITTING_PATTERN = "^(.*)_u"  # the part of a parliament clip's name that identifies its group

TIMED_SOURCES = ("earnings", "parliament")
FILLER_FREE_SOURCES = ("read", "noise", "music")
UNLABELLED_SOURCES = ("interviews", "screencasts", "podcast", "talks", "narratives")
TRAINING_SOURCES = (*TIMED_SOURCES, "call-turns", *FILLER_FREE_SOURCES, *UNLABELLED_SOURCES)

_TEST_SOURCES = ("meetings-long", "french", "german")
_TEST_INTERVIEWS = ("CAR0002", "CAR0005", "GAS0001", "MSK0004")
_VALIDATED_SOURCES = (*TIMED_SOURCES, "call-turns", "read")
_VALIDATION_PERIOD = 4  # one group in this many is in the validation split
_AUDIO_SUFFIXES = {".opus", ".mp3", ".ogg", ".m4a"}
_TOP_LEVEL_SOURCES = ("parliament", "read", "noise", "music", "narratives", "french", "german")


class Split(StrEnum):
    TRAIN = "train"
    VALIDATION = "validation"  # for hyperparameters, calibration and thresholds
    TEST = "test"  # for the published figures only


@dataclass(frozen=True)
class Clip:
    source: str
    path: Path
    group: str  # the sitting, speaker or recording, which is never divided between splits
    split: Split

    @property
    def name(self) -> str:
        return self.path.stem

    def get_work_path(self, step: str, suffix: str = ".npy") -> Path:
        """Return the path at which the recipe's `step` saves its result for this clip."""
        directory = WORK_DIRECTORY / step / self.source
        directory.mkdir(parents=True, exist_ok=True)
        return directory / f"{self.name}{suffix}"

    def load_samples(self) -> FloatArray:
        """Return the mono samples, truncated to a whole number of encoder rows."""
        path = self.get_work_path("audio")
        if not path.exists():
            with open_media(str(self.path)) as container:
                span = Span(0, (container.duration or 0) / 1e6)
            np.save(path, read_audio(str(self.path), 0, span).mean(axis=0))
        samples = np.load(path, mmap_mode="r")
        return np.asarray(samples[: len(samples) - len(samples) % (STRIDE * HOP_SAMPLES)])


def list_clips(*sources: str, split: Split | None = None) -> list[Clip]:
    """Return the clips of `sources` in `split`; by default, all that are not test clips."""
    splits = (split,) if split else (Split.TRAIN, Split.VALIDATION)
    return [clip for source in sources for clip in _scan_source(source) if clip.split in splits]


@cache
def _scan_source(source: str) -> list[Clip]:
    directory = CORPUS_DIRECTORY / (source if source in _TOP_LEVEL_SOURCES else f"english/{source}")
    paths = sorted(path for path in directory.rglob("*") if path.suffix in _AUDIO_SUFFIXES)
    groups = {path: _get_group(source, path) for path in paths}
    test_paths = {path for index, path in enumerate(paths) if _is_test_clip(source, path, index)}
    training_groups = sorted({groups[path] for path in paths if path not in test_paths})
    validation_groups = training_groups[_VALIDATION_PERIOD // 2 :: _VALIDATION_PERIOD]
    clips = []
    for path in paths:
        split = Split.TRAIN
        if path in test_paths:
            split = Split.TEST
        elif source in _VALIDATED_SOURCES and groups[path] in validation_groups:
            split = Split.VALIDATION
        clips.append(Clip(source, path, groups[path], split))
    return clips


def _get_group(source: str, path: Path) -> str:
    if source == "parliament":
        return path.stem.split("_u")[0]
    if source == "read":
        # FLEURS names no speakers, so its clips are grouped by language.
        return path.stem.split("-")[0 if path.parent.name == "english" else 1]
    return path.stem


def _is_test_clip(source: str, path: Path, index: int) -> bool:
    match source:
        case "earnings" | "parliament":
            return path.parent.name == "dev"
        case "interviews":
            return path.stem in _TEST_INTERVIEWS
        case "read":
            group = _get_group(source, path)
            return int(group) % 2 == 1 if group.isdecimal() else group in ("de", "es", "pt")
        case "noise":
            return int(path.stem.split("-")[-3]) > 3  # the fold of ESC-10
        case "music":
            return index % 2 == 0
    return source in _TEST_SOURCES
