"""Accepts a server's connections, and keeps idle or stalled ones from using up memory or locking others out.

aiohttp has no cap, no limit on the time that a request may take to arrive, and does not see a TLS handshake.
"""

import asyncio
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from ssl import SSLContext
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

log = logging.getLogger(__name__)

# For the handshake and the first request's headers, and again for each body. The API server waits no longer itself.
REQUEST_SECONDS = 10.0
# The API server closes its idle connections after 90 s. If we closed first, a review could be sent into the closing.
IDLE_SECONDS = 100.0
# For all the bodies that are still arriving, by their declared lengths.
MAX_ARRIVING_BYTES = 128 * 1024 * 1024
# At the cap, places change hands no faster than this, which leaves each newcomer the time to send its request.
_EVICTIONS_PER_SECOND = 1000
# In one round of the event loop, so that a burst does not hold it.
_ACCEPTS_PER_ROUND, _HANDSHAKES_PER_ROUND = 32, 4
# Small, so that a handler that reads slowly slows its sender.
_READ_AHEAD_BYTES = 16 * 1024


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, peer: socket.socket, closed: Callable[["_Connection"], None]) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            read_bufsize=_READ_AHEAD_BYTES,
        )
        self.peer = peer
        self._closed = closed

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._closed(self)


class Connections:
    """At the cap, a new connection replaces the one that has kept us waiting longest. None that we owe an answer."""

    def __init__(self, limit: int, tls: SSLContext | None) -> None:
        self._limit = limit
        self._tls = tls
        self._open: set[_Connection] = set()
        # Those whose peer has to act next, the longest wait first: since when, and the timer that ends it.
        self._waiting: dict[_Connection, tuple[float, asyncio.TimerHandle]] = {}
        self._arriving_bytes: dict[_Connection, int] = {}
        self._handshakes: set[asyncio.Task[None]] = set()
        self._handshake_slots = asyncio.Semaphore(_HANDSHAKES_PER_ROUND)

    async def accept(self, listener: socket.socket, server: web.Server) -> None:
        while True:
            for _ in range(_ACCEPTS_PER_ROUND):
                await self._accept_one(listener, server)
            await asyncio.sleep(0)

    async def close(self) -> None:
        for connection in list(self._open):
            self._drop(connection)
        await asyncio.gather(*self._handshakes)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = cast(_Connection, request.protocol)

        def body_arrived() -> None:
            # The body of a refused request can end after its answer.
            if self._arriving_bytes.pop(connection, None) is not None:
                self._stop_waiting(connection)

        self._wait_for_peer(connection, REQUEST_SECONDS)
        self._arriving_bytes[connection] = min(request.content_length or MAX_ARRIVING_BYTES, request.client_max_size)
        request.content.on_eof(body_arrived)
        while sum(self._arriving_bytes.values()) > MAX_ARRIVING_BYTES:
            self._drop(max(self._arriving_bytes, key=self._arriving_bytes.__getitem__))
        try:
            return await handler(request)
        finally:
            self._arriving_bytes.pop(connection, None)
            self._wait_for_peer(connection, IDLE_SECONDS)

    async def _accept_one(self, listener: socket.socket, server: web.Server) -> None:
        try:
            peer, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError as error:  # Such as having no file descriptor left.
            log.warning("cannot accept a connection", extra={"error": error.strerror})
            await asyncio.sleep(1)
            return
        try:
            await self._make_room()
        except asyncio.CancelledError:
            peer.close()
            raise
        connection = _Connection(server, peer, self._forget)
        self._open.add(connection)
        self._wait_for_peer(connection, REQUEST_SECONDS)
        handshake = asyncio.create_task(self._shake_hands(connection))
        self._handshakes.add(handshake)
        handshake.add_done_callback(self._handshakes.discard)

    async def _make_room(self) -> None:
        while len(self._open) >= self._limit:
            longest = next(iter(self._waiting), None)
            if longest and time.monotonic() - self._waiting[longest][0] >= self._limit / _EVICTIONS_PER_SECOND:
                self._drop(longest)
            else:
                await asyncio.sleep(0.01)

    async def _shake_hands(self, connection: _Connection) -> None:
        """Not before the peer has sent something: TLS takes a third of a MiB for each connection."""
        loop, spoke = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(connection.peer, spoke.set)
        await spoke.wait()
        loop.remove_reader(connection.peer)
        async with self._handshake_slots:
            await asyncio.sleep(0)
        if connection not in self._open:
            connection.peer.close()
            return
        try:
            await loop.connect_accepted_socket(lambda: connection, connection.peer, ssl=self._tls)
        except OSError:
            self._forget(connection)

    def _wait_for_peer(self, connection: _Connection, seconds: float) -> None:
        self._stop_waiting(connection)
        if connection in self._open:
            timer = asyncio.get_running_loop().call_later(seconds, self._drop, connection)
            self._waiting[connection] = (time.monotonic(), timer)

    def _stop_waiting(self, connection: _Connection) -> None:
        if wait := self._waiting.pop(connection, None):
            wait[1].cancel()

    def _drop(self, connection: _Connection) -> None:
        """Whatever stage it is in sees the end of the stream, and cleans up."""
        with suppress(OSError):  # The peer was quicker.
            connection.peer.shutdown(socket.SHUT_RDWR)
        self._forget(connection)

    def _forget(self, connection: _Connection) -> None:
        self._open.discard(connection)
        self._arriving_bytes.pop(connection, None)
        self._stop_waiting(connection)
