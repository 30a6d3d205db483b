"""Idle claims are moved so that a large order fits."""

import pytest

from gpuhold.api.claims import Claim
from gpuhold.rules.fit.order_checks import order_refusal
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import GRACE, cluster_with, gated_pod

ORDER = Claim(key="default/big", name="big", namespace="default", class_name="l40s", count=8)


def scattered(*layout, **spec):
    """Nodes n0, n1 and so on, of 8, each with idle claims of these sizes, named n0-0, n0-1 and so on."""
    cluster = cluster_with(gpu_class("l40s", **{"makeRoom": True} | spec))
    for number, sizes in enumerate(layout):
        cluster.add(node(f"n{number}", 8, labels={"zone": "a"}))
        cluster.add(*(gpu_claim(f"n{number}-{each}", "l40s", size) for each, size in enumerate(sizes)))
        cluster.wait()
        cluster.serve(f"n{number}", sum(sizes))
    for number in range(len(layout)):
        cluster.serve(f"n{number}", 8)
    cluster.wait()
    return cluster


def order(cluster):
    """Returns the claims that moved."""
    cluster.add(gpu_claim("big", "l40s", 8))
    return [each.name for each in cluster.wait(GRACE) if each.summary == "moved"]


def test_the_node_with_the_fewest_moves_is_cleared_and_the_holds_go_on():
    cluster = scattered([1, 1], [3], [1, 1, 1])
    since = cluster.status("n1-0")["heldSince"]
    assert order_refusal(cluster.view, ORDER, cluster.now) is None
    assert (order(cluster), cluster.where("big", "n1-0")) == (["n1-0"], ["n1", "n2"])
    assert (cluster.status("n1-0")["heldSince"], cluster.usage(), cluster.status("big").get("earmarks")) == (
        since,
        [],
        None,
    )


def test_room_is_made_for_the_claims_of_one_pod_together():
    cluster = scattered([1, 1], [1, 1, 1])
    cluster.add(gpu_claim("left", "l40s", 4), gpu_claim("right", "l40s", 4), gated_pod("p", ["left", "right"]))
    cluster.wait(GRACE)
    assert (cluster.pin("p"), cluster.where("left", "right", "n0-0", "n0-1")) == ("n0", ["n0", "n0", "n1", "n1"])


@pytest.mark.parametrize("spec", [{"makeRoom": False}, {"onCordon": "Stay"}])
def test_a_class_has_to_allow_it(spec):
    cluster = scattered([1], [1], [1], **spec)
    assert order_refusal(cluster.view, ORDER, cluster.now)
    assert (order(cluster), cluster.where("big")) == ([], ["Pending:Capacity"])


def test_nothing_moves_unless_all_that_is_in_the_way_has_somewhere_to_go():
    cluster = scattered([1, 4], [5], [5])
    assert (order(cluster), cluster.status("big").get("earmarks")) == ([], None)
    cluster.delete("GPUClaim", "n2-0")
    cluster.add(gpu_claim("other", "l40s", 4, nodeSelector={"zone": "x"}))
    cluster.wait()
    assert cluster.where("big") == ["n2"]


VOLUME = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "v"}}]}


@pytest.mark.parametrize(("spec", "moves"), [({}, 1), ({"nodeSelector": {"zone": "a"}}, 0), (VOLUME, 0)])
def test_a_claim_moves_once_its_pod_has_ended_unless_that_was_tied_to_nodes(spec, moves):
    cluster = scattered([1], [1])
    cluster.add({"kind": "PersistentVolumeClaim", "metadata": {"name": "v", "namespace": "default"}, "spec": {}})
    cluster.add(gated_pod("ends", ["n0-0"], **spec), gated_pod("runs", ["n1-0"]))
    cluster.wait()
    assert (cluster.pin("ends"), order(cluster)) == ("n0", [])
    cluster.delete("Pod", "ends")
    assert [each.summary for each in cluster.wait()].count("moved") == moves


def test_a_claim_of_which_nothing_is_known_stays():
    cluster = scattered([1], [1])
    for name in ("n0-0", "n1-0"):
        cluster.patch("GPUClaim", name, {"status": {"runsAnywhere": None}})
    assert order(cluster) == []


@pytest.mark.parametrize("writes_before", range(1, 6))
def test_neither_a_restart_nor_small_orders_take_the_node_that_is_being_cleared(writes_before):
    cluster = scattered([1, 1], [1, 1, 1])
    cluster.add(gpu_claim("big", "l40s", 8))
    for _ in range(writes_before):
        for write in cluster.step():
            cluster.send(write)
    cluster.add(gpu_claim("small", "l40s", 3))
    cluster.restart()
    cluster.wait(GRACE)
    moved = [each.name for each in cluster.writes if each.summary == "moved"]
    assert (cluster.where("big", "small"), sorted(moved)) == (["n0", "n1"], ["n0-0", "n0-1"])
