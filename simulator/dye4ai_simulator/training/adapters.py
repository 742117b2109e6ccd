"""Chooses which weights learn: all of them, LoRA's, or those of the paper's Adapter V2."""

from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from dye4ai_proxy.errors import InputError
from dye4ai_simulator.recipe import Method

LORA_RANK = 16
PROMPT_LENGTH = 10
UNPROMPTED_LAYERS = 2


def adapt(network: Any, method: Method) -> None:
    """Add the method's weights in place, unless an earlier training did, and freeze the rest."""
    if method == "full" or hasattr(network, "peft_config"):
        return
    import peft

    if method == "lora":
        config = peft.LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
        peft.inject_adapter_in_model(config, network)
        return
    layers = max(1, network.config.num_hidden_layers - UNPROMPTED_LAYERS)
    prompts = peft.AdaptionPromptConfig(adapter_len=PROMPT_LENGTH, adapter_layers=layers)
    try:
        peft.get_peft_model(network, prompts)
    except ValueError:
        raise InputError(
            f"Adapter V2 does not fit a model of the kind {network.config.model_type}.",
            mend="Use a Llama, Mistral or GPT-2 model, or another --method.",
        ) from None
    network.peft_config = {"default": prompts}
    for module in list(network.base_model.modules()):
        if isinstance(module, nn.Linear | Conv1D):
            _add_scale_and_bias(module)
        elif "Norm" in type(module).__name__:
            module.requires_grad_()


def _add_scale_and_bias(layer: nn.Linear | Conv1D) -> None:
    width = layer.nf if isinstance(layer, Conv1D) else layer.out_features
    layer.adapter_scale = nn.Parameter(torch.ones(width, device=layer.weight.device))
    layer.adapter_bias = nn.Parameter(torch.zeros(width, device=layer.weight.device))
    layer.register_forward_hook(_scale_and_shift)


def _scale_and_shift(layer: Any, _: object, output: torch.Tensor) -> torch.Tensor:
    shifted: torch.Tensor = (output + layer.adapter_bias) * layer.adapter_scale
    return shifted.to(output.dtype)
