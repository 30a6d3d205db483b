"""Reservations and the pods on them or on demand. Where a fix is a command, the test follows it."""

import copy
import re

import pytest

from gpuhold.api import kinds, names
from gpuhold.api.meta import ObjectRef
from gpuhold.cli.explaining.claims import explain_claim
from gpuhold.cli.explaining.consumers import explain_consumer
from gpuhold.cli.explaining.reservations import explain_reservation
from gpuhold.rules.cache.view import Availability
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, gpu_reservation, node, pod
from lab.paper_cluster import PaperCluster
from lab.paper_shares import FREE, held, on_demand_cluster

both_users = pytest.mark.parametrize("sees_all", [True, False], ids=["administrator", "tenant"])


def view_of(cluster, sees_all):
    """Listed afresh, as the plugin does."""
    twin, readable = PaperCluster(), ("GPUClass", "GPUClaim", "GPUReservation", "Pod")
    twin.stored = {
        slot: copy.deepcopy(each) for slot, each in cluster.stored.items() if sees_all or slot[0] in readable
    }
    twin.restart()
    return twin.view


def about_team(cluster, sees_all=True):
    view = view_of(cluster, sees_all)
    return explain_reservation(view, view.reservations["default/team"], cluster.now, sees_all=sees_all).data


def about(cluster, name, sees_all=True, kind=kinds.POD):
    ref = ObjectRef(kind, f"default/{name}")
    return explain_consumer(view_of(cluster, sees_all), ref, cluster.now, sees_all=sees_all).data


def refuse(cluster, name, *causes):
    message = f"0/2 nodes are available: {', '.join(f'1 Insufficient {each}' for each in causes)}. preemption: no."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    cluster.patch("Pod", name, {"status": {"conditions": [refusal]}})


def follow_scaling(cluster, fixes):
    (replicas,) = re.findall(r"'kubectl scale gpureservation team -n default --replicas=(\d+)'", " ".join(fixes))
    cluster.scale("team", int(replicas))
    cluster.pass_time(5)
    return int(replicas)


@both_users
def test_a_full_reservation_names_its_users_and_enough_blocks_for_the_queue(sees_all):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 1, 2))
    for name in "ab":
        cluster.launch(name, "n0")
    for name in ("older", "late"):
        cluster.submit(name)
        refuse(cluster, name, held("team"))

    found = about(cluster, "late", sees_all)
    message = "reservation team is full: it holds 2 units, used by pod/a, pod/b"
    assert found["waiting"] == {"reason": "ReservationFull", "message": message}
    assert found["fixes"][0] == "stop pod/a; 1 older pod may start first"
    assert f"{names.RESERVATION_LABEL}=none" in found["fixes"][2]
    team = about_team(cluster, sees_all)
    assert team["holdings"] == [{"nodeName": "n0", "heldUnits": 2, "usedUnits": 2, "usedBy": ["pod/a", "pod/b"]}]
    assert [each["name"] for each in team["waiters"]] == ["pod/older", "pod/late"]
    assert about(cluster, "a", sees_all)["state"] == "has its GPUs on node n0"

    assert follow_scaling(cluster, found["fixes"]) == 4
    assert cluster.shares("n0")[held("team")] == 4


@pytest.mark.parametrize(
    ("sees_all", "caveat"), [(True, "would exceed GPUBudget all"), (False, "if your budget allows")]
)
def test_growing_is_not_promised_beyond_a_budget(sees_all, caveat):
    cluster = on_demand_cluster(gpu_budget("all", {"total": 1}), gpu_reservation("team", "l40s"))
    cluster.launch("a", "n0")
    cluster.submit("p")
    assert caveat in about(cluster, "p", sees_all)["fixes"][1]


def test_a_tenant_who_may_not_list_pods_is_not_told_that_blocks_are_idle():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.launch("a", "n0")
    cluster.cache.drop(cluster.view.pods["default/a"].ref, cluster.now)
    cluster.cache.set_availability(kinds.POD, Availability.UNREADABLE, cluster.now)
    report = explain_reservation(cluster.view, cluster.view.reservations["default/team"], cluster.now, sees_all=False)
    assert (report.data["holdings"][0]["usedUnits"], "1 in use" in str(report.blocks)) == (None, True)


def test_free_units_on_different_nodes_are_no_room():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4, 2), raw_requests="forbidden")
    cluster.launch("large", "n0", 3)
    cluster.launch("a", "n1")
    cluster.launch("b", "n1")
    cluster.submit("p", 3)
    found = about(cluster, "p")
    assert "has 3 units free, but not 3 on one node" in found["waiting"]["message"]
    assert found["fixes"][0] == "stop pod/large"
    assert found["fixes"][-1].endswith("the class has no room for that now, so it waits too")


@both_users
def test_a_reservation_with_room_is_not_blamed(sees_all):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.submit("p")
    assert about(cluster, "p", sees_all)["state"] == "is with the scheduler"
    refuse(cluster, "p", "cpu", held("team"))
    assert about(cluster, "p", sees_all)["waiting"]["message"] == (
        "reservation team has room on n0, but the scheduler refuses the pod: "
        "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had no room in reservation team"
    )


def test_a_node_that_lacks_its_share_a_foreign_gate_and_a_deleted_reservation():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    cluster.submit("queued", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}])
    cluster.submit("p")
    refuse(cluster, "p", held("team"))
    cluster.patch("Node", "n0", {"status": {"allocatable": {held("team"): None}}})
    assert [about(cluster, name)["waiting"]["reason"] for name in ("queued", "p")] == ["OtherGate", "Unanswered"]
    cluster.delete("GPUReservation", "team")
    assert about(cluster, "p")["waiting"]["reason"] == "ReservationGone"


