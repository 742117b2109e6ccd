"""What the experiments share: keys, texts, and the judges of a text's quality."""

import hashlib
import json
import random
import re
from collections.abc import Sequence
from itertools import batched
from math import inf, log
from statistics import median

import torch

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import write_file
from dye4ai_proxy.watermark import Finding, Key
from dye4ai_proxy.watermark.distillation.models import Classifier
from dye4ai_proxy.watermark.text import SCHEMES, Scheme
from dye4ai_proxy.watermark.text.processors import Sampling
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator import hardware
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Cell

TOKENS = 200
UNMARKED = "unmarked"
MAIN_SCHEMES = ("unigram", "kgw", "gumbel")
_BATCH = 60


def key(bench: Bench, name: object = "ours") -> Key:
    return Key(bytes(32)).child(bench.seed, name)


def scheme(bench: Bench, name: str, whose: object = "ours") -> Scheme:
    return SCHEMES[name](key(bench, whose))


def author_name(bench: Bench) -> str:
    return str(bench.chosen.get("model", "openai-community/gpt2"))


def halved[T: (Writer, Classifier)](model: T) -> T:
    """Return the model in bfloat16, where the processor has it: that is several times as fast."""
    if hardware.has_bfloat16():
        if (head := model.network.get_output_embeddings()) is not None:
            # GPT-2's logits lie near -100, where bfloat16 is too coarse. A shift changes no odds.
            head.weight = torch.nn.Parameter(head.weight - head.weight.mean(0), False)
        model.network.bfloat16()
    return model


def writer(name: str) -> Writer:
    return halved(Writer.load(name))


def sentences(text: str) -> list[str]:
    return [one for one in re.split(r"(?<=[.!?])\s+|\n+", text) if one.strip()]


def corpus_text(bench: Bench) -> str:
    return "\n".join(turn.text for dialogue in bench.dialogues for turn in dialogue)


def corpus_passages(bench: Bench, author: Writer) -> list[str]:
    """Return the corpus, cut into passages as long as a marked text."""
    ids = author.reader.encode(corpus_text(bench)[:1_000_000])
    if len(ids) < TOKENS:
        raise InputError(f"The corpus has under {TOKENS} tokens.", mend="Give a larger one.")
    return author.decode(torch.from_numpy(ids[: len(ids) // TOKENS * TOKENS]).view(-1, TOKENS))


def written(bench: Bench, author: Writer, name: str) -> list[str]:
    """Return texts under a scheme, each from the first words of a sentence of the corpus."""
    chance, count = random.Random(bench.seed), bench.sized(10, 60, 500)
    count //= 1 if name in (UNMARKED, *MAIN_SCHEMES) else 3
    cut = (one.split() for one in sentences(corpus_text(bench)))
    openings = [" ".join(words[:8]) for words in cut if len(words) > 12 and words[0].istitle()]
    prompts = chance.choices(openings or ["The"], k=count)
    identity = repr((author_name(bench), name, bench.seed, Sampling(), prompts))
    file = bench.folder / f"texts-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.json"
    if not file.exists():
        bench.narrator.note(f"Writing {count} texts: {name}")
        mark, texts = None if name == UNMARKED else scheme(bench, name), []
        for batch in batched(prompts, _BATCH, strict=False):
            sampling = Sampling(seed=chance.getrandbits(32))
            texts += author.generate(batch, mark, TOKENS, sampling, min_new_tokens=TOKENS)
        write_file(file, json.dumps(texts).encode())
    return list(json.loads(file.read_bytes()))


def perplexity(judge: Writer, text: str) -> float:
    ids = judge.reader.encode(text)[: 2 * TOKENS].tolist()
    if len(ids) < 2:
        return inf
    batch = torch.tensor([ids], device=judge.network.device)
    return float(judge.network(batch, labels=batch).loss.exp())


def detections(findings: Sequence[Finding]) -> Cell:
    found = sum(one.detected for one in findings)
    middle = median(one.log_p for one in findings) / log(10)
    p = f"{10**middle:.1g}" if middle > -300 else "<1e-300"
    return Cell(value=100 * found / len(findings), text=f"{found}/{len(findings)} ({p})")


def remark(text: str) -> Cell:
    """A cell in another unit than its table's, which the plot leaves out."""
    return Cell(value=None, text=text)


def evidence(finding: Finding) -> Cell:
    return Cell(value=-finding.log_p / log(10), text=f"{finding.p_value:.1g}")
