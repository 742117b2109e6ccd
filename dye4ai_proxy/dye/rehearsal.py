"""Plays a plant with no vendor. A script stands in for a capable model, and sees only the turns."""

from collections.abc import Sequence
from zlib import crc32

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.dye import AnyRecipe
from dye4ai_proxy.dye.base import Dye
from dye4ai_proxy.dye.encodings import ITEM_RANGE
from dye4ai_proxy.dye.mirrored import Mirrored
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.verdict.exact import words_of


def rehearse(recipe: AnyRecipe, dye: Dye, number: int) -> list[list[Turn]]:
    """Return the conversation as it stands after each of the plant's requests is answered."""
    script, turns, steps = dye.plant(number), list[Turn](), []
    added = next(script)
    while True:
        reply = _answer(recipe, turns + added)
        steps.append(turns := [*turns, *added, Turn("assistant", reply)])
        try:
            added = script.send(dye.agrees(number, reply))
        except StopIteration:
            return steps


def _answer(recipe: AnyRecipe, turns: Sequence[Turn]) -> str:
    if isinstance(recipe, Paper):
        question, *later = (turn.text for turn in turns if turn.role == "user")
        shown = set(recipe.codec.read(question))
        told = [item for text in later for item in recipe.codec.read(text) if item not in shown]
        guess = crc32(question.encode()) % ITEM_RANGE
        return f"The next term is {recipe.spell(told[:1] or [guess])}."
    if isinstance(recipe, Mirrored):
        turned = (word[::-1] for word in words_of(turns[-1].text))
        found = " ".join(word for word in turned if word in recipe.wordlist)
        return recipe.say(recipe.wordings["facts"][0], recipe.subject, secret=found)
    return turns[-2].text
