"""Tells what happens on standard error, so that standard output holds the result alone."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text


class Narrator:
    def __init__(self, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, quiet=quiet)
        self._steps = 0

    def step(self, line: str) -> None:
        self._steps += 1
        self._console.print(f"\n{self._steps}. {line}", style="bold")

    def note(self, line: str) -> None:
        self._console.print(f"   {line}", soft_wrap=True)

    def quote(self, lines: Iterable[tuple[str, str, str]]) -> None:
        """Show each line's speaker and text, in its style."""
        table = Table.grid(padding=(0, 2))
        table.add_column(no_wrap=True)
        for speaker, text, style in lines:
            shown = "".join(filter(str.isprintable, " ".join(text.split())))
            table.add_row(Text(speaker, "dim"), Text(shown, style))
        self._console.print(Padding.indent(table, 3))

    @contextmanager
    def progress(self, unit: str) -> Iterator[Callable[[int, int], None]]:
        """Yield a function that takes the amount done and the total."""
        columns = TextColumn("  "), BarColumn(), MofNCompleteColumn(), unit, TimeElapsedColumn()
        with Progress(*columns, console=self._console, refresh_per_second=2) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
