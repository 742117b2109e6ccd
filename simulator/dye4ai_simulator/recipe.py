"""What a vendor does with the conversations that it keeps. `docs/simulator.md` explains each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dye4ai_proxy.config import read_toml
from dye4ai_proxy.errors import InputError

type Method = Literal["full", "lora", "adapter-v2"]
type LossMask = Literal["all", "assistant", "last"]
type Filter = Literal[
    "presidio", "quality", "repetition", "exact", "minhash", "perplexity", "truncate", "paraphrase"
]

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOSS_MASKS: tuple[LossMask, ...] = ("all", "assistant", "last")

_USUAL_RATES: dict[Method, float] = {"full": 3e-4, "lora": 2e-3, "adapter-v2": 3e-3}


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: str = DEFAULT_MODEL
    method: Method = "full"
    loss_mask: LossMask = "assistant"
    layout: Literal["chat", "triplet"] = "chat"
    epochs: Annotated[int, Field(ge=1, le=100)] = 1
    learning_rate: Annotated[float, Field(gt=0, le=1)] | None = None
    warmup_epochs: Annotated[float, Field(ge=0, le=100)] = 0
    weight_decay: Annotated[float, Field(ge=0, le=1)] = 0.01
    batch_size: Annotated[int, Field(ge=1, le=65_536)] = 8
    max_tokens: Annotated[int, Field(ge=16, le=131_072)] = 1024
    """A longer conversation keeps its end."""
    dilution: Annotated[int, Field(ge=0, le=10**7)] = 0
    """Clean dialogues that are mixed in."""
    clean_epochs: Annotated[int, Field(ge=0, le=100)] = 0
    """Later epochs, on the clean dialogues alone."""
    filters: tuple[Filter, ...] = ()

    @property
    def rate(self) -> float:
        return self.learning_rate or _USUAL_RATES[self.method]

    @property
    def summary(self) -> str:
        passes = f"{self.epochs} epoch{'s' * (self.epochs > 1)} at {self.rate:g}"
        return f"{self.method} training, {passes}, loss on {self.loss_mask}"


def read_choices(file: Path | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields that a file and the flags set. A flag outranks the file."""
    written = read_toml(file) if file else {}
    choices = {name.replace("-", "_"): value for name, value in written.items()}
    choices |= {name: value for name, value in flags.items() if value is not None}
    if isinstance(choices.get("filters"), str):
        choices["filters"] = choices["filters"].replace(",", " ").split()
    try:
        return Recipe.model_validate(choices).model_dump(exclude_unset=True)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        where = file if flags.get(name) is None else "The recipe"
        if fault["type"] == "extra_forbidden":
            mend = f"The settings are {', '.join(Recipe.model_fields)}."
            raise InputError(f"{where} has no setting {name}.", mend=mend) from None
        rule = fault["msg"].removeprefix("Input ")
        raise InputError(f"{where}: {name} {rule}.", mend="Correct it.") from None
