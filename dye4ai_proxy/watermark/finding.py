"""What a detector found."""

import math
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

ALPHA = 1e-6


@dataclass(frozen=True)
class Finding:
    log_p: float
    """The natural logarithm of the chance, over keys, that unmarked work scores as high."""
    scored: int
    """The independent pieces of evidence: distinct tokens, or bits."""
    details: Mapping[str, float] = field(default_factory=dict)
    note: str = ""

    @classmethod
    def too_little(cls, scored: int, needed: int, unit: str) -> Self:
        return cls(0.0, scored, note=f"Too short to judge: {scored} {unit}, of {needed} needed.")

    @property
    def p_value(self) -> float:
        return max(math.exp(self.log_p), sys.float_info.min)

    @property
    def detected(self) -> bool:
        return self.p_value <= ALPHA

    def best_of(self, tries: int) -> Self:
        """Return this finding, corrected for being the best of several keys or alignments."""
        return replace(self, log_p=min(0.0, self.log_p + math.log(tries)))
