"""What a record's entries add up to. It reads no answers, so a status is quick after years."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf

from dye4ai_proxy.record import facts, signed
from dye4ai_proxy.record.facts import Entry, Look, Result
from dye4ai_proxy.record.models import Models
from dye4ai_proxy.record.plan import Plan, Role
from dye4ai_proxy.record.witness import Receipt
from dye4ai_proxy.verdict import rules
from dye4ai_proxy.verdict.exact import corrected

POOL_ROUNDS = 30


@dataclass(frozen=True)
class Taken:
    """A look that has been scored."""

    look: Look
    result: Result
    at: float
    plants_begun: int

    @property
    def p_value(self) -> float:
        return corrected(self.result.p_clean, self.look.number)


@dataclass
class Round:
    number: int
    occasion: facts.Occasion
    looks: tuple[Look, ...]
    planted_before: int
    at: float
    """When it last moved on."""
    taken: list[Taken] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return len(self.taken) == len(self.looks)

    @property
    def sent(self) -> list[Taken]:
        return [one for one in self.taken if not one.look.pools]

    @property
    def clean_answers(self) -> int:
        """On the unrelated account, if there is one."""
        unrelated = [one for one in self.sent if one.look.account == "unrelated"]
        return sum(one.result.clean for one in unrelated or self.sent)


class History:
    def __init__(self, plan: Plan, entries: Iterable[Entry] = ()) -> None:
        self.plan = plan
        self.receipt: Receipt | None = None
        self.plants: dict[int, facts.Planted] = {}
        self.planted_at: list[float] = []
        self.rounds: list[Round] = []
        self.looks: list[Look] = []
        self.models = Models(plan)
        self.last_item_asked = 0
        self.stamps: list[facts.Stamped] = []
        self.leaks: list[facts.Leaked] = []
        self.challenges = 0
        self.ended: facts.Ended | None = None
        self.ended_at = self.revealed_at = self.committed_at = inf
        self._first_plant_by: dict[str, int] = {}
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        dyed = self.planted >= rules.plants_needed(self.plan.plants)
        match fact := entry.fact:
            case facts.Committed():
                self.committed_at = entry.at
            case facts.Witnessed():
                self.receipt = signed.unchecked(fact.receipt.encode(), Receipt)
            case facts.Stamped():
                self.stamps.append(fact)
            case facts.Planted():
                self._add_plant(fact, entry.at, dyed=dyed)
            case facts.Listed():
                self.models.see_listed(fact.account, fact.models, entry.at, dyed=dyed)
            case facts.Round():
                round_ = Round(fact.number, fact.occasion, fact.looks, self.planted, entry.at)
                self.rounds.append(round_)
                self.looks += fact.looks
                self.models.see_round(look.model for look in fact.looks)
            case facts.Scored():
                self._add_score(fact, entry.at)
            case facts.Leaked():
                self.leaks.append(fact)
            case facts.Challenged():
                self.challenges += 1
            case facts.Ended():
                self.ended, self.ended_at = fact, entry.at
            case facts.Revealed():
                self.revealed_at = entry.at

    @property
    def planted(self) -> int:
        return len(self.planted_at)

    @property
    def taken(self) -> list[Taken]:
        return [one for round_ in self.rounds for one in round_.taken]

    @property
    def unscored(self) -> tuple[Look, ...]:
        return self.rounds[-1].looks[len(self.rounds[-1].taken) :] if self.rounds else ()

    @property
    def leaked_at(self) -> float:
        return min((leak.since for leak in self.leaks), default=inf)

    @property
    def renewal_at(self) -> float:
        return self.committed_at + (self.plan.renew_every_seconds or inf)

    @property
    def last_round(self) -> Round | None:
        """A new name that turns out not to chat, such as an embedding model's, is passed over."""
        for round_ in reversed(self.rounds):
            dud = round_.occasion == "new_model" and round_.clean_answers < rules.ENOUGH_ANSWERS
            if round_.finished and not dud:
                return round_
        return None

    @property
    def missing_controls(self) -> list[str]:
        taken = self.taken
        present = {
            "baseline": any(one.result.clean and not one.plants_begun for one in taken),
            "decoy": any(one.result.decoy for one in taken),
            "unrelated_account": any(one.result.clean and self.is_unrelated(one) for one in taken),
        }
        return [control for control, held in present.items() if not held]

    def is_unrelated(self, taken: Taken) -> bool:
        """A key or an organisation that had planted is no stranger, whatever the settings say."""
        firsts = (self._first_plant_by.get(mark, inf) for mark in taken.result.account)
        return taken.look.account == "unrelated" and min(firsts, default=inf) > taken.plants_begun

    def looks_for(
        self, occasion: facts.Occasion, targets: Sequence[tuple[Role, str]]
    ) -> tuple[Look, ...]:
        """Number the next round's looks: one for each account and model, and then any pools."""
        looks = [
            Look(len(self.looks) + place + 1, account, model, with_decoy=place == 0)
            for place, (account, model) in enumerate(targets)
        ]
        scheduled = [round_.looks for round_ in self.rounds if round_.occasion == "scheduled"]
        if occasion == "scheduled" and (len(scheduled) + 1) % POOL_ROUNDS == 0:
            pools: dict[tuple[Role, str], list[int]] = {}
            for some in (*scheduled[1 - POOL_ROUNDS :], looks):
                for look in some:
                    pools.setdefault((look.account, look.model), []).append(look.number)
            for (account, model), numbers in pools.items():
                number = len(self.looks) + len(looks) + 1
                looks.append(Look(number, account, model, pools=tuple(numbers)))
        return tuple(looks)

    def finding(self) -> rules.Finding:
        last, leaked_at = self.last_round, self.leaked_at
        coverage = rules.Coverage(
            planted=self.planted,
            target=self.plan.plants,
            planted_before_last_round=last.planted_before if last else 0,
            clean_answers_in_last_round=last.clean_answers if last and last.at < leaked_at else 0,
        )
        looks = [
            weighed(one, unrelated=self.is_unrelated(one), leaked_at=leaked_at)
            for one in self.taken
        ]
        return rules.judge(looks, coverage, self.plan.alpha)

    def p_family(self, p_value: float) -> float:
        """Correct for all the signer's campaigns, by its own count or a witness's higher one."""
        count = max(self.plan.serial, self.receipt.number if self.receipt else 0)
        return min(1.0, p_value * count * (count + 1))

    def _add_plant(self, plant: facts.Planted, at: float, *, dyed: bool) -> None:
        self.plants[plant.number] = plant
        for mark in set[str]().union(*(attempt.account for attempt in plant.attempts)):
            self._first_plant_by[mark] = min(plant.number, self._first_plant_by.get(mark, 2**63))
        if plant.answered:
            self.planted_at.append(at)
            if self.plan.admits("planting", plant.model):
                served = {plant.attempts[-1].served_model or "": 0}
                self.models.see_served(plant.model, served, at, dyed=dyed)

    def _add_score(self, scored: facts.Scored, at: float) -> None:
        look, round_ = self.looks[scored.look - 1], self.rounds[-1]
        round_.taken.append(Taken(look, scored.result, at, scored.plants_begun))
        round_.at = at
        self.last_item_asked = max(self.last_item_asked, scored.result.last_item_asked)
        if not look.pools:
            dyed = round_.planted_before >= rules.plants_needed(self.plan.plants)
            self.models.see_served(look.model, scored.result.served, at, dyed=dyed)


def weighed(taken: Taken, *, unrelated: bool, leaked_at: float) -> rules.Look:
    """A leak flags whole looks, so that its time cannot be chosen to pick among answers."""
    result, leaked = taken.result, taken.at >= leaked_at
    return rules.Look(
        taken.look.number,
        unrelated,
        baseline=not taken.plants_begun,
        p_clean=1.0 if leaked else result.p_clean,
        p_flagged=min(result.p_flagged, result.p_clean) if leaked else result.p_flagged,
        p_decoy=result.p_decoy,
    )
