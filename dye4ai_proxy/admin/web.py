"""The admin port: health, the dashboard, metrics, and the way in for `dye4ai reload`."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from ipaddress import ip_address

from aiohttp import web
from yarl import URL

from dye4ai_proxy.admin.overview import Overview, overview
from dye4ai_proxy.campaign.auditor import Auditor
from dye4ai_proxy.errors import Dye4AIError, LedgerError
from dye4ai_proxy.gateway.tap import Tap
from dye4ai_proxy.keychain import Login
from dye4ai_proxy.ledger import Ledger
from dye4ai_proxy.logs import describe

LEDGER_SECONDS = 5

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Desk:
    auditor: Auditor
    ledger: Ledger
    """Its own, so that a page never queues behind the campaigns' work."""
    tap: Tap
    login: Login | None

    def admit(self, request: web.Request) -> None:
        settings = self.auditor.config.proxy
        if not _is_ours(request.host, settings.admin_hosts):
            raise web.HTTPMisdirectedRequest(text="Add this host's name to proxy.admin_hosts.\n")
        if not (self.login or settings.admin_listen.is_loopback):
            raise web.HTTPForbidden(text="Off loopback, this needs proxy.admin_login_env.\n")
        if self.login and not self.login.matches(request.headers.get("authorization", "")):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="dye4ai"'})

    async def look(self) -> tuple[Overview | None, Dye4AIError | None]:
        try:
            async with asyncio.timeout(LEDGER_SECONDS):
                return await self.ledger.read(overview, self.auditor.config), None
        except LedgerError as error:
            return None, error
        except TimeoutError:
            return None, LedgerError("The ledger does not answer.", mend="Run `dye4ai doctor`.")


def admin_app(desk: Callable[[], Desk], reload: Callable[[], Awaitable[None]]) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        """Traffic flows without the ledger, so a load balancer must not hear of its troubles."""
        return web.Response(text="ok\n")

    async def page(request: web.Request) -> web.Response:
        from dye4ai_proxy.admin.dashboard import dashboard

        desk().admit(request)
        html = await asyncio.to_thread(dashboard, *await desk().look())
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)

    async def metrics(request: web.Request) -> web.Response:
        from dye4ai_proxy.admin.metrics import Metrics

        desk().admit(request)
        seen, _ = await desk().look()
        kind = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        body = Metrics(seen, desk().tap.tracker.held).text()
        return web.Response(body=body, headers=_HEADERS | kind)

    async def take_settings(request: web.Request) -> web.Response:
        given = request.headers.get("authorization", "").encode(errors="replace")
        if not compare_digest(given, f"Bearer {desk().auditor.keys.reload_token}".encode()):
            raise web.HTTPForbidden(text="This daemon serves another home.")
        try:
            await reload()
        except (Dye4AIError, OSError) as error:
            raise web.HTTPConflict(text=describe(error)) from None
        return web.Response()

    app = web.Application()
    app.add_routes(
        [
            web.get("/healthz", health),
            web.get("/", page),
            web.get("/metrics", metrics),
            web.post("/reload", take_settings),
        ]
    )
    return app


def _is_ours(host_header: str, names: tuple[str, ...]) -> bool:
    """A page elsewhere can point a name of its own at us, but never an address."""
    with suppress(ValueError):
        host = URL.build(authority=host_header).host or ""
        return host in ("localhost", *map(str.lower, names)) or bool(ip_address(host))
    return False
