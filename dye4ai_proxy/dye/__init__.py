"""Dye styles: from a key to a secret, and from the secret to plants, probes and scores."""

from typing import Annotated, Literal

from pydantic import Field

from dye4ai_proxy.dye.mirrored import Mirrored
from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.dye.primed import Primed

type Style = Literal["mirrored", "primed", "paper"]
type AnyRecipe = Annotated[Mirrored | Primed | Paper, Field(discriminator="style")]
