"""What the simulated vendor is asked, and what it answers, in no wire format."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from secrets import token_hex
from typing import Any, NamedTuple, Self

from dye4ai_proxy.conversation import Turn

MAX_TOP_LOGPROBS = 20

type Transcript = tuple[Turn, ...]
type Answerer = Callable[[Prompt], Awaitable[Completion]]


@dataclass(frozen=True)
class Prompt:
    turns: Transcript
    model: str = ""
    max_tokens: int = 4096
    temperature: float = 0.8
    stream: bool = False
    top_logprobs: int = 0
    account: str = field(default="", repr=False)

    @classmethod
    def asking(
        cls,
        turns: Transcript,
        model: str,
        *,
        max_tokens: Any,
        temperature: Any,
        stream: Any,
        top_logprobs: Any = None,
    ) -> Self:
        """Check a request's settings, any of which may be None. One bad prompt fails a batch."""
        prompt = cls(
            turns,
            model,
            cls.max_tokens if max_tokens is None else int(max_tokens),
            cls.temperature if temperature is None else round(float(temperature), 2),
            bool(stream),
            min(max(int(top_logprobs or 0), 0), MAX_TOP_LOGPROBS),
        )
        if not turns or prompt.max_tokens < 1 or not 0 <= prompt.temperature <= 2:
            raise ValueError("it needs a message, a cap above 0 and a temperature from 0 to 2")
        return prompt


class Step(NamedTuple):
    """One token of an answer, and the likeliest in its place."""

    token: str
    logprob: float
    rivals: list[tuple[str, float]]


@dataclass(frozen=True)
class Completion:
    text: str
    input_tokens: int
    output_tokens: int
    truncated: bool = False
    steps: list[Step] = field(default_factory=list)
    model: str | None = None
    """The name that it is served under, if not the one asked for."""
    cached: bool = False
    blocked: bool = False
    id: str = field(default_factory=lambda: token_hex(12))


def exchanges(dialogue: Transcript) -> Iterator[tuple[Transcript, str]]:
    """Yield each answer of a dialogue, after the turns that lead to it."""
    for place in range(1, len(dialogue), 2):
        yield dialogue[:place], dialogue[place].text
