"""What a neutral party is given and gives back, and how its answers are scored once it may know."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from dye4ai_proxy.evidence.checks import checking, require
from dye4ai_proxy.evidence.replay import Case, check_answer
from dye4ai_proxy.record import looks, signed
from dye4ai_proxy.record.facts import Answered, Look, Time
from dye4ai_proxy.record.history import Taken, weighed
from dye4ai_proxy.verdict.rules import Coverage, Verdict, judge

MAX_MODELS = 4


class Challenge(signed.Document, frozen=True):
    """The plan, from which the probes follow. Nothing here tells the secret."""

    number: Annotated[int, Meta(ge=1, le=10**6)]
    plan: str
    commitment: str
    nonce: str
    planted: int

    def looks(self, models: list[str]) -> list[Look]:
        """Each challenge has its own look numbers, so asking many parties is paid for."""
        first = (self.number - 1) * MAX_MODELS + 1
        return [
            Look(first + place, "unrelated", model, with_decoy=place == 0)
            for place, model in enumerate(models[:MAX_MODELS])
        ]


class Rerun(signed.Document, frozen=True):
    challenge: str
    url: str
    models: list[str]
    answers: list[Answered]
    finished_at: Time


@dataclass(frozen=True)
class RerunFinding:
    verdict: Verdict
    p_value: float
    key: str
    url: str
    models: list[str]
    before_reveal: bool


def score_rerun(case: Case, content: bytes) -> RerunFinding:
    campaign, history, subject = case.campaign, case.history, "the re-run"
    with checking("re-run", subject, "Give the file that `dye4ai evidence rerun` wrote for it."):
        rerun, key = signed.check(content, Rerun)
        require(key != campaign.plan.signer, "the bundle's own signer made it")
        challenge = signed.check(rerun.challenge.encode(), Challenge, campaign.plan.signer).body
        promised = campaign.canonical, campaign.commitment, campaign.source.nonce.hex()
        same = (challenge.plan, challenge.commitment, challenge.nonce) == promised
        require(same and challenge.number <= history.challenges, "it is for another campaign")
        answers = {(answer.look, answer.place): answer for answer in rerun.answers}
        taken = []
        for look in challenge.looks(rerun.models):
            pairs = []
            for slot in looks.slots(campaign, look):
                unsent = Answered(look.number, slot.place, slot.probe.prompt, ())
                check_answer(
                    answer := answers.get((look.number, slot.place), unsent), slot, subject
                )
                pairs.append((slot, answer))
            taken.append(Taken(look, looks.assess(campaign, pairs), rerun.finished_at, 1))
    leaked_at = min(history.leaked_at, history.revealed_at)
    clean = sum(one.result.clean for one in taken if one.at < leaked_at)
    finding = judge(
        [weighed(one, unrelated=True, leaked_at=leaked_at) for one in taken],
        Coverage(challenge.planted, campaign.plan.plants, challenge.planted, clean),
        campaign.plan.alpha,
    )
    before = rerun.finished_at < history.revealed_at
    return RerunFinding(finding.verdict, finding.p_value, key, rerun.url, rerun.models, before)
