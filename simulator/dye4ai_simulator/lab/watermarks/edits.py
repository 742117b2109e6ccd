"""Changes to a text that stand in for a vendor's data cleaning."""

import random
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import batched

import torch
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer

from dye4ai_proxy.watermark.pretrained import fetch, frozen
from dye4ai_proxy.watermark.text.processors import Sampling
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator import hardware
from dye4ai_simulator.lab.watermarks import material
from dye4ai_simulator.lab.watermarks.material import sentences

PARAPHRASER = "HuggingFaceTB/SmolLM2-135M-Instruct"
INTO_GERMAN, INTO_ENGLISH = "google-t5/t5-small", "google/flan-t5-small"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

_WORD = re.compile(r"\s*\S+")
_SENTENCE_TOKENS = 64


def deletion(text: str, rate: float, chance: random.Random) -> str:
    words = _WORD.findall(text)
    gone = set(chance.sample(range(len(words)), round(rate * len(words))))
    return "".join(word for place, word in enumerate(words) if place not in gone)


def swapping(text: str, rate: float, chance: random.Random) -> str:
    """Move that share of the words, by swapping pairs."""
    words = _WORD.findall(f" {text}")
    moved = chance.sample(range(len(words)), int(rate * len(words) / 2) * 2)
    for a, b in batched(moved, 2, strict=True):
        words[a], words[b] = words[b], words[a]
    return "".join(words)


def cropping(text: str, rate: float, chance: random.Random) -> str:
    words = _WORD.findall(text)
    start = chance.randint(0, gone := round(rate * len(words)))
    return "".join(words[start : start + len(words) - gone])


class Synonyms:
    """Replaces words by their neighbours in a model's embeddings, as no thesaurus is at hand."""

    def __init__(self, model: Writer) -> None:
        spelled = model.tokenizer.batch_decode([[n] for n in range(len(model.tokenizer))])
        ids = [n for n, word in enumerate(spelled) if re.fullmatch(" [a-z]{2,}", word)]
        self._places = {spelled[n].strip(): place for place, n in enumerate(ids)}
        self._words = list(self._places)
        vectors = model.network.get_input_embeddings().weight[ids].float()
        self._vectors = functional.normalize(vectors - vectors.mean(0))
        self._nearest = cache(self._search)

    def __call__(self, text: str, rate: float, chance: random.Random) -> str:
        parts = re.split(r"([A-Za-z]+)", text)
        known = [n for n, part in enumerate(parts) if part.lower() in self._places]
        for n in chance.sample(known, min(len(known), round(rate * len(text.split())))):
            word = self._nearest(parts[n].lower())
            parts[n] = word.capitalize() if parts[n].istitle() else word
        return "".join(parts)

    def _search(self, word: str) -> str:
        near = (self._vectors @ self._vectors[self._places[word]]).topk(20).indices.tolist()
        others = (self._words[place] for place in near)
        return next((other for other in others if other[:4] != word[:4]), word)


def paraphrase(texts: Sequence[str], seed: int) -> list[str]:
    writer, sampling = material.writer(PARAPHRASER), Sampling(temperature=0.7, seed=seed)
    return _by_sentence(
        texts,
        lambda some: writer.generate(
            [f"Paraphrase this sentence: {one}" for one in some], None, _limit(some), sampling
        ),
    )


def round_trip(texts: Sequence[str]) -> list[str]:
    there, back = material.writer(INTO_GERMAN), material.writer(INTO_ENGLISH)

    def translate(some: Sequence[str]) -> list[str]:
        limit = _limit(some)
        for writer, way in (there, "English to German"), (back, "German to English"):
            some = writer.decode(writer.run([f"translate {way}: {one}" for one in some], [], limit))
        return list(some)

    return _by_sentence(texts, translate)


class Meaning:
    """The cosine between two texts' sentence embeddings."""

    def __init__(self) -> None:
        self._network, self._tokenizer = frozen(AutoModel, EMBEDDER), fetch(AutoTokenizer, EMBEDDER)
        self._embed = cache(self._embedding)

    def __call__(self, one: str, other: str) -> float:
        return float(self._embed(one) @ self._embed(other))

    def _embedding(self, text: str) -> torch.Tensor:
        batch = self._tokenizer(text, truncation=True, return_tensors="pt")
        with hardware.mixed_precision():
            states = self._network(**batch.to(self._network.device)).last_hidden_state
        return functional.normalize(states[0].float().mean(0), dim=0)


def _limit(some: Sequence[str]) -> int:
    return min(_SENTENCE_TOKENS, 8 + max(map(len, some)) // 3)


def _by_sentence(texts: Sequence[str], change: Callable[[Sequence[str]], list[str]]) -> list[str]:
    """Models this small lose the thread of a whole text."""
    cut = [[one[:400] for one in sentences(text)] for text in texts]
    changed: dict[str, str] = {}
    distinct = sorted({one for text in cut for one in text}, key=_by_length)
    for some in batched(distinct, 48, strict=False):
        changed |= zip(some, change(some), strict=True)
    return [" ".join(changed[one] for one in text) for text in cut]


def _by_length(sentence: str) -> tuple[int, str]:
    return len(sentence), sentence
