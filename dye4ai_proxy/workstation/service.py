"""The user's service: a systemd unit, or on macOS a launchd agent."""

import os
import plistlib
import shutil
import subprocess
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from string import Template

from platformdirs import user_config_path

import dye4ai_proxy
from dye4ai_proxy.errors import ConfigError
from dye4ai_proxy.home import Home, write_file

LABEL = "dye4ai"


class Manager(ABC):
    file: Path
    start_command: str
    log_command: str

    def __init__(self, home: Home) -> None:
        self._home = home

    def install(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        write_file(self.file, self._definition(), public=True)

    def uninstall(self) -> None:
        """Remove the service, and what running it has left in the home."""
        home = self._home
        self._stop()
        self.file.unlink(missing_ok=True)
        if home.root.is_dir() and not home.is_served():
            for pattern in (
                "daemon.lock",
                "service.log",
                "tls/leaf*",
                "tls/*roots*",
                "tls/trust-*",
                "tls/*dhparam.pem",
            ):
                for made in home.root.glob(pattern):
                    made.unlink()

    @abstractmethod
    def start(self) -> bool:
        """Start it now and at each login. Return False if no service manager answers."""

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _definition(self) -> bytes: ...


class Systemd(Manager):
    start_command = f"systemctl --user enable --now {LABEL}"
    log_command = f"journalctl --user -u {LABEL}"

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.file = user_config_path() / "systemd" / "user" / f"{LABEL}.service"

    def start(self) -> bool:
        if not self._answers():
            return False
        for verb in ("enable", "restart"):
            _run("systemctl", "--user", verb, LABEL, mend=f"See `{self.log_command}`.")
        return True

    def uninstall(self) -> None:
        super().uninstall()
        wanted = self.file.parent / "default.target.wants"
        (wanted / self.file.name).unlink(missing_ok=True)
        for folder in (wanted, self.file.parent, self.file.parent.parent):
            with suppress(OSError):
                folder.rmdir()
        self._answers()

    def _stop(self) -> None:
        if self.file.exists() and self._answers():
            _run("systemctl", "--user", "disable", "--now", LABEL, mend="Stop it by hand.")

    def _answers(self) -> bool:
        return _succeeds("systemctl", "--user", "daemon-reload")

    def _definition(self) -> bytes:
        template = Template(packaged("systemd/dye4ai-user.service.in").read_text())
        home = _quoted(f"DYE4AI_HOME={self._home.root}")
        return template.substitute(python=_quoted(sys.executable), home=home).encode()


class Launchd(Manager):
    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
        self._domain = f"gui/{os.getuid()}"
        self.start_command = f"launchctl bootstrap {self._domain} {self.file}"
        self.log_command = f"tail {home.root / 'service.log'}"

    def start(self) -> bool:
        self._stop()
        return _succeeds("launchctl", "bootstrap", self._domain, str(self.file))

    def _stop(self) -> None:
        _succeeds("launchctl", "bootout", f"{self._domain}/{LABEL}")

    def _definition(self) -> bytes:
        agent = plistlib.loads(packaged("systemd/dye4ai-agent.plist").read_bytes())
        agent["ProgramArguments"].insert(0, sys.executable)
        agent["EnvironmentVariables"] = {"DYE4AI_HOME": str(self._home.root)}
        agent["StandardErrorPath"] = str(self._home.root / "service.log")
        return plistlib.dumps(agent)


def manager(home: Home) -> Manager:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


def packaged(name: str) -> Path:
    """A wheel holds these files in the package, and a checkout beside it."""
    package = Path(dye4ai_proxy.__file__).parent
    return (data if (data := package / "_data").is_dir() else package.parent) / name


def _quoted(word: str) -> str:
    """Write one word of a unit file, where % starts a specifier and \\ an escape."""
    escaped = "".join(f"\\x{ord(c):02x}" if c in '"\\' or c < " " else c for c in word)
    return f'"{escaped.replace("%", "%%")}"'


def _succeeds(*command: str) -> bool:
    return (
        bool(shutil.which(command[0]))
        and not subprocess.run(command, capture_output=True).returncode
    )


def _run(*command: str, mend: str) -> None:
    if not _succeeds(*command):
        raise ConfigError(f"`{' '.join(command)}` failed.", mend=mend)
