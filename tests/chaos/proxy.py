"""A loopback proxy between one replica and the real API server, which spoils the requests that it is told to."""

import asyncio
import ssl
import threading
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from email.utils import formatdate

import aiohttp
from aiohttp import web

from lab.ports import free_port

PASSED_HEADERS = ("Authorization", "Content-Type", "Accept", "User-Agent", "Retry-After")
EXPIRED = b'"reason":"Expired","code":410'


class EventLoop:
    """Runs the proxies beside the synchronous lab."""

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.run(self._cancel_all())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def run(self, job):
        return asyncio.run_coroutine_threadsafe(job, self._loop).result()

    async def _cancel_all(self):
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@dataclass(eq=False)
class Trap:
    """Takes the first request that matches, and any others in the `seconds` after it."""

    matches: Callable[[web.Request], bool]
    handle: Callable[["Proxy", web.Request], Awaitable[web.StreamResponse]]
    seconds: float = 0
    sprung_at: float | None = None

    def takes(self, request):
        if not self.matches(request):
            return False
        if self.sprung_at is None:
            self.sprung_at = time.monotonic()
            return True
        return time.monotonic() < self.sprung_at + self.seconds


@dataclass(eq=False)
class Watch:
    request: web.Request
    silent: bool = False
    expired: bool = False
    ended: threading.Event = field(default_factory=threading.Event)


class Proxy:
    def __init__(self, plane, loop):
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.traps = []
        # The binder sets its clock by the Date headers, so this moves it into the future.
        self.seconds_ahead = 0
        self._watches = []
        self._plane, self._loop = plane, loop

    def __enter__(self):
        self._loop.run(self._start())
        return self

    def __exit__(self, *_):
        self._loop.run(self._runner.cleanup())
        self._loop.run(self._session.close())

    def watches(self, plural):
        return [watch for watch in list(self._watches) if watch.request.path.endswith(f"/{plural}")]

    def cut(self, watch):
        async def in_loop():
            hang_up(watch.request)

        self._loop.run(in_loop())

    async def ask(self, request):
        """The real server's answer."""
        async with self._open(request, await request.read(), request.query) as reply:
            return web.Response(status=reply.status, body=await reply.read(), headers=self._headers(reply))

    async def rewind(self, watch):
        """Resumes it from the first version, if the server answers that with a 410.

        A young server still has all history, and would replay it. No client that asks for a later version gets that.
        """
        first = {"resourceVersion": "1"}
        async with self._open(watch.request, None, {**watch.request.query, **first, "timeoutSeconds": "1"}) as reply:
            is_forgotten = EXPIRED in await reply.read()
        return await self.stream(watch, **(first if is_forgotten else {}))

    async def stream(self, watch, **changed_query):
        request = watch.request
        self._watches.append(watch)
        try:
            async with self._open(request, None, {**request.query, **changed_query}) as reply:
                response = web.StreamResponse(status=reply.status, headers=self._headers(reply))
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    watch.expired |= EXPIRED in chunk
                    if not watch.silent:
                        await response.write(chunk)
            return response
        finally:
            try:
                if watch.silent and not asyncio.current_task().cancelling():
                    await asyncio.Future()  # Not even the end gets through. Only the client's leaving ends this.
            finally:
                self._watches.remove(watch)
                watch.ended.set()

    async def _handle(self, request):
        try:
            await request.read()
            if trap := next((trap for trap in list(self.traps) if trap.takes(request)), None):
                return await trap.handle(self, request)
            return await (self.stream(Watch(request)) if is_watch(request) else self.ask(request))
        except (aiohttp.ClientError, OSError):
            return hang_up(request)

    def _headers(self, reply):
        return _passed(reply.headers) | {"Date": formatdate(time.time() + self.seconds_ahead, usegmt=True)}

    def _open(self, request, body, query):
        url = self._plane.url + request.path
        return self._session.request(request.method, url, params=query, data=body, headers=_passed(request.headers))

    async def _start(self):
        authority = self._plane.authority
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=authority.certificate), limit=0),
            timeout=aiohttp.ClientTimeout(),
            skip_auto_headers=["Accept-Encoding"],
        )
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(authority.issue("proxy", addresses=["127.0.0.1"]))
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, ssl_context=serving).start()


class HeldWrite:
    """A trap's handler that keeps a write until `release`, whether or not its sender still waits."""

    def __init__(self, *, sender_waits):
        self.release = threading.Event()
        self.answer = None
        self._sender_waits = sender_waits

    async def __call__(self, proxy, request):
        self._delivery = asyncio.create_task(self._deliver(proxy, request))
        return await asyncio.shield(self._delivery) if self._sender_waits else hang_up(request)

    async def _deliver(self, proxy, request):
        while not self.release.is_set():  # noqa: ASYNC110 (another thread sets it)
            await asyncio.sleep(0.05)
        try:
            self.answer = await proxy.ask(request)
        except aiohttp.ClientError:
            self.answer = web.Response(status=502)
        return self.answer


def is_watch(request):
    return "watch" in request.query


def is_claim_write(request):
    return request.method == "PATCH" and "/gpuclaims/" in request.path


def hang_up(request):
    if request.transport:
        request.transport.abort()
    return web.Response(status=502)


def _passed(headers):
    return {name: headers[name] for name in PASSED_HEADERS if name in headers}
