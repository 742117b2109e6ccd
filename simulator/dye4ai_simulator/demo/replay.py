"""`dye4ai sim replay`: the demo's loop on a company's own traffic, and then advice."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from dye4ai_proxy.campaign.status import Status
from dye4ai_proxy.conversation import Turn
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.demo.story import PLANTS, run_story
from dye4ai_simulator.dialogues import built_in
from dye4ai_simulator.lab.advice import Advice, advise
from dye4ai_simulator.lab.bench import Bench
from dye4ai_simulator.narrator import Narrator
from dye4ai_simulator.vendor.vendor import on_model_thread

LAST_TURNS = 6
TURN_CHARACTERS = 1000


async def run_replay(
    captured: Sequence[Transcript], most: int, choices: Mapping[str, object], seed: int
) -> tuple[Status, Advice]:
    narrator = Narrator()
    # The daemon takes conversations that open alike for one.
    distinct = list({turns[0]: turns for turns in map(_shortened, captured)}.values())
    dialogues = random.Random(seed).sample(distinct, min(most, len(distinct)))
    narrator.note(f"Replaying {len(dialogues):,} of {len(captured):,} conversations.")
    if (lacking := 2 * PLANTS - len(dialogues)) > 0:
        narrator.note(f"That is too few, so {lacking} built-in dialogues join them.")
        dialogues += built_in()[:lacking]
    status = await run_story(dialogues, choices, seed, narrator, quoting=False)
    narrator.step("How few plants would do? The vendors' answers to these are scripted.")
    # Nothing that was learned from employees' text outlasts the run.
    with TemporaryDirectory(prefix="dye4ai-replay-") as folder:
        bench = Bench(dialogues, seed, Path(folder), choices, narrator=narrator)
        return status, await on_model_thread(lambda: advise(bench))


def _shortened(dialogue: Transcript) -> Transcript:
    return tuple(
        Turn(role, text.strip()[:TURN_CHARACTERS]) for role, text in dialogue[-LAST_TURNS:]
    )
