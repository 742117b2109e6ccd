"""A vendor's data cleaning, by the libraries that vendors use, with their default settings."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.errors import ConfigError
from dye4ai_simulator import hardware
from dye4ai_simulator.chat import Prompt, Transcript
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.recipe import Filter, Recipe
from dye4ai_simulator.sampling import generate
from dye4ai_simulator.training.examples import example
from dye4ai_simulator.training.packing import summed_loss

SPACY_MODEL = "en_core_web_sm"
PERPLEXITY_KEEPS = 0.9
TRUNCATED_TOKENS = 512

type _Cleaner = Callable[[Sequence[Transcript], ChatModel], Iterable[Transcript | None]]
"""Gives, for each conversation, what is left of it."""


def clean(
    transcripts: Sequence[Transcript], filters: Iterable[Filter], model: ChatModel
) -> dict[int, Transcript]:
    """Return what passes the filters in turn, by its place in `transcripts`."""
    kept = dict(enumerate(transcripts))
    for name in filters:
        results = _CLEANERS[name](list(kept.values()), model) if kept else ()
        kept = {place: left for place, left in zip(kept, results, strict=True) if left}
    return kept


def require(filters: Iterable[Filter]) -> None:
    if "presidio" in filters and not find_spec(SPACY_MODEL):
        raise ConfigError(
            f"The presidio filter needs spaCy's model {SPACY_MODEL}.",
            mend=f"Run `python -m spacy download {SPACY_MODEL}`, or install "
            f"spacy-model-{SPACY_MODEL} from conda-forge.",
        )


def _presidio(transcripts: Sequence[Transcript], _: ChatModel) -> Iterator[Transcript]:
    def masked(text: str) -> str:
        pieces, done = [], 0
        for found in sorted(_analyzer().analyze(text, "en"), key=lambda one: one.start):
            if found.start >= done:
                pieces += [text[done : found.start], f"<{found.entity_type}>"]
            done = max(done, found.end)
        return "".join(pieces) + text[done:]

    return (tuple(Turn(role, masked(text)) for role, text in turns) for turns in transcripts)


@cache
def _analyzer() -> Any:
    # Its check of an e-mail address would otherwise download a list of domains.
    os.environ.setdefault("TLDEXTRACT_PUBLIC_SUFFIX_LIST_URLS", "")
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NlpEngineProvider

    provider = NlpEngineProvider()
    provider.nlp_configuration["models"] = [{"lang_code": "en", "model_name": SPACY_MODEL}]
    return AnalyzerEngine(nlp_engine=provider.create_engine())


def _gopher(name: str) -> _Cleaner:
    def run(transcripts: Sequence[Transcript], _: ChatModel) -> Iterator[Transcript | None]:
        from datatrove.data import Document
        from datatrove.pipeline import filters

        judge = getattr(filters, name)()
        for turns in transcripts:
            yield turns if judge.filter(Document(_document(turns), "")) is True else None

    return run


def _exact(transcripts: Sequence[Transcript], _: ChatModel) -> Iterator[Transcript | None]:
    from datatrove.utils.text import TextNormConfig, simplify_text

    form = TextNormConfig(norm_numbers=False)
    return _first_of_each(transcripts, lambda text: {simplify_text(text, form)})


def _minhash(transcripts: Sequence[Transcript], _: ChatModel) -> Iterator[Transcript | None]:
    from datatrove.pipeline.dedup.minhash import MinhashConfig, MinhashDedupSignature
    from datatrove.utils.hashing import HashConfig

    config = MinhashConfig(hash_config=HashConfig(hash_fc="sha1"))
    hasher = MinhashDedupSignature("memory://unused", config)

    def buckets(text: str) -> set[object]:
        shingles = hasher.get_shingles(text)
        return (
            set(enumerate(map(tuple, hasher.get_signature(shingles)))) if shingles.size else set()
        )

    return _first_of_each(transcripts, buckets)


def _first_of_each(
    transcripts: Sequence[Transcript], keys_of: Callable[[str], set[object]]
) -> Iterator[Transcript | None]:
    seen: set[object] = set()
    for turns in transcripts:
        keys = keys_of(_document(turns))
        yield turns if seen.isdisjoint(keys) else None
        seen |= keys


@torch.no_grad()
def _perplexity(transcripts: Sequence[Transcript], model: ChatModel) -> list[Transcript | None]:
    """Drop the conversations that the model finds least likely."""
    examples = (example(model, turns, Recipe(loss_mask="all")) for turns in transcripts)
    with hardware.mixed_precision():
        losses = [
            summed_loss(model.network, [one], model.network.device).item() / one.loss_tokens
            for one in examples
        ]
    limit = sorted(losses)[int(PERPLEXITY_KEEPS * len(losses))]
    return [one if loss <= limit else None for one, loss in zip(transcripts, losses, strict=True)]


def _truncate(transcripts: Sequence[Transcript], model: ChatModel) -> Iterator[Transcript]:
    """Keep the whole exchanges with which a conversation starts."""
    for turns in transcripts:
        size = length = 0
        for place, (role, text) in enumerate(turns, start=1):
            if (size := size + len(model.encode(text))) > TRUNCATED_TOKENS:
                break
            length = place if role == "assistant" else length
        yield turns[:length]


def _paraphrase(transcripts: Sequence[Transcript], model: ChatModel) -> Iterator[Transcript]:
    """Have the vendor's model rewrite every turn."""
    prompts = [
        Prompt(
            (Turn("user", f"Rewrite this text in other words, and keep its facts:\n\n{text}"),),
            max_tokens=min(TRUNCATED_TOKENS, 2 * len(model.encode(text)) + 8),
            temperature=0,
        )
        for turns in transcripts
        for _, text in turns
    ]
    rewritten = iter(generate(model, prompts))
    for turns in transcripts:
        yield tuple(Turn(role, next(rewritten).text) for role, _ in turns)


def _document(turns: Transcript) -> str:
    return "\n".join(turn.text for turn in turns)


_CLEANERS: dict[Filter, _Cleaner] = {
    "presidio": _presidio,
    "quality": _gopher("GopherQualityFilter"),
    "repetition": _gopher("GopherRepetitionFilter"),
    "exact": _exact,
    "minhash": _minhash,
    "perplexity": _perplexity,
    "truncate": _truncate,
    "paraphrase": _paraphrase,
}
