"""A bundle's container: a zip file under a signed manifest. No member is ever extracted."""

import hashlib
import re
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Self
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from dye4ai_proxy.evidence.checks import checking, require
from dye4ai_proxy.record import signed

FORMAT = 1
MANIFEST = "manifest.json"
MAX_BYTES = 2**30
MAX_INFLATED_BYTES = 4 * 2**30
MAX_MEMBERS = 64
MAX_READ_BYTES = 16 * 2**20
"""For one line of the record, or the whole of any other member that is parsed."""

_END = struct.Struct("<4s6xHIIH")

type Member = Callable[[], Iterable[bytes]]


class Manifest(signed.Document, frozen=True):
    format: int
    sha256: dict[str, str]


def digest(chunks: Iterable[bytes]) -> str:
    total = hashlib.sha256()
    for chunk in chunks:
        total.update(chunk)
    return total.hexdigest()


def pack(out: IO[bytes], members: Mapping[str, Member], key: Ed25519PrivateKey) -> None:
    digests = {name: digest(members[name]()) for name in sorted(members)}
    manifest = signed.sign(Manifest(FORMAT, digests), key)
    with ZipFile(out, "w") as archive:
        for name in sorted([*members, MANIFEST]):
            info = ZipInfo(name)
            info.compress_type, info.external_attr = ZIP_DEFLATED, 0o644 << 16
            with archive.open(info, "w", force_zip64=name.endswith(".jsonl")) as member:
                for chunk in [manifest] if name == MANIFEST else members[name]():
                    member.write(chunk)


class Archive:
    def __init__(self, zip_file: ZipFile) -> None:
        self._zip = zip_file
        self.sha256: dict[str, str] = {}

    @classmethod
    @contextmanager
    def open(cls, path: Path, signer: str) -> Iterator[Self]:
        """Yield an archive whose members are just those that `signer` signed."""
        with path.open("rb") as file:
            with checking("archive", "the file"), _zip_faults():
                archive = cls(_bounded(file))
            archive._check_manifest(signer)
            yield archive

    def read(self, name: str) -> bytes:
        require(self._zip.getinfo(name).file_size <= MAX_READ_BYTES, "it is over 16 MiB")
        with _zip_faults(), self._zip.open(name) as member:
            return member.read(MAX_READ_BYTES)

    def lines(self, name: str) -> Iterator[bytes]:
        """A line that is too long comes in pieces, none of which will parse."""
        with self._zip.open(name) as member:
            yield from iter(partial(member.readline, MAX_READ_BYTES), b"")

    def _check_manifest(self, signer: str) -> None:
        names = self._zip.namelist()
        with checking("archive", "the file"):
            require(MANIFEST in names, "it has no manifest, so it is no dye4ai bundle")
        mend = "Check that --key is the signer's signing.pub. If it is, do not rely on this file."
        with checking("signature", MANIFEST, mend):
            manifest = signed.check(content := self.read(MANIFEST), Manifest, signer).body
            require(not re.search(rb"\A\s|\n|\s\Z", content), "it was laid out anew")
        with checking("format", MANIFEST, "Upgrade dye4ai-proxy."):
            require(manifest.format == FORMAT, f"its format is {manifest.format}, not {FORMAT}")
        self.sha256 = manifest.sha256
        with checking("manifest", "the list of files"):
            wanted = sorted([*self.sha256, MANIFEST])
            require(names == wanted, "a file was added, removed or moved, or it was zipped again")
        for name, wanted_digest in self.sha256.items():
            with checking("manifest", name), _zip_faults(), self._zip.open(name) as member:
                found = digest(iter(partial(member.read, 2**20), b""))
                require(found == wanted_digest, "it was changed after it was signed")


def _bounded(file: IO[bytes]) -> ZipFile:
    """Read the sizes that a zip declares, before ZipFile spends memory on its directory."""
    size = file.seek(0, 2)
    require(size <= MAX_BYTES, "it is over 1 GiB")
    file.seek(max(0, size - _END.size))
    mark, count, length, offset, comment = _END.unpack(file.read().rjust(_END.size))
    require(
        mark == b"PK\5\6" and not comment, "it is cut short, has bytes added, or is no zip file"
    )
    require(count <= MAX_MEMBERS and length <= 2**16, f"it holds over {MAX_MEMBERS} files")
    archive = ZipFile(file)
    members = archive.infolist()
    whole = offset + length + _END.size == size and members and members[0].header_offset == 0
    require(whole, "it is empty, or bytes were added or removed")
    require(sum(one.file_size for one in members) <= MAX_INFLATED_BYTES, "it inflates past 4 GiB")
    plain = all(one.compress_type in (ZIP_STORED, ZIP_DEFLATED) for one in members)
    require(plain, "it uses a compression other than deflate")
    return archive


@contextmanager
def _zip_faults() -> Iterator[None]:
    try:
        yield
    except BadZipFile, zlib.error, EOFError, RuntimeError, OSError:
        raise ValueError("its zip structure is damaged") from None
