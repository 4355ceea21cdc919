"""Commands that plot the papers' figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from fpcore.core.options import DetectorType, OnsetUnit, TrainingConfig
from fpcore.core.timeline import Span
from unhem.cli import parameters
from unhem.cli.models import find_labelled_recordings
from unhem.cli.store import open_store

if TYPE_CHECKING:
    from fpcore.execution.context import ExecutionContext

app = typer.Typer(
    description="Plot the features of the detectors and the gate.", no_args_is_help=True
)
ImageOption = Annotated[
    str, Option("--out", "-o", metavar="IMAGE", description="A .png, .svg or .pdf file.")
]
SecondsOption = Annotated[float, Option(ge=0, description="Seconds.")]


@contextmanager
def _open_context(
    sources: list[str], out: str, store: str | None, config: str | None
) -> Iterator[ExecutionContext]:
    """Check that `out` is an image path and none of `sources`, and yield an execution context."""
    from fpcore.execution.context import create_local_context
    from fpcore.filesystem.files import normalize_url
    from fpcore.outputs.publication import check_not_source
    from fpcore.plots.image import validate_image_suffix
    from unhem.cli import display

    validate_image_suffix(out)
    for source in sources:
        check_not_source(normalize_url(source), normalize_url(out))
    with display.show_progress_bars(), create_local_context(open_store(store, config)) as context:
        yield context


@app.command("sound")
def plot_audio(
    source: parameters.Recording,
    out: ImageOption,
    start: SecondsOption,
    end: SecondsOption,
    config: parameters.Config = None,
    store: parameters.StoreUrl = None,
) -> None:
    """Plot the waveform, spectral change and F0 of a segment, such as a filler."""
    from fpcore.reporting.figures import save_audio_plot

    with _open_context([source], out, store, config) as context:
        save_audio_plot(source, Span(start, end), out, context)


@app.command("gate")
def plot_gate(
    source: parameters.Recording,
    out: ImageOption,
    start: SecondsOption = 0,
    end: SecondsOption = inf,
    config: parameters.Config = None,
    store: parameters.StoreUrl = None,
) -> None:
    """Plot n(t), m(t) and p(t) of the video."""
    from fpcore.reporting.figures import save_gate_plot

    with _open_context([source], out, store, config) as context:
        save_gate_plot(source, Span(start, end), out, context)


@app.command("profiles")
def plot_onset_profiles(
    sources: parameters.Sources,
    out: ImageOption,
    unit: Annotated[OnsetUnit, Option(description="Which onsets are compared.")] = OnsetUnit.AUTSYL,
    config: parameters.Config = None,
    store: parameters.StoreUrl = None,
) -> None:
    """Plot prosodic profiles of filler onsets against fluent speech, from labelled recordings."""
    from fpcore.detectors.prosody.training import build_balanced_dataset
    from fpcore.execution.runner import LocalRunner
    from fpcore.filesystem.files import normalize_url
    from fpcore.model_training.pipeline import assemble_train_set, ingest_all
    from fpcore.model_training.training import load_examples
    from fpcore.plots import image
    from fpcore.plots.profiles import plot_profiles

    with _open_context(sources, out, store, config) as context:
        runner = LocalRunner(context)
        recordings = ingest_all(list(find_labelled_recordings(sources, None)), runner)
        train_set = assemble_train_set(
            recordings, TrainingConfig(detector=DetectorType.PROSODY), runner
        )
        dataset = build_balanced_dataset(load_examples(train_set, context.store), unit)
    image.save_figure(plot_profiles(dataset.features, dataset.is_filler), normalize_url(out))
