"""Which models a campaign has met. Only one that is newer than the plants can have learned them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import inf

from dye4ai_proxy.record.plan import Plan, Role
from dye4ai_proxy.verdict.rules import ENOUGH_ANSWERS

MAX_SERVED_NAMES = 100
"""A vendor that signs each answer with another name must not earn a round for each."""


@dataclass
class Model:
    name: str
    asked_as: str
    """The name that reaches it: its own, or that of the alias behind which it was served."""
    first_seen_at: float
    newer: bool
    """It was absent before the plants, where it would have been seen."""
    had_round: bool = False
    clean_answers: int = 0
    """Since the plants."""

    @property
    def tested(self) -> bool:
        return self.clean_answers >= ENOUGH_ANSWERS


class Models:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._served: set[str] = set()
        self._answering: set[str] = set()
        self.known: dict[str, Model] = {}
        self.listed: dict[Role, tuple[str, ...]] = {}

    @property
    def tested(self) -> list[Model]:
        return [model for model in self.known.values() if model.tested]

    @property
    def waiting(self) -> list[str]:
        """The names to ask for, so that each newer model has had a round."""
        due = (m for m in self.known.values() if m.newer and not (m.had_round or m.tested))
        return list(dict.fromkeys(model.asked_as for model in due))

    def newest_first(self, account: Role) -> list[str]:
        """Not every vendor dates its list, so the models that appeared under our eyes go first."""

        def age(name: str) -> float:
            model = self.known[name]
            if model.newer and not model.had_round:
                return -inf
            return -model.first_seen_at if model.newer and model.tested else 0

        return sorted(self.listed.get(account, ()), key=age)

    def see_listed(self, account: Role, names: tuple[str, ...], at: float, *, dyed: bool) -> None:
        for name in names:
            self.known.setdefault(name, Model(name, name, at, dyed and account in self.listed))
        self.listed[account] = names

    def see_round(self, names: Iterable[str]) -> None:
        asked = set(names)
        for model in self.known.values():
            model.had_round |= model.asked_as in asked

    def see_served(self, asked: str, answers: Mapping[str, int], at: float, *, dyed: bool) -> None:
        """Count the clean answers to requests for `asked`, by the name that each came under."""
        wanted = self.known.setdefault(asked, Model(asked, asked, at, newer=False))
        newer = dyed and (wanted.newer or asked in self._answering)
        for name, count in answers.items():
            if name and name not in self.known and len(self._served) < MAX_SERVED_NAMES:
                self._served.add(name)
                reach = name if self._plan.admits("planting", name) else asked
                self.known[name] = Model(name, reach, at, newer)
            served = self.known.get(name, wanted)
            served.clean_answers += count * dyed
            # A new name that is routed to an old model has not been tested.
            if served is not wanted and served.newer >= wanted.newer:
                wanted.clean_answers += count * dyed
        if any(answers):
            self._answering.add(asked)
