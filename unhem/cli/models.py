"""The commands that train and evaluate models, and that populate the feature tables."""

from collections.abc import Container
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fpcore.core.errors import UsageError
from fpcore.core.options import (
    DEFAULT_MODEL,
    DetectorType,
    OnsetUnit,
    ProcessingOptions,
    Strength,
    TrainingConfig,
    get_default_worker_count,
)
from fpcore.formats.text import sanitize_text
from unhem.cli import parameters as p
from unhem.cli.store import open_store

if TYPE_CHECKING:
    from fpcore.store.layout import Store

GroupBy = Annotated[
    str | None,
    Option(
        metavar="REGEX",
        description="The part of a file name that tells the speaker or sitting; "
        "else each file is alone.",
    ),
]


Language = Annotated[
    str | None,
    Option(metavar="CODE", description="Of labels that transcribe every word: en, de..."),
]
FillerSpellings = Annotated[
    list[str] | None,
    Option("--filler", metavar="WORD=CLASS", description="Your own spelling of uh, um or mm."),
]


def find_labelled_recordings(
    sources: list[str], group_by: str | None, reviewed: Container[str] = ()
) -> dict[str, str]:
    from fpcore.model_training.sources import discover_labelled_recordings

    urls, warning = discover_labelled_recordings(sources, group_by, reviewed)
    if warning:
        print(warning)
    return urls


def run_training(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE",
            callback=p.expand_paths,
            description="Labelled or reviewed recordings.",
        ),
    ] = None,
    lecturer: Annotated[
        str | None,
        Option(metavar="NAME", description="Instead, train their own model on their reviews."),
    ] = None,
    rollback: Annotated[
        bool, Option("--rollback", description="Go back to the lecturer's model before.")
    ] = False,
    history: Annotated[
        bool, Option("--history", description="List the lecturer's models.")
    ] = False,
    name: Annotated[str, Option(description="What --model will call it.")] = "mine",
    detector: Annotated[
        DetectorType, Option(description="The kind of model; neural is by far the most accurate.")
    ] = DetectorType.GMM,
    unit: Annotated[
        OnsetUnit, Option(description="Where prosody looks for an onset.")
    ] = OnsetUnit.TS,
    group_by: GroupBy = None,
    language: Language = None,
    filler: FillerSpellings = None,
    config: p.Config = None,
    store: p.StoreUrl = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> None:
    """Train a model on label files and reviews, or a lecturer's own on their reviews."""
    from fpcore.config.settings import ClusterSettings
    from fpcore.model_training.sources import list_reviewed_sources, parse_vocabulary
    from fpcore.models.registry import check_new_name
    from unhem.cli import display

    if bool(sources) == bool(lecturer) or rollback + history > bool(lecturer):
        raise UsageError(
            "name either recordings, or --lecturer with at most one of --rollback and --history"
        )
    opened_store = open_store(store, config)
    if lecturer:
        _manage_lecturer_model(lecturer, rollback, history, opened_store, workers)
        return
    check_new_name(name)
    recipe = TrainingConfig(name, detector, unit, group_by, parse_vocabulary(language, filler))
    urls = find_labelled_recordings(sources or [], group_by, list_reviewed_sources(opened_store))
    cluster = ClusterSettings(scheduler=scheduler, workers=workers or get_default_worker_count())
    with (
        display.start_orchestration(opened_store, cluster) as backend,
        display.show_progress_lines(),
    ):
        from flows.train import train_model
        from tasks.runtime.services import run_listener

        run_listener.set(lambda url: display.stderr_console.print(f"Follow the run at {url}"))
        card = train_model(list(urls), recipe, backend)
    display.print_training_result(name, card)


def _manage_lecturer_model(
    lecturer: str, rollback: bool, history: bool, store: Store, workers: int | None
) -> None:
    from fpcore.execution.context import create_local_context
    from fpcore.model_training import adaptation
    from fpcore.models import adapters
    from fpcore.models.registry import find_model
    from unhem.cli import display

    if history:
        states = adapters.list_version_states(
            lecturer, find_model(DEFAULT_MODEL, store).digest, store
        )
        rows = [(f"{v.saved:%Y-%m-%d %H:%M}", v.about.get("decisions", ""), s) for v, s in states]
        display.print_table(["Trained", "Decisions", "State"], rows)
        result = "" if rows else f"{lecturer} has no model of their own yet."
    elif rollback:
        result = adaptation.roll_back_adapter(lecturer, DEFAULT_MODEL, store)
    else:
        with (
            display.show_progress_bars(),
            display.show_progress_lines(),
            create_local_context(store, workers) as context,
        ):
            result = adaptation.adapt_model(lecturer, DEFAULT_MODEL, context).value
    if result:
        display.stdout_console.print(sanitize_text(result), soft_wrap=True)


