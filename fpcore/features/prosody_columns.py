"""The column names and indexes of the prosodic front end, importable without scipy.signal."""

from fpcore.features.discontinuity import DISCONTINUITY_NAMES

_CONTOUR_NAMES = ("f0", "en", "plsr")
# The classifier's input: the discontinuity features of each contour, and the pause length.
FEATURE_NAMES = (
    *(f"{contour}_{name}" for contour in _CONTOUR_NAMES for name in DISCONTINUITY_NAMES),
    "p",
)
COLUMN_NAMES = (
    *FEATURE_NAMES,
    *(f"{contour}_contour" for contour in _CONTOUR_NAMES),
    "in_ipu",
    "nucleus",
    "syllable_onset",
)
SPEAKING_RATE_COLUMN = COLUMN_NAMES.index("plsr_contour")
IN_IPU_COLUMN = COLUMN_NAMES.index("in_ipu")
NUCLEUS_COLUMN = COLUMN_NAMES.index("nucleus")
ONSET_COLUMN = COLUMN_NAMES.index("syllable_onset")
