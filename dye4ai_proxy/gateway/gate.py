"""What the daemon gives a listener, and what it asks of one."""

from dataclasses import dataclass
from typing import Protocol

from dye4ai_proxy.config import Config
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.keychain import Login
from dye4ai_proxy.vendor.network import Network

IDLE_SECONDS = 0.5
"""A connection that has just been used is likely to be used again."""
OPAQUE_IDLE_SECONDS = 10.0
"""In a tunnel or a WebSocket, only a long silence shows that no answer is under way."""

CHALLENGE = ("Proxy-Authenticate", 'Basic realm="dye4ai"')


@dataclass(frozen=True)
class Gate:
    """All that follows from one reading of the settings."""

    config: Config
    tap: Tap
    network: Network
    login: Login | None

    def knows(self, proxy_authorization: str) -> bool:
        return not self.login or self.login.matches(proxy_authorization)


class Listener(Protocol):
    def use(self, gate: Gate) -> None:
        """Serve new requests through `gate`. If this raises, nothing has changed."""

    async def open(self) -> None: ...

    async def close(self) -> None:
        """Take no more connections, and let those that are open finish."""

    @property
    def is_busy(self) -> bool: ...
