"""The leader's metrics, on clusters that the binder's own rules have settled."""

import asyncio
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpuhold.api import names
from gpuhold.binder.cluster_metrics import page, units
from gpuhold.kube import time_slice
from gpuhold.rules.cache.errors import raise_error
from lab import tenants
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace, node, pod
from lab.paper_cluster import START, cluster_with, gated_pod, gpu_node, stamp
from lab.paper_shares import on_demand_cluster

ON_DEMAND = {names.RESERVATION_LABEL: "none"}
LABEL_ORDER = ("kind", "budget", "key", "namespace", "class", "reason", "period", "type", "currency")
HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PRICE = {"currency": "EUR", "perHour": "2.50", "onDemandPerHour": "4"}


def scrape(cluster, on_error=raise_error):
    """By the name without its prefix and unit, and the labels' values."""
    return figures(asyncio.run(page.cluster_page(cluster.view, cluster.now, on_error)))


def figures(text):
    families = list(text_string_to_metric_families(text.decode()))
    assert len(families) == len({each.name for each in families})
    samples = (each for family in families for each in family.samples)
    return {_title(each): each.value for each in samples}


def _title(sample):
    """The class l40s goes without saying."""
    labels = (sample.labels[key] for key in LABEL_ORDER if key in sample.labels)
    return " ".join([_short(sample.name), *(each for each in labels if each not in ("", "l40s"))])


def _short(name):
    return name.removeprefix("gpuhold_").removeprefix("cozystack_gpu_class_").removesuffix("_units")


def test_each_way_to_get_a_gpu_is_counted_once():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 2), gpu_budget("all", {"total": 7, "typo": 1}))
    cluster.launch("drawing", "n0")
    cluster.launch("paying", "n1", labels=ON_DEMAND)
    cluster.add(pod("old", {RESOURCE: 1}, nodeName="n1"))
    assert {name: value for name, value in scrape(cluster).items() if value} == {
        "capacity": 8,
        "bound": 5,
        "on_demand": 1,
        "raw": 1,
        "free": 2,
        "largest_order": 2,
        "namespace_held default": 5,
        "namespace_attached default": 3,
        "reservation_wanted default": 4,
        "reservation_held default": 4,
        "reservation_used default": 1,
        "budget_limit GPUBudget all total": 7,
        "budget_used GPUBudget all total": 5,
    }


def test_a_spot_pod_adds_its_units_and_its_cost_and_holds_nothing():
    offer = gpu_class("l40s", spot=True, price=PRICE | {"spotPerHour": "0.50"})
    cluster = on_demand_cluster(offer, gpu_reservation("team", "l40s", 4, 2))
    before = scrape(cluster)
    cluster.launch("cheap", "n0", 3, priorityClassName=names.SPOT_PRIORITY_CLASS)
    changed = {name: value for name, value in scrape(cluster).items() if value != before.get(name)}
    assert {name: value for name, value in changed.items() if not name.startswith("month_cost")} == {
        "spot": 3,
        "hourly_cost default Spot EUR": 1.5,
    }


def test_earmarked_units_are_not_free():
    orders = gpu_claim("small", "l40s", 1), gpu_claim("whole", "l40s", 4, wait=True)
    cluster = on_demand_cluster(gpu_class("l40s", earmarkAfter="30m"), *orders, nodes=1)
    gauges = ("free", "largest_order", "earmarked")
    assert [scrape(cluster)[name] for name in gauges] == [3, 3, 0]
    cluster.wait(HOUR)
    assert [scrape(cluster)[name] for name in gauges] == [0, 0, 3]


def test_a_pod_whose_claim_is_yet_to_be_attached_is_not_raw():
    cluster = on_demand_cluster()
    cluster.submit("p")
    cluster.pass_time()
    cluster.schedule("p", "n0")
    assert (cluster.view.ledger.account("n0", RESOURCE).raw, scrape(cluster)["raw"]) == (1, 0)


def test_a_reservation_waits_for_the_units_that_it_lacks():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 3), gpu_reservation("typo", "l40"))
    cluster.scale("team", 5)
    cluster.pass_time(90)
    found = scrape(cluster)
    assert (found["waiting"], found["longest_wait_seconds"], found["reservation_wanted default"]) == (4, 90, 10)
    assert not [name for name in found if name.endswith(" l40")]

    cluster.scale("team", 3)
    cluster.set_ready("n0", False)
    cluster.pass_time(400)
    found = scrape(cluster)
    assert (found["waiting"], found["lost"], found["reservation_held default"]) == (2, 2, 4)


def test_blocks_that_have_not_been_granted_are_not_held():
    cluster = on_demand_cluster()
    cluster.add(gpu_reservation("team", "l40s", 2, 2))
    cluster.step_until(lambda: cluster.blocks("team"))
    assert (scrape(cluster)["bound"], scrape(cluster)["reservation_held default"]) == (0, 0)


