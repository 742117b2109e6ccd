"""A classifier or a generator that answers under a mark, or plainly."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any, Self, override

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer, LogitsProcessor

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.distillation.answers import Answer
from dye4ai_proxy.watermark.distillation.signals import DRW, GINSEW
from dye4ai_proxy.watermark.keyed import Floats
from dye4ai_proxy.watermark.pretrained import USUAL_CONTEXT, fetch, frozen, require_tokens
from dye4ai_proxy.watermark.text import Tokenizer
from dye4ai_proxy.watermark.text.writer import Writer

BATCH = 64
TOP_TOKENS = 20


@dataclass(frozen=True)
class Classifier:
    network: Any
    tokenizer: Any

    @classmethod
    def load(cls, name: str) -> Self:
        network = frozen(AutoModelForSequenceClassification, name)
        if network.config.num_labels < 2:
            raise InputError(f"{name} has a single output.", mend="Name a model with classes.")
        return cls(network, fetch(AutoTokenizer, name))

    @property
    def reader(self) -> Tokenizer:
        return Tokenizer(self.tokenizer.backend_tokenizer.to_str())

    @property
    def labels(self) -> list[str]:
        return [label for _, label in sorted(self.network.config.id2label.items())]

    def class_of(self, label: str) -> int:
        names = [one.casefold() for one in self.labels]
        if label.casefold() not in names:
            raise InputError(
                f"The model has no class {label!r}.", mend=f"Its classes are {self.labels}."
            )
        return names.index(label.casefold())

    @torch.no_grad()
    def chances(self, inputs: Sequence[str]) -> list[Floats]:
        rows: list[Floats] = []
        context = getattr(self.network.config, "max_position_embeddings", USUAL_CONTEXT)
        cut = {"truncation": True, "max_length": min(context, self.tokenizer.model_max_length)}
        for some in batched(inputs, BATCH, strict=False):
            batch = self.tokenizer(list(some), padding=True, return_tensors="pt", **cut)
            require_tokens(batch)
            logits = self.network(**batch.to(self.network.device)).logits
            rows.extend(logits.double().softmax(-1).cpu().numpy())
        return rows

    def answer(self, inputs: Sequence[str], mark: DRW | None = None) -> list[Answer]:
        answers, labels = [], self.labels
        for text, own in zip(inputs, self.chances(inputs), strict=True):
            top, chances = mark.mark(text, own) if mark else (int(own.argmax()), own)
            shown = dict(zip(labels, chances.tolist(), strict=True))
            answers.append(Answer(text, labels[top], [shown]))
        return answers

    def in_class(self, answers: Sequence[Answer], number: int) -> list[Answer]:
        """Return a suspect's answers to the inputs that this model puts in a class."""
        # Under other names for the classes, a thief would pass as clean.
        for label in {name for a in answers for name in next(iter(a.probabilities), [a.output])}:
            self.class_of(label.strip())
        own = self.chances([answer.input for answer in answers])
        return [a for a, row in zip(answers, own, strict=True) if row.argmax() == number]


class GinsewProcessor(LogitsProcessor):
    """Marks one call of `generate`, whose rows answer `inputs`. Beams are marked as their row."""

    def __init__(self, mark: GINSEW, inputs: Sequence[str]) -> None:
        self._mark = mark
        self._waves = mark.wave([mark.anchor(text) for text in inputs])
        self._first: torch.Tensor | None = None

    @override
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        if self._first is None:
            halves = self._mark.in_first_half(range(scores.shape[1]))
            self._first = torch.from_numpy(halves).to(scores.device)
        logs = scores.float().log_softmax(-1)
        masses = logs.exp() @ torch.stack([self._first, ~self._first], dim=1).float()
        waves = self._waves.repeat(len(scores) // len(self._waves))
        wanted = self._mark.shifted(masses.double().cpu().numpy(), waves[:, None] * [1, -1])
        # A half that other processors have emptied stays empty.
        gains = (torch.from_numpy(wanted).to(masses) / masses.clamp(min=1e-30)).log()
        return logs + torch.where(self._first, gains[:, :1], gains[:, 1:])


class _TopTokens(LogitsProcessor):
    """Keeps each step's likeliest tokens, where `output_scores` would keep the whole vocabulary."""

    def __init__(self) -> None:
        self.steps: list[tuple[list[list[float]], list[list[int]]]] = []

    @override
    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> Any:
        top = scores.softmax(-1).topk(TOP_TOKENS)
        self.steps.append((top.values.tolist(), top.indices.tolist()))
        return scores


@dataclass(frozen=True)
class Generator:
    """Decodes greedily. A sampler would draw from the raised half even where it fits nothing."""

    writer: Writer
    max_tokens: int = 200

    def answer(self, inputs: Sequence[str], mark: GINSEW | None = None) -> list[Answer]:
        return [
            answer
            for some in batched(inputs, BATCH, strict=False)
            for answer in self._batch(some, mark)
        ]

    def _batch(self, inputs: Sequence[str], mark: GINSEW | None) -> list[Answer]:
        top, tokenizer = _TopTokens(), self.writer.tokenizer
        steps = [GinsewProcessor(mark, inputs), top] if mark else [top]
        tokens = self.writer.run(inputs, steps, self.max_tokens)
        end = self.writer.network.generation_config.eos_token_id
        ends = torch.tensor(-1 if end is None else end)
        lengths = (torch.isin(tokens.cpu(), ends).cumsum(1) == 0).sum(1).tolist()
        answers = []
        for row, output in enumerate(self.writer.decode(tokens)):
            shown = []
            for chances, ids in top.steps[: lengths[row]]:
                named = zip(tokenizer.convert_ids_to_tokens(ids[row]), chances[row], strict=True)
                shown.append({token: chance for token, chance in named if token and chance})
            answers.append(Answer(inputs[row], output, shown))
        return answers
