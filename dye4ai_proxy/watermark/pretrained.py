"""Loads the networks that marking needs."""

from functools import cache
from typing import Any

import torch
import transformers

from dye4ai_proxy.errors import InputError

USUAL_CONTEXT = 512
"""For a model whose configuration names no limit, such as T5."""


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fetch(kind: Any, name: str, **options: Any) -> Any:
    """Load a tokenizer, a configuration or a pipeline, from the hub or a folder."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(name, **options)
    except Exception as error:  # The hub, its HTTP client and the file readers share no base.
        detail = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot load the model {name}: {detail}",
            mend="Check its name and the way to huggingface.co, or give a folder.",
        ) from error


def frozen(kind: Any, name: str) -> Any:
    """Load a network, ready to run. One that lacks weights would be filled with random ones."""
    network, loaded = fetch(kind, name, output_loading_info=True)
    if loaded["missing_keys"]:
        raise InputError(
            f"{name} lacks weights that a {type(network).__name__} needs.",
            mend="Name a model that was trained for this task.",
        )
    if device().type == "cpu" and network.dtype != torch.float32:
        network = network.float()
    return network.to(device()).eval().requires_grad_(False)


def require_tokens(batch: Any) -> None:
    if not batch.attention_mask.any(dim=1).all():
        raise InputError("An input is empty.", mend="Give some text.")
