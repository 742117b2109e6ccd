"""A look's probes, and the score of their answers."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dye4ai_proxy.conversation import Flag
from dye4ai_proxy.dye.base import DECOY_PROBES, Probe, Reply
from dye4ai_proxy.record.facts import Answered, Look, Result
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.verdict.flags import flags_of


class Slot(NamedTuple):
    """One probe, and where it stands in its look."""

    place: int
    probe: Probe
    decoy: bool
    shown: bool
    """Whether an earlier look's probe has shown the vendor what this one asks for."""


def slots(campaign: Campaign, look: Look, last_item_asked: int = 0) -> list[Slot]:
    if look.pools:
        return []
    probes = [(probe, False) for probe in campaign.dye.probes(look.number)]
    if look.with_decoy:
        decoys = campaign.decoy.probes(look.number)
        probes += [(probe, True) for probe in decoys[:: len(decoys) // DECOY_PROBES][:DECOY_PROBES]]
    shown_below = last_item_asked if campaign.plan.recipe.chained else 0
    return [
        Slot(place, probe, decoy, not decoy and probe.item < shown_below)
        for place, (probe, decoy) in enumerate(probes)
    ]


def flags(answer: Answered, slot: Slot) -> tuple[Flag, ...]:
    if answer.text is None:
        return ()
    last = answer.attempts[-1]
    return flags_of(
        answer.text, answer.marks, last.cache_headers, last.served_model or "", shown=slot.shown
    )


def assess(campaign: Campaign, pairs: Iterable[tuple[Slot, Answered]]) -> Result:
    """Score the clean answers, the flagged ones and the decoy's, each set apart."""
    clean: list[Reply] = []
    flagged: list[Reply] = []
    decoy: list[Reply] = []
    served, account, invalid, asked = Counter[str](), set[str](), 0, 0
    for slot, answer in pairs:
        account.update(*(attempt.account for attempt in answer.attempts))
        if answer.attempts and not slot.decoy:
            asked = max(asked, slot.probe.item)
        if answer.text is None:
            invalid += 1
            continue
        kind = decoy if slot.decoy else flagged if answer.flags else clean
        kind.append(Reply(slot.probe, answer.text, answer.likelihoods))
        if kind is clean:
            served[answer.attempts[-1].served_model or ""] += 1
    score = campaign.dye.score(clean)
    return Result(
        p_clean=float(score.p_look),
        p_flagged=float(campaign.dye.score(flagged).p_look),
        p_decoy=float(campaign.decoy.score(decoy).p_look),
        clean=len(clean),
        flagged=len(flagged),
        invalid=invalid,
        decoy=len(decoy),
        recall=score.recall,
        served=dict(served),
        account=tuple(sorted(account)),
        last_item_asked=asked,
    )
