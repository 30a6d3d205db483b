"""The real loop beside the other tasks of its thread, and with one tenant's large set."""

import asyncio
from types import SimpleNamespace

from prometheus_client import REGISTRY

from gpuhold.binder.errors import log_and_count
from gpuhold.binder.loop import Loop
from gpuhold.kube import time_slice
from gpuhold.kube.tasks import race
from gpuhold.rules.engine import planner
from lab import vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, gated_pod

PATIENCE = 60


async def lead_until_written(cluster, name, *beside):
    """No write is ever answered. Returns the paths of those that were sent."""
    paths, reached = [], asyncio.Event()

    async def hang(_, path, *_rest):
        paths.append(path)
        if f"/gpuclaims/{name}" in path:
            reached.set()
        await asyncio.Event().wait()

    watcher = SimpleNamespace(cache=cluster.cache, clock=lambda: cluster.now, feeds={}, news=asyncio.Event())
    loop = Loop(SimpleNamespace(request=hang), watcher, cluster.config, lambda: True)
    await asyncio.wait_for(race(loop.run(), reached.wait(), *beside), PATIENCE)
    return paths


async def test_other_tasks_run_between_decisions_that_each_use_up_a_slice(monkeypatch):
    cluster = cluster_with(node("n", 20), gpu_class("l40s"), *(gpu_claim(f"c{n}", "l40s") for n in range(10)))
    cluster.add(gpu_claim("last", "l40s"))
    turns, real = [], planner.decide
    monkeypatch.setattr(time_slice, "time", SimpleNamespace(monotonic=lambda: turns.count("d")))
    monkeypatch.setattr(planner, "decide", lambda *arguments: turns.append("d") or real(*arguments))

    async def keep_the_lease():
        while True:
            turns.append("L")
            await asyncio.sleep(0)

    await lead_until_written(cluster, "last", keep_the_lease())
    assert turns.count("d") == 11
    assert "dd" not in "".join(turns)


async def test_a_pod_with_many_claims_leaves_slots_for_others():
    cluster = cluster_with(node("n", 100), gpu_class("l40s"))
    cluster.add(gated_pod("wide", [vms.template_claim("l40s")] * 50), gpu_claim("other", "l40s"))
    paths = await lead_until_written(cluster, "other")
    assert sum(path.endswith("/gpuclaims") for path in paths) == 16


async def test_an_error_is_logged_and_counted_and_the_loop_goes_on(monkeypatch, caplog):
    def counted():
        return REGISTRY.get_sample_value("gpuhold_internal_errors_total", {"activity": "decision"})

    cluster, real, before = cluster_with(node("n", 2), gpu_class("l40s")), planner.decide, counted()
    cluster.add(gpu_claim("bad", "l40s"), gpu_claim("good", "l40s"))
    cluster.cache.errors.handler = log_and_count
    monkeypatch.setattr(planner, "decide", lambda *given: 1 / 0 if given[2].claims[0].name == "bad" else real(*given))
    await lead_until_written(cluster, "good")
    assert counted() == before + 1
    assert [(record.key, record.exc_info[0]) for record in caplog.records] == [("default/bad", ZeroDivisionError)]
