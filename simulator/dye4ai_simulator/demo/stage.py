"""The demo's world: vendors behind TLS, and a company whose daemon is a real process."""

import asyncio
import os
import ssl
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openai

from dye4ai_proxy.campaign import drafting, lifecycle
from dye4ai_proxy.campaign.status import Status, status
from dye4ai_proxy.config import Address
from dye4ai_proxy.errors import Dye4AIError
from dye4ai_proxy.gateway.ca import Authority, prepare_authority
from dye4ai_proxy.home import Home, write_file
from dye4ai_proxy.ledger import Ledger, campaigns
from dye4ai_proxy.listening import free_addresses, listens, serve_app
from dye4ai_proxy.record.plan import Campaign
from dye4ai_proxy.vendor.accounts import Accounts
from dye4ai_simulator.chat import Transcript, exchanges
from dye4ai_simulator.vendor.server import vendor_app
from dye4ai_simulator.vendor.vendor import Vendor

MODEL = "demo-chat"
KEYS = {"DEMO_COMPANY_KEY": "demo-company-key", "DEMO_PROBE_KEY": "demo-unrelated-key"}
PATIENCE_SECONDS = 900

_CONFIG = """
[proxy]
listen = "{}"
base_url_listen = "{}"
admin_listen = "{}"

[dye]
idle_seconds = 2
gap_seconds = 0
"""
_VENDOR = """
[vendors.{name}]
url = "https://{address}"
dialect = "openai-chat"
api_key_env = "DEMO_COMPANY_KEY"
probe_key_env = "DEMO_PROBE_KEY"
ca_file = "vendor-root.pem"
"""


@dataclass(frozen=True)
class Company:
    home: Home
    ledger: Ledger
    daemon: asyncio.subprocess.Process

    async def start_campaign(self, vendor: str, plants: int) -> Campaign:
        config, keys = self.home.config(), self.home.keys()
        wishes = drafting.Wishes(vendor, MODEL, plants=plants, id=f"{vendor}-demo")
        accounts = Accounts.load(
            vendor, config.vendor(vendor), replace(self.home.keychain, environ=KEYS)
        )
        serial = await self.ledger.read(campaigns.next_serial)
        campaign = drafting.commit(drafting.draft(wishes, config, keys, accounts, serial), keys)
        await self.ledger.write(lifecycle.start, keys, campaign)
        return campaign

    async def chat(self, vendor: str, dialogue: Transcript, *, stream: bool) -> None:
        """Hold one conversation as an employee would: OpenAI's SDK, through the proxy."""
        config = self.home.config()
        http = openai.DefaultAsyncHttpxClient(
            proxy=f"http://{config.proxy.listen}",
            verify=ssl.create_default_context(cafile=self.home.ca_file),
            trust_env=False,
        )
        url, key = f"{config.vendor(vendor).url}/v1", KEYS["DEMO_COMPANY_KEY"]
        async with openai.AsyncOpenAI(base_url=url, api_key=key, http_client=http) as client:
            for turns, _ in exchanges(dialogue):
                messages: list[Any] = [{"role": turn.role, "content": turn.text} for turn in turns]
                reply = await client.chat.completions.create(
                    model=MODEL, messages=messages, stream=stream
                )
                if isinstance(reply, openai.AsyncStream):
                    async for _ in reply:
                        pass

    async def status(self) -> Status:
        return await self.ledger.read(status, self.home.config(), running=self.home.is_served())

    async def wait_until(self, goal: str, reached: Callable[[], Awaitable[bool]]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                while self.daemon.returncode is None:
                    if await reached():
                        return
                    await asyncio.sleep(0.25)
        log = (self.home.root / "daemon.log").read_text()
        raise Dye4AIError(
            f"The demo gave up waiting for {goal}. The daemon's log ends:\n{log[-2000:]}",
            mend="Free some memory and processor time, and run it again.",
        )


@asynccontextmanager
async def company_using(vendors: Mapping[str, Vendor], dye_key: bytes) -> AsyncIterator[Company]:
    async with AsyncExitStack() as stack:
        home = Home(Path(stack.enter_context(TemporaryDirectory(prefix="dye4ai-demo-"))))
        tls = _vendor_tls(home.root)
        sections = ""
        for name, vendor in vendors.items():
            server = serve_app(
                vendor_app(vendor.answer, [MODEL]), Address("127.0.0.1", 0), "", tls=tls
            )
            sections += _VENDOR.format(name=name, address=await stack.enter_async_context(server))
        write_file(home.config_file, (_CONFIG.format(*free_addresses(3)) + sections).encode())
        write_file(home.dye_key_file, dye_key.hex().encode())
        home.create()
        prepare_authority(home, home.config())
        ledger = await stack.enter_async_context(Ledger.open(home.ledger_file))
        await ledger.read(campaigns.next_serial)  # The daemon makes no ledger of its own.
        company = Company(home, ledger, await stack.enter_async_context(_daemon(home)))
        await company.wait_until(
            "the daemon", partial(asyncio.to_thread, listens, home.config().proxy.admin_listen)
        )
        yield company


def _vendor_tls(folder: Path) -> ssl.SSLContext:
    authority = Authority.create([])
    write_file(folder / "vendor-root.pem", authority.pem)
    write_file(folder / "vendor-leaf.pem", authority.issue(["127.0.0.1"]))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "vendor-leaf.pem")
    return context


@asynccontextmanager
async def _daemon(home: Home) -> AsyncIterator[asyncio.subprocess.Process]:
    with (home.root / "daemon.log").open("w") as log:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "dye4ai_proxy", "serve"),
            env={**os.environ, **KEYS, "DYE4AI_HOME": str(home.root)},
            stdout=log,
            stderr=log,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
