"""A model's answer, as it is served and as it is tested."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

from dye4ai_proxy.errors import InputError

MAX_LINES = 200_000

type Chances = Mapping[str, Annotated[float, msgspec.Meta(ge=0, le=1)]]


class Answer(msgspec.Struct, omit_defaults=True):
    input: str
    output: str
    """A classifier's label, or a generator's text."""
    probabilities: Sequence[Chances] = ()
    """One entry for a classifier, by label. One for each step of a generator, by token."""


def lines_of(text: str, source: object) -> list[tuple[int, str]]:
    """Return the lines that are not blank, with their numbers."""
    numbered = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1)
    lines = [(number, line.strip()) for number, line in numbered if line.strip()]
    if len(lines) > MAX_LINES:
        raise InputError(f"{source} has over {MAX_LINES:,} lines.", mend="Give a sample of them.")
    return lines


def parse_answers(text: str, source: object) -> list[Answer]:
    answers, decoder = [], msgspec.json.Decoder(Answer)
    for number, line in lines_of(text, source):
        try:
            answers.append(decoder.decode(line))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(
                f"{source}, line {number} is not an answer: {error}",
                mend='Write one {"input": "...", "output": "..."} on each line.',
            ) from None
    return answers


def outputs_alone(answers: Sequence[Answer]) -> list[Answer]:
    return [Answer(answer.input, answer.output) for answer in answers]
