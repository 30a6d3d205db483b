"""Priority, earmarks, and the line that tenants can see."""

from datetime import timedelta

import pytest

from gpuhold.rules.cache.node_marks import wanted_shares
from gpuhold.rules.cache.sets import find_set
from gpuhold.rules.fit.order_checks import order_refusal
from gpuhold.rules.steps.pipeline import decide
from lab.objects import gpu_budget, gpu_claim, gpu_class, gpu_reservation, namespace, node
from lab.paper_cluster import GRACE, cluster_with, gated_pod, gpu_node, stamp
from lab.paper_scenes import refuse
from lab.paper_shares import FREE, on_demand_cluster

PATIENCE = timedelta(minutes=30)
EARMARKING = gpu_class("l40s", earmarkAfter="30m")


def small(first, last):
    return [gpu_claim(f"s{number}", "l40s") for number in range(first, last)]


def with_priority(name, priority):
    budget = gpu_budget(name, {}, {"team": name})
    return namespace(name, labels={"team": name}), budget | {"spec": budget["spec"] | {"priority": priority}}


def earmarks(cluster, name, kind="GPUClaim"):
    return {each["nodeName"]: each["units"] for each in cluster.find(kind, name)["status"].get("earmarks", [])}


def release(cluster, *claims):
    for name in claims:
        cluster.delete("GPUClaim", name)
        cluster.wait()


def class_status(cluster):
    return cluster.find("GPUClass", "l40s")["status"]


def busy(*bodies, nodes=2, of_class=EARMARKING):
    """Nodes of 4, full of the claims s0, s1 and so on."""
    cluster = cluster_with(*(node(f"n{number}", 4) for number in range(nodes)), of_class, *small(0, 4 * nodes))
    cluster.add(*bodies)
    cluster.wait()
    return cluster


@pytest.mark.parametrize("restarts", [False, True])
def test_a_higher_priority_goes_first_then_age_and_no_hold_is_preempted(restarts):
    cluster = busy(*with_priority("low", -1), *with_priority("high", 5), nodes=1)
    keys = ["low/a", "default/b", "default/c", "high/d"]
    cluster.add(*(gpu_claim(key.split("/")[1], "l40s", namespace=key.split("/")[0]) for key in keys))
    cluster.wait()
    assert [each.get("priority", 0) for each in class_status(cluster)["queue"]] == [5, 0, 0, -1]
    served = []
    for number in range(4):
        if restarts:
            cluster.restart()
        release(cluster, f"s{number}")
        served += [key for key in keys if key not in served and cluster.where(key) == ["n0"]]
    assert (served, class_status(cluster).get("queue")) == (["high/d", "default/b", "default/c", "low/a"], None)


def test_a_changed_priority_reorders_those_that_wait():
    cluster = busy(
        *with_priority("t", 0), gpu_claim("old", "l40s"), gpu_claim("new", "l40s", 1, namespace="t"), nodes=1
    )
    cluster.patch("GPUBudget", "t", {"spec": {"priority": 1}})
    cluster.wait()
    assert [each.get("priority", 0) for each in class_status(cluster)["queue"]] == [1, 0]
    release(cluster, "s0")
    assert cluster.where("old", "t/new") == ["Pending:Capacity", "n0"]


def test_the_line_moves_without_a_write_to_those_who_wait():
    cluster = busy(*small(10, 30), nodes=1)
    cluster.delete("GPUClaim", "s0")
    assert {each.name for each in cluster.wait() if each.kind.name == "GPUClaim"} == {"s0", "s10"}
    assert len(class_status(cluster)["queue"]) == 19


@pytest.mark.parametrize(("of_class", "place"), [(EARMARKING, "n0"), (gpu_class("l40s"), "Pending:Capacity")])
def test_a_stream_of_small_orders_starves_a_large_one_only_without_earmarks(of_class, place):
    cluster = busy(gpu_claim("big", "l40s", 4), *small(10, 30), of_class=of_class)
    cluster.wait(PATIENCE)
    release(cluster, *(f"s{number}" for number in range(8)))
    assert cluster.where("big") == [place]


