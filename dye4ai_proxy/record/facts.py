"""What a record can hold. Times are Unix seconds, and keys and organisations are fingerprints."""

from typing import Annotated, Literal

from msgspec import Meta

from dye4ai_proxy.conversation import Flag
from dye4ai_proxy.record.plan import Role
from dye4ai_proxy.record.signed import Data, Document

type Time = Annotated[float, Meta(ge=0, le=2**37)]
type Occasion = Literal["scheduled", "manual", "new_model"]


class Attempt(Data, frozen=True):
    """One request. A reply to a plant may quote the employee, so it is known by its hash."""

    endpoint: str
    key_fingerprint: str | None
    sent_at: Time
    answered_at: Time | None
    status: int | None
    request_id: str | None
    served_model: str | None
    organization: str | None
    reply_sha256: str | None
    cache_headers: dict[str, str]

    @property
    def account(self) -> set[str]:
        """What would show that another request came from the same account."""
        return {mark for mark in (self.key_fingerprint, self.organization) if mark}


class Look(Data, frozen=True):
    number: int
    account: Role
    model: str
    with_decoy: bool = False
    pools: tuple[int, ...] = ()
    """Set on a look that sends nothing, but scores the answers of these earlier ones together."""


class Result(Data, frozen=True):
    """A look's answers, summed up. Its p-values are not yet corrected."""

    p_clean: float
    p_flagged: float
    p_decoy: float
    clean: int
    flagged: int
    invalid: int
    decoy: int
    recall: dict[str, int]
    served: dict[str, int]
    """Clean answers, by the model that the vendor says gave them."""
    account: tuple[str, ...]
    last_item_asked: int


class Committed(Document, frozen=True):
    """The first entry, which follows the commitment itself."""


class Witnessed(Document, frozen=True):
    receipt: str


class Stamped(Document, frozen=True):
    """An RFC 3161 reply, for the hash of an earlier entry or for the commitment."""

    head: str
    reply: bytes
    root: str


class Planted(Document, frozen=True):
    """A plant that left. Its turns follow from the seed, so the ledger need not hold the secret."""

    number: int
    model: str
    answered: bool
    attempts: tuple[Attempt, ...]
    agreed: tuple[bool, ...] = ()
    """What each reply that we answered told the plant's script."""
    turns_mac: str | None = None
    """None if the process died before it could say what it had sent."""


class Listed(Document, frozen=True):
    """The models that an account now lists and the plan admits."""

    account: Role
    models: tuple[str, ...]


class Round(Document, frozen=True):
    """Numbers its looks, before any of their probes is sent."""

    number: int
    occasion: Occasion
    looks: tuple[Look, ...]


class Answered(Document, frozen=True):
    look: int
    place: int
    prompt: str
    attempts: tuple[Attempt, ...]
    text: str | None = None
    """None for an error, a block, empty text, or a probe that was never sent."""
    likelihoods: dict[str, float] = {}  # noqa: RUF012  (msgspec copies it.)
    marks: tuple[Flag, ...] = ()
    flags: tuple[Flag, ...] = ()


class Scored(Document, frozen=True):
    look: int
    plants_begun: int
    result: Result


class Leaked(Document, frozen=True):
    since: Time
    note: str


class Challenged(Document, frozen=True):
    """A neutral party was invited to send the probes."""


class Ended(Document, frozen=True):
    why: Literal["stopped", "retired", "exported"]


class Revealed(Document, frozen=True):
    """The seed left the home."""


type Fact = (
    Committed
    | Witnessed
    | Stamped
    | Planted
    | Listed
    | Round
    | Answered
    | Scored
    | Leaked
    | Challenged
    | Ended
    | Revealed
)


class Entry(Document, frozen=True):
    number: int
    previous: str
    """The SHA-256 of the line before. For the first, the commitment."""
    at: Time
    fact: Fact
