"""The binder's servers beside clients that connect and then stall."""

import asyncio
import ssl
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aiohttp import web

from gpuhold.admission.certificates import issue
from gpuhold.binder import connections, servers
from gpuhold.flags import Address
from lab.ports import free_port

PATIENCE = 15
IDENTITY = issue(["127.0.0.1"], datetime.now(UTC))


def request(path="/", length=2):
    return f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n\r\nok".encode()


@pytest.fixture(params=["tls", "plain"])
async def server(request, tmp_path, monkeypatch):
    """Takes 4 connections. /slow answers when `finish` is set."""
    monkeypatch.setattr(servers, "MAX_TLS_CONNECTIONS", 4)
    monkeypatch.setattr(servers, "MAX_PLAIN_CONNECTIONS", 4)
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 3600)
    port, entered, finish = free_port(), asyncio.Queue(), asyncio.Event()
    serving = trusting = None
    if request.param == "tls":
        (tmp_path / "pem").write_bytes(IDENTITY.certificate + IDENTITY.key)
        serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving.load_cert_chain(tmp_path / "pem")
        trusting = ssl.create_default_context(cadata=IDENTITY.bundle.decode())

    async def answer(call):
        entered.put_nowait(call.path)
        await call.read()
        if call.path == "/slow":
            await finish.wait()
        return web.Response(text="done")

    async def connect(data=b"", *, handshake=True):
        reader, writer = await asyncio.open_connection("127.0.0.1", port, ssl=trusting if handshake else None)
        stack.callback(writer.transport.abort)
        writer.write(data)
        return reader, writer

    application = web.Application()
    application.router.add_post("/{path:.*}", answer)
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(servers.serving(application, Address("127.0.0.1", port), "--flag", serving))
        yield SimpleNamespace(connect=connect, entered=entered, finish=finish)


async def is_answered(client):
    return b" 200 " in await asyncio.wait_for(client[0].readuntil(b"done"), PATIENCE)


async def is_closed(client):
    with suppress(ConnectionError):
        return await asyncio.wait_for(client[0].read(), PATIENCE) == b""
    return True


@pytest.mark.parametrize("data", [None, b"", request()[:20], request(length=9)], ids=["silent", "idle", "head", "body"])
async def test_a_request_that_does_not_arrive_in_time_is_cut_off(server, monkeypatch, data):
    monkeypatch.setattr(connections, "REQUEST_SECONDS", 0.05)
    with suppress(ConnectionError):  # On a busy machine, already during the handshake.
        assert await is_closed(await server.connect(data or b"", handshake=data is not None))


async def test_a_connection_is_kept_between_requests_but_not_for_ever(server, monkeypatch):
    client = await server.connect(request())
    assert await is_answered(client)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.01)
    client[1].write(request())
    assert (await is_answered(client), await is_closed(client)) == (True, True)


async def test_at_the_cap_the_longest_idle_make_room_and_an_open_request_is_spared(server):
    slow = await server.connect(request("/slow"))
    await server.entered.get()
    idle = [await server.connect(handshake=False) for _ in range(20)]
    assert await is_answered(await server.connect(request()))
    assert all([await is_closed(each) for each in idle[:18]])
    server.finish.set()
    assert await is_answered(slow)


async def test_when_all_connections_are_being_served_the_next_waits_for_one(server):
    slow = []
    for _ in range(4):
        slow.append(await server.connect(request("/slow")))
        await server.entered.get()
    late = asyncio.create_task(server.connect(request()))
    asyncio.get_running_loop().call_later(0.05, server.finish.set)
    assert (await is_answered(await late), server.finish.is_set()) == (True, True)
    assert all([await is_answered(each) for each in slow])


async def test_stalled_bodies_share_a_budget_from_which_the_largest_is_dropped(server, monkeypatch):
    monkeypatch.setattr(connections, "MAX_ARRIVING_BYTES", 1000)
    small = await server.connect(request(length=4))
    large, medium = [await server.connect(request(length=length)) for length in (900, 500)]
    assert await is_closed(large)
    small[1].write(b"ok")
    medium[1].write(b"x" * 498)
    assert (await is_answered(small), await is_answered(medium)) == (True, True)
