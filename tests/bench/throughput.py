"""Rates: of requests that are all there beforehand, and of pods that a tenant creates as fast as it can."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from msgspec.json import encode

from bench.contents import Size
from bench.installation import Installation, is_bound, order
from bench.meters import cpu_seconds, peak_mib
from bench.models import FREE_SHARE, GPUS_PER_NODE, TENANT_USER, node_name
from bench.scheduler import is_scheduled, scheduler_running
from bench.wire import Arrivals, Call, connect, create_all, creation, watching
from gpuhold.api.claims import ClaimStatus, decode_claim
from gpuhold.api.names import CLAIM_FINALIZER, KEEP_NODE_ANNOTATIONS, OWN_ANNOTATIONS
from gpuhold.binder.loop import _CLAIM_WRITES, _REPORT_WRITES
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.writes import patch_claim_status
from lab.api import Object
from lab.binder import NAMESPACE, SERVICE_ACCOUNT, USER
from lab.control_plane import ControlPlane
from lab.objects import RESOURCE
from lab.process import Process

_AT_ONCE = _CLAIM_WRITES + _REPORT_WRITES
_FULL_NODE = {
    "metadata": {
        "annotations": dict.fromkeys(KEEP_NODE_ANNOTATIONS, "true") | {OWN_ANNOTATIONS: ",".join(KEEP_NODE_ANNOTATIONS)}
    },
    "status": {"capacity": {FREE_SHARE: None}, "allocatable": {FREE_SHARE: None}},
}


class Round(NamedTuple):
    per_second: float
    # CPU for each placement. The bare loop runs inside the benchmark, so it has no figures of its own.
    apiserver_ms: float
    etcd_ms: float
    own_ms: float = 0
    peak_mib: float = 0


async def time_placements(plane: ControlPlane, placed: Arrivals, count: int, *placer: Process) -> Round:
    """From the first placement to the last that a watch sees."""
    processes = (plane.apiserver, plane.etcd, *placer)
    await placed.count(1)
    before = [cpu_seconds(each) for each in processes]
    await placed.count(count)
    costs = [1000 * (cpu_seconds(each) - start) / count for each, start in zip(processes, before, strict=True)]
    seconds = max(placed.times.values()) - min(placed.times.values())
    return Round((count - 1) / seconds, *costs, *map(peak_mib, placer))


def binder_round(lab: Installation, nodes: int, claims: int) -> Round:
    async def bind() -> Round:
        async with watching(lab.plane, "GPUClaim", is_bound) as bound:
            with lab.running(settled=False) as binder:
                return await time_placements(lab.plane, bound, claims, binder)

    _admit(lab, nodes, claims)
    result = asyncio.run(bind())
    held = Counter(claim["status"]["nodeName"] for claim in lab.api.list("GPUClaim"))
    assert max(held.values()) <= GPUS_PER_NODE, "a node has promised more GPUs than it has"
    return result


def bare_round(lab: Installation, nodes: int, claims: int) -> Round:
    """The binder's writes, under its identity and term, worked out beforehand. It has no watch of its own."""

    async def write(calls: list[Call]) -> Round:
        token = lab.plane.token(NAMESPACE, SERVICE_ACCOUNT)
        async with watching(lab.plane, "GPUClaim", is_bound) as bound, connect(lab.plane, token=token) as wire:
            return (await asyncio.gather(time_placements(lab.plane, bound, claims), wire.send_all(calls, _AT_ONCE)))[0]

    _admit(lab, nodes, claims)
    term, now = lab.api.get("GPUSettings", "cluster")["spec"]["term"], datetime.now(UTC)
    calls = []
    for number, claim in enumerate(lab.api.list("GPUClaim")):
        metadata = claim["metadata"]
        placed = claim_status.placed(ClaimStatus(), node_name(number // GPUS_PER_NODE), RESOURCE, now)
        status = claim_status.with_conditions(placed, None, now)
        body = patch_claim_status(decode_claim(encode(claim)), status, "bound").body
        path = lab.api.path("GPUClaim", metadata["name"], metadata["namespace"])
        calls.append(Call("PATCH", f"{path}/status?fieldManager={term}", body))
        if (number + 1) % GPUS_PER_NODE == 0:
            path = lab.api.path("Node", node_name(number // GPUS_PER_NODE))
            calls.append(Call("PATCH", f"{path}/status?fieldManager={term}", _FULL_NODE))
    return asyncio.run(write(calls))


def pod_round(plane: ControlPlane, pods: Sequence[Object], helper: Process | None = None) -> Round:
    """From the first creation to the last placement. The helper is what hands out the GPUs, beside the scheduler."""
    processes = (plane.apiserver, plane.etcd, *filter(None, [helper]))

    async def create() -> Round:
        calls = [creation(plane, pod) for pod in pods]
        async with watching(plane, "Pod", is_scheduled) as scheduled, connect(plane, TENANT_USER, ()) as wire:
            before, started = [cpu_seconds(each) for each in processes], time.perf_counter()
            await wire.send_all(calls)
            await scheduled.count(len(pods))
        costs = [1000 * (cpu_seconds(each) - start) / len(pods) for each, start in zip(processes, before, strict=True)]
        return Round(len(pods) / (max(scheduled.times.values()) - started), *costs, *map(peak_mib, processes[2:]))

    with scheduler_running(plane):
        return asyncio.run(create())


@contextmanager
def one_core_apart(plane: ControlPlane) -> Iterator[None]:
    """The benchmark, and any binder it starts, get one core and the control plane the rest, as on separate machines."""

    def confine(ours: set[int], theirs: set[int]) -> None:
        os.sched_setaffinity(0, ours)
        for server in (plane.apiserver, plane.etcd):
            for thread in Path(f"/proc/{server.pid}/task").iterdir():
                with suppress(ProcessLookupError):
                    os.sched_setaffinity(int(thread.name), theirs)

    cores = os.sched_getaffinity(0)
    confine({min(cores)}, cores - {min(cores)} or cores)
    try:
        yield
    finally:
        confine(cores, cores)


def _admit(lab: Installation, nodes: int, claims: int) -> None:
    """With the finalizer that the webhook adds. It is down with the binder, and is not asked about that user."""
    lab.fill(Size(nodes))
    orders = [order(number) for number in range(claims)]
    for each in orders:
        each["metadata"]["finalizers"] = [CLAIM_FINALIZER]
    create_all(lab.plane, orders, USER)
