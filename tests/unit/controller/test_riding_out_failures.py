"""The real loop, writer and reflector when some requests keep failing."""

import asyncio
import json
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from types import SimpleNamespace

import pytest

from gpuhold.api import kinds
from gpuhold.binder.loop import Loop
from gpuhold.binder.writer import Writer
from gpuhold.kube import reflector
from gpuhold.kube.backoff import Backoff
from gpuhold.kube.client import connect
from gpuhold.kube.errors import ApiError, UnreachableError
from gpuhold.kube.tasks import race
from gpuhold.rules.output.writes import Outcome, create
from gpuhold.rules.reports.by_kind import REPORTS
from lab.objects import gpu_budget, gpu_claim, gpu_class, namespace, node
from lab.paper_cluster import cluster_with, gated_pod

PATIENCE = 15


def watcher_of(cluster):
    feeds = {each.source.kind: each for each in cluster.feeds.values()}
    return SimpleNamespace(cache=cluster.cache, clock=lambda: cluster.now, feeds=feeds, news=asyncio.Event())


async def lead_until_a_healthy_claim_is_written(broken_claims):
    """A webhook that is down refuses every write to one namespace."""
    cluster = cluster_with(namespace("broken"), node("n", 1000), gpu_class("l40s"))
    cluster.settle()
    cluster.add(*(gpu_claim(f"c{number}", "l40s", namespace="broken") for number in range(broken_claims)))
    cluster.add(gpu_claim("healthy", "l40s"))
    reached, written = asyncio.Event(), []

    async def request(method, path, *_):
        written.append(path.rpartition("/")[2])
        if "/healthy" in path:
            reached.set()
        raise ApiError(500, "failed calling webhook")

    loop = Loop(SimpleNamespace(request=request), watcher_of(cluster), cluster.config, lambda: True)
    await asyncio.wait_for(race(loop.run(), reached.wait()), PATIENCE)
    return cluster.view, written


async def test_hundreds_of_failing_writes_do_not_stop_another_tenants():
    _, written = await lead_until_a_healthy_claim_is_written(280)
    assert written.index("healthy") >= 280


async def test_a_former_leaders_webhooks_count_no_units_that_it_had_only_booked():
    view, _ = await lead_until_a_healthy_claim_is_written(2)
    assert view.free_units("l40s").total == 1000


async def test_orders_make_way_for_a_pod_and_resume_although_no_write_is_answered(monkeypatch):
    # Or the deadline of the class's status would wake the loop too.
    monkeypatch.setitem(REPORTS, kinds.CLASS, REPORTS[kinds.CLASS]._replace(interval=timedelta(hours=1)))
    cluster = cluster_with(node("n", 100), gpu_class("l40s"), gpu_claim("held", "l40s"))
    cluster.add(*(gpu_claim(f"order-{number}", "l40s") for number in range(60)), gated_pod("p", ["held"]))
    claims, two_sent, all_slots_used = [], asyncio.Event(), asyncio.Event()

    async def hang(_, path, *_rest):
        if "/gpuclaims/" in path:
            claims.append(path.removesuffix("/status").rpartition("/")[2])
            # On a busy machine the loop's slice can end between the first two.
            if reached := {2: two_sent, 48: all_slots_used}.get(len(claims)):
                reached.set()
        await asyncio.Event().wait()

    async def look():
        await two_sent.wait()
        assert claims == ["held", "order-0"]
        await all_slots_used.wait()

    loop = Loop(SimpleNamespace(request=hang), watcher_of(cluster), cluster.config, lambda: True)
    await asyncio.wait_for(race(loop.run(), look()), PATIENCE)
    assert claims[1:] == [f"order-{number}" for number in range(47)]


async def test_reports_make_way_for_a_pod_too():
    cluster = cluster_with(node("n", 100), gpu_class("l40s"), gpu_claim("held", "l40s"))
    cluster.add(*(gpu_budget(f"b{number}", {"total": 9}) for number in range(10)), gated_pod("p", ["held"]))
    beside_the_pod, all_slots_used = [], asyncio.Event()

    async def hang(_, path, *_rest):
        if "/gpuclaims/" not in path and "/events" not in path:
            beside_the_pod.append(loop._pods_first is not None)
            if len(beside_the_pod) == 6:
                all_slots_used.set()
        await asyncio.Event().wait()

    loop = Loop(SimpleNamespace(request=hang), watcher_of(cluster), cluster.config, lambda: True)
    await asyncio.wait_for(race(loop.run(), all_slots_used.wait()), PATIENCE)
    assert beside_the_pod[2:] == [False] * 4


async def test_a_create_in_a_namespace_that_went_meanwhile_is_given_up():
    cluster, answers, outcomes = cluster_with(), [UnreachableError("no answer"), ApiError(404, "no namespace")], []
    write = create(kinds.WORKLOAD, {"name": "gpu-a", "namespace": "gone"}, {}, "created Workload")
    cluster.planner.in_flight.add(write, write.ref, cluster.now)
    cluster.planner.answered = lambda write, outcome, *_rest: outcomes.append(outcome)

    async def request(*_):
        raise answers.pop(0)

    await Writer(SimpleNamespace(request=request), watcher_of(cluster), cluster.planner, lambda: True).deliver(write)
    assert outcomes == [Outcome.REFUSED]


@pytest.mark.parametrize(
    ("statuses", "trust", "served"),
    [
        ([404, 503, 429, 404], 60, [False, False]),
        ([404, 503], 0, [False, True]),
        ([404, 403], 60, [False, True]),
        ([503], 60, [True]),
    ],
    ids=["hiccup", "outage", "installed but forbidden", "never known"],
)
async def test_a_hiccup_does_not_put_an_absent_kind_in_doubt(monkeypatch, statuses, trust, served):
    """Doubt about HelmReleases stops orders, also on a cluster that has never had Flux."""
    monkeypatch.setattr(reflector, "_ABSENCE_SECONDS", trust)
    monkeypatch.setattr(Backoff, "pause", lambda *_: 0)
    left, told = list(statuses), []

    def pages(*_):
        raise ApiError(left.pop(0), "")

    sink = SimpleNamespace(list_started=lambda: None, list_failed=lambda served: told.append(served))
    at_once = SimpleNamespace(wait_for=lambda _: asyncio.sleep(0))
    with suppress(IndexError):
        await reflector.Reflector(SimpleNamespace(pages=pages), "/", {}, sink, at_once).run()
    assert told == served


async def test_requests_that_hang_leave_a_connection_for_the_lease(tmp_path):
    hanging, connections, all_arrived = 120, [], asyncio.Event()

    def accept(_, writer):
        connections.append(writer)
        if len(connections) > hanging:
            all_arrived.set()

    async with AsyncExitStack() as stack:
        listener = await asyncio.start_server(accept, "127.0.0.1", 0, backlog=200)
        stack.callback(lambda: [each.close() for each in (listener, *connections)])
        config = {
            "clusters": [
                {"name": "c", "cluster": {"server": f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"}}
            ],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "x",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        client = await stack.enter_async_context(connect(str(tmp_path / "config"), agent="test"))
        await race(all_arrived.wait(), *(client.request("GET", "/", seconds=PATIENCE) for _ in range(hanging + 1)))
    assert all_arrived.is_set()
