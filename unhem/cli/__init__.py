"""The command line. Commands import what they need when they run, so `--help` is quick."""

import io
import os
import sys
from typing import Annotated

import typer

from fpcore.core.errors import UnhemError, UsageError
from fpcore.formats.text import sanitize_text
from unhem.cli import lectures, models, orchestration, plots, review, store
from unhem.cli.parameters import Command

app = typer.Typer(
    description="Takes filled pauses (uh, um) out of lecture recordings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"unhem {version('unhem')}")
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, description="Show the version.")
    ] = False,
) -> None:
    pass


_COMMANDS: dict[str, dict[str, Command]] = {
    "Lectures": {
        "clean": lectures.clean_recordings,
        "detect": lectures.detect_cuts,
        "render": lectures.render_cut_list,
        "export": lectures.export_cut_list,
        "review": review.serve_review_page,
        "report": store.show_report,
    },
    "A campus": {
        "run": orchestration.run_orchestrated_batch,
        "serve": orchestration.serve_deployments,
        "status": store.show_status,
        "prune": store.prune_store,
        "forget": store.forget_lectures,
    },
    "Models and data": {
        "train": models.run_training,
        "evaluate": models.run_evaluation,
        "features": models.write_feature_tables,
    },
}
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        app.command(name, rich_help_panel=panel)(command)
app.add_typer(plots.app, name="plot", rich_help_panel="Models and data")


def main() -> None:
    # Chunks run in parallel already; more threads inside each would fight over the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _configure_utf8_output()
    try:
        # Typer would expand every argument, and so turn `--exclude "*x*"` into further sources.
        app(prog_name="unhem", windows_expand_args=False)
    except UnhemError as error:
        _exit_with_error(str(error), 2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        from fpcore.filesystem.files import is_storage_error

        cause = str(error) if is_storage_error(error) else f"{type(error).__name__}: {error}"
        _exit_with_error(cause, 1)


def _configure_utf8_output() -> None:
    """Write UTF-8 to pipes and files, for which Windows defaults to a code page like cp1252."""
    os.environ.setdefault("PYTHONIOENCODING", "utf-8")  # for the processes that we start
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _exit_with_error(cause: str, status: int) -> None:
    print(f"error: {sanitize_text(cause)}", file=sys.stderr)
    sys.exit(status)