def test_a_tenants_quota_is_a_budget_and_max_count_caps_the_largest_order():
    quota = tenants.tenant_release("tenant-a", {f"{names.GROUP}/l40s": 3})
    claim = gpu_claim("a", "l40s", 2, namespace="tenant-a")
    offer = gpu_class("l40s", maxCount=4)
    cluster = cluster_with(
        node("n", 8), offer, tenants.tenant_namespace("tenant-a"), quota, claim, served=["HelmRelease"]
    )
    found = scrape(cluster)
    assert (found["budget_used Tenant tenant-a"], found["budget_limit Tenant tenant-a"]) == (2, 3)
    assert (found["free"], found["largest_order"]) == (6, 4)


def budget(name, limits=(), **terms):
    body = gpu_budget(name, dict(limits))
    return body | {"spec": body["spec"] | terms}


def test_waiting_orders_are_counted_by_reason_and_a_made_up_class_adds_no_series():
    orders = [gpu_claim("big", "l40s", 5), gpu_claim("bigger", "l40s", 6), gpu_claim("typo", "made-up")]
    found = scrape(on_demand_cluster(*orders))
    assert (found["waiting_orders Capacity"], found["waiting"]) == (2, 11)
    assert not [name for name in found if "made-up" in name]


def test_a_booking_is_booked_then_at_risk_then_wanted_and_at_last_nothing():
    def counted():
        found = scrape(cluster)
        return [found[name] for name in ("booked", "bookings_at_risk default", "reservation_wanted default", "waiting")]

    later = gpu_reservation("team", "l40s", 4, 2, startAt=stamp(START + DAY), duration="1d")
    cluster = on_demand_cluster(budget("b", maxAdvance="30d"), later)
    assert counted() == [8, 0, 0, 0]
    cluster.set_ready("n0", False)
    cluster.wait(HOUR)
    assert counted() == [8, 1, 0, 0]
    cluster.set_ready("n0", True)
    cluster.wait(DAY)
    assert counted() == [0, 0, 8, 0]
    cluster.wait(DAY)
    assert counted() == [0, 0, 0, 0]


def test_a_budget_for_each_namespace_shows_the_highest_use_and_the_hours_of_each():
    shared = budget("all", {"total": 8}, gpuHours={"limit": 100})
    each = budget("each", {"total": 4}, gpuHours={"limit": 10}, scope="PerNamespace")
    ever = budget("ever", gpuHours={"limit": 9999, "period": "Total"}, scope="PerNamespace")
    cluster = on_demand_cluster(shared, each, ever, namespace("other"))
    cluster.create(gpu_claim("a", "l40s", 3))
    cluster.create(gpu_claim("b", "l40s", 1, namespace="other"))
    cluster.wait(2 * HOUR)
    found = {name.removeprefix("budget_"): value for name, value in scrape(cluster).items() if "budget_" in name}
    assert (found["used GPUBudget all total"], found["used GPUBudget each total"]) == (4, 3)
    assert (found["limit_unit_seconds all Month"], found["limit_unit_seconds each other Month"]) == (360000, 36000)
    hours = {name.partition(" ")[2]: value / 3600 for name, value in found.items() if "used_unit_seconds" in name}
    own = {"each default Month": 6, "each other Month": 2, "ever default Total": 6, "ever other Total": 2}
    assert hours == {"all Month": 8, **own}

    cluster.wait(START + 31 * DAY + HOUR - cluster.now)
    found = scrape(cluster)
    assert found["budget_used_unit_seconds all Month"] == 4 * 3600
    assert found["budget_used_unit_seconds each other Month"] == 3600
    assert found["budget_used_unit_seconds ever other Total"] > 31 * 86400


def test_cost_grows_between_writes_outlasts_its_namespace_and_starts_again_each_month():
    def costs():
        return {name: value for name, value in scrape(cluster).items() if "_cost" in name and value}

    cluster = on_demand_cluster(gpu_class("l40s", price=PRICE), namespace("gone"))
    cluster.create(gpu_claim("a", "l40s", 2))
    cluster.create(gpu_claim("b", "l40s", namespace="gone"))
    cluster.wait(2 * HOUR)
    cluster.delete("GPUClaim", "gone/b")
    cluster.wait(HOUR)
    running = {"hourly_cost default Held EUR": 5}
    assert costs() == running | {"month_cost default Held EUR": 15, "month_cost gone Held EUR": 5}
    cluster.delete("Namespace", "gone")
    cluster.delete("GPUAccount", "gone/gpuhold")
    assert costs() == running | {"month_cost default Held EUR": 15, "month_cost Held EUR": 5}
    cluster.wait(START + 31 * DAY + HOUR - cluster.now)
    assert costs() == running | {"month_cost default Held EUR": 5}


def beating(name):
    return gpu_node(name, heartbeat={"renewTime": stamp(START), "durationSeconds": 900})


