"""Errors that a person can mend. The core raises them and the command line prints them."""


class Dye4AIError(Exception):
    """A cause and its mend. Neither ever quotes a key, a secret or an employee's text."""

    def __init__(self, cause: str, *, mend: str) -> None:
        super().__init__(f"{cause}\n{mend}")
        self.cause = cause
        self.mend = mend


class ConfigError(Dye4AIError):
    """The home, its configuration or the environment is wrong."""


class InputError(Dye4AIError):
    """A command's arguments, or a file that they name, cannot be used."""


class LedgerError(Dye4AIError):
    """The ledger cannot be read or written."""


class LedgerDown(LedgerError):
    """The database itself failed, and its connection may be of no more use."""


class KeysDiffer(LedgerError):
    """This node's keys are not those of the others that share its ledger."""


class EvidenceError(Dye4AIError):
    """A bundle, or a file that goes with it, fails a check."""


class StampError(Dye4AIError):
    """The time-stamp authority gave no good stamp."""
