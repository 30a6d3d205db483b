"""List, then watch, for ever."""

import asyncio
import logging
import random
import time
from contextlib import aclosing
from typing import Protocol

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import Client, Query, status_error
from gpuhold.kube.discovery import Discovery
from gpuhold.kube.errors import ApiError, KubeError

log = logging.getLogger(__name__)

# The server ends each watch within this time. One that outlives it has gone silent, which TCP would not tell us.
WATCH_SECONDS = (20, 30)
_SILENCE_MARGIN = 5
# How long a kind still counts as absent once the server has stopped saying so. A watch can be as late.
_ABSENCE_SECONDS = 25
# How long objects are read before other tasks get a turn.
_SLICE_SECONDS = 0.01


class Header(Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    # Whether a watch event tells of a new object.
    added: bool = False


class _Headed(Struct):
    metadata: Header


class _Event(Struct):
    type: str
    object: Raw


_events = Decoder(_Event)
_headers = Decoder(_Headed)


def header_of(raw: bytes) -> Header:
    return _headers.decode(raw).metadata


class Sink(Protocol):
    def list_started(self) -> None: ...
    def listed(self, raw: bytes) -> None: ...
    def list_finished(self) -> None: ...
    def list_failed(self, *, served: bool) -> None: ...
    def changed(self, header: Header, raw: bytes) -> None: ...
    def deleted(self, header: Header) -> None: ...


class Reflector:
    def __init__(self, client: Client, path: str, query: Query, sink: Sink, discovery: Discovery | None = None) -> None:
        self._client = client
        self._discovery = discovery or Discovery(client)
        self._path = path
        self._query = query
        self._sink = sink
        # Where the watch resumes. Empty means that we must list.
        self._version = ""
        self._pause_at = 0.0

    async def run(self) -> None:
        backoff = Backoff()
        complaint = ""
        absent_until = 0.0
        while True:
            try:
                await (self._watch() if self._version else self._list())
                backoff.reset()
                complaint, absent_until = "", 0.0
            except (KubeError, DecodeError) as error:
                status = error.status if isinstance(error, ApiError) else None
                if not self._version:
                    if status == 404:
                        self._sink.list_failed(served=False)
                        await self._discovery.wait_for(self._path)
                        absent_until = time.monotonic() + _ABSENCE_SECONDS
                        continue
                    if status == 403 or time.monotonic() >= absent_until:
                        self._sink.list_failed(served=True)
                # 410: our version has been compacted away. 504: the server has not reached it, as after a restore.
                if status in (404, 410, 504) or isinstance(error, DecodeError):
                    self._version = ""
                elif str(error) != complaint:
                    complaint = str(error)
                    log.warning("cannot watch; trying again", extra={"path": self._path, "error": complaint})
                await asyncio.sleep(backoff.pause(error))

    async def _list(self) -> None:
        self._sink.list_started()
        version = ""
        async for page in self._client.pages(self._path, self._query):
            version = page.version
            for raw in page.items:
                self._sink.listed(raw)
                await self._let_others_run()
        self._sink.list_finished()
        self._version = version

    async def _watch(self) -> None:
        seconds = random.randint(*WATCH_SECONDS)
        query = {
            **self._query,
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with aclosing(self._client.lines(self._path, query, seconds=seconds + _SILENCE_MARGIN)) as lines:
            async for line in lines:
                event = _events.decode(line)
                raw = bytes(event.object)
                if event.type == "ERROR":
                    raise status_error(raw)
                header = header_of(raw)
                if event.type == "DELETED":
                    self._sink.deleted(header)
                elif event.type != "BOOKMARK":
                    self._sink.changed(replace(header, added=True) if event.type == "ADDED" else header, raw)
                self._version = header.resource_version
                await self._let_others_run()
        # A server that is shutting down ends each watch at once.
        await asyncio.sleep(0.05)

    async def _let_others_run(self) -> None:
        """Objects that have already arrived are read without any wait, and they can be many and large."""
        if time.monotonic() >= self._pause_at:
            await asyncio.sleep(0)
            self._pause_at = time.monotonic() + _SLICE_SECONDS
