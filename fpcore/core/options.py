"""User options. This module imports nothing heavy, so that `--help` is fast."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from fpcore.core.errors import UsageError

DEFAULT_MODEL = "default"
MIN_PAUSE_SECONDS = 0.3  # speech with shorter pauses sounds rushed
# Each thread holds about a second of decoded video, so more would exceed 1 GiB in one process.
_MAX_DEFAULT_WORKERS = 4


class VideoMode(StrEnum):
    RETIME = "retime"
    EXACT = "exact"


class Strength(StrEnum):
    GENTLE = "gentle"
    NORMAL = "normal"
    THOROUGH = "thorough"


class ExportFormat(StrEnum):
    AUDACITY = "audacity"
    TEXTGRID = "textgrid"
    CSV = "csv"
    OTIO = "otio"
    FCP7 = "fcp7"
    EDL = "edl"
    OPENCAST = "opencast"
    PANOPTO = "panopto"


class DetectorType(StrEnum):
    NEURAL = "neural"
    GMM = "gmm"
    PROSODY = "prosody"


class OnsetUnit(StrEnum):
    """Where the prosodic detector looks for an onset (Reichel et al., section 3.2)."""

    TS = "ts"  # every 10 ms
    AUTSYL = "autsyl"  # syllables found in the sound
    MANSYL = "mansyl"  # syllables from a label file


@dataclass(frozen=True)
class LabelVocabulary:
    """How label files spell their fillers."""

    language: str | None = None  # of tiers that transcribe every word
    fillers: tuple[tuple[str, str], ...] = ()  # the user's own spellings, each with its class


@dataclass(frozen=True)
class TrainingConfig:
    name: str = "mine"
    detector: DetectorType = DetectorType.GMM
    unit: OnsetUnit = OnsetUnit.TS
    group_by: str | None = None
    vocabulary: LabelVocabulary = LabelVocabulary()


def _define_option[T](default: T, description: str, **metadata: Any) -> T:
    """Return a dataclass field.

    `metadata` holds pydantic constraints such as `ge`, and the command line's `flag` and `metavar`.
    """
    return field(default=default, metadata={"description": description, **metadata})


@dataclass(frozen=True)
class ProcessingOptions:
    """The only definition of the options. The commands, the API and the settings derive from it."""

    model: str = _define_option(
        DEFAULT_MODEL, "default, gmm, prosody, or one you trained.", metavar="NAME"
    )
    gate: bool = _define_option(True, "Cut also during handwriting.", flag="--no-gate")
    strength: Strength = _define_option(
        Strength.NORMAL, "The confidence that a cut requires; else normal."
    )
    video: VideoMode = _define_option(
        VideoMode.RETIME, "retime (the default) copies the video; exact re-encodes it."
    )
    overwrite: bool = _define_option(
        False, "Replace a file that unhem didn't write. Never a source."
    )
    mute: bool = _define_option(False, "Replace fillers by room tone, so that no time shifts.")
    track: int | None = _define_option(None, "The audio track with the speech, from 1.", ge=1)
    channel: int | None = _define_option(None, "The channel with the speech, from 1.", ge=1)
    hold: bool | None = _define_option(None, "Require approval. None keeps the stored value.")
    lecturer: str | None = _define_option(None, "Whose lectures these are.", metavar="NAME")
    max_pause: float | None = _define_option(
        None,
        "Shorten longer silences to this duration.",
        metavar="SECONDS",
        ge=MIN_PAUSE_SECONDS,
        allow_inf_nan=False,
    )
    trim: bool = _define_option(False, "Remove the silence at the start and the end.")
    together: bool | None = _define_option(
        None,
        "The files of a directory are one lecture, or one each. Else their audio decides.",
        flag="--together/--apart",
    )
    exports: tuple[ExportFormat, ...] = _define_option((), "Formats to write beside each output.")
    chat: bool = _define_option(False, "Copy the messages to everyone from Zoom's chat.")


_ALL_OPTIONS = [option.name for option in fields(ProcessingOptions)]
SETTINGS_OPTIONS = [name for name in _ALL_OPTIONS if name not in ("overwrite", "lecturer")]
CLEAN_OPTIONS = [name for name in _ALL_OPTIONS if name not in ("hold", "exports")]
DETECT_OPTIONS = [name for name in CLEAN_OPTIONS if name not in ("video", "chat")]
RENDER_OPTIONS = ["video", "mute", "chat", "overwrite"]


def validate_options(values: Mapping[str, object], names: Collection[str]) -> dict[str, Any]:
    """Return `values` converted to the options' types. Only the options in `names` are allowed."""
    from pydantic import TypeAdapter, ValidationError  # slow to import

    if unknown_names := sorted(values.keys() - set(names)):
        raise UsageError(f"{unknown_names[0]} is not an option here", f"use {', '.join(names)}")
    try:
        options = TypeAdapter(ProcessingOptions).validate_python(dict(values))
    except ValidationError as error:
        detail = error.errors()[0]
        raise UsageError(
            f"{detail['loc'][0]}={detail['input']!r} is invalid: {detail['msg']}"
        ) from None
    return {name: getattr(options, name) for name in values}


def get_default_worker_count() -> int:
    core_count = os.process_cpu_count() or 1
    return min(core_count, _MAX_DEFAULT_WORKERS)
