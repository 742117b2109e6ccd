"""A witness logs a commitment and only then gives a nonce, so nobody can choose the secret."""

from typing import Annotated

from msgspec import Meta

from dye4ai_proxy.record import signed
from dye4ai_proxy.record.facts import Time
from dye4ai_proxy.record.plan import Campaign

type Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Request(signed.Document, frozen=True):
    """It tells the witness nothing of the vendor, the plan or the secret."""

    commitment: Digest


class Receipt(signed.Document, frozen=True):
    signer: str
    commitment: Digest
    number: int
    """How many commitments the witness has logged for this signer, this one among them."""
    nonce: Digest
    at: Time


def witnessed(campaign: Campaign, receipt: bytes) -> Campaign:
    """Return the campaign under its witness's nonce. Raise ValueError on any other receipt."""
    plan = campaign.plan
    if plan.witness in (None, plan.signer):
        raise ValueError("the plan names no witness other than its signer")
    body = signed.check(receipt, Receipt, plan.witness).body
    if (body.signer, body.commitment) != (plan.signer, campaign.commitment):
        raise ValueError("it is for another campaign")
    return campaign.with_nonce(body.nonce)
