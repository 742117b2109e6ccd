"""Dye styles: from a key to a secret, and from the secret to plants, probes and scores."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field

from dye4ai_proxy.dye.draw import Draw
from dye4ai_proxy.dye.mirrored import Mirrored
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.dye.primed import Primed

type Style = Literal["mirrored", "primed", "paper"]
type AnyRecipe = Annotated[Mirrored | Primed | Paper, Field(discriminator="style")]


def design(style: Style, cues: Draw, wordings: Mapping[str, object], **paper: Any) -> AnyRecipe:
    """Only the paper style takes the further options."""
    if style == "paper":
        return Paper.design(cues, wordings, **paper)
    return (Primed if style == "primed" else Mirrored).design(cues, wordings)
