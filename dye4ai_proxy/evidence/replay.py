"""Replays a record from its first line, and works out afresh all that the record claims."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf

from dye4ai_proxy.evidence.checks import checking, require
from dye4ai_proxy.record import facts, looks, plants, signed
from dye4ai_proxy.record.facts import Answered, Attempt, Entry
from dye4ai_proxy.record.history import History, Taken
from dye4ai_proxy.record.looks import Slot
from dye4ai_proxy.record.plan import Campaign, Role
from dye4ai_proxy.record.stamps import Vouched, vouched
from dye4ai_proxy.record.witness import witnessed
from dye4ai_proxy.verdict.exact import corrected

type Pairs = list[tuple[Slot, Answered]]

_WORK = facts.Planted, facts.Listed, facts.Round, facts.Answered, facts.Scored, facts.Ended


@dataclass(frozen=True)
class Exhibit:
    """One look's clean answers, or its flagged ones."""

    p_value: float
    taken: Taken
    flagged: bool
    answers: list[Answered]


@dataclass
class Case:
    """A record that holds."""

    campaign: Campaign
    history: History
    stamps: list[Vouched] = field(default_factory=list)
    strongest: dict[tuple[Role, bool], Exhibit] = field(default_factory=dict)


def replay(campaign: Campaign, lines: Iterable[bytes]) -> Case:
    replayer = _Replayer(campaign)
    for number, line in enumerate(lines, start=1):
        replayer.take(number, line)
    with checking("chain", "the record"):
        require(replayer.case.history.revealed_at < inf, "it stops before the seed was revealed")
    return replayer.case


def check_answer(answer: Answered, slot: Slot, subject: str) -> None:
    with checking("probes", subject):
        require(answer.prompt == slot.probe.prompt, "its question is not the plan's")
        require(answer.text is None or answer.attempts[-1].status == 200, "no answer came for it")
    with checking("flags", subject):
        require(answer.flags == looks.flags(answer, slot), "its flags do not follow from it")


class _Replayer:
    def __init__(self, campaign: Campaign) -> None:
        self.case = Case(campaign, History(campaign.plan))
        self._head = campaign.commitment
        self._stampable = {self._head}
        self._slots: list[Slot] = []
        self._answers: dict[int, Answered] = {}
        self._poolable: dict[int, Pairs] = {}

    def take(self, number: int, line: bytes) -> None:
        case, subject = self.case, f"entry {number}"
        plan, history = case.campaign.plan, case.history
        with checking("chain", subject):
            entry = signed.check(line, Entry, plan.signer).body
            fact = entry.fact
            require((entry.number, entry.previous) == (number, self._head), "it is out of place")
            require(
                isinstance(fact, facts.Committed) == (number == 1), "the commitment is not first"
            )
            require(not (history.ended and isinstance(fact, _WORK)), "the campaign had ended")
            require(history.ended or not isinstance(fact, facts.Revealed), "the campaign still ran")
        with checking("witness", subject):
            if isinstance(fact, facts.Witnessed):
                require(not history.receipt, "it is a second receipt")
                case.campaign = witnessed(case.campaign, fact.receipt.encode())
            waiting = plan.witness and not history.receipt
            require(not (waiting and isinstance(fact, _WORK)), "the witness had given no nonce")
        match fact:
            case facts.Stamped():
                with checking("time-stamp", subject):
                    require(fact.head in self._stampable, "it stamps nothing in this record")
                    case.stamps.append(vouched(fact))
            case facts.Planted():
                with checking("plants", subject):
                    self._check_plant(fact)
            case facts.Round():
                with checking("looks", subject):
                    self._check_round(fact)
            case facts.Answered():
                self._check_answer(fact, subject)
            case facts.Scored():
                with checking("score", subject):
                    self._check_score(fact, entry.at)
        history.add(entry)
        self._head = hashlib.sha256(line).hexdigest()
        self._stampable.add(self._head)
        if isinstance(fact, facts.Round | facts.Scored):
            self._slots, self._answers = [], {}
            for look in history.unscored[:1]:
                with checking("probes", subject):
                    self._slots = looks.slots(case.campaign, look, history.last_item_asked)

    def _check_plant(self, plant: facts.Planted) -> None:
        campaign = self.case.campaign
        require(plant.number not in self.case.history.plants, "its number is taken")
        self._check_endpoints(plant.attempts, "planting")
        if plant.answered:
            require(plant.turns_mac and plant.attempts[-1].status == 200, "no answer came for it")
        if plant.turns_mac:
            turns = plants.turns_of(campaign, plant.number, plant.agreed)
            require(plant.turns_mac == plants.turns_mac(campaign, turns), "it carried another dye")

    def _check_round(self, round_: facts.Round) -> None:
        history = self.case.history
        require(not history.plan.reserve, "a reserve is never probed")
        require(not history.unscored, "the round before it was left unscored")
        require(round_.number == len(history.rounds) + 1, "a round is missing")
        targets = [(look.account, look.model) for look in round_.looks if not look.pools]
        require(all(history.plan.admits(*one) for one in targets), "a model is not the plan's")
        planned = history.looks_for(round_.occasion, targets)
        require(round_.looks == planned, "its looks are not numbered and pooled by the rule")

    def _check_answer(self, answer: Answered, subject: str) -> None:
        with checking("probes", subject):
            look = self.case.history.unscored[0]
            free = 0 <= answer.place < len(self._slots) and answer.place not in self._answers
            require(answer.look == look.number and free, "no such probe was due")
            self._check_endpoints(answer.attempts, look.account)
        check_answer(answer, self._slots[answer.place], subject)
        self._answers[answer.place] = answer

    def _check_score(self, scored: facts.Scored, at: float) -> None:
        history = self.case.history
        look = history.unscored[0]
        require(scored.look == look.number, "another look was due")
        require(len(self._answers) == len(self._slots), "an answer is missing")
        require(scored.plants_begun >= max(history.plants, default=0), "it leaves out a plant")
        pairs = [(slot, self._answers[slot.place]) for slot in self._slots]
        pooled = [pair for number in look.pools for pair in self._poolable.pop(number)]
        result = looks.assess(self.case.campaign, pooled or pairs)
        require(scored.result == result, "it does not follow from the answers")
        if not look.pools:
            self._keep_strongest(Taken(look, result, at, scored.plants_begun), pairs)
            if history.rounds[-1].occasion == "scheduled":
                self._poolable[look.number] = pairs

    def _check_endpoints(self, attempts: Iterable[Attempt], account: Role) -> None:
        url = self.case.campaign.plan.url_for(account)
        there = all(attempt.endpoint.startswith(f"{url}/") for attempt in attempts)
        require(there, "it went to an address that is not the plan's")

    def _keep_strongest(self, taken: Taken, pairs: Pairs) -> None:
        valid = [answer for slot, answer in pairs if answer.text is not None and not slot.decoy]
        for flagged, p_look in ((False, taken.result.p_clean), (True, taken.result.p_flagged)):
            answers = [answer for answer in valid if bool(answer.flags) == flagged]
            exhibit = Exhibit(corrected(p_look, taken.look.number), taken, flagged, answers)
            known = self.case.strongest.get((taken.look.account, flagged), exhibit)
            if answers and exhibit.p_value <= known.p_value:
                self.case.strongest[taken.look.account, flagged] = exhibit
