"""Commands that take recordings in and give cut lists or cleaned recordings out."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from fpcore.core.errors import UsageError
from fpcore.core.options import (
    CLEAN_OPTIONS,
    DETECT_OPTIONS,
    RENDER_OPTIONS,
    ExportFormat,
    ProcessingOptions,
    get_default_worker_count,
)
from unhem.cli import parameters as p
from unhem.cli.store import open_store


def _define_cleaning_command(render: bool, option_names: list[str], summary: str) -> p.Command:
    def run_locally(
        sources: p.Sources,
        out: p.OutDirectory,
        overrides: dict[str, Any],
        exclude: p.Exclude = None,
        config: p.Config = None,
        store: p.StoreUrl = None,
        workers: p.Workers = None,
    ) -> None:
        from fpcore import pipeline
        from fpcore.config.settings import load_settings
        from fpcore.execution.context import create_local_context
        from fpcore.execution.parallel import parallel_map
        from fpcore.filesystem.files import normalize_url
        from fpcore.scheduling.batch_planner import BatchRequest, group_lectures, plan_batch
        from unhem.cli import display
        from unhem.cli.summary import Summary

        request = BatchRequest(
            list(map(normalize_url, sources)),
            overrides=overrides,
            exclude=exclude or (),
            direct_output=normalize_url(out),
            render=render,
        )
        workers = workers or get_default_worker_count()
        result = Summary()
        with (
            display.show_progress_bars(),
            create_local_context(open_store(store, config), workers) as context,
        ):
            plan = plan_batch(load_settings(config), request, context.store)
            if not plan.pending:
                raise UsageError("--exclude leaves no recording")
            jobs = group_lectures(plan, context).value.pending
            process = partial(pipeline.process_locally, context=context)
            for outcome in parallel_map(process, jobs, workers + 1):
                result.add_outcome(outcome)
        result.print_results()

    run_locally.__doc__ = summary
    return p.add_options(option_names)(run_locally)


clean_recordings = _define_cleaning_command(
    True,
    CLEAN_OPTIONS,
    "Write each lecture without its fillers: every view, with its captions and its cut list.",
)
detect_cuts = _define_cleaning_command(False, DETECT_OPTIONS, "Write only the cut lists.")


@p.add_options(RENDER_OPTIONS)
def render_cut_list(
    source: p.Recording,
    cuts: p.Cuts,
    out: p.OutFile,
    overrides: dict[str, Any],
    offset: p.Offset = None,
    config: p.Config = None,
    store: p.StoreUrl = None,
    workers: p.Workers = None,
) -> None:
    """Apply a cut list to a recording, and to the captions beside it."""
    from fpcore.api import render_file
    from fpcore.config.settings import load_settings
    from fpcore.execution.context import create_local_context
    from unhem.cli import display
    from unhem.cli.summary import Summary

    summary = Summary()
    options, settings = ProcessingOptions(**overrides), load_settings(config)
    with (
        display.show_progress_bars(),
        create_local_context(open_store(store, config), workers) as context,
    ):
        summary.add_outcome(render_file(source, cuts, out, offset, options, settings, context))
    summary.print_results()


def export_cut_list(
    source: p.Recording,
    cuts: p.Cuts,
    out: p.OutFile,
    format: Annotated[
        ExportFormat | None, Option(description="Else the name of --out tells.")
    ] = None,
    every_cut: Annotated[
        bool, Option("--every-cut", description="For an Opencast that is set up for short cuts.")
    ] = False,
    offset: p.Offset = None,
    overwrite: p.Overwrite = False,
    config: p.Config = None,
    store: p.StoreUrl = None,
) -> None:
    """Write a cut list for an audio or video editor, or for a lecture platform."""
    from fpcore import api
    from unhem.cli import display

    for note in api.export(
        source,
        cuts,
        out,
        format=format,
        every_cut=every_cut,
        offset=offset,
        overwrite=overwrite,
        store=open_store(store, config).url,
    ):
        display.stderr_console.print(f"note: {note}")
