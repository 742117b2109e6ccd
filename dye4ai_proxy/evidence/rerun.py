"""A neutral party sends a plan's probes from its own account, before it can know the secret."""

import time
from dataclasses import dataclass
from math import inf
from secrets import token_bytes, token_hex
from typing import Self

from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.campaign.rounds import HALTS
from dye4ai_proxy.config import Config
from dye4ai_proxy.conversation import Skipped
from dye4ai_proxy.errors import ConfigError, InputError
from dye4ai_proxy.evidence.challenge import MAX_MODELS, Challenge, Rerun
from dye4ai_proxy.evidence.checks import checking, require
from dye4ai_proxy.keys import Keys
from dye4ai_proxy.ledger import entries
from dye4ai_proxy.ledger.database import Database
from dye4ai_proxy.ledger.requests import Errand
from dye4ai_proxy.record import facts, looks, signed
from dye4ai_proxy.record.plan import Campaign, is_pattern

_CHAINED = "the paper's chained probes would show the secret"


def issue(db: Database, keys: Keys, campaign: Campaign) -> bytes:
    history = entries.history(db, campaign.plan)
    if history.revealed_at < inf or campaign.plan.recipe.chained:
        why = "its secret has been revealed" if history.revealed_at < inf else _CHAINED
        raise InputError(
            f"{campaign.id} cannot be re-run: {why}.",
            mend="Challenge a reserve, which `dye4ai campaign start --reserve` plants.",
        )
    entries.append(db, keys, campaign.id, facts.Challenged())
    number, nonce = history.challenges + 1, campaign.source.nonce.hex()
    challenge = Challenge(number, campaign.canonical, campaign.commitment, nonce, history.planted)
    return signed.sign(challenge, keys.signing_key)


@dataclass(frozen=True)
class Invitation:
    text: str
    challenge: Challenge
    campaign: Campaign
    """Under a made-up seed, which gives the same probes."""
    probes: list[str]

    @classmethod
    def read(cls, content: bytes) -> Self:
        with checking("challenge", "the file", "Give a file from `dye4ai evidence challenge`."):
            challenge, key = signed.check(content, Challenge)
            campaign = Campaign.open(challenge.plan, token_bytes(32))
            require(key == campaign.plan.signer, "its plan names another signer")
            require(not campaign.plan.recipe.chained, _CHAINED)
            probes = [slot.probe.prompt for slot in looks.slots(campaign, challenge.looks([""])[0])]
        return cls(content.decode(), challenge, campaign, probes)

    def vendor_in(self, config: Config) -> str:
        plan = self.campaign.plan
        there = (name for name, vendor in config.vendors.items() if str(vendor.url) == plan.url)
        if name := next(there, None):
            return name
        raise ConfigError(
            f"config.toml lists no vendor at {plan.url!r}.",
            mend="List it with your own key. If your account has its own host, pass --vendor.",
        )

    async def answer(self, auditor: Auditor, vendor: str, models: list[str]) -> bytes:
        """Send the probes, and return the signed answers."""
        account, plan = auditor.accounts[vendor].planting, self.campaign.plan
        errand_id = f"re-run {token_hex(8)}"
        answers: list[facts.Answered] = []

        async def keep(answer: facts.Answered) -> None:
            answers.append(answer)

        try:
            if not models and is_pattern(plan.model):
                listed = await auditor.client.models(account, Errand(errand_id, "models", 0))
                models = [name for name in listed if plan.admits("planting", name)]
            elif not models:
                models = [plan.model]
            problem = None if models else f"None of its models matches {plan.model!r}."
            for look in self.challenge.looks(models):
                slots = looks.slots(self.campaign, look)
                met = await auditor.prober.send(errand_id, look, slots, account, plan.recipe, keep)
                problem = met or problem
        except Skipped as halt:
            raise InputError(
                f"The re-run stopped: {halt.reason}.", mend=HALTS[halt.reason]
            ) from None
        if not any(answer.text for answer in answers):
            raise InputError(
                f"{vendor} answered no probe. {problem}", mend="Mend that, and run this again."
            )
        rerun = Rerun(self.text, str(account.origin), models[:MAX_MODELS], answers, time.time())
        return signed.sign(rerun, auditor.keys.signing_key)
