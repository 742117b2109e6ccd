"""What every wire format provides, and the steps that they share."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple
from urllib.parse import parse_qsl, quote, urlencode

import msgspec

from dye4ai_proxy.conversation import (
    Answer,
    Exchange,
    Headers,
    Json,
    Request,
    Response,
    Skip,
    Skipped,
    Turn,
)
from dye4ai_proxy.dialects.codings import inflate
from dye4ai_proxy.dialects.shapes import (
    opening_of,
    pick,
    skim,
    text_of,
    well_formed,
    whole_characters,
)

_BLOB_FIELDS = re.compile(r"data|bytes|images|file_data|encrypted_\w+|\w*ignature|redacted\w+")
_ROLES: dict[str, Literal["user", "assistant"]] = {
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
}
_BLOB_TOKENS = 1500
_CHARACTERS_PER_TOKEN = 4


class Opening(NamedTuple):
    """What a request has in common with the other turns of its conversation."""

    text: str
    parent: str | None = None
    """The id of the answer that it continues, where the vendor holds the history."""


class _Messages(msgspec.Struct):
    messages: list[msgspec.Raw]


@dataclass(frozen=True, repr=False)
class Thread:
    """A conversation that is ready for more turns: a fork's history, or nothing yet."""

    dialect: Dialect
    model: str
    target: str
    headers: Headers
    body: Json
    reported_tokens: int = 0

    @cached_property
    def text(self) -> str:
        """All the text that a fork would repeat."""
        return "\n".join(text for text, is_blob in _strings(self.body) if not is_blob)

    @cached_property
    def tokens(self) -> int:
        """The vendor's count of the history, or ours if that is higher."""
        blobs = (text for text, is_blob in _strings(self.body) if is_blob)
        guess = sum(min(estimate_tokens(blob), _BLOB_TOKENS) for blob in blobs)
        return max(self.reported_tokens, estimate_tokens(self.text) + guess)

    @property
    def turns(self) -> list[Turn]:
        """What the employee and the vendor said, without tools, media or the system prompt."""
        said = (
            (_ROLES.get(one.get("role")), text_of(one.get("content") or one.get("parts")))
            for one in self.body[self.dialect.history_field]
        )
        with well_formed():
            return [Turn(role, text) for role, text in said if role and text.strip()]

    def request(self, turns: Sequence[Turn], cap: int, refused: Collection[str] = ()) -> Request:
        """Return the request that appends `turns`, and allows `cap` tokens in answer."""
        body = self.dialect.compose(self, turns, cap, refused)
        headers = {**self.headers, "content-type": "application/json"}
        return Request(self.target, headers, json.dumps(body).encode())


