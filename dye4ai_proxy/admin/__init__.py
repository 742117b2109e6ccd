"""The admin port."""

from aiohttp import web


def admin_app() -> web.Application:
    """The daemon opens this port last, so any answer from it means ready."""

    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application()
    app.router.add_get("/healthz", health)
    return app
