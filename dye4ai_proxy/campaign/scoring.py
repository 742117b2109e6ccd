"""Numbers a round's looks before anything is sent, and scores each when its answers are in."""

import json
from collections.abc import Sequence

from dye4ai_proxy.campaign.plan import Campaign
from dye4ai_proxy.dye.base import DECOY_PROBES, Probe, Reply
from dye4ai_proxy.ledger import looks, plants, probes, requests, rounds
from dye4ai_proxy.ledger.database import Database

POOL_ROUNDS = 30


def plan_looks(
    db: Database, campaign: Campaign, round_: rounds.Round, targets: Sequence[tuple[str, str]]
) -> None:
    """Add a look for each account and model in `targets`. The first also carries the decoy."""
    for place, (account, model) in enumerate(targets):
        look = looks.add(db, campaign.id, round_.number, account, model)
        probes.add(db, campaign.id, look, campaign.dye.probes(look), decoy=False)
        if place == 0:
            decoys = campaign.decoy.probes(look)
            spread = decoys[:: len(decoys) // DECOY_PROBES][:DECOY_PROBES]
            probes.add(db, campaign.id, look, spread, decoy=True)
    scheduled = rounds.scheduled(db, campaign.id)
    if round_.kind == "scheduled" and len(scheduled) % POOL_ROUNDS == 0:
        first = scheduled[-POOL_ROUNDS]
        pooled = looks.scheduled_between(db, campaign.id, first, round_.number)
        for account, model in dict.fromkeys((look.account, look.model) for look in pooled):
            looks.add(db, campaign.id, round_.number, account, model, pooled_from=first)


def score_look(db: Database, campaign: Campaign, look: looks.Planned) -> None:
    sources = [look]
    if look.pooled_from:
        among = looks.scheduled_between(db, campaign.id, look.pooled_from, look.round)
        sources = [one for one in among if (one.account, one.model) == (look.account, look.model)]
    rows = [row for source in sources for row in probes.of_look(db, campaign.id, source.number)]
    clean: list[Reply] = []
    flagged: list[Reply] = []
    decoy: list[Reply] = []
    for row in rows:
        if row.answer is not None:
            kind = decoy if row.decoy else flagged if row.flags else clean
            masses = json.loads(row.likelihoods) if row.likelihoods else None
            kind.append(Reply(Probe(row.prompt, row.item), row.answer, masses))
    score = campaign.dye.score(clean)
    numbers = (row.number for row in rows)
    result = looks.Result(
        unrelated=look.account == "unrelated"
        and not requests.shares_account_with_plants(db, campaign.id, numbers),
        baseline=not plants.any_begun(db, campaign.id),
        p_clean=float(score.p_look),
        p_flagged=float(campaign.dye.score(flagged).p_look),
        p_decoy=float(campaign.decoy.score(decoy).p_look),
        clean=len(clean),
        flagged=len(flagged),
        invalid=sum(row.answer is None for row in rows),
        decoy=len(decoy),
        recall=json.dumps(score.recall),
    )
    looks.record(db, campaign.id, look.number, result)
