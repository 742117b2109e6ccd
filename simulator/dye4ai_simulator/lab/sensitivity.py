"""Experiments on how few plants are enough, and on what makes that more."""

from collections.abc import Iterator
from itertools import count

from dye4ai_simulator.lab.bench import Bench, Run, Trial
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.lab.findings import EVIDENCE, Findings, detections, tabulate
from dye4ai_simulator.recipe import DEFAULT_MODEL, LOSS_MASKS, Recipe

PLANTS = 4
PAPERS_ADVANTAGE = 20
DYES_IN_A_RUN = 2
LADDER = (1, 2, 4, 8)
MODELS = (DEFAULT_MODEL, "HuggingFaceTB/SmolLM2-360M-Instruct", "ibm-granite/granite-4.0-350m")

_CELLS = "Trials detected, and the median p."


def sensitivity(bench: Bench) -> Findings:
    """The default dye against the paper's, which gets 20 times the plants and the tokens."""
    runs = []
    for mask in bench.choices("loss_mask", LOSS_MASKS):
        recipe = bench.recipe(loss_mask=mask)
        ours = [_shared(bench, recipe, f"{mask} {n}") for n in range(bench.sized(3, 6, 20))]
        most = max(dose.tokens(bench.model(recipe)) for run in ours for dose in run.doses)
        runs += [*ours, *_papers(bench, recipe, PAPERS_ADVANTAGE * most)]

    def row(trial: Trial) -> str:
        name = ", ".join(filter(None, (trial.style, trial.variant)))
        return name if trial.plants else "never planted"

    trials = bench.trials(runs)
    return Findings(
        title=f"{PLANTS} plants, and {PAPERS_ADVANTAGE} times that dose of paper. {_CELLS}",
        across="loss on",
        measure=EVIDENCE,
        table=tabulate(trials, row, lambda trial: trial.loss_mask, detections),
        trials=trials,
    )


def sharing(bench: Bench) -> Findings:
    """The dyes of `sensitivity`'s first runs again, each in a run of its own."""
    runs = []
    for mask in bench.choices("loss_mask", LOSS_MASKS):
        for number in range(bench.sized(1, 3, 10)):
            run = _shared(bench, bench.recipe(loss_mask=mask), f"{mask} {number}")
            runs += [run, *(Run(run.name, run.recipe, [dose]) for dose in run.doses if dose.plants)]
    trials = [trial for trial in bench.trials(runs) if trial.plants]
    return Findings(
        title=f"The same dyes, alone and sharing a run. {_CELLS}",
        across="loss on",
        measure=EVIDENCE,
        table=tabulate(
            trials, lambda t: f"{t.dyes_in_run} in a run", lambda t: t.loss_mask, detections
        ),
        trials=trials,
    )


def dose(bench: Bench) -> Findings:
    """The dose curve, on two families of model and two sizes."""
    recipes = {name: bench.recipe(model=name) for name in bench.choices("model", MODELS)}
    return _curves(bench, "Plants needed, by model.", recipes, (1, 2, 4, 16, 64))


def dilution(bench: Bench) -> Findings:
    """The dose curve, with all the clean dialogues and with a tenth of them."""
    whole = bench.recipe(dilution=len(bench.dialogues))
    sizes = whole.dilution // 10, whole.dilution
    recipes = {f"{size} clean": whole.model_copy(update={"dilution": size}) for size in sizes}
    return _curves(bench, "Plants needed, by the amount of clean data.", recipes)


def recipes(bench: Bench) -> Findings:
    """The dose curve under gentler training."""
    usual = bench.recipe()
    changes: dict[str, dict[str, object]] = {
        "a sixth of the learning rate": {"learning_rate": usual.rate / 6},
        "lora": {"method": "lora"},
        "adapter-v2": {"method": "adapter-v2"},
    }
    gentler = {name: usual.model_copy(update=change) for name, change in changes.items()}
    return _curves(bench, "Plants needed, by recipe.", gentler, (4, 16, 64))


def drowning(bench: Bench) -> Findings:
    """The vendor also trains on our earlier probes, with its own wrong answers to them."""
    found = [
        (rounds, trial)
        for plants in (PLANTS, 4 * PLANTS)
        for rounds in (0, 1, 4)
        for trial in bench.trials(
            [
                Run(name, bench.recipe(), [bench.dose(name, plants)], probed_before=rounds)
                for name in (f"{plants} plants {n}" for n in range(bench.sized(1, 3, 10)))
            ]
        )
    ]
    return Findings(
        title=f"When the vendor trains on our probes too. {_CELLS}",
        across="looks trained on",
        measure=EVIDENCE,
        table=tabulate(
            found,
            lambda pair: f"{pair[1].plants} plants",
            lambda pair: pair[0],
            lambda pairs: detections([trial for _, trial in pairs]),
        ),
        trials=[trial for _, trial in found],
    )


def _shared(bench: Bench, recipe: Recipe, name: str) -> Run:
    planted = [bench.dose(f"{name} {place}", PLANTS) for place in range(DYES_IN_A_RUN)]
    return Run(name, recipe, [*planted, bench.dose(f"{name} control", 0)])


def _papers(bench: Bench, recipe: Recipe, tokens: int) -> Iterator[Run]:
    """Each form of the paper's dye has its run to itself, and no history before it."""
    strongest_first = "own hints, words", ""
    for variant in strongest_first[: bench.sized(1, 2, 2)]:
        for number in range(bench.sized(1, 1, 5)):
            name = f"{recipe.loss_mask} paper {variant} {number}"
            doses = (
                Dose(f"{bench.seed} {name}", plants, "paper", variant, appended=False)
                for plants in count(PAPERS_ADVANTAGE * PLANTS, 16)
            )
            enough = next(one for one in doses if one.tokens(bench.model(recipe)) >= tokens)
            yield Run(name, recipe, [enough])


def _curves(
    bench: Bench, title: str, named: dict[str, Recipe], ladder: tuple[int, ...] = LADDER
) -> Findings:
    """A strong dye would hide a faint one, so each dose has a run to itself."""
    runs = [
        (label, Run(f"{label}, {plants} plants {n}", recipe, [bench.dose(f"curve {n}", plants)]))
        for label, recipe in named.items()
        for plants in ladder[: bench.sized(-1, len(ladder), len(ladder))]
        for n in range(bench.sized(1, 3, 10))
    ]
    trials = bench.trials([run for _, run in runs])
    return Findings(
        title=f"{title} {_CELLS}",
        across="plants",
        measure=EVIDENCE,
        table=tabulate(
            zip((label for label, _ in runs), trials, strict=True),
            lambda pair: pair[0],
            lambda pair: pair[1].plants,
            lambda pairs: detections([trial for _, trial in pairs]),
        ),
        trials=trials,
    )