def test_an_agent_is_silent_only_where_one_should_be_heard():
    nodes = [
        node("n", 1),
        node("old", 1),
        node("down", 1, ready=False),
        node("off", 1, labels={names.AGENT_LABEL: "none"}),
    ]
    cluster = cluster_with(*nodes, beating("n"), gpu_node("old"), beating("down"), beating("off"))
    assert (scrape(cluster)["agents"], scrape(cluster)["silent_agents"]) == (1, 0)
    cluster.wait(timedelta(seconds=900))
    assert (scrape(cluster)["agents"], scrape(cluster)["silent_agents"]) == (1, 1)
    cluster.patch("GPUNode", "n", {"status": {"heartbeat": {"renewTime": stamp(cluster.now)}}})
    assert (cluster.wait(), scrape(cluster)["silent_agents"]) == ([], 0)


@pytest.mark.parametrize("lost_before", [False, True])
def test_a_node_under_maintenance_raises_nothing_that_has_an_alert_until_its_time_is_up(lost_before):
    def alarming():
        watched = ("missing", "lost", "class_lost_capacity", "silent_agents", "longest_wait_seconds")
        return {name for name in watched if scrape(cluster)[name]}

    cluster = cluster_with(node("n", 2), beating("n"), gpu_class("l40s"), gpu_claim("c", "l40s"))
    if lost_before:
        cluster.add(gpu_claim("other", "l40s"))
        cluster.wait()
        cluster.serve("n", 1)
        cluster.wait(HOUR)
        cluster.delete("GPUClaim", "other")
        assert "class_lost_capacity" in alarming()
    until = {names.MAINTENANCE_ANNOTATION: stamp(cluster.now + 2 * HOUR)}
    cluster.patch("Node", "n", {"metadata": {"annotations": until}, "spec": {"unschedulable": True}})
    cluster.serve("n", 0)
    cluster.add(gated_pod("p", ["c"]))
    cluster.wait(HOUR)
    assert (alarming(), scrape(cluster)["maintenance"], cluster.where("c")) == (set(), 2, ["n:Cordoned"])
    cluster.wait(2 * HOUR)
    assert len(alarming()) == 5


def test_a_maintenance_whose_end_cannot_be_read_hides_no_dead_node():
    cluster = cluster_with(node("n", 2), gpu_class("l40s"))
    cluster.maintain("n", "soon")
    cluster.set_ready("n", False)
    assert scrape(cluster)["missing"] == 2


async def test_other_tasks_run_during_a_scrape_and_may_change_the_cluster(monkeypatch):
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), *(gpu_claim(f"c{n}", "l40s") for n in range(4)))
    cluster.add(*(node(f"gone{n}", 1, ready=False) for n in range(3)))
    monkeypatch.setattr(time_slice, "time", SimpleNamespace(monotonic=count().__next__))
    monkeypatch.setattr(page, "_OBJECTS_AT_ONCE", 1)
    scraping = asyncio.create_task(page.cluster_page(cluster.view, cluster.now, raise_error))
    for _ in range(2):  # One slice for the class, and one for the first of those nodes.
        await asyncio.sleep(0)
    for number in range(3):
        cluster.delete("Node", f"gone{number}")
    found = figures(await scraping)
    assert (found["capacity"], found["bound"], found["missing"]) == (8, 4, 1)


def test_a_gauge_that_is_written_in_pieces_is_the_same(monkeypatch):
    cluster = cluster_with(*(gpu_class(f"c{n}", f"example.com/r{n}") for n in range(5)))
    whole = scrape(cluster)
    monkeypatch.setattr(page, "_SERIES_AT_ONCE", 2)
    assert scrape(cluster) == whole


def test_a_labels_value_stays_text():
    currency = 'a"} 1\nb\\n'
    cluster = on_demand_cluster(gpu_class("l40s", price=PRICE | {"currency": currency}), gpu_claim("c", "l40s"))
    assert scrape(cluster)[f"hourly_cost default Held {currency}"] == 2.5


def test_an_error_with_one_object_leaves_the_others_counted(monkeypatch):
    cluster = cluster_with(node("bad", 1, ready=False), node("good", 2, ready=False), gpu_class("l40s"))
    errors, real = [], units.working_units
    monkeypatch.setattr(units, "working_units", lambda *given: 1 / 0 if given[1].name == "bad" else real(*given))
    assert (scrape(cluster, lambda _, key, __: errors.append(key))["missing"], errors) == (2, ["bad"])


def test_the_totals_follow_nodes_and_claims_as_they_change_and_go():
    def counted():
        found = scrape(cluster)
        return [found[name] for name in ("capacity", "missing", "bound", "waiting")]

    orders = gpu_claim("fits", "l40s", 2), gpu_claim("waits", "l40s", 5)
    cluster = cluster_with(node("a", 4), node("b", 4), gpu_node("b"), gpu_class("l40s"), *orders)
    assert counted() == [8, 0, 2, 5]
    for name in ("fits", "waits"):
        cluster.delete("GPUClaim", name)
    cluster.wait()
    cluster.delete("Node", "a")
    assert counted() == [4, 0, 0, 0]
    # As an earlier leader wrote it. Nothing else about the node changes.
    cluster.patch("GPUNode", "b", {"status": {"expected": {RESOURCE: 6}}})
    assert counted() == [4, 2, 0, 0]
