"""What one check found."""

from dataclasses import dataclass
from typing import Literal

from dye4ai_proxy.errors import Dye4AIError

MAX_SKEW_SECONDS = 120


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "failure"]
    message: str
    mend: str | None = None


def failed(check: str, error: Dye4AIError) -> Finding:
    return Finding(check, "failure", error.cause, error.mend)


def clock(check: str, skew: float, other: str) -> Finding:
    if abs(skew) <= MAX_SKEW_SECONDS:
        return Finding(check, "ok", f"The clock agrees with {other}.")
    return Finding(
        check,
        "failure",
        f"The clock is {abs(skew):,.0f} s {'ahead of' if skew > 0 else 'behind'} {other}.",
        "Turn on time synchronisation: budgets, signatures and evidence depend on it.",
    )
