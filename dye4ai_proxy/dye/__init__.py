"""Dye styles: from a key to a secret, and from the secret to plants, probes and scores."""

from typing import Annotated

from pydantic import Field

from dye4ai_proxy.dye.paper import Paper
from dye4ai_proxy.dye.primed import Primed

type AnyRecipe = Annotated[Primed | Paper, Field(discriminator="style")]
