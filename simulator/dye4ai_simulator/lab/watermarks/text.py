"""Whether marked text is found, and unmarked text left alone."""

from statistics import median

import numpy as np

from dye4ai_proxy.watermark.text import SCHEMES
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Cell, Findings
from dye4ai_simulator.lab.watermarks import material
from dye4ai_simulator.lab.watermarks.material import TOKENS, UNMARKED, detections, remark

JUDGE = "HuggingFaceTB/SmolLM2-135M-Instruct"
LEVELS = (1e-2, 1e-3, 1e-4, 1e-6)


def text_marks(bench: Bench) -> Findings:
    author, judge = material.writer(material.author_name(bench)), material.writer(JUDGE)
    texts = {name: material.written(bench, author, name) for name in (UNMARKED, *SCHEMES)}
    tokens = {name: author.reader.encode_all(some) for name, some in texts.items()}
    table: dict[str, dict[str, Cell]] = {name: {} for name in texts}
    controls = bench.sized(3, 20, 500)
    for name in SCHEMES:
        ours, other = material.scheme(bench, name), material.scheme(bench, name, "another")
        table[name] = {
            "marked": detections(list(map(ours.detect, tokens[name]))),
            "wrong key": detections(list(map(other.detect, tokens[name][:controls]))),
            "unmarked": detections(list(map(ours.detect, tokens[UNMARKED][:controls]))),
        }
    for name, some in texts.items():
        middle = median(material.perplexity(judge, text) for text in some)
        table[name]["perplexity"] = remark(f"{middle:.1f}")
    title = f"Texts of {TOKENS} tokens detected at p ≤ 1e-6 (median p), and median perplexity."
    return Findings(title=title, across="scheme", measure="% detected", table=table)


def text_null(bench: Bench) -> Findings:
    author = material.writer(material.author_name(bench))
    passages = material.corpus_passages(bench, author)
    forms = {
        "plain": passages,
        "repeated": [" ".join([passage[: len(passage) // 4]] * 8) for passage in passages],
    }
    table: dict[str, dict[str, Cell]] = {}
    for form, texts in forms.items():
        tokens = author.reader.encode_all(texts)
        for name in SCHEMES:
            trials = bench.sized(2000, 50_000, 10**6) // (
                1 if name in material.MAIN_SCHEMES else 1000
            )
            # A p-value holds over keys, so each trial has its own.
            marks = (material.scheme(bench, name, (form, n)) for n in range(trials))
            p = np.array([m.detect(tokens[n % len(tokens)]).p_value for n, m in enumerate(marks)])
            row = {f"p ≤ {level:g}": int((p <= level).sum()) for level in LEVELS}
            table[f"{name}, {form}"] = {"keys": remark(f"{trials:,}")} | {
                column: Cell(value=100 * n / trials, text=str(n)) for column, n in row.items()
            }
    title = f"Unmarked passages flagged, of {len(passages)} in the corpus, each under fresh keys."
    return Findings(title=title, across="scheme", measure="% flagged", table=table)
