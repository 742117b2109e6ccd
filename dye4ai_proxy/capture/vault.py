"""Our own captures: encrypted, each under a key that is destroyed when the capture expires.

A capture is a line of JSON, then one Fernet token a line. A copy of it is of no use without its
key, so expiry reaches copies too.
"""

import json
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from secrets import token_hex
from typing import Literal

from cryptography.fernet import Fernet, InvalidToken
from pydantic import BaseModel, Field, ValidationError

from dye4ai_proxy.conversation import Turn
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import Home, write_file

MAX_CAPTURE_BYTES = 256 * 2**20
SIGNATURE = re.compile(rb'\{"dye4ai_capture":')


class Header(BaseModel):
    dye4ai_capture: Literal[1] = 1
    id: str = Field(pattern=r"^[\w-]+$")
    record_until: datetime
    expires_at: datetime


class _Key(Header):
    key: str
    recording: bool = True


class Vault:
    def __init__(self, home: Home) -> None:
        self._captures = home.root / "captures"
        self._keys = home.root / "capture-keys"

    @property
    def exists(self) -> bool:
        """Whether this home has ever captured anything."""
        return self._keys.exists()

    def file_of(self, capture: Header) -> Path:
        return self._captures / f"{capture.id}.capture"

    def start(self, record: timedelta, keep: timedelta) -> Header:
        if running := self.recording():
            raise InputError(
                f"{self.file_of(running)} is still recording.", mend="Run `dye4ai capture stop`."
            )
        now = datetime.now(UTC).replace(microsecond=0)
        header = Header(
            id=f"{now:%Y%m%d-%H%M%S}-{token_hex(2)}",
            record_until=now + min(record, keep),
            expires_at=now + keep,
        )
        for folder in (self._captures, self._keys):
            folder.mkdir(mode=0o700, exist_ok=True)
        write_file(self.file_of(header), header.model_dump_json().encode() + b"\n")
        self._save(_Key(**header.model_dump(), key=Fernet.generate_key().decode()))
        return header

    def stop(self) -> Header:
        if not (unstopped := [key for key in self._live_keys() if key.recording]):
            raise InputError("Nothing is being captured.", mend="See `dye4ai capture start -h`.")
        for key in unstopped:
            self._save(key.model_copy(update={"recording": False}))
        return unstopped[-1]

    def recording(self) -> Header | None:
        """Return the capture that takes conversations now. Expired ones are destroyed first."""
        return self._open_key()

    def append(self, conversations: Iterable[tuple[str, list[Turn]]]) -> None:
        if key := self._open_key():
            cipher = Fernet(key.key)
            # Each starts a line, so a write that a crash cut short spoils no other.
            lines = b"".join(
                b"\n" + cipher.encrypt(json.dumps(one).encode()) for one in conversations
            )
            with open(os.open(self.file_of(key), os.O_WRONLY | os.O_APPEND), "wb", 0) as file:  # noqa: PTH123
                file.write(lines)

    def read(self, path: Path) -> Iterator[list[Turn]]:
        """Yield each conversation, as it last stood."""
        with path.open("rb") as file:
            try:
                header = Header.model_validate_json(file.readline(4096))
            except ValidationError:
                raise InputError(
                    f"{path} is damaged, or is from a later dye4ai.",
                    mend="Upgrade dye4ai-proxy, or capture again.",
                ) from None
            if not (key := next((one for one in self._live_keys() if one.id == header.id), None)):
                expired = header.expires_at.timestamp() <= time.time()
                raise InputError(
                    f"{path} expired on {header.expires_at:%Y-%m-%d}, and its key is destroyed."
                    if expired
                    else f"The key of {path} is not in {self._keys}.",
                    mend="Capture again."
                    if expired
                    else "Set DYE4AI_HOME to the home that made it.",
                )
            cipher, latest = Fernet(key.key), {}
            for line in file:
                with suppress(InvalidToken):
                    name, turns = json.loads(cipher.decrypt(line.strip()))
                    latest[name] = [Turn(*turn) for turn in turns]
        yield from latest.values()

    def _open_key(self) -> _Key | None:
        for key in self._live_keys():
            with suppress(FileNotFoundError):
                has_room = self.file_of(key).stat().st_size < MAX_CAPTURE_BYTES
                if key.recording and has_room and time.time() < key.record_until.timestamp():
                    return key
        return None

    def _live_keys(self) -> list[_Key]:
        live = []
        for file in sorted(self._keys.glob("*.key")):
            with suppress(FileNotFoundError):
                key = _Key.model_validate_json(file.read_bytes())
                if time.time() < key.expires_at.timestamp():
                    live.append(key)
                else:
                    self.file_of(key).unlink(missing_ok=True)
                    file.unlink()
        return live

    def _save(self, key: _Key) -> None:
        write_file(self._keys / f"{key.id}.key", key.model_dump_json().encode())
