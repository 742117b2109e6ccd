"""How a check fails: by its name, with the reason."""

from collections.abc import Iterator
from contextlib import contextmanager

from dye4ai_proxy.errors import EvidenceError

_MEND = "Do not rely on this evidence. Ask its signer for the file as it was exported."


@contextmanager
def checking(name: str, subject: str, mend: str = _MEND) -> Iterator[None]:
    """A signer may sign nonsense, so any fault in making sense of it fails the check too."""
    try:
        yield
    except (ValueError, LookupError, ArithmeticError) as error:
        reason = str(error) if type(error) is ValueError else "it is malformed"
        cause = "".join(filter(str.isprintable, f"The {name} check failed on {subject}: {reason}"))
        raise EvidenceError(cause.removesuffix(".") + ".", mend=mend) from None


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
