"""Finds filled pauses in lecture recordings and takes them out. See docs/python.md.

>>> cuts = fpcore.detect("week3.mp4")
>>> fpcore.render("week3.mp4", cuts, "cleaned/week3.mp4")
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fpcore.core.errors import UnhemError

if TYPE_CHECKING:
    from fpcore.api import Cut, CutList, Outcome, clean, detect, export, render

# ONNX Runtime reads this when it is imported, and otherwise reports to its makers.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Cut", "CutList", "Outcome", "UnhemError", "clean", "detect", "export", "render"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `unhem --help` needn't import NumPy.
    if name in __all__:
        return getattr(import_module("fpcore.api"), name)
    raise AttributeError(f"module 'fpcore' has no attribute {name!r}")
