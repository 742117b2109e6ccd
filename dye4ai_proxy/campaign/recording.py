"""Writes plants, rounds, answers and scores into the record: each once, and none after the end."""

from collections.abc import Sequence

from dye4ai_proxy.conversation import Skip, Skipped
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import campaigns, entries, events, plants, requests
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.rounds import Round
from dye4ai_proxy.record import facts, looks
from dye4ai_proxy.record.history import History
from dye4ai_proxy.record.plan import Campaign, Role


def plant(
    db: Database, keys: Keys, campaign_id: str, done: facts.Planted, problem: str | None
) -> None:
    _require_running(db, campaign_id)
    if done.attempts:
        plants.finish(db, campaign_id, done.number, problem)
        entries.append(db, keys, campaign_id, done)
        outcome = f"failed. {problem}" if problem else "was answered."
        message = f"{campaign_id}: plant {done.number} {outcome}"
        events.add(
            db, "planted", message, campaign=campaign_id, plant=done.number, answered=done.answered
        )
    else:
        plants.forget(db, campaign_id, done.number)


def listing(db: Database, keys: Keys, campaign: Campaign, listed: facts.Listed) -> None:
    if _history(db, campaign).models.listed.get(listed.account) != listed.models:
        entries.append(db, keys, campaign.id, listed)


def round_(
    db: Database, keys: Keys, campaign: Campaign, begun: Round, targets: Sequence[tuple[Role, str]]
) -> None:
    if len((history := _history(db, campaign)).rounds) < begun.number:
        planned = history.looks_for(begun.occasion, targets)
        entries.append(db, keys, campaign.id, facts.Round(begun.number, begun.occasion, planned))


def answer(db: Database, keys: Keys, campaign_id: str, answered: facts.Answered) -> None:
    _require_running(db, campaign_id)
    if not entries.is_answered(db, campaign_id, answered.look, answered.place):
        entries.append(db, keys, campaign_id, answered)


def score(db: Database, keys: Keys, campaign: Campaign, look: facts.Look) -> None:
    history = _history(db, campaign)
    if history.unscored[:1] != (look,):
        return
    pairs = []
    for source in [history.looks[number - 1] for number in look.pools] or [look]:
        answers = entries.answers(db, campaign.id, source.number)
        for slot in looks.slots(campaign, source):
            if not (answered := answers.get(slot.place)):
                errand = requests.Errand(campaign.id, "probe", look.number, slot.place)
                attempts = requests.attempts(db, errand)
                answered = facts.Answered(look.number, slot.place, slot.probe.prompt, attempts)
                entries.append(db, keys, campaign.id, answered)
            pairs.append((slot, answered))
    scored = facts.Scored(look.number, plants.begun(db, campaign.id), looks.assess(campaign, pairs))
    entries.append(db, keys, campaign.id, scored)


def _history(db: Database, campaign: Campaign) -> History:
    _require_running(db, campaign.id)
    return entries.history(db, campaign.plan)


def _require_running(db: Database, campaign_id: str) -> None:
    if campaigns.has_ended(db, campaign_id):
        raise Skipped(Skip.NO_CAMPAIGN)
