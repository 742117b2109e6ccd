"""The demo, step by step. Only the employees and the vendors' ordinary answers are scripted."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from dye4ai_proxy.campaign.scheduler import TICK_SECONDS
from dye4ai_proxy.campaign.status import Status
from dye4ai_proxy.dye.base import DECOY_PROBES
from dye4ai_proxy.evidence.contents import conclude
from dye4ai_proxy.evidence.export import export
from dye4ai_proxy.evidence.verify import verify
from dye4ai_proxy.keys import DYE_KEY_BYTES
from dye4ai_proxy.ledger import campaigns, entries
from dye4ai_proxy.record.plan import Campaign
from dye4ai_simulator.chat import Transcript
from dye4ai_simulator.demo.stage import Company, company_using
from dye4ai_simulator.dialogues import built_in
from dye4ai_simulator.model import ChatModel
from dye4ai_simulator.narrator import Narrator
from dye4ai_simulator.recipe import Recipe
from dye4ai_simulator.training.job import check
from dye4ai_simulator.vendor.vendor import Vendor

PLANTS = 12
CONVERSATIONS = 32
ANSWER_TOKENS = 48


async def run_demo(choices: Mapping[str, object], seed: int, bundle: Path | None) -> Status:
    dialogues = random.Random(seed).sample(built_in(), CONVERSATIONS)
    return await run_story(dialogues, choices, seed, Narrator(), quoting=True, bundle=bundle)


async def run_story(
    dialogues: Sequence[Transcript],
    choices: Mapping[str, object],
    seed: int,
    narrator: Narrator,
    *,
    quoting: bool,
    bundle: Path | None = None,
) -> Status:
    """Without `quoting`, no conversation is shown, and no answer of a model that read them."""
    recipe, pool, chance = (
        Recipe.model_validate({"epochs": 2, **choices}),
        built_in(),
        random.Random(seed),
    )
    narrator.step(f"Two vendors serve {recipe.model}. Both promise not to train. (Seed {seed}.)")
    check(recipe, pool)
    torch.manual_seed(seed)
    model = ChatModel.load(recipe)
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
        if quoting:
            _show_plant(vendors["training"].kept, started[0], narrator)

        kept = len(vendors["training"].kept)
        narrator.step(f"One vendor breaks its promise, and fine-tunes on {kept} conversations.")
        with narrator.progress("steps") as advance:
            async for step in vendors["training"].train(recipe, pool, seed):
                advance(step.step, step.steps)

        narrator.step("We skip ahead a week. The scheduler probes both, from an unrelated account.")
        await _await_round(company, started, narrator)
        for campaign in started * quoting:
            await _show_probe(company, campaign, narrator)

        narrator.step("An exact test weighs the answers against each secret.")
        status = await company.status()
        if quoting:
            narrator.step("The company exports its evidence, and anyone can check that offline.")
            await _show_evidence(company, started[0], bundle, narrator)
        return status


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
    total = sum(2 * len(campaign.dye.probes(1)) + DECOY_PROBES for campaign in started)
    with narrator.progress("probes") as advance:

        async def probed() -> bool:
            advance(await company.ledger.read(entries.count_answers), total)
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
    answers = await company.ledger.read(entries.answers, campaign.id, 1)
    one = next((one for one in answers.values() if one.text), answers[0])
    narrator.quote(
        [("probe   ", one.prompt, ""), (campaign.plan.vendor, one.text or "(none)", "cyan")]
    )


async def _show_evidence(
    company: Company, campaign: Campaign, bundle: Path | None, narrator: Narrator
) -> None:
    file = bundle or company.home.root / "evidence.zip"
    await export(company.home, company.ledger, campaign, file)
    found = conclude(verify(file, campaign.plan.signer))
    narrator.note(f"The bundle verifies: {found.verdict} (p = {found.p_value:.2g}).")
    if bundle:
        narrator.note(f"Check it: dye4ai evidence verify {bundle} --key {campaign.plan.signer}")
    else:
        narrator.note("To keep it, and read its report, run the demo with --out evidence.zip.")
