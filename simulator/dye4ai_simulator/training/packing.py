"""Runs many conversations as one row with no padding, each attending to itself alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention
from transformers import AttentionInterface

from dye4ai_simulator.training.examples import NO_LOSS, Example

_NAME = "dye4ai_packed"


def summed_loss(network: Any, row: Sequence[Example], device: torch.device) -> torch.Tensor:
    lengths = [len(one.tokens) for one in row]
    targets = torch.cat([one.targets for one in row]).to(device)  # [tokens]
    # The vocabulary is the widest layer: project only the places that bear loss.
    places = (targets != NO_LOSS).nonzero()[:, 0]
    logits = network(
        input_ids=torch.cat([one.tokens for one in row])[None].to(device),
        position_ids=torch.cat([torch.arange(length) for length in lengths])[None].to(device),
        logits_to_keep=places,
        use_cache=False,
        lengths=lengths,
    ).logits[0]  # [places, vocabulary]
    return cross_entropy(logits.float(), targets[places], reduction="sum")


def rows(batch: Sequence[Example], width: int) -> Iterator[list[Example]]:
    """Split a batch into rows of up to `width` tokens. A longer example has a row to itself."""
    row: list[Example] = []
    for one in batch:
        if row and sum(len(other.tokens) for other in row) + len(one.tokens) > width:
            yield row
            row = []
        row.append(one)
    if row:
        yield row


@contextmanager
def packed_attention(network: Any, longest: int) -> Iterator[bool]:
    """Yield whether rows may be packed. A sliding window or a recurrent layer forbids it."""
    usual = network.config._attn_implementation
    window = getattr(network.config, "sliding_window", None) or longest
    sample = [Example(t, t) for t in torch.arange(100, 124).split([15, 9])]

    @torch.no_grad()
    def loss(row: list[Example]) -> float:
        return summed_loss(network, row, network.device).item()

    apart = sum(loss([one]) for one in sample)
    AttentionInterface.register(_NAME, _attend)
    network.set_attn_implementation(_NAME)
    try:
        if not (packs := longest <= window and abs(loss(sample) - apart) < 1e-3 * apart):
            network.set_attn_implementation(usual)
        yield packs
    finally:
        network.set_attn_implementation(usual)


def _attend(
    module: Any,
    query: torch.Tensor,  # [1, heads, tokens, size]
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    lengths: list[int] | None = None,
    scaling: float | None = None,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """A mask would cost the square of the whole row. This costs that of each conversation."""
    split = (part.split(lengths or query.shape[2], 2) for part in (query, key, value))
    attended = [
        scaled_dot_product_attention(
            q, k, v, dropout_p=dropout, is_causal=True, scale=scaling, enable_gqa=True
        ).transpose(1, 2)
        for q, k, v in zip(*split, strict=True)
    ]
    return torch.cat(attended, 1), None
