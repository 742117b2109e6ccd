"""Answers many prompts at once."""

from collections.abc import Sequence
from itertools import batched

import torch

from dye4ai_simulator import hardware
from dye4ai_simulator.chat import Completion, Prompt, Step
from dye4ai_simulator.model import ChatModel

BATCH_SIZE = 64
CONTEXT_TOKENS = 1024
TOP_K = 200


def generate(model: ChatModel, prompts: Sequence[Prompt]) -> list[Completion]:
    with torch.no_grad(), hardware.mixed_precision():
        return [
            one
            for batch in batched(prompts, BATCH_SIZE, strict=False)
            for one in _sample(model, batch)
        ]


def _sample(model: ChatModel, prompts: Sequence[Prompt]) -> list[Completion]:
    device, tokenizer = model.network.device, model.tokenizer
    room = min(CONTEXT_TOKENS, model.context - max(prompt.max_tokens for prompt in prompts))
    rows = [model.encode(model.render(one.turns, to_answer=True))[-room:] for one in prompts]
    padded = tokenizer.pad({"input_ids": rows}, return_tensors="pt").to(device)
    tokens, mask = padded["input_ids"], padded["attention_mask"]  # [going, length]
    heat = torch.tensor([[max(one.temperature, 1e-5)] for one in prompts], device=device)
    answers: list[list[int]] = [[] for _ in prompts]
    steps: list[list[Step]] = [[] for _ in prompts]
    going, cache = list(range(len(prompts))), None
    while going:
        output = model.network(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=(mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :],
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        cache = output.cache
        logprobs, likeliest = output.logits[:, -1].float().log_softmax(1).topk(TOP_K)
        drawn = (logprobs / heat[going]).softmax(1).multinomial(1)  # [going, 1]
        tokens = likeliest.gather(1, drawn)
        kept = []
        for row, (place, token) in enumerate(zip(going, tokens[:, 0].tolist(), strict=True)):
            if token in model.end_tokens:
                continue
            answers[place].append(token)
            if top := prompts[place].top_logprobs:
                shown = [int(drawn[row]), *range(top)]
                texts = tokenizer.batch_decode(likeliest[row, shown, None].tolist())
                said, *rivals = zip(texts, logprobs[row, shown].tolist(), strict=True)
                steps[place].append(Step(*said, rivals))
            if len(answers[place]) < prompts[place].max_tokens:
                kept.append(row)
        # A finished answer leaves the batch, so one long answer costs only its own time.
        if len(kept) < len(going):
            cache.reorder_cache(torch.tensor(kept, dtype=torch.long, device=device))
        going, tokens = [going[row] for row in kept], tokens[kept]
        mask = torch.nn.functional.pad(mask[kept], (0, 1), value=1)
    return [
        Completion(
            tokenizer.decode(answer, skip_special_tokens=True),
            len(row),
            len(answer),
            truncated=len(answer) == prompt.max_tokens,
            steps=its_steps,
        )
        for prompt, row, answer, its_steps in zip(prompts, rows, answers, steps, strict=True)
    ]
