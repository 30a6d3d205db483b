"""The probe and metrics servers, and how any server is run."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from ssl import SSLContext

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from gpuhold.binder.connections import Connections
from gpuhold.flags import Address

# The API server opens a connection for each review under way. All three servers fit in 1024 file descriptors.
MAX_TLS_CONNECTIONS = 512
MAX_PLAIN_CONNECTIONS = 128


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


def metrics_page(text: Callable[[], Awaitable[bytes]]) -> web.Application:
    async def page(_: web.Request) -> web.Response:
        return web.Response(body=await text(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    application = web.Application()
    application.add_routes([web.get("/metrics", page)])
    return application


@asynccontextmanager
async def serving(
    application: web.Application, address: Address | None, flag: str, tls: SSLContext | None = None
) -> AsyncIterator[None]:
    connections = Connections(MAX_TLS_CONNECTIONS if tls else MAX_PLAIN_CONNECTIONS, tls)
    application.middlewares.append(connections.middleware)
    # A review that the API server has given up is not worth finishing.
    runner = web.AppRunner(application, shutdown_timeout=2, handler_cancellation=True)
    await runner.setup()
    assert runner.server
    async with AsyncExitStack() as stack:
        stack.push_async_callback(connections.close)
        stack.push_async_callback(runner.cleanup)
        for listener in await _listen(address, flag) if address else ():
            stack.enter_context(listener)
            stack.push_async_callback(_cancel, asyncio.create_task(connections.accept(listener, runner.server)))
        yield


async def _listen(address: Address, flag: str) -> list[socket.socket]:
    """asyncio binds a socket for each address family, but would accept without limit."""
    loop = asyncio.get_running_loop()
    try:
        async with await loop.create_server(asyncio.Protocol, address.host, address.port, start_serving=False) as bound:
            listeners = [each.dup() for each in bound.sockets]
        for listener in listeners:
            listener.listen(socket.SOMAXCONN)
    except OSError as error:
        raise ListenError(f"Cannot listen on port {address.port}: {error.strerror}. Change {flag}.") from None
    return listeners


async def _cancel(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