def test_it_earmarks_the_closest_node_after_its_wait_and_keeps_it_through_a_restart():
    cluster = busy(gpu_claim("big", "l40s", 4))
    release(cluster, "s0", "s4", "s5")
    cluster.wait(PATIENCE - timedelta(minutes=1))
    assert earmarks(cluster, "big") == {}
    cluster.wait(timedelta(minutes=1))
    cluster.restart()
    cluster.add(*small(10, 12))
    cluster.wait()
    assert (earmarks(cluster, "big"), cluster.where("s10", "s11")) == ({"n1": 4}, ["n0", "Pending:Capacity"])
    assert (class_status(cluster)["free"], class_status(cluster)["maxFreePerNode"]) == (0, 0)
    assert order_refusal(cluster.view, cluster.view.claims["default/s11"], cluster.now)
    assert cluster.wait(timedelta(hours=1)) == []
    release(cluster, "big")
    assert cluster.where("s11") == ["n1"]


def test_it_changes_to_a_node_that_has_come_closer():
    cluster = busy(gpu_claim("big", "l40s", 4), gpu_claim("next", "l40s"))
    cluster.wait(PATIENCE)
    release(cluster, "s4")
    assert (earmarks(cluster, "big"), cluster.where("next")) == ({"n1": 4}, ["Pending:Capacity"])
    release(cluster, "s0")
    assert (earmarks(cluster, "big"), cluster.where("next")) == ({"n1": 4}, ["n0"])


def test_only_the_first_in_line_collects_and_then_the_next():
    cluster = busy(*with_priority("vip", 1), gpu_claim("a", "l40s", 4), gpu_claim("b", "l40s", 4))
    cluster.wait(PATIENCE)
    assert (earmarks(cluster, "a"), earmarks(cluster, "b")) == ({"n0": 4}, {})
    cluster.add(gpu_claim("c", "l40s", 4, namespace="vip"))
    cluster.wait(PATIENCE)
    assert [bool(earmarks(cluster, name)) for name in ("a", "b", "vip/c")] == [False, False, True]
    release(cluster, "s0", "s1", "s2", "s3")
    assert (cluster.where("vip/c"), earmarks(cluster, "a"), earmarks(cluster, "b")) == (["n0"], {"n0": 4}, {})


@pytest.mark.parametrize("why", ["too large", "no such node", "budget", "budget fills later"])
def test_an_order_that_could_not_be_served_anyway_earmarks_nothing(why):
    spec = {"too large": {"count": 5}, "no such node": {"count": 4, "nodeSelector": {"zone": "x"}}}
    budget = gpu_budget("b", {"total": {"budget": 11, "budget fills later": 12}.get(why, 99)})
    cluster = busy(budget, gpu_claim("big", "l40s", **spec.get(why, {"count": 4})))
    cluster.wait(PATIENCE)
    if why == "budget fills later":
        cluster.add(gpu_class("other", "example.com/gpu"), node("o", {"example.com/gpu": 1}), gpu_claim("x", "other"))
    cluster.wait(timedelta(minutes=2))
    assert earmarks(cluster, "big") == {}
    cluster.patch("Node", "n1", {"metadata": {"labels": {"zone": "x"}}})
    cluster.serve("n1", 5)
    cluster.patch("GPUBudget", "b", {"spec": {"limits": {"total": 99}}})
    cluster.wait()
    assert list(earmarks(cluster, "big")) == ["n1"]


def test_a_hold_that_has_to_move_may_take_units_that_an_order_has_earmarked():
    cluster = busy(gpu_claim("big", "l40s", 4))
    release(cluster, "s4")
    cluster.wait(PATIENCE)
    cluster.serve("n0", 3)
    cluster.wait(2 * GRACE)
    assert cluster.where("s3") == ["n1"]


def test_a_pinned_pod_earmarks_only_a_node_that_it_allows():
    cluster = busy()
    cluster.patch("Node", "n1", {"metadata": {"labels": {"zone": "b"}}})
    cluster.add(gated_pod("p", [{"claimTemplate": {"className": "l40s", "count": 2}}], 2, nodeSelector={"zone": "b"}))
    release(cluster, "s0")
    cluster.wait(PATIENCE)
    cluster.add(*small(10, 14))
    release(cluster, "s4", "s5")
    assert cluster.pin("p") == "n1"


