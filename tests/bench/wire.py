"""A client that is cheap enough to share two cores with what it measures."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple

import aiohttp
from msgspec.json import decode, encode

from lab.api import JSON, MERGE_PATCH, ApiError, Object
from lab.control_plane import ControlPlane
from lab.errors import LabError

# The longest that any one measurement may wait for the next piece of progress.
PATIENCE = 120


class Call(NamedTuple):
    method: str
    path: str
    body: object


class Wire:
    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.session = session

    async def send(self, call: Call) -> None:
        headers = {"Content-Type": MERGE_PATCH if call.method == "PATCH" else JSON}
        async with self.session.request(call.method, call.path, data=encode(call.body), headers=headers) as reply:
            body = await reply.read()
            if reply.status >= 400:
                raise ApiError(f"{call.method} {call.path}", reply.status, body.decode())

    async def send_all(self, calls: Iterable[Call], at_once: int = 16) -> None:
        remaining = iter(calls)

        async def work() -> None:
            for call in remaining:
                await self.send(call)

        await asyncio.gather(*(work() for _ in range(at_once)))


@asynccontextmanager
async def connect(
    plane: ControlPlane, user: str = "admin", groups: Sequence[str] = ("system:masters",), *, token: str = ""
) -> AsyncIterator[Wire]:
    tls = ssl.create_default_context(cafile=plane.authority.certificate)
    if not token:
        tls.load_cert_chain(plane.authority.issue(user, groups))
    async with aiohttp.ClientSession(
        plane.url,
        connector=aiohttp.TCPConnector(ssl=tls),
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=1 << 20,
    ) as session:
        yield Wire(session)


class Arrivals:
    """When a watch first showed each object, by name, in the state that is waited for."""

    def __init__(self) -> None:
        self.times: dict[str, float] = {}
        self._news = asyncio.Event()

    def note(self, name: str) -> None:
        self.times.setdefault(name, time.perf_counter())
        self._news.set()

    async def until(self, done: Callable[[], bool]) -> None:
        while not done():
            self._news.clear()
            try:
                async with asyncio.timeout(PATIENCE):
                    await self._news.wait()
            except TimeoutError:
                raise LabError(f"Nothing has happened for {PATIENCE} s, after {len(self.times)} objects.") from None

    async def of(self, name: str) -> float:
        await self.until(lambda: name in self.times)
        return self.times[name]

    async def count(self, number: int) -> None:
        await self.until(lambda: len(self.times) >= number)


@asynccontextmanager
async def watching(plane: ControlPlane, kind: str, arrived: Callable[[Object], object]) -> AsyncIterator[Arrivals]:
    """Sees only what changes from now on."""
    arrivals, path = Arrivals(), plane.api.path(kind, namespace="")
    version = plane.api.request("GET", path, limit="1")["metadata"]["resourceVersion"]
    async with connect(plane) as wire:

        async def open_watch(version: str) -> aiohttp.ClientResponse:
            return await wire.session.get(f"{path}?watch=true&resourceVersion={version}")

        async def read(reply: aiohttp.ClientResponse, version: str) -> None:
            while True:
                async for line in reply.content:
                    found = decode(line)["object"]
                    version = found["metadata"]["resourceVersion"]
                    if arrived(found):
                        arrivals.note(found["metadata"]["name"])
                # The API server ends a watch that falls behind, as one can when every core is busy.
                reply = await open_watch(version)

        reader = asyncio.create_task(read(await open_watch(version), version))
        try:
            yield arrivals
        finally:
            reader.cancel()


def create_all(plane: ControlPlane, bodies: Iterable[Object], user: str = "admin") -> None:
    async def create() -> None:
        async with connect(plane, user) as wire:
            await wire.send_all(creation(plane, body) for body in bodies)

    asyncio.run(create())


def creation(plane: ControlPlane, body: Object) -> Call:
    return Call("POST", plane.api.path(body["kind"], namespace=body["metadata"].get("namespace")), body)
