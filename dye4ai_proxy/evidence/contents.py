"""The files of a bundle that follow from its record.

Export writes them, and the verifier makes them again and compares. So they are part of the bundle's
format: a change to one byte of them, the report's too, needs a new one.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

from dye4ai_proxy.evidence.archive import Member
from dye4ai_proxy.evidence.replay import Case
from dye4ai_proxy.evidence.story import tell
from dye4ai_proxy.record.plants import turns_of
from dye4ai_proxy.verdict.rules import Verdict

PLAN = "plan.json"
RECORD = "record.jsonl"
SECRET = "secret.json"
COMMITMENTS = "commitments.json"
ATTACHMENTS = "attachments/"


@dataclass(frozen=True)
class Conclusion:
    verdict: Verdict
    p_value: float
    p_family: float
    alpha: float
    campaign: str
    url: str
    planted: int
    looks: int
    missing_controls: list[str]
    models_tested: list[str]
    newer_model_tested: bool
    challenges: int
    witness: str | None
    timestamps: int


def conclude(case: Case) -> Conclusion:
    history, plan = case.history, case.campaign.plan
    finding = history.finding()
    return Conclusion(
        verdict=finding.verdict,
        p_value=finding.p_value,
        p_family=history.p_family(finding.p_value),
        alpha=plan.alpha,
        campaign=plan.id,
        url=plan.url,
        planted=history.planted,
        looks=len(history.taken),
        missing_controls=history.missing_controls,
        models_tested=[model.name for model in history.models.tested],
        newer_model_tested=any(model.newer for model in history.models.tested),
        challenges=history.challenges,
        witness=plan.witness,
        timestamps=len(case.stamps),
    )


def derived(case: Case) -> dict[str, Member]:
    campaign = case.campaign
    secret = {
        "seed": campaign.source.seed.hex(),
        "secret": campaign.dye.secret,
        "decoy": campaign.decoy.secret,
    }
    key = f"-----BEGIN PUBLIC KEY-----\n{campaign.plan.signer}\n-----END PUBLIC KEY-----\n"
    return {
        "signing.pub": whole(key.encode()),
        SECRET: whole(as_json(secret)),
        "plants.jsonl": partial(_plants, case),
        "verdict.json": whole(as_json(asdict(conclude(case)))),
        "report.html": whole(tell(case).encode()),
    }


def whole(content: bytes) -> Member:
    return lambda: [content]


def as_json(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def _plants(case: Case) -> Iterator[bytes]:
    for number, plant in sorted(case.history.plants.items()):
        turns = [turn._asdict() for turn in turns_of(case.campaign, number, plant.agreed)]
        line = {"plant": number, "answered": plant.answered, "turns": turns}
        yield json.dumps(line).encode() + b"\n"