@pytest.mark.parametrize("large", ["reservation", "increase", "pod"])
def test_a_stream_of_on_demand_pods_starves_neither_a_reservation_nor_a_large_pod(large):
    own_pods = {"podSelector": {"matchLabels": {"team": "yes"}}}
    cluster = on_demand_cluster(EARMARKING, gpu_reservation("team", "l40s", 4, 0, **own_pods), nodes=3)
    for number in range(12):
        cluster.launch(f"p{number}", f"n{number % 3}")
    if large == "pod":
        cluster.submit("big", 4)
    elif large == "increase":
        cluster.wait(PATIENCE)
        cluster.scale("team", 2)
    else:
        cluster.add(gpu_reservation("big", "l40s", 4, 2, **own_pods))
    for number in range(12, 30):
        cluster.submit(f"p{number}")
    cluster.wait(PATIENCE + timedelta(seconds=5))
    assert [FREE in cluster.shares(f"n{number}") for number in range(3)] == [False, large == "pod", True]
    for number in range(12):
        if number % 3 < (1 if large == "pod" else 2):
            cluster.finish(f"p{number}")
            cluster.pass_time(5)
    assert all(cluster.is_gated(f"p{number}") for number in range(12, 30))
    if large == "pod":
        assert (cluster.is_gated("big"), cluster.shares("n0")) == (False, {FREE: 4})
    else:
        name = "big" if large == "reservation" else "team"
        assert (cluster.blocks(name), earmarks(cluster, name, "GPUReservation")) == ({"n0": 1, "n1": 1}, {})


@pytest.mark.parametrize(("end", "places"), [("repair", ["n", "Pending:Capacity"]), ("accept", ["Lost:Capacity", "n"])])
def test_a_lost_claim_keeps_what_is_left_until_it_is_rebound_or_the_loss_is_accepted(end, places):
    cluster = cluster_with(node("n", 8), gpu_node("n"), gpu_class("l40s"), gpu_claim("big", "l40s", 8))
    cluster.serve("n", 7)
    cluster.wait(2 * GRACE)
    cluster.restart()
    cluster.add(gpu_claim("one", "l40s"))
    cluster.wait()
    assert (cluster.where("big", "one"), class_status(cluster)["free"]) == (["Lost:Capacity", "Pending:Capacity"], 0)
    if end == "repair":
        cluster.serve("n", 8)
    else:
        cluster.delete("GPUNode", "n")
    cluster.wait()
    assert cluster.where("big", "one") == places


def test_two_lost_claims_of_one_node_do_not_block_each_other():
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), gpu_claim("a", "l40s", 4), gpu_claim("b", "l40s", 4))
    cluster.serve("n", 3)
    cluster.wait(2 * GRACE)
    cluster.serve("n", 5)
    cluster.wait()
    assert cluster.where("a", "b") == ["n", "Lost:Capacity"]


def test_a_collector_whose_priority_is_lowered_hands_over_to_an_older_order():
    cluster = busy(*with_priority("gold", 5), gpu_claim("older", "l40s", 4))
    cluster.add(gpu_claim("newer", "l40s", 4, namespace="gold"))
    cluster.wait(2 * PATIENCE)
    assert (earmarks(cluster, "older"), earmarks(cluster, "gold/newer")) == ({}, {"n0": 4})
    cluster.patch("GPUBudget", "gold", {"spec": {"priority": 0}})
    cluster.wait()
    assert (earmarks(cluster, "older"), earmarks(cluster, "gold/newer")) == ({"n0": 4}, {})


def test_a_pod_that_the_scheduler_refuses_for_something_else_earmarks_nothing_beside_another_collector():
    """It would drop the earmark as soon as it had it, and so write for ever."""
    cluster = on_demand_cluster(EARMARKING, nodes=1)
    cluster.submit("big", 4)
    cluster.pass_time()
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    cluster.patch("Pod", "big", {"status": {"conditions": [refused]}})
    cluster.wait(2 * PATIENCE)
    (big,) = cluster.view.claims.values()
    cluster.create(gpu_claim("other", "l40s"))
    cluster.patch("GPUClaim", "other", {"status": {"earmarks": [{"nodeName": "n0", "units": 1}]}})
    cluster.restart()
    assert not decide(cluster.view, cluster.config, find_set(cluster.view, big.ref), cluster.now + 2 * PATIENCE).writes


