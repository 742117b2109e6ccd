"""A home in one zip file: its settings, keys and CA, and one moment of its ledger."""

import shutil
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import InputError
from dye4ai_proxy.home import Home, writing
from dye4ai_proxy.ledger import copying, location
from dye4ai_proxy.ledger.sqlite import Sqlite

FORMAT = b"dye4ai backup 1"


def back_up(home: Home, out: Path, *, with_ledger: bool) -> None:
    """API keys and captures are left out."""
    config = home.config()
    home.keys()
    with writing(out) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = FORMAT
        for path in _files(home, config):
            archive.writestr(path.relative_to(home.root).as_posix(), path.read_bytes())
        if with_ledger:
            with TemporaryDirectory(dir=out.parent) as folder:
                snapshot = Home(Path(folder)).ledger_file
                copying.copy(location.source(home, config), partial(Sqlite, snapshot))
                archive.write(snapshot, snapshot.name, compresslevel=1)


def restore(home: Home, file: Path) -> None:
    """Make a home that has no keys yet. A config.toml that is already there is kept."""
    if taken := [path.name for path in (home.dye_key_file, home.ledger_file) if path.exists()]:
        raise InputError(
            f"{home.root} already has a {taken[0]}, which is never overwritten.",
            mend="Set DYE4AI_HOME to a new folder, or move this one aside.",
        )
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home.root) as folder:
        _unpack(file, unpacked := Home(Path(folder)))
        config = (home if home.config_file.exists() else unpacked).config()
        if config.ledger.url_env and unpacked.ledger_file.exists():
            copying.copy(partial(Sqlite, unpacked.ledger_file), location.source(home, config))
            unpacked.ledger_file.unlink()
        for path in sorted(unpacked.root.rglob("*")):
            target = home.root / path.relative_to(unpacked.root)
            if path.is_dir():
                target.mkdir(mode=0o700, exist_ok=True)
            elif not target.exists():
                path.chmod(0o644 if target.name in ("ca.pem", "signing.pub") else 0o600)
                shutil.move(path, target)


def _files(home: Home, config: Config) -> Iterator[Path]:
    yield from (home.config_file, home.dye_key_file, home.signing_key_file, home.ca_key_file)
    yield from (home.ca_file, home.root / "signing.pub")
    named = {config.proxy.upstream_ca_file, config.evidence.timestamp_ca_file}
    for root in filter(None, named | {vendor.ca_file for vendor in config.vendors.values()}):
        if not root.expanduser().is_absolute() and ".." not in root.parts:
            yield home.root / root


def _unpack(file: Path, into: Home) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            if archive.comment != FORMAT:
                raise zipfile.BadZipFile
            if sum(one.file_size for one in archive.infolist()) > shutil.disk_usage(into.root).free:
                raise InputError(f"The disk has no room for {file}.", mend="Free some space.")
            archive.extractall(into.root)
    except zipfile.BadZipFile, zlib.error, EOFError:
        raise InputError(
            f"{file} is damaged, or is not a backup that this dye4ai knows.",
            mend="Give a file just as `dye4ai backup` wrote it.",
        ) from None
    into.keys()
