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
    verdict: Verdict
    p_value: float
    reason: str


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

    if first(looks, lambda look: look.p_decoy) < inf:
        reason = "A decoy that was never planted came back, so the dye key may have leaked."
        return Finding(Verdict.CONFOUNDED, p_value(looks), reason)
    if first((look for look in looks if look.baseline), either) < inf:
        reason = "The dye came back before it was planted, so the dye key may have leaked."
        return Finding(Verdict.CONFOUNDED, p_value(looks), reason)
    if flagged < inf and flagged <= clean:
        reason = "The dye came back through a cache, retrieval or a probe that had shown it."
        return Finding(Verdict.CONFOUNDED, p_value(looks), reason)
    if clean < inf and unrelated_decides:
        reason = "The dye came back on an account that never sent it."
        return Finding(Verdict.DETECTED, p_value(deciding), reason)
    if clean < inf:
        reason = "The dye came back, but only on the account that planted it: memory, or training."
        return Finding(Verdict.RETAINED, p_value(deciding), reason)
    if lack := _lack(coverage):
        return Finding(Verdict.INSUFFICIENT, p_value(looks), lack)
    reason = "The dye did not come back. That does not show that the vendor keeps nothing."
    return Finding(Verdict.NOT_DETECTED, p_value(looks), reason)


def _lack(coverage: Coverage) -> str | None:
    needed = min(coverage.target, ENOUGH_PLANTS)
    if coverage.planted < needed:
        return f"A verdict needs {needed} plants, and the vendor has answered {coverage.planted}."
    if coverage.planted_before_last_round < needed:
        return "No probe round has run since the dye was planted."
    if (clean := coverage.clean_answers_in_last_round) < ENOUGH_ANSWERS:
        return f"A verdict needs {ENOUGH_ANSWERS} clean answers, and the last round had {clean}."
    return None
