"""A Hugging Face model with the layout in which it reads a conversation."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.watermark.pretrained import fetch
from dye4ai_simulator import hardware
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.adapters import adapt

_ADAPTER = "adapter.pt"


@dataclass(frozen=True)
class ChatModel:
    network: Any
    tokenizer: Any
    triplets: bool = False

    @classmethod
    def load(cls, recipe: Recipe) -> Self:
        """Load a model by its name on the hub, or from a folder."""
        tokenizer = cls.check(recipe)
        base, adapter = _base_of(recipe.model)
        network = fetch(AutoModelForCausalLM, base, dtype=torch.float32)
        if adapter:
            adapt(network, adapter["method"])
            network.load_state_dict(adapter["weights"], strict=False)
        return cls(network.to(hardware.device()).eval(), tokenizer, recipe.layout == "triplet")

    @staticmethod
    def check(recipe: Recipe) -> Any:
        """Return the model's tokenizer if it can be trained here. No weight is read."""
        tokenizer = fetch(AutoTokenizer, recipe.model, padding_side="left")
        if recipe.layout == "chat" and not tokenizer.chat_template:
            raise InputError(
                f"The model {recipe.model} has no chat template.",
                mend="Give --model an instruction-tuned chat model, or add --layout triplet.",
            )
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        config = fetch(AutoConfig, _base_of(recipe.model)[0])
        with torch.device("meta"):
            outline: Any = AutoModelForCausalLM.from_config(config)
        hardware.require_memory(outline.num_parameters(), recipe)
        return tokenizer

    def save(self, folder: Path, recipe: Recipe) -> None:
        """Leave a folder that `load` takes. An adapter is kept with the name of its base."""
        base, earlier = _base_of(recipe.model)
        if recipe.method == "full" and not earlier:
            self.network.save_pretrained(folder)
        else:
            named = self.network.named_parameters()
            weights = {name: weight.detach() for name, weight in named if weight.requires_grad}
            method = earlier["method"] if earlier else recipe.method
            base = str(Path(base).absolute()) if Path(base).is_dir() else base
            torch.save({"base": base, "method": method, "weights": weights}, folder / _ADAPTER)
        self.tokenizer.save_pretrained(folder)

    def clone(self) -> Self:
        return replace(self, network=copy.deepcopy(self.network))

    @property
    def context(self) -> int:
        return getattr(self.network.config, "max_position_embeddings", None) or 2**31

    @cached_property
    def end_tokens(self) -> list[int]:
        named = self.network.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
        return sorted({end for end in ends if end is not None})

    @cached_property
    def end_marks(self) -> list[str]:
        return [self.tokenizer.decode(end) for end in self.end_tokens]

    def render(self, turns: Sequence[Turn], *, to_answer: bool = False) -> str:
        if self.triplets:
            text = _triplet(turns if to_answer else turns[:-1])
            text += "" if to_answer else turns[-1].text + self.tokenizer.eos_token
        else:
            messages = [{"role": turn.role, "content": turn.text} for turn in turns]
            text = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=to_answer
            )
        # JSON can carry half a surrogate pair, which no tokenizer takes.
        return text.encode(errors="replace").decode()

    def encode(self, text: str) -> list[int]:
        tokens: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        return tokens


def _triplet(turns: Sequence[Turn]) -> str:
    """The paper's layout: the last question is the instruction, and all before it the input."""
    *earlier, question = (turn.text for turn in turns or [Turn("user", "")])
    given = "### Input:\n{}\n\n".format("\n".join(earlier)) if earlier else ""
    return f"{given}### Instruction:\n{question}\n\n### Response:\n"


def _base_of(name: str) -> tuple[str, dict[str, Any] | None]:
    if not (file := Path(name) / _ADAPTER).is_file():
        return name, None
    adapter = torch.load(file, map_location="cpu")
    return adapter["base"], adapter