def test_a_pod_gets_the_share_that_it_has_collected_although_another_order_has_earmarked_there_too():
    """The gate lets it pass, so the scheduler must too."""
    cluster = on_demand_cluster(EARMARKING, gpu_claim("held", "l40s"), nodes=1)
    cluster.submit("big", 4)
    cluster.wait(PATIENCE + timedelta(seconds=5))
    release(cluster, "held")
    cluster.pass_time()
    cluster.create(gpu_claim("other", "l40s"))
    cluster.patch("GPUClaim", "other", {"status": {"earmarks": [{"nodeName": "n0", "units": 1}]}})
    assert (cluster.is_gated("big"), wanted_shares(cluster.view, cluster.config, "n0")) == (False, {FREE: 4})


def test_a_pods_earmark_opens_no_share_on_the_units_that_a_lost_claim_keeps():
    cluster = on_demand_cluster(EARMARKING, gpu_node("n0"), gpu_claim("lost", "l40s", 4), nodes=1)
    cluster.serve("n0", 3)
    cluster.wait(2 * GRACE)
    cluster.submit("pod", 3)
    cluster.pass_time()
    [of_pod] = (claim for claim in cluster.view.claims.values() if claim.on_demand)
    cluster.patch("GPUClaim", of_pod.key, {"status": {"earmarks": [{"nodeName": "n0", "units": 3}]}})
    assert (cluster.where("lost"), wanted_shares(cluster.view, cluster.config, "n0")) == (["Lost:Capacity"], {})


def test_a_pod_that_the_scheduler_refused_beside_free_units_collects_once_they_are_gone():
    cluster = on_demand_cluster(EARMARKING, nodes=1)
    cluster.submit("big", 4)
    cluster.pass_time()
    refuse(cluster, "big")
    cluster.wait(2 * PATIENCE)
    (big,) = cluster.view.claims.values()
    cluster.add(*small(0, 1))
    cluster.wait(timedelta(minutes=2))
    assert earmarks(cluster, big.name) == {"n0": 4}


def test_an_increase_does_not_collect_the_units_that_its_own_blocks_hold():
    cluster = on_demand_cluster(EARMARKING, gpu_reservation("team", "l40s", 3, 1), nodes=1)
    cluster.add(node("n1", 4), gpu_claim("other", "l40s", 4))
    cluster.pass_time()
    cluster.scale("team", 2)
    cluster.wait(2 * PATIENCE)
    assert earmarks(cluster, "team", "GPUReservation") == {"n1": 3}


def test_a_reservation_that_changes_just_as_the_collector_leaves_does_not_take_the_turn_of_an_older_claim():
    cluster = on_demand_cluster(EARMARKING, *small(0, 4), nodes=1)
    for order in (gpu_claim("first", "l40s", 4), gpu_claim("next", "l40s", 4), gpu_reservation("last", "l40s", 4, 1)):
        cluster.add(order)
        cluster.pass_time()
    cluster.wait(2 * PATIENCE)
    cluster.patch("GPUClaim", "first", {"metadata": {"deletionTimestamp": stamp(cluster.now), "finalizers": []}})
    cluster.patch("GPUReservation", "last", {"metadata": {"labels": {"changed": "yes"}}})
    cluster.pass_time()
    assert (earmarks(cluster, "next"), earmarks(cluster, "last", "GPUReservation")) == ({"n0": 4}, {})


def test_an_order_does_not_collect_beside_a_hold_of_its_own_set_that_leaves_it_too_little():
    cluster = on_demand_cluster(EARMARKING, gpu_claim("own", "l40s", 2), gpu_claim("other", "l40s", 2), nodes=1)
    cluster.add(gpu_claim("more", "l40s", 3), gated_pod("p", ["own", "more"], 5))
    cluster.wait(2 * PATIENCE)
    assert (cluster.where("more")[0].startswith("Pending"), earmarks(cluster, "more")) == (True, {})
