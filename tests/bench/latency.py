"""How long a tenant waits, in milliseconds, until a watch shows the result."""

import asyncio
import time
from collections.abc import Coroutine
from typing import NamedTuple

from bench.installation import TENANT_USER, Installation, held_claim, is_bound, order
from bench.models import tenant
from bench.wire import connect, creation, watching
from lab import objects, vms

_ORDER_PAUSE = 0.02
# Pods come at this pace whether or not the last was released, so a stall counts against all that it delays.
_POD_INTERVAL = 0.1
_ORDERING_CLIENTS = 4


class Release(NamedTuple):
    # From when the gated pod exists, and from when its creation was sent.
    gated_ms: float
    sent_ms: float


async def orders_to_bound(lab: Installation, samples: int) -> list[float]:
    """One at a time, from before the request is sent, so the webhook and the policies are included."""
    waits = []
    async with watching(lab.plane, "GPUClaim", is_bound) as bound, connect(lab.plane, TENANT_USER, ()) as wire:
        for claim in map(order, range(samples)):
            sent = time.perf_counter()
            await wire.send(creation(lab.plane, claim))
            waits.append(1000 * (await bound.of(claim["metadata"]["name"]) - sent))
            await asyncio.sleep(_ORDER_PAUSE)
    return waits


async def releases(lab: Installation, most: int, during: Coroutine[None, None, None] | None = None) -> list[Release]:
    """Each pod names a Bound claim of its own. With `during`, pods stop coming when that ends."""
    async with (
        watching(lab.plane, "Pod", lambda pod: not pod["spec"].get("schedulingGates")) as released,
        connect(lab.plane, TENANT_USER, ()) as wire,
    ):

        async def start(number: int) -> Release:
            pod = objects.pod(f"pod-{number}", namespace=tenant(number), **vms.consumer([held_claim(number)]))
            sent = time.perf_counter()
            await wire.send(creation(lab.plane, pod))
            gated = time.perf_counter()
            end = await released.of(pod["metadata"]["name"])
            return Release(1000 * (end - gated), 1000 * (end - sent))

        burst = during and asyncio.create_task(during)
        pods: list[asyncio.Task[Release]] = []
        while len(pods) < most and not (burst and burst.done()):
            pods.append(asyncio.create_task(start(len(pods))))
            await asyncio.sleep(_POD_INTERVAL)
        if burst:
            await burst
        return await asyncio.gather(*pods)


async def new_orders(lab: Installation, count: int) -> None:
    """Tenants order as fast as the API server answers. Ends when all are Bound."""
    async with watching(lab.plane, "GPUClaim", is_bound) as bound, connect(lab.plane, TENANT_USER, ()) as wire:
        await wire.send_all((creation(lab.plane, order(number)) for number in range(count)), _ORDERING_CLIENTS)
        await bound.count(count)


async def queued_orders(lab: Installation, count: int) -> None:
    """A budget is raised, so that all the orders behind it come due at once. Ends when all are Bound."""
    async with watching(lab.plane, "GPUClaim", is_bound) as bound:
        await asyncio.to_thread(lab.set_cap, count)
        await bound.count(count)
