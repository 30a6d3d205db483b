"""The probe and metrics servers."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from gpuhold.flags import Address


class ListenError(Exception):
    pass


def probes(is_ready: Callable[[], bool]) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readiness(request: web.Request) -> web.Response:
        return await health(request) if is_ready() else web.Response(status=503, text="not ready\n")

    application = web.Application()
    application.add_routes([web.get("/healthz", health), web.get("/readyz", readiness)])
    return application


def metrics_page() -> web.Application:
    async def page(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get("/metrics", page)])
    return application


@asynccontextmanager
async def serving(
    application: web.Application, address: Address | None, flag: str, tls: SSLContext | None = None
) -> AsyncIterator[None]:
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=2)
    await runner.setup()
    try:
        if address:
            try:
                await web.TCPSite(runner, address.host, address.port, ssl_context=tls).start()
            except OSError as error:
                raise ListenError(f"Cannot listen on port {address.port}: {error.strerror}. Change {flag}.") from None
        yield
    finally:
        await runner.cleanup()
