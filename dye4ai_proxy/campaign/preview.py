"""What a plan would send and cost, for a person to see before it starts."""

import json
from dataclasses import dataclass
from math import ceil
from secrets import token_bytes

from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Json, Turn
from dye4ai_proxy.dialects.base import estimate_tokens
from dye4ai_proxy.dye.base import DECOY_PROBES
from dye4ai_proxy.dye.draw import Source
from dye4ai_proxy.dye.rehearsal import rehearse
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.record.plan import Plan
from dye4ai_proxy.vendor.accounts import Accounts
from dye4ai_proxy.vendor.client import OUTPUT_CAPS, token_bound

_ANSWER_TOKENS = 60


@dataclass(frozen=True)
class Cost:
    requests: int
    tokens: int


@dataclass(frozen=True)
class Preview:
    plant: Json
    probe: Json
    planting: Cost
    history_tokens: int
    """The most that the repeated histories can add to `planting`."""
    round: Cost
    least_days: int
    unrelated_account: bool


def preview(plan: Plan, accounts: Accounts, config: Config) -> Preview:
    # A throwaway secret: the real one is never shown, since a terminal is a place to leak it.
    dye = plan.recipe.dye(Source(token_bytes(32)))
    thread = accounts.planting.fresh(plan.model)

    steps = [turns[:-1] for turns in rehearse(plan.recipe, dye, 1)]
    budget = config.budget
    if (
        not budget.requests_per_day
        or token_bound(thread, steps[-1], OUTPUT_CAPS[0]) > budget.tokens_per_day
    ):
        raise ConfigError(
            "A whole day's budget does not cover one plant.",
            mend="Raise requests_per_day or tokens_per_day under [budget] in config.toml.",
        )

    def tokens(request: list[Turn]) -> int:
        return sum(estimate_tokens(turn.text) for turn in request) + _ANSWER_TOKENS

    probes = [[Turn("user", probe.prompt)] for probe in dye.probes(1)]
    in_a_round = [] if plan.reserve else probes * len(accounts.probed) + probes[:DECOY_PROBES]
    planting = Cost(plan.plants * len(steps), plan.plants * sum(map(tokens, steps)))
    days = max(
        planting.requests / budget.requests_per_day,
        planting.tokens / budget.tokens_per_day,
        plan.plants * config.dye.gap_seconds / 86_400,
    )
    probing = thread.dialect.as_probe(thread, logprobs=bool(plan.recipe.logprob_words))
    return Preview(
        plant=json.loads(thread.request(steps[0], OUTPUT_CAPS[0]).body),
        probe=json.loads(probing.request(probes[0], OUTPUT_CAPS[0]).body),
        planting=planting,
        history_tokens=planting.requests * config.dye.max_history_tokens * (plan.mode == "append"),
        round=Cost(len(in_a_round), sum(map(tokens, in_a_round))),
        least_days=ceil(days),
        unrelated_account=accounts.unrelated is not None,
    )