class Dialect(ABC):
    """One wire format, from bytes to the neutral types and back."""

    name: ClassVar[str]
    endpoint: ClassVar[re.Pattern[str]]
    """Found in the path of each request in this format."""
    default_path: ClassVar[str]
    key_header: ClassVar[str] = "authorization"
    fresh_headers: ClassVar[tuple[tuple[str, str], ...]] = ()
    fork_headers: ClassVar[tuple[str, ...]] = ()
    """The employee's headers that a fork keeps. They choose the account, version or features."""
    optional_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that `compose` can do without once a server has refused them."""
    logprob_fields: ClassVar[Json] = {}
    history_field: ClassVar[str] = "messages"

    def opening(self, request: Request) -> Opening:
        """Read as little as will name the conversation: this runs while the employee waits."""
        with well_formed():
            return self._opening(inflate(request))

    def answer_id(self, response: Response) -> str | None:
        """Return the id by which a later request may continue this answer, where one can."""
        return None

    def requested_model(self, request: Request) -> str | None:
        try:
            with well_formed():
                return self._model(request.path, json.loads(inflate(request)))
        except Skipped:
            return self._model(request.path, {})

    def read(self, response: Response) -> Answer:
        """Return what a response says. It never raises: a bad one gives a flawed answer."""
        answer = Answer(flaw=Skip.CUT)
        try:
            if response.status != 200:
                raise Skipped(Skip.ERROR)
            with well_formed():
                self._read(inflate(response), answer)
                _check_types(answer)
        except Skipped as stop:
            return Answer(flaw=stop.reason)
        if answer.pending_tool_call and answer.flaw in (None, Skip.UNKNOWN_ENDING):
            answer.flaw = Skip.PENDING_TOOL_CALL
        elif answer.flaw is None and not (answer.text or "").strip():
            answer.flaw = Skip.EMPTY
        return answer

    def fork(self, exchanges: Sequence[Exchange]) -> Thread:
        """Return a finished conversation's history, or raise Skipped if it may not be repeated.

        `exchanges` is its last exchange, after those that the last refers to by id.
        """
        request = exchanges[-1].request
        answer = self.read(exchanges[-1].response)
        if answer.flaw:
            raise Skipped(answer.flaw)
        with well_formed():
            body = json.loads(inflate(request))
            model = self._model(request.path, body) or answer.model or ""
            self._refuse_model(model)
            query = [
                (name, value)
                for name, value in parse_qsl(request.target.partition("?")[2])
                if name in ("api-version", "beta")
            ]
            thread = Thread(
                self,
                model,
                self._plain_path(request.path) + (f"?{urlencode(query)}" if query else ""),
                dict(self.fresh_headers) | pick(request.headers, "user-agent", *self.fork_headers),
                self._history(body, answer, exchanges[:-1]),
                answer.tokens or 0,
            )
            thread.tokens  # noqa: B018  (Walks the whole body here, where deep nesting is caught.)
        return thread

    def fresh(self, path: str | None, model: str) -> Thread:
        """Return a conversation with no history."""
        target = (path or self.default_path).replace("{model}", quote(model, safe=""))
        return Thread(self, model, target, dict(self.fresh_headers), self._blank(model))

    def as_probe(self, thread: Thread, *, logprobs: bool) -> Thread:
        """Ask the vendor not to keep a conversation, and for logprobs, where the format can."""
        unstored = {"store": False} if "store" in self.optional_fields else {}
        more = self.logprob_fields if logprobs else {}
        return replace(thread, body={**thread.body, **unstored, **more})

    def models_target(self, path: str | None) -> str | None:
        """Return where to GET the list of models, if the format has one."""
        base, _, query = (path or self.default_path).partition("?")
        if "{model}" in base:
            return None
        return self.endpoint.sub("/models", base) + (f"?{query}" if query else "")

    def read_models(self, response: Response) -> list[str]:
        """Return the listed models, newest first where the list says."""
        with well_formed():
            return [
                name for name in self._models(json.loads(inflate(response))) if type(name) is str
            ]

    @abstractmethod
    def compose(
        self, thread: Thread, turns: Sequence[Turn], cap: int, refused: Collection[str]
    ) -> Json:
        """Return the body of a plain, unstreamed request for the thread with `turns` appended."""

    @abstractmethod
    def _read(self, body: bytes, answer: Answer) -> None:
        """Fill in `answer`, which counts as cut until its end is seen. Raise on an error."""

    @abstractmethod
    def _history(self, body: Json, answer: Answer, earlier: Sequence[Exchange]) -> Json:
        """Build a fork's body from an allow-list, since formats keep gaining fields."""

    def _opening(self, body: bytes) -> Opening:
        return Opening(opening_of(skim(body, _Messages).messages))

    def _refuse_model(self, model: str) -> None:  # noqa: B027
        """Raise Skipped if the model's name alone brings tools or hidden content."""

    def _blank(self, model: str) -> Json:
        return {"model": model, "messages": []}

    def _model(self, path: str, body: Json) -> str | None:
        model = body.get("model")
        return model if isinstance(model, str) else None

    def _plain_path(self, path: str) -> str:
        """Return the path of the endpoint that does not stream."""
        return path

    def _models(self, listing: Json) -> list[Any]:
        newest = sorted(listing["data"], key=lambda entry: -(entry.get("created") or 0))
        return [entry["id"] for entry in newest]


def estimate_tokens(text: str | bytes) -> int:
    size = len(text if isinstance(text, bytes) else text.encode(errors="replace"))
    return -(-size // _CHARACTERS_PER_TOKEN)


def _check_types(answer: Answer) -> None:
    answer.likeliest = [
        (token, logprob)
        for token, logprob in answer.likeliest
        if type(token) is str and type(logprob) in (int, float) and logprob > -1e4
    ]
    answer.text = whole_characters(answer.text or "")
    answer.model = answer.model if type(answer.model) is str and answer.model else None
    answer.id = answer.id if type(answer.id) is str else None
    counts = answer.input_tokens, answer.output_tokens
    if not all(count is None or (type(count) is int and 0 <= count < 2**31) for count in counts):
        answer.input_tokens = answer.output_tokens = None


def _strings(value: object, is_blob: bool = False) -> Iterator[tuple[str, bool]]:
    """Yield each string in a JSON value, and whether it is encoded media or a signature."""
    if isinstance(value, str):
        yield value, (is_blob or value.startswith("data:")) and " " not in value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, is_blob)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, _BLOB_FIELDS.fullmatch(name) is not None)
