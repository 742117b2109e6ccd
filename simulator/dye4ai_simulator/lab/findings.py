"""What an experiment found, as a table, a plot and JSON."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from math import log10
from pathlib import Path
from statistics import median

from pydantic import BaseModel

from dye4ai_proxy.record.plan import ALPHA
from dye4ai_simulator.lab.bench import Trial


class Cell(BaseModel):
    value: float | None
    """None keeps the cell out of the plot."""
    text: str


class Findings(BaseModel):
    title: str
    across: str
    """What the columns differ in."""
    measure: str
    table: dict[str, dict[str, Cell]]
    trials: list[Trial] = []

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.table.values() for column in row))

    def markdown(self) -> str:
        columns = self.columns
        lines = [[self.across, *columns], ["---"] * (len(columns) + 1)]
        for name, row in self.table.items():
            lines.append([name, *(row[one].text if one in row else "" for one in columns)])
        return "\n".join([self.title, "", *(f"| {' | '.join(line)} |" for line in lines)])

    def plot(self, file: Path) -> None:
        from matplotlib.figure import Figure

        rows = {
            name: {column: cell.value for column, cell in row.items() if cell.value is not None}
            for name, row in self.table.items()
        }
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        figure = Figure((9, 5), layout="constrained")
        axes, width = figure.subplots(), 0.8 / len(self.table)
        is_curve = all(map(str.isdecimal, columns))
        for place, (name, row) in enumerate(rows.items()):
            xs, ys = [columns.index(one) for one in row], list(row.values())
            if is_curve:
                axes.plot(xs, ys, marker="o", label=name)
            else:
                axes.bar([x - 0.4 + (place + 0.5) * width for x in xs], ys, width, label=name)
        if self.measure == EVIDENCE:
            axes.axhline(-log10(ALPHA), color="grey", linestyle="--", label="detected above")
        axes.set_xticks(range(len(columns)), columns)
        axes.set(xlabel=self.across, ylabel=self.measure)
        axes.set_title(self.title, wrap=True)
        figure.legend(loc="outside lower center", ncols=3)
        figure.savefig(file)


EVIDENCE = "median of -log10 p"


def tabulate[T](
    items: Iterable[T],
    row: Callable[[T], Hashable],
    column: Callable[[T], Hashable],
    cell: Callable[[Sequence[T]], Cell],
) -> dict[str, dict[str, Cell]]:
    groups: dict[str, dict[str, list[T]]] = {}
    for item in items:
        groups.setdefault(str(row(item)), {}).setdefault(str(column(item)), []).append(item)
    return {
        name: {key: cell(some) for key, some in cells.items()} for name, cells in groups.items()
    }


def detections(trials: Sequence[Trial]) -> Cell:
    middle = median(-log10(trial.p_value) for trial in trials)
    found = sum(trial.p_value <= ALPHA for trial in trials)
    return Cell(value=middle, text=f"{found}/{len(trials)} ({10**-middle:.0e})".replace("e+00", ""))


def share(outcomes: Sequence[bool]) -> Cell:
    percent = 100 * sum(outcomes) / len(outcomes)
    return Cell(value=percent, text=f"{percent:.0f}%")
