"""Where events go: the log and syslog take them all, and people get the alerts."""

import json
import logging
import socket
import ssl
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from yarl import URL

from dye4ai_proxy.config import Config
from dye4ai_proxy.errors import ConfigError, Dye4AIError
from dye4ai_proxy.keychain import Keychain
from dye4ai_proxy.ledger.events import Event

TIMEOUT_SECONDS = 10

_LOG_AUDIT = 13
"""Syslog's facility for audit records."""
_LEVELS = {
    "critical": (logging.CRITICAL, 2, "failure"),
    "warning": (logging.WARNING, 4, "warning"),
    "info": (logging.INFO, 6, "info"),
}
"""Each severity as logging, syslog and apprise name it."""

log = logging.getLogger(__name__)


class Undelivered(Dye4AIError):
    pass


class Channel(NamedTuple):
    name: str
    send: Callable[[Event], None]
    """It blocks, and raises Undelivered."""


def channels(config: Config, keychain: Keychain) -> list[Channel]:
    """Return the log, and then each that the settings name."""
    found = [Channel("log", _to_log)]
    if url := config.alerts.syslog:
        found.append(Channel("syslog", partial(_to_syslog, url)))
    return found + [_people(variable, keychain) for variable in config.alerts.notify_env]


def fields(event: Event) -> dict[str, object]:
    at = datetime.fromtimestamp(event.at, UTC).isoformat(timespec="milliseconds")
    named: dict[str, object] = {"event": event.kind, "number": event.number, "at": at}
    return (
        named | {"node": event.node, "user": event.user, "message": event.message} | event.details
    )


def _levels(event: Event) -> tuple[int, int, str]:
    return _LEVELS[str(event.details.get("severity", "info"))]


def _to_log(event: Event) -> None:
    log.log(_levels(event)[0], "%s", event.message, extra={"fields": fields(event)})


def _to_syslog(url: URL, event: Event) -> None:
    """RFC 5424, with the event in JSON as its message."""
    body, priority = fields(event), 8 * _LOG_AUDIT + _levels(event)[1]
    line = f"<{priority}>1 {body['at']} {event.node} dye4ai - {event.kind} - {json.dumps(body)}"
    try:
        with closing(_connect(url)) as connection:
            # A stream needs each message's length before it.
            count = f"{len(line.encode())} " * (url.scheme in ("tcp", "tls"))
            connection.sendall(f"{count}{line}".encode())
    except OSError as error:
        raise Undelivered(
            f"Cannot reach syslog at {url}: {error.strerror or 'it timed out'}.",
            mend="Check alerts.syslog, and the network.",
        ) from None


def _connect(url: URL) -> socket.socket:
    host, port = url.host or "", url.port or 0
    if url.scheme in ("tcp", "tls"):
        stream = socket.create_connection((host, port), TIMEOUT_SECONDS)
        if url.scheme == "tcp":
            return stream
        return ssl.create_default_context().wrap_socket(stream, server_hostname=host)
    family, *_, address = (
        (socket.AF_UNIX, url.path)
        if url.scheme == "unix"
        else socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
    )
    datagrams = socket.socket(family, socket.SOCK_DGRAM)
    datagrams.settimeout(TIMEOUT_SECONDS)
    datagrams.connect(address)
    return datagrams


def _people(variable: str, keychain: Keychain) -> Channel:
    from apprise import Apprise, NotifyType

    # Its warnings quote the URL, which holds the channel's password.
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    service = Apprise()
    if not service.add(keychain.require(variable, "alerts.notify_env")):
        raise ConfigError(
            f"{variable}, which alerts.notify_env names, holds no URL that apprise knows.",
            mend="Write it as mailtos://user:password@host, slack://A/B/C or jsons://host/path.",
        )

    def send(event: Event) -> None:
        if event.kind != "alert":
            return
        about = event.details.get("vendor") or event.node
        cause = event.details["verdict" if event.details["cause"] == "verdict" else "cause"]
        title = f"Dye4AI, {about}: {str(cause).replace('_', ' ')}"
        if not service.notify(event.message, title, NotifyType(_levels(event)[2])):
            raise Undelivered(
                f"The alert to {variable} was not taken.", mend="Check its URL, and the network."
            )

    return Channel(variable, send)
