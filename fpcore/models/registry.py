"""Models: a JSON card beside a weights file, bundled with the package or kept in a store."""

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import inf
from pathlib import Path
from typing import Any, Literal, cast

from pydantic import BaseModel, ValidationError

from fpcore.core.errors import UsageError
from fpcore.core.hashing import hash_bytes, hash_values
from fpcore.core.options import DEFAULT_MODEL, Strength
from fpcore.detectors import DETECTOR_SPECS, load_detector
from fpcore.detectors.base import Detector, LinearAdapter
from fpcore.detectors.weights import Arrays, unpack_arrays
from fpcore.filesystem import files
from fpcore.models import adapters
from fpcore.store.layout import Store

BUNDLED_DIRECTORY = Path(__file__).parent.parent / "models"
RESERVED_NAMES = (DEFAULT_MODEL, "gmm", "prosody")
_NAME = re.compile(r"\w[\w.-]*")


class ModelCard(BaseModel):
    format: Literal[1] = 1
    detector: str
    weights: str  # the file beside the card
    digest: str  # of that file
    cut_scores: dict[Strength, float | None]  # the lowest score that is cut; None never cuts
    correction: LinearAdapter | None = None  # of a neural model, whose weights are the default's
    about: dict[str, Any] = {}  # data, settings and scores, for people


@dataclass(frozen=True)
class Model:
    """A reference to a model, which tasks receive instead of its weights."""

    name: str
    detector: str
    weights: str
    digest: str
    cut_scores: dict[Strength, float | None]
    correction: LinearAdapter | None = None
    is_adapted: bool = False  # `correction` is a lecturer's

    @cached_property
    def key(self) -> str:
        """The hash of the weights and the correction."""
        return hash_values(self.digest, self.correction) if self.correction else self.digest

    @property
    def label(self) -> str:
        return f"{self.name}{'+adapted' if self.is_adapted else ''}@{self.key[:12]}"

    @property
    def normal_cut_score(self) -> float:
        return self.cut_scores[Strength.NORMAL] or inf

    @property
    def frontend(self) -> str:
        return DETECTOR_SPECS[self.detector].frontend


def _get_directory(name: str, store: Store) -> str:
    # Resolved in each worker, whose copy of the package may have another path.
    return (
        str(BUNDLED_DIRECTORY / name) if name in RESERVED_NAMES else store.get_model_directory(name)
    )


def find_model(name: str, store: Store, lecturer: str | None = None) -> Model:
    url = f"{_get_directory(name, store)}/card.json"
    if not _NAME.fullmatch(name) or not files.exists(url):
        trained = files.get_filesystem(store.url).glob(
            f"{store.get_model_directory('*')}/card.json"
        )
        available_names = sorted(
            Path(card).parent.name for card in [*BUNDLED_DIRECTORY.glob("*/card.json"), *trained]
        )
        raise UsageError(
            f"there is no model named {name!r}; choose one of {', '.join(available_names)}"
        )
    try:
        card = ModelCard.model_validate_json(files.read_bytes(url))
    except ValidationError:
        card = None
    if card is None or card.detector not in DETECTOR_SPECS:
        raise UsageError(f"{url} is damaged or from a newer unhem; upgrade, or train it again")
    model = Model(name, card.detector, card.weights, card.digest, card.cut_scores, card.correction)
    if lecturer and (adapter := adapters.find_active_version(lecturer, model.key, store)):
        return replace(model, correction=adapter.correction, is_adapted=True)
    return model


def load_model_detector(model: Model, store: Store) -> Detector:
    url = f"{_get_directory(model.name, store)}/{model.weights}"
    detector: Any = _load_cached_detector(model.detector, url, model.digest)
    return cast(
        Detector, replace(detector, correction=model.correction) if model.correction else detector
    )


def load_hard_negatives(base_model: str = DEFAULT_MODEL) -> Arrays:
    return unpack_arrays((BUNDLED_DIRECTORY / base_model / "negatives.npz").read_bytes())


@lru_cache(maxsize=4)
def _load_cached_detector(detector: str, url: str, expected: str) -> Detector:
    weights = files.read_bytes(url) if files.exists(url) else b""
    if hash_bytes(weights) != expected:
        raise UsageError(f"{url} is missing or doesn't match its card; restore or train it again")
    return load_detector(detector, weights)


def check_new_name(name: str) -> None:
    if name in RESERVED_NAMES or not _NAME.fullmatch(name):
        raise UsageError(
            f"a model can't be named {name!r}; use letters, digits, '-', '_' and '.', "
            f"and none of {', '.join(RESERVED_NAMES)}"
        )


def save_model(directory: str, card: ModelCard, weights: bytes) -> None:
    """Write `weights` before `card`, so that a reader finds either the old model or the new."""
    text = card.model_dump_json(indent=1, exclude=None if card.correction else {"correction"})
    files.write_bytes(f"{directory}/{card.weights}", weights)
    files.write_bytes(f"{directory}/card.json", f"{text}\n".encode())
