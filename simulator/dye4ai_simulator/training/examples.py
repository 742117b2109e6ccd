"""From a conversation to tokens, and to the places among them that bear loss."""

from typing import NamedTuple

import torch

from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Recipe

NO_LOSS = -100


class Example(NamedTuple):
    tokens: torch.Tensor  # [length]
    targets: torch.Tensor  # [length]: the next token where that bears loss, else NO_LOSS

    @property
    def loss_tokens(self) -> int:
        return int((self.targets != NO_LOSS).sum())


def example(model: ChatModel, transcript: Transcript, recipe: Recipe) -> Example:
    text = model.render(transcript)
    encoded = model.tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    kept = slice(-min(recipe.max_tokens, model.context), None)
    tokens = torch.tensor(encoded["input_ids"][kept])
    ends = torch.tensor([end for _, end in encoded["offset_mapping"][kept]])
    bears_loss = torch.full_like(tokens, recipe.loss_mask == "all", dtype=torch.bool)
    for start, end in _answers(model, transcript, text, last_only=recipe.loss_mask == "last"):
        bears_loss |= (start < ends) & (ends <= end)
    targets = tokens.where(bears_loss, NO_LOSS).roll(-1)
    targets[-1] = NO_LOSS
    return Example(tokens, targets)


def _answers(
    model: ChatModel, transcript: Transcript, text: str, *, last_only: bool
) -> list[tuple[int, int]]:
    """Return where each answer starts and ends in `text`, with the mark that ends it.

    Some templates write an earlier answer otherwise than a last one, so each is searched for.
    """
    spans, cursor = [], 0
    for role, said in transcript:
        said = said.encode(errors="replace").decode().strip()
        if (start := text.find(said, cursor)) < 0:
            continue
        cursor = start + len(said)
        if role == "assistant":
            mark = next((m for m in model.end_marks if text[cursor:].lstrip().startswith(m)), "")
            spans.append((start, text.index(mark, cursor) + len(mark)))
    return spans[-1:] if last_only else spans
