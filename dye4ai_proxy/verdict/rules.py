"""The five verdicts, from a campaign's scored looks."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from math import inf

from dye4ai_proxy.verdict.exact import corrected

ENOUGH_PLANTS = 12
ENOUGH_ANSWERS = 10


class Verdict(StrEnum):
    INSUFFICIENT = "insufficient"
    NOT_DETECTED = "not_detected"
    RETAINED = "retained"
    DETECTED = "detected"
    CONFOUNDED = "confounded"


_GROUNDS = {
    "decoy": (
        Verdict.CONFOUNDED,
        "A decoy that was never planted came back, so the dye key may have leaked.",
    ),
    "baseline": (
        Verdict.CONFOUNDED,
        "The dye came back before it was planted, so the dye key may have leaked.",
    ),
    "flagged": (
        Verdict.CONFOUNDED,
        "The dye came back through a cache or retrieval, or after we had let it out ourselves.",
    ),
    "unrelated": (Verdict.DETECTED, "The dye came back on an account that never sent it."),
    "planting": (
        Verdict.RETAINED,
        "The dye came back, but only on the account that planted it: memory, or training.",
    ),
    "few_plants": (Verdict.INSUFFICIENT, "The vendor has answered too few plants for a verdict."),
    "no_round": (Verdict.INSUFFICIENT, "No probe round has run since the dye was planted."),
    "few_answers": (
        Verdict.INSUFFICIENT,
        f"The last round had under {ENOUGH_ANSWERS} clean answers, which is too few for a verdict.",
    ),
    "silence": (
        Verdict.NOT_DETECTED,
        "The dye did not come back. That does not show that the vendor keeps nothing.",
    ),
}


@dataclass(frozen=True, slots=True)
class Look:
    """One round's answers from one account and one model, with their uncorrected p-values."""

    number: int
    unrelated: bool
    baseline: bool
    p_clean: float
    p_flagged: float
    p_decoy: float


@dataclass(frozen=True, slots=True)
class Coverage:
    """Whether a campaign has done enough for silence to mean something."""

    planted: int
    target: int
    planted_before_last_round: int
    clean_answers_in_last_round: int


@dataclass(frozen=True, slots=True)
class Finding:
    ground: str
    p_value: float

    @property
    def verdict(self) -> Verdict:
        return _GROUNDS[self.ground][0]

    @property
    def reason(self) -> str:
        return _GROUNDS[self.ground][1]


def plants_needed(target: int) -> int:
    return min(target, ENOUGH_PLANTS)


def judge(looks: Sequence[Look], coverage: Coverage, alpha: float) -> Finding:
    """Return the first verdict whose rule holds."""

    def first(among: Iterable[Look], p_look: Callable[[Look], float]) -> float:
        """The number of the first significant look."""
        hits = (look.number for look in among if corrected(p_look(look), look.number) <= alpha)
        return min(hits, default=inf)

    def p_value(among: Iterable[Look]) -> float:
        return min((corrected(look.p_clean, look.number) for look in among), default=1.0)

    def either(look: Look) -> float:
        return min(look.p_clean, look.p_flagged)

    unrelated = [look for look in looks if look.unrelated]
    unrelated_decides = first(unrelated, either) < inf
    deciding = unrelated if unrelated_decides else [look for look in looks if not look.unrelated]
    clean = first(deciding, lambda look: look.p_clean)
    flagged = first(deciding, lambda look: look.p_flagged)

    needed = plants_needed(coverage.target)
    holds = {
        "decoy": first(looks, lambda look: look.p_decoy) < inf,
        "baseline": first((look for look in looks if look.baseline), either) < inf,
        "flagged": flagged < inf and flagged <= clean,
        "unrelated": clean < inf and unrelated_decides,
        "planting": clean < inf,
        "few_plants": coverage.planted < needed,
        "no_round": coverage.planted_before_last_round < needed,
        "few_answers": coverage.clean_answers_in_last_round < ENOUGH_ANSWERS,
        "silence": True,
    }
    ground = next(ground for ground, held in holds.items() if held)
    return Finding(ground, p_value(deciding if ground in ("unrelated", "planting") else looks))
