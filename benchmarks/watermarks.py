"""Times KGW detection against transformers' own, and what marking adds to generation.

scripts/run python benchmarks/watermarks.py CORPUS.jsonl [detection] [generation]
"""

import os
import random
import sys
import time
from pathlib import Path
from statistics import median

import torch
from transformers import (
    AutoConfig,
    AutoTokenizer,
    LogitsProcessor,
    WatermarkDetector,
    WatermarkingConfig,
)

from dye4ai_proxy.watermark import Key
from dye4ai_proxy.watermark.text import KGW, SCHEMES, Tokenizer
from dye4ai_proxy.watermark.text.processors import GreenBias, Sampling, processor
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator.dialogues import read_dialogues

MODEL = "openai-community/gpt2"
TEXTS, TOKENS = 1000, 200
KEY = Key(bytes(32))


def timed(task, *arguments, **options):
    start = time.perf_counter()
    result = task(*arguments, **options)
    return time.perf_counter() - start, result


def detection(corpus):
    """Both go from strings to p-values on one core, tokenizing included. Loading is not timed."""
    ours, theirs = Tokenizer.load(MODEL), AutoTokenizer.from_pretrained(MODEL)
    ids = ours.encode("\n".join(t.text for turns in read_dialogues(corpus) for t in turns))
    starts = random.Random(1).sample(range(len(ids) - TOKENS), TEXTS)
    texts = [theirs.decode(ids[start : start + TOKENS]) for start in starts]
    ours, mark = Tokenizer.load(MODEL), KGW(KEY)  # Afresh, as a tokenizer caches words.
    config = WatermarkingConfig(greenlist_ratio=mark.gamma, context_width=mark.window)
    peer = WatermarkDetector(AutoConfig.from_pretrained(MODEL), "cpu", config, True)

    def by_peer(text):
        return peer(theirs(text, return_tensors="pt").input_ids, return_dict=True)

    fast, found = timed(lambda: list(map(mark.detect, ours.encode_all(texts))))
    slow, peers = timed(lambda: list(map(by_peer, texts)))
    scored = sum(one.scored for one in found), sum(one.num_tokens_scored[0] for one in peers)
    print(f"{TEXTS} texts. Ours: {fast:.2f} s, {scored[0]} pairs scored.")
    print(f"transformers: {slow:.1f} s, {scored[1]:.0f} pairs. {slow / fast:.0f} times as long.")


class Alternating(LogitsProcessor):
    """Times each step of one generation, in which the mark is applied at every other step.

    Two whole runs differ by more than the few percent that are to be measured.
    """

    def __init__(self, mark):
        self.mark, self.starts = mark, []

    def __call__(self, input_ids, scores):
        self.starts.append(time.perf_counter())
        return self.mark(input_ids, scores) if len(self.starts) % 2 else scores

    def slowdown(self):
        steps = torch.tensor(self.starts, dtype=torch.float64).diff().tolist()
        marked, plain = median(steps[::2]), median(steps[1::2])
        return f"{marked / plain - 1:+.1%} of {plain * 1000:.0f} ms"


class Lapping(LogitsProcessor):
    """Times a sampler, whose state forbids skipping steps, against the rest of each step."""

    def __init__(self, mark):
        self.mark, self.starts, self.own = mark, [], []

    def __call__(self, input_ids, scores):
        self.starts.append(time.perf_counter())
        self.own.append(timed(self.mark, input_ids, scores)[0])
        return scores

    def slowdown(self):
        steps = torch.tensor(self.starts, dtype=torch.float64).diff().tolist()
        plain = median(step - own for step, own in zip(steps, self.own, strict=False))
        return f"{median(self.own) / plain:+.1%} of {plain * 1000:.0f} ms"


def generation(_):
    """The baseline is a step of transformers' own sampling, at the same top-p."""
    writer, sampling = Writer.load(MODEL), Sampling(seed=1)
    for rows in (1, 8):
        batch = writer.tokenizer(["The council met on"] * rows, return_tensors="pt")
        for name, scheme in SCHEMES.items():
            mark = processor(scheme(KEY), sampling)
            clock = Alternating(mark) if isinstance(mark, GreenBias) else Lapping(mark)
            torch.manual_seed(1)
            writer.network.generate(
                **batch.to(writer.network.device),
                logits_processor=[clock],
                do_sample=True,
                top_k=0,
                top_p=sampling.top_p,
                min_new_tokens=80,
                max_new_tokens=80,
            )
            print(f"batch {rows}, {name}: {clock.slowdown()}", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    for part in sys.argv[2:] or ["detection", "generation"]:
        {"detection": detection, "generation": generation}[part](Path(sys.argv[1]))
