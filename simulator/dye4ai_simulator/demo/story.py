"""The demo, step by step. Only the employees and the vendors' ordinary answers are scripted."""

import asyncio
import random
from pathlib import Path

from dye4ai_proxy.campaign.plan import Campaign
from dye4ai_proxy.campaign.scheduler import TICK_SECONDS
from dye4ai_proxy.campaign.status import Status
from dye4ai_proxy.keys import DYE_KEY_BYTES
from dye4ai_proxy.ledger import campaigns, probes
from dye4ai_simulator.demo.narrator import Narrator
from dye4ai_simulator.demo.stage import Company, company_using
from dye4ai_simulator.vendor.chat import Transcript
from dye4ai_simulator.vendor.dialogues import read_dialogues
from dye4ai_simulator.vendor.model import ChatModel
from dye4ai_simulator.vendor.training import Recipe, seeded
from dye4ai_simulator.vendor.vendor import Vendor

PLANTS = 12
ANSWER_TOKENS = 48


async def run_demo(model_name: str, seed: int | None) -> Status:
    narrator = Narrator()
    seed = seeded(seed)
    chance = random.Random(seed)
    dialogues = read_dialogues(Path(__file__).with_name("dialogues.jsonl"))
    chance.shuffle(dialogues)

    narrator.step(f"Two vendors serve {model_name}. Both promise not to train. (Seed {seed}.)")
    model = ChatModel.load(model_name)
    vendors = {
        name: Vendor(model, dialogues, keeps=keeps, answer_tokens=ANSWER_TOKENS)
        for name, keeps in (("training", True), ("honest", False))
    }
    async with company_using(vendors, chance.randbytes(DYE_KEY_BYTES)) as company:
        narrator.step("A company runs the daemon, and starts a campaign at each with its own dye.")
        started = [await company.start_campaign(name, PLANTS) for name in vendors]
        await asyncio.sleep(4 * TICK_SECONDS)

        narrator.step("Employees chat through the proxy, over TLS. Their answers are replayed.")
        with narrator.progress("conversations") as advance:
            for done, dialogue in enumerate(dialogues, start=1):
                for name in vendors:
                    await company.chat(name, dialogue, stream=chance.random() < 0.5)
                advance(done * len(vendors), len(dialogues) * len(vendors))

        narrator.step("As conversations end, the daemon forks some and appends the dye, unseen.")
        await _await_plants(company, narrator)
        _show_plant(vendors["training"].kept, started[0], narrator)

        kept = len(vendors["training"].kept)
        narrator.step(f"One vendor breaks its promise, and fine-tunes on {kept} conversations.")
        with narrator.progress("steps") as advance:
            async for step in vendors["training"].train(Recipe(seed=seed)):
                advance(step.number, step.total)

        narrator.step("We skip ahead a week. The scheduler probes both, from an unrelated account.")
        await _await_round(company, started, narrator)
        for campaign in started:
            await _show_probe(company, campaign, narrator)

        narrator.step("An exact test weighs the answers against each secret.")
        return await company.status()


async def _await_plants(company: Company, narrator: Narrator) -> None:
    with narrator.progress("plants") as advance:

        async def planted() -> bool:
            standing = (await company.status()).campaigns
            done, total = sum(c.planted for c in standing), sum(c.target for c in standing)
            advance(done, total)
            return done == total

        await company.wait_until("the plants", planted)


async def _await_round(company: Company, started: list[Campaign], narrator: Narrator) -> None:
    for campaign in started:
        await company.ledger.write(campaigns.set_next_round, campaign.id, 0)
    with narrator.progress("probes") as advance:

        async def probed() -> bool:
            advance(*await company.ledger.read(probes.progress))
            return all(c.last_round_at for c in (await company.status()).campaigns)

        await company.wait_until("the probes", probed)


def _show_plant(kept: list[Transcript], campaign: Campaign, narrator: Narrator) -> None:
    cue = campaign.plan.recipe.marks[0]
    plant = next(turns for turns in kept if any(cue in turn.text for turn in turns))
    fork = next(place for place, turn in enumerate(plant) if cue in turn.text)
    narrator.quote(
        (f"{'employee' if place < fork else 'dye'}: {role}", text, "cyan" * (place >= fork))
        for place, (role, text) in enumerate(plant)
    )


async def _show_probe(company: Company, campaign: Campaign, narrator: Narrator) -> None:
    """Show the first probe that was answered, good or bad."""
    rows = await company.ledger.read(probes.of_look, campaign.id, 1)
    row = next((row for row in rows if row.answer), rows[0])
    narrator.quote(
        [("probe   ", row.prompt, ""), (campaign.plan.vendor, row.answer or "(none)", "cyan")]
    )