def run_evaluation(
    sources: p.Sources,
    model: p.ModelName = DEFAULT_MODEL,
    predictions: Annotated[
        str | None,
        Option(metavar="DIR", description="Score these label files or cut lists, not a model."),
    ] = None,
    against: Annotated[
        str | None,
        Option(metavar="DIR", description="Compare with these label files or cut lists."),
    ] = None,
    out: Annotated[
        str | None,
        Option("--out", "-o", metavar="DIR", description="Write scores, errors and a plot."),
    ] = None,
    strength: p.StrengthChoice = Strength.NORMAL,
    group_by: GroupBy = None,
    language: Language = None,
    filler: FillerSpellings = None,
    config: p.Config = None,
    store: p.StoreUrl = None,
    workers: p.Workers = None,
) -> None:
    """Score a model, or another program's output, on recordings with label files beside them."""
    from fpcore.evaluation import metrics
    from fpcore.execution.context import create_local_context
    from fpcore.execution.parallel import parallel_map
    from fpcore.filesystem import files
    from fpcore.model_training.evaluation import (
        evaluate_model,
        evaluate_predictions,
        load_recording,
        load_reference,
    )
    from fpcore.model_training.sources import parse_vocabulary
    from fpcore.models.registry import find_model
    from unhem.cli import display

    opened_store = open_store(store, config)
    worker_count = workers or get_default_worker_count()
    selected_model = find_model(model, opened_store)
    urls = find_labelled_recordings(sources, group_by)
    directories = [
        files.normalize_url(directory) for directory in (predictions, against) if directory
    ]
    recipe = TrainingConfig(group_by=group_by, vocabulary=parse_vocabulary(language, filler))
    ignored_label_counts: list[int] = []

    def evaluate_recording(url: str) -> list[metrics.EvaluationItem]:
        """Return the item of each system for the recording at `url`."""
        recording = load_recording(url, context)
        reference = load_reference(recording, recipe)
        ignored_label_counts.append(reference.ignored_label_count)
        items = []
        if not predictions:
            items.append(evaluate_model(reference, recording, selected_model, strength, context))
        return items + [evaluate_predictions(reference, each, urls[url]) for each in directories]

    with display.show_progress_bars(), create_local_context(opened_store, worker_count) as context:
        results = list(parallel_map(evaluate_recording, list(urls), worker_count + 1))
    items = [result[0] for result in results]
    baseline_items = [result[-1] for result in results]
    systems = {files.get_name(directories[0]) if predictions else selected_model.label: items}
    if against:
        systems[f"vs {files.get_name(directories[-1])}"] = baseline_items
    columns = {name: metrics.compute_metric_estimates(each) for name, each in systems.items()}
    if against:
        columns["difference"] = metrics.compute_metric_differences(items, baseline_items)
    display.print_evaluation(items, columns)
    display.print_ignored_label_count(sum(ignored_label_counts))
    if out:
        from fpcore.evaluation.report_writer import write_report

        write_report(files.normalize_url(out), systems, columns)


def write_feature_tables(
    sources: p.Sources,
    no_gate: Annotated[
        bool, Option("--no-gate", description="Leave out the video's frames.")
    ] = False,
    track: p.Track = None,
    channel: p.Channel = None,
    language: Language = None,
    filler: FillerSpellings = None,
    config: p.Config = None,
    store: p.StoreUrl = None,
    workers: p.Workers = None,
) -> None:
    """Fill the store's tables of audio frames, prosody, every video frame and labels."""
    from fpcore.core.errors import describe_error
    from fpcore.execution.context import create_local_context
    from fpcore.execution.parallel import parallel_map
    from fpcore.lectures.jobs import Outcome
    from fpcore.model_training import pipeline
    from fpcore.model_training.sources import parse_vocabulary
    from fpcore.scheduling.discovery import discover_recordings
    from unhem.cli import display
    from unhem.cli.summary import Summary

    opened_store = open_store(store, config)
    options = ProcessingOptions(gate=not no_gate, track=track, channel=channel)
    urls = list(discover_recordings(sources, skip=[opened_store.url]))
    summary = Summary()
    vocabulary = parse_vocabulary(language, filler)

    def populate_tables(url: str) -> Outcome:
        try:
            return pipeline.populate_feature_tables(url, options, vocabulary, context)
        except Exception as error:
            return Outcome(url, failure=describe_error(error, url))

    with display.show_progress_bars(), create_local_context(opened_store, workers) as context:
        for outcome in parallel_map(
            populate_tables, urls, (workers or get_default_worker_count()) + 1
        ):
            summary.add_outcome(outcome)
    display.stdout_console.print(
        f"The tables of {len(urls) - summary.failure_count} recordings "
        f"are in {opened_store.url}/tables."
    )
    summary.print_results()
