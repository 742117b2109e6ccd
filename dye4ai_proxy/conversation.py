"""The vendor-neutral types that every room shares."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

type Json = dict[str, Any]
type Headers = Mapping[str, str]
"""Lower-case names; repeated fields are joined with commas."""


def header_map(fields: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in fields:
        name, value = raw_name.decode("latin-1").lower(), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    """A POST as it stood on the wire. `target` is the path with its query."""

    target: str
    headers: Headers
    body: bytes

    @property
    def path(self) -> str:
        return self.target.partition("?")[0]


@dataclass(frozen=True, slots=True, repr=False)
class Response:
    """A response as it stood on the wire, so perhaps compressed."""

    status: int
    headers: Headers
    body: bytes


@dataclass(frozen=True, slots=True, repr=False)
class Exchange:
    request: Request
    response: Response
    answer_id: str | None = None
    """The id by which a later request may continue it, where the vendor keeps the history."""

    @property
    def size(self) -> int:
        return len(self.request.body) + len(self.response.body)


class Turn(NamedTuple):
    role: Literal["system", "user", "assistant"]
    text: str


class Skip(StrEnum):
    """Why traffic carries no dye. The docs explain each value."""

    # A request that the tap does not follow.
    NO_CAMPAIGN = "no_campaign"
    KEY_NOT_ENROLLED = "key_not_enrolled"
    UNKNOWN_ENDPOINT = "unknown_endpoint"
    WEBSOCKET = "websocket"
    FORKS_FORBIDDEN = "forks_forbidden"
    EXCLUDED_CLIENT = "excluded_client"
    CA_NOT_TRUSTED = "ca_not_trusted"
    TAP_FULL = "tap_full"
    TAP_FAULT = "tap_fault"
    # A body that cannot be read.
    TOO_LARGE = "too_large"
    UNKNOWN_ENCODING = "unknown_encoding"
    MALFORMED = "malformed"
    # An answer that did not finish.
    ERROR = "error"
    CUT = "cut"
    TRUNCATED = "truncated"
    BLOCKED = "blocked"
    EMPTY = "empty"
    PENDING_TOOL_CALL = "pending_tool_call"
    UNKNOWN_ENDING = "unknown_ending"
    # A conversation that cannot be repeated safely.
    VENDOR_TOOLS = "vendor_tools"
    SERVER_SIDE_STATE = "server_side_state"
    UNKNOWN_CONTENT = "unknown_content"
    CACHED = "cached"
    TOO_LONG = "too_long"
    EXCLUDED_TEXT = "excluded_text"
    HOLDS_DYE = "holds_dye"
    # A conversation that could have been forked, but was not.
    ALREADY_FORKED = "already_forked"
    NOT_DUE = "not_due"
    TARGET_REACHED = "target_reached"
    PAUSED = "paused"
    BUDGET = "budget"
    RATE_LIMITED = "rate_limited"
    NO_TOKEN = "no_token"
    OFFLINE = "offline"
    PLANT_FAILED = "plant_failed"


class Skipped(Exception):
    """Ends the work on one exchange, conversation or plant, for a reason that is counted."""

    def __init__(self, reason: Skip) -> None:
        super().__init__(reason.value)
        self.reason = reason


class Flag(StrEnum):
    """A route, other than the model's weights, by which an answer may have come."""

    CACHE = "cache"
    CITATION = "citation"
    TOOL = "tool"
    TUNED = "tuned"
    SHOWN = "shown"


@dataclass(slots=True, repr=False)
class Answer:
    """What a response says."""

    flaw: Skip | None = None
    """Why the answer is not a finished one, if it is not."""
    text: str | None = None
    """Without thinking. None on an error."""
    model: str | None = None
    id: str | None = None
    pending_tool_call: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    flags: set[Flag] = field(default_factory=set)
    likeliest: list[tuple[str, float]] = field(default_factory=list)
    """The likeliest tokens at every place, with their logprobs, if the vendor gave them."""
    echo: list[Json] = field(default_factory=list)
    """The answer as the dialect's history holds it, signatures and all."""

    @property
    def tokens(self) -> int | None:
        """The vendor's count for the whole exchange. A count of zero is no count."""
        return self.input_tokens + (self.output_tokens or 0) if self.input_tokens else None
