"""How many plants pass a vendor's data cleaning with all of their secret."""

from collections.abc import Iterator, Set

from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.verdict.exact import words_of
from dye4ai_simulator import cleaning
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.lab.findings import Findings, share, tabulate
from dye4ai_simulator.recipe import Filter

TOGETHER: tuple[Filter, ...] = ("presidio", "quality", "repetition", "exact", "minhash")
_BY_A_MODEL: tuple[Filter, ...] = ("perplexity", "paraphrase")


def filters(bench: Bench) -> Findings:
    """Each style's plants, through each filter and through the usual five together."""
    cleaning.require(TOGETHER)
    alone: tuple[Filter, ...] = (*TOGETHER, "truncate", *_BY_A_MODEL)
    pipelines = {"together": TOGETHER} | {name: (name,) for name in alone}
    jobs = [
        (name, pipeline, dose)
        for name, pipeline in pipelines.items()
        # Those that run a model are slow, and perplexity is judged among mostly clean data.
        for dose in _campaigns(bench, 4 if name in _BY_A_MODEL else 96)
    ]
    outcomes = []
    with bench.narrator.progress("campaigns") as advance:
        for done, (name, pipeline, dose) in enumerate(jobs, start=1):
            row = dose.style + ", standalone" * (not dose.appended)
            outcomes += [(row, name, passed) for passed in survivors(bench, dose, pipeline)]
            advance(done, len(jobs))
    return Findings(
        title="Plants that pass with all of their secret.",
        across="filter",
        measure="% of plants",
        table=tabulate(
            outcomes, lambda o: o[0], lambda o: o[1], lambda some: share([o[2] for o in some])
        ),
    )


def survivors(bench: Bench, dose: Dose, pipeline: tuple[Filter, ...]) -> list[bool]:
    clean = bench.dialogues[:100] if "perplexity" in pipeline else []
    left = cleaning.clean([*bench.plants(dose), *clean], pipeline, bench.model(bench.recipe()))
    return [
        _carried(dose, dose.plant(place + 1)) <= _carried(dose, left.get(place, ()))
        for place in range(dose.plants)
    ]


def _campaigns(bench: Bench, plants: int) -> Iterator[Dose]:
    for number in range(bench.sized(1, 3, 20)):
        name = f"{bench.seed} filters {number}"
        yield Dose(name, plants)
        yield Dose(name, plants, appended=False)
        yield Dose(name, plants, "primed")
        yield Dose(name, plants, "paper")


def _carried(dose: Dose, turns: Transcript) -> Set[object]:
    """Return the list words in a conversation's answers, or the items that its last one gives."""
    answers = [text for role, text in turns if role == "assistant"]
    if isinstance(dose.recipe, Paper):
        return set(dose.recipe.codec.read("".join(answers[-1:])))
    return set(words_of(" ".join(answers))).intersection(dose.recipe.wordlist)