def test_a_vm_without_claims_is_explained_by_its_launcher():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", replicas=0))
    launcher = cluster.admit(pod("virt-launcher-desktop", {RESOURCE: 1})).object
    owner = {"kind": "VirtualMachineInstance", "name": "desktop", "uid": "vmi", "controller": True}
    launcher["metadata"]["ownerReferences"] = [owner]
    cluster.add(launcher)
    found = about(cluster, "desktop", kind=kinds.VM)
    assert found["waiting"]["reason"] == "ReservationEmpty"
    assert follow_scaling(cluster, found["fixes"]) == 1


@both_users
@pytest.mark.parametrize(("count", "replicas", "most", "surely"), [(1, 9, 7, 7), (2, 4, 3, 2)])
def test_a_reservation_that_is_too_large_is_told_a_size_that_fits(sees_all, count, replicas, most, surely):
    cluster = on_demand_cluster(gpu_claim("other", "l40s"), gpu_reservation("team", "l40s", count, replicas))
    found = about_team(cluster, sees_all)
    assert ("nodes" in found, "n0" in str(found)) == (sees_all, sees_all)
    assert follow_scaling(cluster, found["fixes"]) == (most if sees_all else surely)
    assert cluster.state("team") == "Active"


def test_one_fix_covers_the_budget_a_closed_node_and_a_busy_one():
    bodies = [node("shut", 2, unschedulable=True), gpu_claim("other", "l40s"), gpu_budget("all", {"total": 6})]
    cluster = on_demand_cluster(*bodies, gpu_reservation("team", "l40s", 2, 1))
    cluster.scale("team", 5)
    cluster.pass_time()
    assert about_team(cluster)["fixes"][0] == (
        "raise total in GPUBudget/all to 11, and run 'kubectl uncordon shut', and free 1 more of l40s on n0"
    )
    assert "--replicas=2'" in about_team(cluster)["fixes"][2]
    cluster.patch("GPUBudget", "all", {"spec": {"limits": {"total": 11}}})
    cluster.cordon("shut", False)
    cluster.delete("GPUClaim", "other")
    cluster.pass_time(5)
    assert (cluster.state("team"), about_team(cluster)["fixes"]) == ("Active", [])


def test_lost_blocks_can_be_given_up_and_are_not_told_to_order_less():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 3))
    cluster.set_ready("n0", False)
    cluster.pass_time(400)
    (lost,) = (each for each in cluster.view.claims.values() if each.lost)
    cluster.add(node("small", 1))
    assert "release it" not in str(explain_claim(cluster.view, lost, cluster.now, sees_all=True).data["fixes"])
    assert follow_scaling(cluster, about_team(cluster)["fixes"]) == 2
    assert cluster.state("team") == "Active"


@both_users
def test_a_gated_on_demand_pod_is_told_of_capacity(sees_all):
    cluster = on_demand_cluster(gpu_class("l40s"), gpu_claim("other", "l40s", 3), nodes=1)
    cluster.submit("p", 2)
    cluster.pass_time()
    found = about(cluster, "p", sees_all)
    assert found["waiting"]["reason"] == "Capacity"
    assert any("asking for 1 in its resources" in each for each in found["claims"][0]["fixes"])


@both_users
@pytest.mark.parametrize("seconds", [1, 60])
def test_an_unschedulable_on_demand_pod_blames_neither_the_binder_nor_its_budget(sees_all, seconds):
    cluster = on_demand_cluster(gpu_budget("all", {"total": 1}))
    cluster.submit("p")
    cluster.pass_time()
    refuse(cluster, "p", "cpu", FREE)
    cluster.pass_time(seconds)
    found = about(cluster, "p", sees_all)
    assert found["waiting"]["message"].endswith("1 Insufficient cpu, 1 node(s) had too few free units of class l40s")
    assert found["fixes"][0].endswith("make room for it on a node of its class")
    (claim,) = found["claims"]
    assert (claim["fixes"], any(each["over"] for each in claim.get("budgets", ()))) == ([], False)


@both_users
@pytest.mark.parametrize(("cause", "reason"), [(RESOURCE, "NoIdleGPUs"), ("cpu", "Unschedulable")])
def test_a_spot_pod_is_told_to_wait_only_if_it_lacks_gpus(sees_all, cause, reason):
    cluster = on_demand_cluster(gpu_class("l40s", spot=True))
    cluster.submit("cheap", priorityClassName=names.SPOT_PRIORITY_CLASS)
    cluster.pass_time()
    refuse(cluster, "cheap", cause)
    cluster.pass_time()
    found = about(cluster, "cheap", sees_all)
    assert (found["waiting"]["reason"], found["fixes"][0].startswith("wait")) == (reason, cause == RESOURCE)


@pytest.mark.parametrize("labels", [{}, {names.RESERVATION_LABEL: "none"}], ids=["reserved", "on-demand"])
def test_a_pod_that_preempts_spot_pods_is_not_told_to_change(labels):
    cluster = on_demand_cluster(gpu_class("l40s", spot=True), gpu_reservation("team", "l40s"), nodes=1)
    cluster.launch("cheap", "n0", 4, priorityClassName=names.SPOT_PRIORITY_CLASS)
    cluster.submit("owner", labels=labels)
    cluster.pass_time()
    refuse(cluster, "owner", RESOURCE)
    cluster.patch("Pod", "owner", {"status": {"nominatedNodeName": "n0"}})
    found = about(cluster, "owner")
    assert (found["waiting"]["reason"], [each[:5] for each in found["fixes"]]) == ("Preempting", ["wait:"])
