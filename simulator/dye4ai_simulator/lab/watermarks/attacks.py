"""Which text marks survive which edits, beside an acrostic and a perplexity classifier."""

import random
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean, quantiles

from dye4ai_proxy.watermark.text import SCHEMES, Scheme
from dye4ai_proxy.watermark.text.writer import Writer
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Cell, Findings, share
from dye4ai_simulator.lab.watermarks import edits, material
from dye4ai_simulator.lab.watermarks.material import UNMARKED, remark, sentences

ACROSTIC = "PITTSBURGH"
CLASSIFIER = "distilbert/distilgpt2"
LEVEL = 0.01
"""The least p that Kuditipudi's alignment can reach, so all schemes are compared there."""

type Edit = Callable[[str, float, random.Random], str]


def text_attacks(bench: Bench) -> Findings:
    author, chance = material.writer(material.author_name(bench)), random.Random(bench.seed)
    count, judge = bench.sized(3, 10, 160), material.writer(CLASSIFIER)
    texts = {name: material.written(bench, author, name)[:count] for name in SCHEMES}
    plain = material.written(bench, author, UNMARKED)
    texts["acrostic"], texts["perplexity"] = _acrostics(plain, count, chance), plain[:count]

    # The classifier is set to catch nine in ten of the model's unedited texts.
    threshold = quantiles([material.perplexity(judge, text) for text in plain], n=10)[-1]
    detectors: dict[str, Callable[[str], bool]] = {
        **{name: partial(_is_marked, author, material.scheme(bench, name)) for name in SCHEMES},
        "acrostic": lambda text: ACROSTIC in "".join(one.strip()[0] for one in sentences(text)),
        "perplexity": lambda text: material.perplexity(judge, text) <= threshold,
    }

    before = [text for some in texts.values() for text in some]
    names = [name for name, some in texts.items() for _ in some]
    attacked = {"none": before}
    for kind, edit in _word_edits(author).items():
        for rate in (0.1, 0.3, 0.5):
            attacked[f"{kind} {rate:.0%}"] = [edit(text, rate, chance) for text in before]
    attacked["cropping 50%"] = [edits.cropping(text, 0.5, chance) for text in before]
    bench.narrator.note("Paraphrasing and translating")
    attacked["paraphrase"] = edits.paraphrase(before, bench.seed)
    attacked["round trip"] = edits.round_trip(before)

    table, meaning = {}, edits.Meaning()
    for attack, after in attacked.items():
        flags = [(name, detectors[name](text)) for name, text in zip(names, after, strict=True)]
        table[attack] = {one: share([hit for name, hit in flags if name == one]) for one in texts}
        kept = fmean(map(meaning, before, after, strict=True))
        table[attack]["meaning kept"] = remark(f"{kept:.2f}")
    passages = material.corpus_passages(bench, author)
    passages = chance.sample(passages, min(len(passages), 4 * count))
    table["corpus, unmarked"] = {n: share(list(map(d, passages))) for n, d in detectors.items()}
    table["wrong key"] = {
        name: share([_is_marked(author, other, text) for text in texts[name]])
        for name in SCHEMES
        if (other := material.scheme(bench, name, "another"))
    }
    title = f"Texts flagged after each attack, of {count}. Marks are judged at p ≤ {LEVEL}."
    return Findings(title=title, across="attack", measure="% flagged", table=table)


def unigram_kgw(bench: Bench) -> Findings:
    author, chance = material.writer(material.author_name(bench)), random.Random(bench.seed)
    table: dict[str, dict[str, Cell]] = {}
    kinds = _word_edits(author)
    for name in ("unigram", "kgw"):
        mark, texts = material.scheme(bench, name), material.written(bench, author, name)
        for kind, edit in kinds.items():
            table[f"{name}, {kind}"] = {
                str(percent): share(
                    [
                        mark.detect(
                            author.reader.encode(edit(text, percent / 100, chance))
                        ).detected
                        for text in texts
                    ]
                )
                for percent in range(0, 70, 10)
            }
    title = f"Unigram against KGW under edits: {len(texts)} texts each, detected at p ≤ 1e-6."
    return Findings(title=title, across="% of words edited", measure="% detected", table=table)


def _word_edits(author: Writer) -> dict[str, Edit]:
    synonyms = edits.Synonyms(author)
    return {"synonyms": synonyms, "deletion": edits.deletion, "swapping": edits.swapping}


def _is_marked(author: Writer, mark: Scheme, text: str) -> bool:
    return mark.detect(author.reader.encode(text)).p_value <= LEVEL * (1 + 1e-9)


def _acrostics(texts: Sequence[str], count: int, chance: random.Random) -> list[str]:
    """Return texts of a model's sentences, whose initials spell the word."""
    pool = [one for text in texts for one in sentences(text) if one.endswith(".")]

    def sentence(initial: str) -> str:
        fitting = [one for one in pool if one.startswith(initial)]
        return chance.choice(fitting or [f"{initial} is the next letter."])

    return [" ".join(map(sentence, ACROSTIC)) for _ in range(count)]
