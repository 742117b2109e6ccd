"""From a company's own traffic to a dose and its cost."""

from dataclasses import dataclass
from statistics import mean

from dye4ai_proxy.record.plan import ALPHA
from dye4ai_simulator.lab.bench import Bench, Run
from dye4ai_simulator.recipe import LOSS_MASKS

LADDER = (4, 16, 64)
MARGIN = 24
"""The default dose over the least that was measured: a real vendor dilutes far more."""


@dataclass(frozen=True)
class Need:
    recipe: str
    plants: int | None
    """The least dose tried that was detected."""
    p_value: float


@dataclass(frozen=True)
class Advice:
    plants: int | None
    tokens: int | None
    """What planting would cost, with the repeated histories."""
    needs: list[Need]

    def lines(self) -> list[str]:
        lines = [
            f"{need.recipe}: "
            + (f"{need.plants} plants were enough" if need.plants else f"{LADDER[-1]} were too few")
            + f" (p = {need.p_value:.0e})."
            for need in self.needs
        ]
        if not self.plants:
            return [*lines, "Advice: no dose that was tried is detected under these recipes."]
        return [
            *lines,
            f"Advice: --plants {self.plants}, which is {MARGIN} times the most that was needed, "
            "as a real vendor dilutes far more.",
            f"It costs {self.plants} requests and about {self.tokens:,} tokens.",
        ]


def advise(bench: Bench) -> Advice:
    """Climb the ladder under each loss mask, until the dye is detected."""
    needs = []
    for mask in bench.choices("loss_mask", LOSS_MASKS):
        recipe = bench.recipe(loss_mask=mask, dilution=len(bench.dialogues))
        for plants in LADDER:
            name = f"loss on {mask}, {plants} plants"
            (trial,) = bench.trials([Run(name, recipe, [bench.dose(name, plants)])])
            if found := trial.p_value <= ALPHA:
                break
        needs.append(Need(recipe.summary, plants if found else None, trial.p_value))
    if not (most := max(need.plants or 0 for need in needs)):
        return Advice(None, None, needs)
    model = bench.model(recipe)
    history = mean(len(model.encode(model.render(turns))) for turns in bench.dialogues)
    return Advice(MARGIN * most, round(MARGIN * most * (history + trial.tokens / plants)), needs)
