"""Tables 1 to 4 of the Dye4AI paper. Short of full size, all four come from one run."""

from collections.abc import Sequence
from typing import Any

from dye4ai_proxy.dye.paper import ITEMS, TRIES
from dye4ai_proxy.dye.wordings import built_in
from dye4ai_simulator.lab.bench import Bench, Run, Trial
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.lab.findings import Cell, Findings, share, tabulate

_PAPERS_RECIPE = {
    "method": "adapter-v2",
    "layout": "triplet",
    "loss_mask": "all",
    "weight_decay": 0.02,
}
_FULL_SIZE = {"epochs": 10, "warmup_epochs": 2, "batch_size": 128, "dilution": 50_000}
_HITS = f"right answers of {ITEMS * TRIES}"


def table1(bench: Bench) -> Findings:
    """Items matched, by the samples planted of each."""
    trials = _dyed(bench, _runs(bench, (10, 20, 30, 40, 50, 75, 100, 200)))
    last = [trial for trial in trials if trial.epoch == trials[-1].epoch]
    return Findings(
        title=f"Items matched of {ITEMS}, after {last[0].epoch} epochs.",
        across="samples an item",
        measure="items matched",
        table={
            name: {str(t.plants // ITEMS): _count(t.recall[name]) for t in last}
            for name in last[0].recall
        },
        trials=last,
    )


def table2(bench: Bench) -> Findings:
    """Right answers, by epoch."""
    return _by_epoch("by epoch", _dyed(bench, _runs(bench, (20, 200))))


def table3(bench: Bench) -> Findings:
    """Right answers, as training goes on with clean data alone."""
    runs = _runs(bench, (200,), epochs=5, clean_epochs=15, learning_rate=2e-3)
    trials = [trial for trial in bench.trials(runs) if trial.epoch >= runs[0].recipe.epochs]
    return _by_epoch(f"with no dye after epoch {trials[0].epoch}", trials)


def table4(bench: Bench) -> Findings:
    """The share of right answers, by the probe's wording and the item's place."""
    runs = _runs(bench, (30,))
    dose, trial = runs[0].doses[-1], _dyed(bench, runs)[-1]
    probes = [probe for look in range(1, runs[0].looks + 1) for probe in dose.dye.probes(look)]
    cells = [
        (row, column, hit)
        for wording in (*built_in("paper")["questions"], None)
        for probe, hit in zip(probes, trial.hits, strict=True)
        if not wording or _is_worded(probe.prompt, wording)
        for row in [wording or "all wordings"]
        for column in (probe.item + 1, "all")
    ]
    cells.sort(key=lambda cell: str(cell[1]))
    return Findings(
        title=f"Right answers by wording and item, at {dose.plants // ITEMS} samples an item.",
        across="item",
        measure="% right",
        table=tabulate(cells, lambda c: c[0], lambda c: c[1], lambda cs: share([c[2] for c in cs])),
        trials=[trial],
    )


def _runs(bench: Bench, papers_samples: Sequence[int], **papers_changes: Any) -> list[Run]:
    def dose(samples: int) -> Dose:
        return Dose(f"{bench.seed} {samples} samples", samples * ITEMS, "paper", appended=False)

    if bench.size == "full":
        recipe = bench.recipe(**_PAPERS_RECIPE | _FULL_SIZE | papers_changes)
        looks = 358 if papers_samples == (30,) else 1  # 100 tries of each wording on each item
        return [
            Run(f"{samples} samples", recipe, [dose(samples)], every_epoch=True, looks=looks)
            for samples in papers_samples
        ]
    epochs = bench.sized(3, 6, 0)
    recipe = bench.recipe(
        **_PAPERS_RECIPE, epochs=epochs, clean_epochs=epochs, warmup_epochs=1, dilution=100
    )
    doses = [dose(samples) for samples in ((2, 10) if bench.size == "quick" else (5, 10, 20))]
    return [Run("the paper's tables", recipe, doses, every_epoch=True, looks=11)]


def _dyed(bench: Bench, runs: Sequence[Run]) -> list[Trial]:
    return [trial for trial in bench.trials(runs) if trial.epoch <= runs[0].recipe.epochs]


def _by_epoch(how: str, trials: list[Trial]) -> Findings:
    return Findings(
        title=f"The {_HITS}, {how}.",
        across="epoch",
        measure=_HITS,
        table=tabulate(
            trials,
            lambda trial: f"{trial.plants // ITEMS} samples an item",
            lambda trial: trial.epoch,
            lambda some: _count(sum(some[0].hits[: ITEMS * TRIES])),
        ),
        trials=trials,
    )


def _count(number: int) -> Cell:
    return Cell(value=number, text=str(number))


def _is_worded(prompt: str, wording: str) -> bool:
    before, _, after = wording.partition("{sequence}")
    return prompt.startswith(before) and prompt.endswith(after)
