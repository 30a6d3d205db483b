"""How long a tenant waits, in milliseconds, until a watch shows the result."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from typing import NamedTuple

from bench.contents import held_claim
from bench.installation import Installation, is_bound, order
from bench.models import CLASS, TENANT_USER, gpu_pod, tenant
from bench.scheduler import is_scheduled
from bench.wire import connect, creation, watching
from gpuhold.api.shares import held_share
from lab import objects, vms
from lab.api import Object

_ORDER_PAUSE = 0.02
# Pods come at this pace whether or not the last was released, so a stall counts against all that it delays.
_POD_INTERVAL = 0.1
_ORDERING_CLIENTS = 4


class Release(NamedTuple):
    # From when the gated pod exists, and from when its creation was sent.
    gated_ms: float
    sent_ms: float


async def orders_to_bound(lab: Installation, samples: int) -> list[float]:
    return await _one_by_one(lab, [order(number) for number in range(samples)], is_bound, _ORDER_PAUSE)


async def pods_to_scheduled(lab: Installation, samples: int) -> list[float]:
    return await _one_by_one(lab, [gpu_pod(number) for number in range(samples)], is_scheduled, _POD_INTERVAL)


async def _one_by_one(
    lab: Installation, bodies: Sequence[Object], is_done: Callable[[Object], bool], pause: float
) -> list[float]:
    """From before the request is sent, so the webhook and the policies are included."""
    waits = []
    async with watching(lab.plane, bodies[0]["kind"], is_done) as done, connect(lab.plane, TENANT_USER, ()) as wire:
        for body in bodies:
            sent = time.perf_counter()
            await wire.send(creation(lab.plane, body))
            waits.append(1000 * (await done.of(body["metadata"]["name"]) - sent))
            await asyncio.sleep(pause)
    return waits


async def all_claims_bound(lab: Installation, count: int) -> float:
    async with watching(lab.plane, "GPUClaim", is_bound) as bound, connect(lab.plane, TENANT_USER, ()) as wire:
        sent = time.perf_counter()
        await wire.send_all(creation(lab.plane, order(number)) for number in range(count))
        await bound.count(count)
    return 1000 * (max(bound.times.values()) - sent)


async def reservation_usable(lab: Installation, blocks: int) -> float:
    """Until it is Active, and the Nodes have all its units in their shares."""
    reservation = objects.gpu_reservation("large", CLASS, 1, blocks, namespace=tenant(0))
    share, units_by_node = held_share(f"{tenant(0)}/large", objects.RESOURCE), {}

    def completes_shares(node: Object) -> bool:
        units_by_node[node["metadata"]["name"]] = int(node["status"]["allocatable"].get(share, 0))
        return sum(units_by_node.values()) == blocks

    async with (
        watching(lab.plane, "GPUReservation", lambda found: found.get("status", {}).get("phase") == "Active") as active,
        watching(lab.plane, "Node", completes_shares) as published,
        connect(lab.plane, TENANT_USER, ()) as wire,
    ):
        sent = time.perf_counter()
        await wire.send(creation(lab.plane, reservation))
        await published.count(1)
        return 1000 * (max(await active.of("large"), min(published.times.values())) - sent)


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
