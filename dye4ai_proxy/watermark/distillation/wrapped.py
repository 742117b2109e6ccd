"""A model together with its scheme's settings, which marking and testing must share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from dye4ai_proxy.watermark.distillation.answers import Answer, outputs_alone
from dye4ai_proxy.watermark.distillation.models import Classifier, Generator
from dye4ai_proxy.watermark.distillation.signals import DRW, GINSEW
from dye4ai_proxy.watermark.finding import Finding
from dye4ai_proxy.watermark.keyed import Key
from dye4ai_proxy.watermark.text.writer import Writer


@dataclass(frozen=True)
class Wrapped:
    model: Classifier | Generator
    signal: Callable[[Key], Any]
    outputs_only: bool = False

    @classmethod
    def drw(
        cls, name: str, target: str | None = None, outputs_only: bool = False, **settings: Any
    ) -> Self:
        model = Classifier.load(name)
        number = model.class_of(target) if target else 0
        signal = partial(DRW, tokenizer=model.reader, target=number, **settings)
        return cls(model, signal, outputs_only)

    @classmethod
    def ginsew(
        cls, name: str, max_tokens: int = 200, outputs_only: bool = False, **settings: Any
    ) -> Self:
        writer = Writer.load(name)
        signal = partial(GINSEW, tokenizer=writer.reader, **settings)
        return cls(Generator(writer, max_tokens), signal, outputs_only)

    def __post_init__(self) -> None:
        # Bad settings fail now, and not at a server's first request.
        self.signal(Key(bytes(32)))

    def answer(self, inputs: Sequence[str], key: Key | None) -> list[Answer]:
        """Answer under the mark of `key`, or plainly."""
        answers = self.model.answer(inputs, self.signal(key) if key else None)
        return outputs_alone(answers) if self.outputs_only else answers

    def test(self, answers: Sequence[Answer], keys: Mapping[str, Key]) -> dict[str, Finding]:
        """Test a suspect's answers under each key. No finding is corrected for the others."""
        if self.outputs_only:
            answers = outputs_alone(answers)
        marks = {name: self.signal(key) for name, key in keys.items()}
        if isinstance(self.model, Generator):
            return {name: mark.test(answers) for name, mark in marks.items()}
        target = self.signal(Key(bytes(32))).target
        chosen, label = self.model.in_class(answers, target), self.model.labels[target]
        return {name: mark.test(chosen, label) for name, mark in marks.items()}
