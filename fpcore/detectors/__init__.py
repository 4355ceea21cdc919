"""Detectors. Each is a module with `load(weights) -> Detector`, listed in `DETECTOR_SPECS`."""

from dataclasses import dataclass
from importlib import import_module

from fpcore.detectors.base import Detector


@dataclass(frozen=True)
class DetectorSpec:
    module: str  # imported only when it is used
    frontend: str  # the features that it reads


DETECTOR_SPECS = {
    "gmm": DetectorSpec("fpcore.detectors.gmm.detector", "cepstral"),
    "prosody": DetectorSpec("fpcore.detectors.prosody.detector", "prosody"),
    "neural": DetectorSpec("fpcore.detectors.neural.detector", "mel"),
}


def load_detector(kind: str, weights: bytes) -> Detector:
    detector: Detector = import_module(DETECTOR_SPECS[kind].module).load(weights)
    return detector
