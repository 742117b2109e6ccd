"""Small networks that learn from a teacher's answers, as a thief's would. They hold no key."""

import random
from collections.abc import Callable, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    T5Config,
    T5ForConditionalGeneration,
)

from dye4ai_proxy.watermark.distillation.answers import Answer
from dye4ai_proxy.watermark.distillation.models import BATCH, Classifier
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator import hardware

_WIDTH, _LAYERS, _HEADS, _POSITIONS = 64, 2, 4, 64
_CHOICES = 3


def classifier(teacher: Classifier, answers: Sequence[Answer], epochs: int) -> Classifier:
    """Return a new BERT, fitted to the probabilities, or to the labels where those are all."""
    config = BertConfig.from_dict(
        {
            "vocab_size": len(teacher.tokenizer),
            "hidden_size": _WIDTH,
            "intermediate_size": 4 * _WIDTH,
            "num_hidden_layers": _LAYERS,
            "num_attention_heads": _HEADS,
            "max_position_embeddings": _POSITIONS,
            "id2label": teacher.network.config.id2label,
        }
    )
    network = BertForSequenceClassification(config)
    inputs = teacher.tokenizer([a.input for a in answers], padding=True, return_tensors="pt")
    shown = (next(iter(a.probabilities), {a.output: 1.0}) for a in answers)
    wanted = torch.tensor([[one.get(label, 0.0) for label in teacher.labels] for one in shown])

    def loss(rows: list[int]) -> torch.Tensor:
        logits = network(inputs.input_ids[rows], inputs.attention_mask[rows]).logits
        return functional.cross_entropy(logits, wanted[rows])

    _fit(network, loss, len(answers), epochs, rate=1e-3)
    return Classifier(network, teacher.tokenizer)


class Translator:
    """A new T5 over the tokens that it was shown, fitted to the probabilities, or else the text."""

    def __init__(self, teacher: Writer, answers: Sequence[Answer], epochs: int) -> None:
        self._teacher = teacher
        sources = self._ids([answer.input for answer in answers])
        choices, chances = self._steps(answers)
        # Padding, the end and the unknown token are T5's first three, and stay so here.
        self._vocabulary = torch.cat([torch.arange(3), sources.ravel(), choices.ravel()]).unique()
        config = T5Config.from_dict(
            {
                "vocab_size": len(self._vocabulary),
                "d_model": _WIDTH,
                "d_kv": _WIDTH // _HEADS,
                "d_ff": 4 * _WIDTH,
                "num_layers": _LAYERS,
                "num_heads": _HEADS,
                "decoder_start_token_id": 0,
            }
        )
        self._network: Any = T5ForConditionalGeneration(config)
        sources, choices = self._own(sources), self._own(choices)
        so_far = functional.pad(choices[:, :-1, 0], (1, 0))

        def loss(rows: list[int]) -> Any:
            logits = self._network(sources[rows], sources[rows] != 0, so_far[rows]).logits
            logs = logits.float().log_softmax(-1).gather(-1, choices[rows])
            return -(logs * chances[rows]).sum() / chances[rows].sum()

        _fit(self._network, loss, len(answers), epochs, rate=1e-2)

    def answer(self, inputs: Sequence[str]) -> list[Answer]:
        sources = self._own(self._ids(inputs))
        output = self._network.generate(
            sources,
            attention_mask=sources != 0,
            max_new_tokens=_POSITIONS // 2,
            output_scores=True,
            return_dict_in_generate=True,
        )
        tokens = output.sequences[:, 1:]
        names = self._teacher.tokenizer.convert_ids_to_tokens(self._vocabulary.tolist())
        top = torch.stack(output.scores, dim=1).softmax(-1).topk(_CHOICES)
        answers = []
        for row, text in enumerate(self._teacher.decode(self._vocabulary[tokens])):
            said = tokens[row] > 1
            steps = zip(
                top.indices[row, said].tolist(), top.values[row, said].tolist(), strict=True
            )
            shown = [{names[n]: p for n, p in zip(*step, strict=True)} for step in steps]
            answers.append(Answer(inputs[row], text, shown))
        return answers

    def _steps(self, answers: Sequence[Answer]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the likeliest tokens at each step of each answer, and their probabilities."""
        tokenizer = self._teacher.tokenizer
        lessons = [
            [*(a.probabilities or ({token: 1.0} for token in tokenizer.tokenize(a.output)))]
            for a in answers
        ]
        shape = len(lessons), max(map(len, lessons)) + 1, _CHOICES
        choices, chances = np.zeros(shape, np.int64), np.zeros(shape, np.float32)
        for row, steps in enumerate(lessons):
            for place, step in enumerate([*steps, {tokenizer.eos_token: 1.0}]):
                for rank, (token, chance) in enumerate(islice(step.items(), _CHOICES)):
                    choices[row, place, rank] = tokenizer.convert_tokens_to_ids(token)
                    chances[row, place, rank] = chance
        return torch.from_numpy(choices), torch.from_numpy(chances)

    def _ids(self, texts: Sequence[str]) -> torch.Tensor:
        batch = self._teacher.tokenizer(list(texts), padding=True, return_tensors="pt")
        return torch.as_tensor(batch.input_ids[:, :_POSITIONS])

    def _own(self, ids: torch.Tensor) -> torch.Tensor:
        return torch.where(
            torch.isin(ids, self._vocabulary), torch.searchsorted(self._vocabulary, ids), 2
        )


def _fit(
    network: Any, loss: Callable[[list[int]], Any], examples: int, epochs: int, *, rate: float
) -> None:
    chance = random.Random(torch.initial_seed())
    orders = (chance.sample(range(examples), examples) for _ in range(epochs))
    steps = [list(rows) for order in orders for rows in batched(order, BATCH, strict=False)]
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, len(steps), pct_start=0.1)
    # Dropout is left off: on a CPU its random numbers cost more than the rest of a step.
    network.eval()
    for rows in steps:
        with hardware.mixed_precision():
            error = loss(rows)
        error.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
