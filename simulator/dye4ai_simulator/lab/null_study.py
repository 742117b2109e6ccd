"""How often a vendor that never saw the dye is accused. The vendors are scripted; no model runs.

A vendor's answers are drawn once, and many secrets meet them. That is the null itself: whatever the
answers are, the chance lies in the secret.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, batched
from typing import NamedTuple

from dye4ai_proxy.dye import Style
from dye4ai_proxy.dye.base import Probe, Reply
from dye4ai_proxy.dye.draw import Source
from dye4ai_proxy.dye.encodings import ITEM_RANGE
from dye4ai_proxy.dye.words import plain_words
from dye4ai_proxy.record.history import POOL_ROUNDS
from dye4ai_proxy.verdict.rules import Coverage, Look, Verdict, judge
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.doses import Dose
from dye4ai_simulator.lab.findings import Cell, Findings

LOOKS = 100
ALPHAS = (0.05, 0.01)
SECRETS_TO_A_VENDOR = 100

type Speaker = Callable[[], str]


class Outcome(NamedTuple):
    accused: tuple[bool, ...]
    """At each of ALPHAS."""
    any_match: bool


def _honest(chance: random.Random, words: Sequence[str]) -> Speaker:
    """It has pet words, as every model does."""
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return lambda: " ".join(chance.choices(words, cum_weights=weights, k=8))


def _repeating(chance: random.Random, words: Sequence[str]) -> Speaker:
    answer = " ".join(chance.sample(words, 16))
    return lambda: answer


def _spraying(chance: random.Random, words: Sequence[str]) -> Speaker:
    return lambda: " ".join(chance.sample(words, 48))


VENDORS = {"honest": _honest, "repeating": _repeating, "spraying": _spraying}


def null(bench: Bench) -> Findings:
    """Campaigns of 100 looks against vendors that never saw the dye."""
    count = bench.sized(100, 2000, 20_000)
    table: dict[str, dict[str, Cell]] = {}
    styles: tuple[Style, ...] = ("mirrored", "paper")
    for style in styles:
        for vendor in VENDORS:
            found = []
            with bench.narrator.progress(f"campaigns: {style}, {vendor}") as advance:
                for outcome in campaigns(style, vendor, count, bench.seed):
                    found.append(outcome)
                    advance(len(found), count)
            rules = {f"alpha {a}": [one.accused[n] for one in found] for n, a in enumerate(ALPHAS)}
            if style == "paper":
                rules["the paper's one match"] = [one.any_match for one in found]
            for rule, accused in rules.items():
                percent = 100 * sum(accused) / count
                cell = Cell(value=percent, text=f"{percent:.2f}%")
                table.setdefault(f"{style}, {rule}", {})[vendor] = cell
    title = f"Vendors wrongly accused, in {count:,} campaigns of {LOOKS} looks each."
    return Findings(title=title, across="vendor", measure="% accused", table=table)


def campaigns(style: Style, vendor: str, count: int, seed: int) -> Iterator[Outcome]:
    for batch in batched(range(count), SECRETS_TO_A_VENDOR, strict=False):
        name = f"{seed} {style} {vendor} {batch[0]}"
        dose, chance = Dose(name, 0, style), random.Random(name)
        words = list(map(str, range(ITEM_RANGE)) if style == "paper" else plain_words())
        speak = VENDORS[vendor](chance, chance.sample(words, len(words)))
        dyes = [dose.recipe.dye(Source(chance.randbytes(32))) for _ in batch]
        by_look = [
            [float(dye.score(replies).p_look) for dye in dyes]
            for replies in _looks(dose.dye.probes, speak)
        ]
        yield from map(_judged, zip(*by_look, strict=True))


def _looks(probes: Callable[[int], list[Probe]], speak: Speaker) -> Iterator[list[Reply]]:
    pool: list[Reply] = []
    for number in range(1, LOOKS + 1):
        if number % (POOL_ROUNDS + 1):
            pool += (replies := [Reply(probe, speak()) for probe in probes(number)])
        else:
            replies, pool = pool, []
        yield replies


def _judged(p_looks: Sequence[float]) -> Outcome:
    looks = [Look(number, True, False, p, 1, 1) for number, p in enumerate(p_looks, start=1)]
    findings = (judge(looks, Coverage(12, 12, 12, 40), alpha) for alpha in ALPHAS)
    accused = tuple(finding.verdict is Verdict.DETECTED for finding in findings)
    return Outcome(accused, any(look.p_clean < 1 for look in looks))
