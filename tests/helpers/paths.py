"""Locations of the checkout, the example recording and the corpus."""

import os
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[2]
EXAMPLE_PATH = PROJECT_ROOT / "examples" / "lecture.mp4"
CORPUS_DIRECTORY = Path(
    os.environ.get("UNHEM_CORPUS", PROJECT_ROOT.parent / "shared" / "corpus")
).absolute()
