"""Finds the API keys and logins that the settings name. The settings never hold one."""

import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from hmac import compare_digest
from pathlib import Path

from dye4ai_proxy.errors import ConfigError

KEYRING_SERVICE = "dye4ai"
MAX_CHARACTERS = 16_384


@dataclass(frozen=True)
class Login:
    """A user and a password, as HTTP's Basic scheme carries them."""

    pair: str = field(repr=False)

    @property
    def header(self) -> str:
        return f"Basic {b64encode(self.pair.encode()).decode()}"

    def matches(self, header: str) -> bool:
        scheme, _, token = header.strip().partition(" ")
        given = f"{scheme.capitalize()} {token.strip()}".encode(errors="replace")
        return compare_digest(given, self.header.encode())


@dataclass(frozen=True)
class Keychain:
    folder: Path
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ, repr=False)

    def find(self, name: str) -> str | None:
        """Return the value that the first of the places holds under `name`."""
        places: list[Callable[[], str | None]] = [
            lambda: self.environ.get(name),
            lambda: _read(Path(file)) if (file := self.environ.get(f"{name}_FILE")) else None,
            lambda: _in_folder(self.environ.get("CREDENTIALS_DIRECTORY"), name),
            lambda: _in_folder(self.folder, name),
            lambda: _in_keyring(name),
        ]
        return next(filter(None, ((place() or "").strip() for place in places)), None)

    def require(self, name: str, setting: str) -> str:
        # Anything but a conventional name may be a key, pasted where its variable's name belongs.
        shown = name if name.isupper() or len(name) < 20 else "NAME"
        if not (value := self.find(name)):
            raise ConfigError(
                f"{shown}, which {setting} names, is not set.",
                mend=f"Set it in the environment, or store it with `dye4ai key set {shown}`.",
            )
        return checked(value, f"{shown}, which {setting} names,")

    def login(self, name: str | None, setting: str) -> Login | None:
        if not name:
            return None
        if ":" not in (pair := self.require(name, setting)):
            raise ConfigError(
                f"The login that {setting} names has no password.",
                mend="Write it as user:password.",
            )
        return Login(pair)


def checked(value: str, subject: str) -> str:
    if not (value.isascii() and value.isprintable() and len(value) <= MAX_CHARACTERS):
        raise ConfigError(
            f"{subject} holds a line break or a non-ASCII character, or is over 16 KiB.",
            mend="Copy its value again, and nothing around it. Save a file as UTF-8.",
        )
    return value


def _read(file: Path) -> str:
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as text:
            return text.read(2 * MAX_CHARACTERS)
    except OSError as error:
        raise ConfigError(
            f"Cannot read the key in {file}: {error.strerror}.",
            mend="Check its name and permissions.",
        ) from None


def _in_folder(folder: str | Path | None, name: str) -> str | None:
    return _read(file) if folder and (file := Path(folder, name)).exists() else None


def _in_keyring(name: str) -> str | None:
    import keyring
    from keyring.errors import KeyringError

    try:
        return keyring.get_password(KEYRING_SERVICE, name)
    except KeyringError:
        return None
