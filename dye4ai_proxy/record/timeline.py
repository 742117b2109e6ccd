"""Lays out a campaign's timeline. Each place is a percentage of the plot's width or height."""

from dataclasses import dataclass
from datetime import UTC, datetime
from math import log10
from typing import NamedTuple

from dye4ai_proxy.record.history import History
from dye4ai_proxy.verdict.exact import corrected

TOP_ZEROS = 12
"""Odds longer than this are drawn at the top, so that the threshold stays in view."""


class Dot(NamedTuple):
    x: float
    y: float
    kind: str


@dataclass(frozen=True)
class Timeline:
    plants: list[tuple[float, float]]
    dots: list[Dot]
    threshold: float
    leak: float | None
    ticks: list[tuple[float, str]]


def timeline(history: History, until: float) -> Timeline:
    start = history.committed_at
    span = max(until - start, 1.0)

    def x(at: float) -> float:
        return round(100 * min(max((at - start) / span, 0), 1), 1)

    def y(chance: float) -> float:
        return round(100 * min(-log10(max(chance, 1e-300)) / TOP_ZEROS, 1), 1)

    dots = []
    for taken in history.taken:
        kind = "unrelated" if history.is_unrelated(taken) else "planting"
        if taken.result.clean:
            leaked = taken.at >= history.leaked_at
            dots.append(Dot(x(taken.at), y(taken.p_value), "flagged" if leaked else kind))
        if taken.result.flagged:
            chance = corrected(taken.result.p_flagged, taken.look.number)
            dots.append(Dot(x(taken.at), y(chance), "flagged"))
    steps = {
        x(at): round(100 * count / history.planted, 1)
        for count, at in enumerate(history.planted_at, start=1)
    }
    style = "%Y-%m-%d" if span > 4 * 86_400 else "%m-%d %H:%M" if span > 600 else "%H:%M:%S"
    return Timeline(
        plants=list(steps.items()),
        dots=list(dict.fromkeys(dots)),
        threshold=y(history.plan.alpha),
        leak=x(history.leaked_at) if history.leaks else None,
        ticks=[
            (place, datetime.fromtimestamp(start + span * place / 100, UTC).strftime(style))
            for place in range(0, 101, 25)
        ],
    )
