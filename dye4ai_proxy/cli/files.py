"""Reads the small files that commands are given."""

import codecs
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from dye4ai_proxy.errors import InputError
from dye4ai_proxy.record.signed import public_key

MAX_BYTES = 32 * 2**20
MAX_ATTACHMENTS = 32


def read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        if len(content := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path} is over 32 MiB.", mend="Check that it is the right file.")
    return content


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).removeprefix(codecs.BOM_UTF8).decode().strip()
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text.", mend="Check that it is the right file, saved as UTF-8."
        ) from None


def read_key(given: str) -> str:
    """Return a public key's name, from its PEM file or from the name itself."""
    text = given if given.strip().startswith(("MCowBQ", "-----")) else read_text(Path(given))
    name = re.sub(r"-----[A-Z ]+-----|\s", "", text)
    try:
        public_key(name)
    except ValueError:
        shown = "The key" if text is given else given
        raise InputError(
            f"{shown} is not an Ed25519 public key.",
            mend="Give the signing.pub of the other party's home.",
        ) from None
    return name


def read_attachments(paths: Iterable[Path]) -> dict[str, bytes]:
    """Return the files under names that any system can unzip."""
    files: dict[str, bytes] = {}
    for path in paths:
        name = re.sub(r"^\W|[^\w .,()+-]", "_", unicodedata.normalize("NFC", path.name))[:200]
        if files.setdefault(name, content := read_bytes(path)) != content:
            raise InputError(f"Two attachments are called {name}.", mend="Rename one.")
        if len(files) > MAX_ATTACHMENTS or sum(map(len, files.values())) > 2 * MAX_BYTES:
            raise InputError(
                f"The attachments pass {MAX_ATTACHMENTS} files or 64 MiB.", mend="Attach fewer."
            )
    return files
