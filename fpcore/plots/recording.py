"""Tsiaras et al., figures 1 and 4: the audio features of a filler, and the gate's features."""

import numpy as np
import pyarrow as pa
from matplotlib.figure import Figure

from fpcore.core.arrays import SAMPLE_RATE, FloatArray
from fpcore.features.frames import FRAME_RATE
from fpcore.features.frontends import F0_COLUMN, MFCC_DELTA_NORM_COLUMN, compute_cepstral_features
from fpcore.features.pitch import MAX_F0_HZ, MIN_F0_HZ

_GATE_LABELS = {"area": "n(t), pixels", "peak": "m(t), grey levels", "probability": "p(t)"}


def plot_audio_features(samples: FloatArray, start_seconds: float, title: str) -> Figure:
    """Plot the waveform, spectral change and F0 of `samples`, which begin at `start_seconds`.

    In a filled pause the spectrum hardly changes, and F0 falls slowly and smoothly.
    """
    features = compute_cepstral_features(samples)
    frame_times = start_seconds + (np.arange(len(features)) + 0.5) / FRAME_RATE
    figure = Figure(figsize=(9, 6), layout="constrained")
    waveform_axes, delta_axes, f0_axes = figure.subplots(3, sharex=True)
    waveform_axes.plot(
        start_seconds + np.arange(len(samples)) / SAMPLE_RATE, samples, linewidth=0.5
    )
    waveform_axes.set_ylabel("Waveform")
    waveform_axes.set_title(title, parse_math=False)
    delta_axes.plot(frame_times, features[:, MFCC_DELTA_NORM_COLUMN])
    delta_axes.set(ylabel="Norm of the MFCC delta", ylim=(0, None))
    f0_axes.plot(frame_times, features[:, F0_COLUMN], ".", markersize=3)
    f0_axes.set(ylabel="F0 (Hz)", xlabel="Time (s)", ylim=(MIN_F0_HZ, MAX_F0_HZ))
    return figure


def plot_gate_features(frames: pa.Table, title: str) -> Figure:
    """Plot n(t), m(t) and p(t) of `frames`, which are rows of the table `video_frames`."""
    times = frames["time"].to_numpy()
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(3, sharex=True)
    for axes, (column, label) in zip(panels, _GATE_LABELS.items(), strict=True):
        axes.plot(times, frames[column].to_numpy(), linewidth=0.7, drawstyle="steps-pre")
        axes.set_ylabel(label)
    area_axes, _, probability_axes = panels
    area_axes.set_yscale("symlog")
    area_axes.set_title(title, parse_math=False)
    is_writing = frames["writing"].to_numpy()
    probability_axes.fill_between(times, is_writing, step="pre", alpha=0.3, label="writing")
    probability_axes.set_xlabel("Time (s)")
    probability_axes.legend(loc="center right")
    return figure
