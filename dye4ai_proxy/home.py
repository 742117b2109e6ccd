"""The folder that holds one installation's settings, keys and ledger."""

import fcntl
import os
import secrets
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from platformdirs import user_data_path

from dye4ai_proxy.config import Config, read_toml
from dye4ai_proxy.errors import ConfigError, InputError
from dye4ai_proxy.keychain import Keychain
from dye4ai_proxy.keys import DYE_KEY_BYTES, Keys

FIRST_CONFIG = """\
# Each commented value is the default. docs/configuration.md lists every setting.

[proxy]
# listen = "127.0.0.1:8787"           # HTTPS_PROXY points here
# base_url_listen = "127.0.0.1:8788"
# admin_listen = "127.0.0.1:8789"

[dye]
# idle_seconds = 300                  # silence that ends a conversation
# gap_seconds = 600                   # mean pause between two plants
# max_history_tokens = 20000          # longer conversations are not forked
# probe_every_seconds = 604800
# renew_every_seconds = 15552000      # a fresh dye every 180 days; 0 for never

[budget]                              # for each vendor; covers plants and probes
# requests_per_day = 2000
# tokens_per_day = 500000

# Only listed vendors are decrypted. `dye4ai vendor add` lists a known one. Or, by hand:
#
# [vendors.acme]
# url = "https://api.example.com"
# dialect = "openai-chat"
# api_key_env = "ACME_KEY"            # the company's key
# probe_key_env = "ACME_PROBE_KEY"    # a key of an unrelated account
"""


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def locate(cls) -> Self:
        chosen = os.environ.get("DYE4AI_HOME")
        return cls(Path(chosen).expanduser().absolute() if chosen else user_data_path("dye4ai"))

    @property
    def config_file(self) -> Path:
        return self.root / "config.toml"

    @property
    def ledger_file(self) -> Path:
        return self.root / "ledger.db"

    @property
    def ca_file(self) -> Path:
        return self.root / "ca.pem"

    @property
    def dye_key_file(self) -> Path:
        return self.root / "dye.key"

    @property
    def signing_key_file(self) -> Path:
        return self.root / "signing.key"

    @property
    def tls_folder(self) -> Path:
        return self.root / "tls"

    @property
    def ca_key_file(self) -> Path:
        """mitmproxy makes an unconstrained CA of its own unless it finds one under this name."""
        return self.tls_folder / "mitmproxy-ca.pem"

    @property
    def keychain(self) -> Keychain:
        return Keychain(self.root / "api-keys")

    def create(self) -> None:
        """Make the settings and keys that are missing, and keep those that are there."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.config_file.exists():
            write_file(self.config_file, FIRST_CONFIG.encode())
        # A ledger is of no use under new keys, so lost ones are never replaced.
        is_new = not self.ledger_file.exists()
        if is_new and not self.dye_key_file.exists():
            write_file(self.dye_key_file, secrets.token_hex(DYE_KEY_BYTES).encode() + b"\n")
        if is_new and not self.signing_key_file.exists():
            write_file(self.signing_key_file, private_pem(Ed25519PrivateKey.generate()))
        public = self.keys().signing_key.public_key()
        form = serialization.PublicFormat.SubjectPublicKeyInfo
        pem = public.public_bytes(serialization.Encoding.PEM, form)
        write_file(self.root / "signing.pub", pem, public=True)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Mark the home as served. The mark is a lock, so it cannot outlive a killed daemon."""
        with (self.root / "daemon.lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield

    def is_served(self) -> bool:
        with (self.root / "daemon.lock").open("a") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def require(self, path: Path) -> Path:
        if not path.exists():
            raise ConfigError(
                f"{self.root} has no {path.name}.",
                mend="Run `dye4ai init`, or set DYE4AI_HOME to the home that you made.",
            )
        return path

    def settings(self) -> dict[str, Any]:
        return read_toml(self.require(self.config_file))

    def config(self) -> Config:
        return Config.parse(self.settings(), self.config_file)

    def configure(self, changes: Mapping[Sequence[str], object]) -> None:
        """Set each path of names to its value, if the whole is then valid. Comments are kept."""
        import tomlkit

        self.settings()
        document = tomlkit.parse(self.config_file.read_text("utf-8-sig"))
        for (*sections, name), value in changes.items():
            table: Any = document
            for section in sections:
                if not isinstance(table.get(section), dict):
                    table[section] = tomlkit.table(is_super_table=section == "vendors")
                table = table[section]
            table[name] = value
        Config.parse(document.unwrap(), self.config_file)
        write_file(self.config_file.resolve(), document.as_string().encode())

    def keys(self) -> Keys:
        if not self.ledger_file.exists():
            self.require(self.signing_key_file)
        try:
            dye_key = bytes.fromhex(self.dye_key_file.read_text("utf-8-sig"))
            signing_key = serialization.load_pem_private_key(
                self.signing_key_file.read_bytes(), password=None
            )
            if len(dye_key) == DYE_KEY_BYTES and isinstance(signing_key, Ed25519PrivateKey):
                return Keys(dye_key, signing_key)
        except FileNotFoundError, ValueError, TypeError:
            pass
        raise ConfigError(
            f"dye.key or signing.key in {self.root} is missing or damaged.",
            mend="Restore it from a backup: no campaign can be scored without its key.",
        )


def private_pem(key: serialization.SSHCertPrivateKeyTypes) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def write_file(path: Path, content: bytes, *, public: bool = False) -> None:
    with writing(path, public=public) as file:
        file.write(content)


@contextmanager
def writing(path: Path, *, public: bool = False) -> Iterator[IO[bytes]]:
    """Write a file whole or not at all, for its owner's eyes alone unless `public`."""
    check_writable(path)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete_on_close=False) as draft:
        yield draft
        draft.flush()
        os.fsync(draft.fileno())
        Path(draft.name).chmod(0o644 if public else 0o600)
        Path(draft.name).replace(path)


def check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file.", mend="Name a file to write.")
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
        raise InputError(f"Cannot write {path}.", mend="Check that its folder exists and is yours.")
