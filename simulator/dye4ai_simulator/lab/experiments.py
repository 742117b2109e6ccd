"""`dye4ai sim experiment`: runs one by name, and leaves its findings in the bench's folder."""

from collections.abc import Callable

from dye4ai_proxy.home import write_file
from dye4ai_simulator import hardware
from dye4ai_simulator.lab import null_study, paper_tables, sensitivity, survival
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.lab.findings import Findings
from dye4ai_simulator.lab.watermarks import attacks, distillation, images, text

EXPERIMENTS: dict[str, Callable[[Bench], Findings]] = {
    experiment.__name__.replace("_", "-"): experiment
    for experiment in (
        sensitivity.sensitivity,
        sensitivity.sharing,
        sensitivity.dose,
        sensitivity.dilution,
        sensitivity.recipes,
        sensitivity.drowning,
        survival.filters,
        null_study.null,
        paper_tables.table1,
        paper_tables.table2,
        paper_tables.table3,
        paper_tables.table4,
        text.text_marks,
        text.text_null,
        attacks.text_attacks,
        attacks.unigram_kgw,
        distillation.drw,
        distillation.ginsew,
        images.image_marks,
    )
}


def run_experiment(name: str, bench: Bench) -> Findings:
    bench.folder.mkdir(parents=True, exist_ok=True)
    bench.narrator.note(f"Seed {bench.seed}. If interrupted, the same command goes on from there.")
    hardware.device()
    findings = EXPERIMENTS[name](bench)
    if hardware.is_first():
        file = bench.folder / f"{name}-{bench.size}-{bench.seed}.json"
        write_file(file, findings.model_dump_json(indent=1).encode())
        findings.plot(file.with_suffix(".png"))
        bench.narrator.note(f"The findings are in {file}, with a plot beside them.")
    return findings
