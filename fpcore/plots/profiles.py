"""Reichel et al., figures 2-4: how the onsets of fillers differ from those of fluent speech."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.preprocessing import robust_scale

from fpcore.core.arrays import BoolArray, FloatArray
from fpcore.features.discontinuity import DISCONTINUITY_NAMES
from fpcore.features.prosody_columns import FEATURE_NAMES

_SINGLE_SEGMENT_NAMES = ("m1", "m2", "v1", "v2", "ra1", "ra2")
_NAMES_BY_PANEL = {
    "before (1) and after (2) the onset": _SINGLE_SEGMENT_NAMES,
    "discontinuity": [name for name in DISCONTINUITY_NAMES if name not in _SINGLE_SEGMENT_NAMES],
}
_CONTOUR_TITLES = {"f0": "F0", "en": "Energy", "plsr": "Speaking rate"}


def plot_profiles(features: FloatArray, is_filler: BoolArray) -> Figure:
    """Plot the median of each column of `features` for filler onsets and for fluent speech.

    The features are sorted so that the two profiles cross at most once.
    """
    scaled = robust_scale(features)
    filler_medians = np.median(scaled[is_filler], axis=0)
    fluent_medians = np.median(scaled[~is_filler], axis=0)
    differences = filler_medians - fluent_medians
    figure = Figure(figsize=(10, 13), layout="constrained")
    for row, (contour, title) in zip(figure.subplots(3, 2), _CONTOUR_TITLES.items(), strict=True):
        for axes, (subtitle, names) in zip(row, _NAMES_BY_PANEL.items(), strict=True):
            columns = np.array([FEATURE_NAMES.index(f"{contour}_{name}") for name in names])
            order = np.argsort(differences[columns], kind="stable")
            labels = [names[index] for index in order]
            axes.plot(filler_medians[columns[order]], labels, "-", label="filled pause")
            axes.plot(fluent_medians[columns[order]], labels, "--", label="fluent speech")
            axes.set(title=f"{title}: {subtitle}", xlabel="Median, centred and scaled")
            axes.grid(alpha=0.3)
    figure.axes[0].legend()
    return figure
