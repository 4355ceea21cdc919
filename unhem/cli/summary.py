"""The table that ends a run, with a line for each lecture."""

from collections import Counter

import typer
from rich import box
from rich.table import Column, Table

from fpcore.filesystem import files
from fpcore.formats.text import sanitize_text
from fpcore.lectures.jobs import Outcome
from fpcore.planning.summary import count_fillers, count_shortened_pauses, format_duration
from unhem.cli.display import stderr_console, stdout_console


class Summary:
    """Accumulate a table row for each outcome, without retaining its cut list."""

    _COUNT_TITLES = ("Found", "Cut", "Vetoed", "Unsure")

    def __init__(self) -> None:
        titles = (*self._COUNT_TITLES, "Writing", "Saved")
        numeric_columns = (Column(title, justify="right") for title in titles)
        self._table = Table(
            Column("Recording", overflow="fold"), *numeric_columns, "", box=box.SIMPLE_HEAD
        )
        self._total_counts = Counter[str]()
        self._saved_seconds = 0.0
        self.failure_count = 0
        self._messages: list[str] = []
        self._pause_count = 0

    def add_outcome(self, outcome: Outcome) -> None:
        name = sanitize_text(files.get_name(outcome.source))
        self._messages += [f"note: {name}: {note}" for note in outcome.notes]
        if outcome.error:
            self._messages.append(f"error: {outcome.error}")
            self.failure_count += 1
        if outcome.cuts:
            counts = count_fillers(outcome.cuts)
            writing_share = outcome.writing_share
            self._total_counts += counts
            self._pause_count += count_shortened_pauses(outcome.cuts)
            self._saved_seconds += outcome.seconds_saved
            self._table.add_row(
                "\n+ ".join((name, *(sanitize_text(files.get_name(url)) for url in outcome.views))),
                *(str(counts[title]) for title in self._COUNT_TITLES),
                "" if writing_share is None else f"{writing_share:.0%}",
                format_duration(outcome.seconds_saved),
                "held" if outcome.held else "cached" if outcome.cached else "",
            )

    def print_results(self) -> None:
        """Print the table, and exit with status 1 if a recording failed."""
        if self._table.row_count > 1:
            totals = (str(self._total_counts[title]) for title in self._COUNT_TITLES)
            self._table.add_row(
                "Total", *totals, "", format_duration(self._saved_seconds), style="bold"
            )
        if self._table.row_count:
            stdout_console.print(self._table)
        if self._pause_count:
            noun = "pause" if self._pause_count == 1 else "pauses"
            stdout_console.print(f"The time saved includes {self._pause_count} shortened {noun}.")
        for message in self._messages:
            stderr_console.print(sanitize_text(message))
        if self.failure_count:
            raise typer.Exit(1)
