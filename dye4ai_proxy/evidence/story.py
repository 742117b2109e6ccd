"""A bundle's report, for a reader who is no statistician."""

import re
from math import floor, log10

from dye4ai_proxy.evidence.replay import Case, Exhibit
from dye4ai_proxy.record.plants import turns_of
from dye4ai_proxy.record.timeline import timeline
from dye4ai_proxy.report.pages import render
from dye4ai_proxy.verdict.rules import Verdict

SAMPLES = 5
QUOTED_CHARACTERS = 1200

_NAMES = {6: "million", 9: "billion", 12: "trillion"}


def tell(case: Case) -> str:
    campaign, history = case.campaign, case.history
    finding = history.finding()
    first = min((n for n, plant in history.plants.items() if plant.answered), default=None)
    turns = turns_of(campaign, first, history.plants[first].agreed) if first else []
    secret = re.compile(rf"\b({'|'.join(map(re.escape, campaign.dye.secret))})\b", re.IGNORECASE)

    def pieces(text: str) -> list[str]:
        """Every second piece is a part of the secret."""
        return secret.split(text[:QUOTED_CHARACTERS] + "…" * (len(text) > QUOTED_CHARACTERS))

    exhibit = _exhibit(case, finding.verdict)
    return render(
        "evidence.html",
        plan=campaign.plan,
        commitment=campaign.commitment,
        secret=campaign.dye.secret,
        history=history,
        finding=finding,
        p_family=history.p_family(finding.p_value),
        stamps=case.stamps,
        turns=turns,
        exhibit=exhibit,
        samples=exhibit.answers[:SAMPLES] if exhibit else [],
        timeline=timeline(history, history.ended_at),
        pieces=pieces,
        odds=odds,
    )


def odds(chance: float) -> str:
    """Return the N of "1 in N", rounded down to a power of ten."""
    zeros = floor(round(-log10(max(chance, 1e-300)), 9))
    if name := _NAMES.get(zeros - zeros % 3):
        return f"{10 ** (zeros % 3)} {name}"
    power = str(zeros).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{10**zeros:,}" if zeros < 6 else f"10{power} (a 1 with {zeros} zeros)"


def _exhibit(case: Case, verdict: Verdict) -> Exhibit | None:
    fitting = [
        exhibit
        for (account, flagged), exhibit in case.strongest.items()
        if verdict is Verdict.CONFOUNDED or not flagged
        if verdict is not Verdict.DETECTED or account == "unrelated"
    ]
    return min(fitting, key=lambda exhibit: exhibit.p_value, default=None)
