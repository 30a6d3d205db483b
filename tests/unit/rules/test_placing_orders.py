from datetime import timedelta

import pytest

from gpuhold.rules.writes import Outcome
from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import cluster_with, gpu_node


def taint(key, effect="NoSchedule", **rest):
    return [{"key": key, "effect": effect, **rest}]


@pytest.mark.parametrize(
    ("host", "offer", "serves"),
    [
        pytest.param({}, {}, True, id="plain"),
        pytest.param({"ready": False}, {}, False, id="not ready"),
        pytest.param({"unschedulable": True}, {}, False, id="cordoned"),
        pytest.param({}, {"nodeSelector": {"zone": "a"}}, False, id="label missing"),
        pytest.param({"labels": {"zone": "a"}}, {"nodeSelector": {"zone": "a"}}, True, id="label present"),
        pytest.param({"taints": taint("gpu")}, {}, False, id="NoSchedule"),
        pytest.param({"taints": taint("gpu", "NoExecute")}, {}, False, id="NoExecute"),
        pytest.param({"taints": taint("gpu", "PreferNoSchedule")}, {}, True, id="PreferNoSchedule"),
        pytest.param({"taints": taint("gpu")}, {"tolerations": [{"operator": "Exists"}]}, True, id="all tolerated"),
        pytest.param({"taints": taint("gpu", value="1")}, {"tolerations": [{"key": "gpu", "value": "1"}]}, True),
        pytest.param({"taints": taint("gpu", value="1")}, {"tolerations": [{"key": "gpu", "value": "2"}]}, False),
        pytest.param({"taints": taint("node.kubernetes.io/not-ready")}, {}, True, id="stale not-ready taint"),
        pytest.param({"taints": taint("node.kubernetes.io/disk-pressure")}, {}, False, id="other system taint"),
    ],
)
def test_which_nodes_serve(host, offer, serves):
    cluster = cluster_with(node("n", 2, **host), gpu_class("l40s", **offer), gpu_claim("a", "l40s"))
    assert cluster.where("a") == ["n" if serves else "Pending:Capacity"]
    status = cluster.find("GPUClass", "l40s")["status"]
    assert (status["free"], status["maxFreePerNode"]) == ((1, 1) if serves else (0, 0))


@pytest.mark.parametrize(
    ("placement", "count", "expected"),
    [("Pack", 1, "small-a"), ("Pack", 3, "medium"), ("Spread", 1, "large"), ("Pack", 9, "Pending:Capacity")],
)
def test_node_choice(placement, count, expected):
    hosts = [node("small-b", 2), node("large", 8), node("small-a", 2), node("medium", 4)]
    cluster = cluster_with(*hosts, gpu_class("l40s", placement=placement), gpu_claim("a", "l40s", count))
    assert cluster.where("a") == [expected]


def test_a_claims_own_selector_narrows_the_nodes_and_a_new_label_binds_it():
    cluster = cluster_with(node("n", 2), gpu_class("l40s"), gpu_claim("a", "l40s", nodeSelector={"zone": "b"}))
    assert cluster.where("a") == ["Pending:Capacity"]
    cluster.patch("Node", "n", {"metadata": {"labels": {"zone": "b"}}})
    cluster.wait()
    assert cluster.where("a") == ["n"]


def test_older_orders_come_first_and_one_that_does_not_fit_blocks_nobody():
    orders = [gpu_claim("huge", "l40s", 3), gpu_claim("z", "l40s"), gpu_claim("y", "l40s"), gpu_claim("x", "l40s")]
    cluster = cluster_with(gpu_class("l40s"), *orders, node("n", 2))
    assert cluster.where("huge", "z", "y", "x") == ["Pending:Capacity", "n", "n", "Pending:Capacity"]


def test_a_freed_unit_goes_to_the_oldest_order_even_while_its_refusal_is_being_written():
    cluster = cluster_with(gpu_class("l40s"), gpu_claim("older", "l40s"))
    cluster.patch("GPUClaim", "older", {"status": None})
    cluster.add(gpu_claim("younger", "l40s"))
    (slow,) = cluster.step()
    cluster.add(node("n", 1))
    cluster.settle()
    cluster.send(slow)
    cluster.settle()
    assert cluster.where("older", "younger") == ["n", "Pending:Capacity"]


def container(units, **rest):
    return {"name": "c", "resources": {"limits": {RESOURCE: str(units)}}, **rest}


@pytest.mark.parametrize(
    ("spec", "phase", "free"),
    [
        pytest.param({"containers": [container(1), container(2)]}, "Running", 5, id="containers add up"),
        pytest.param({"containers": [container(1)], "initContainers": [container(3)]}, "Pending", 5, id="init"),
        pytest.param(
            {"containers": [container(1)], "initContainers": [container(2, restartPolicy="Always"), container(3)]},
            "Running",
            3,
            id="a sidecar runs beside a later init container",
        ),
        pytest.param(
            {"containers": [container(1)], "initContainers": [container(3), container(1, restartPolicy="Always")]},
            "Running",
            5,
            id="but not beside an earlier one",
        ),
        pytest.param({"containers": [container(4)]}, "Succeeded", 8, id="finished"),
        pytest.param({"containers": [container(12)]}, "Running", 0, id="never below zero"),
    ],
)
def test_raw_pods_lower_the_free_units(spec, phase, free):
    cluster = cluster_with(
        node("n", 8), gpu_class("l40s"), pod("raw", nodeName="n", **spec) | {"status": {"phase": phase}}
    )
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == free


def test_a_degraded_resource_serves_only_its_usable_units():
    report = gpu_node("n", degraded=[{"resourceName": RESOURCE, "usable": 3}])
    assert cluster_with(node("n", 4), gpu_class("l40s"), report).find("GPUClass", "l40s")["status"]["free"] == 3


def test_two_classes_on_one_resource_stop_new_holds_and_keep_the_old():
    cluster = cluster_with(node("n", 4), gpu_node("n"), gpu_class("l40s"), gpu_claim("old", "l40s"))
    cluster.add(gpu_class("twin"), gpu_claim("new", "twin"))
    cluster.wait(timedelta(hours=1))
    assert cluster.where("old", "new") == ["n", "Pending:Capacity"]
    for kind, name, other in (("GPUClass", "l40s", "twin"), ("GPUClass", "twin", "l40s"), ("GPUNode", "n", "twin")):
        conflict = condition(cluster.find(kind, name), "ResourceNameConflict")
        assert (conflict["status"], conflict["reason"]) == ("True", "SharedResourceName")
        assert other in conflict["message"]

    cluster.delete("GPUClass", "twin")
    cluster.wait()
    assert condition(cluster.find("GPUNode", "n"), "ResourceNameConflict")["reason"] == "None"
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == 3


@pytest.mark.parametrize(
    ("offer", "order", "reason", "words"),
    [
        ({}, ("missing", 1), "ClassNotFound", "1 unit of class missing"),
        ({"maxCount": 2}, ("l40s", 3), "MaxCount", "3 units of class l40s exceed the class's maxCount of 2"),
        ({"mode": "vgpu", "profile": "L40S-24Q"}, ("l40s", 2), "MaxCount", "maxCount of 1"),
        ({}, ("l40s", 5), "Capacity", "5 units of class l40s"),
    ],
)
def test_a_waiting_claim_says_why_once(offer, order, reason, words):
    cluster = cluster_with(node("n", 4), gpu_class("l40s", **offer), gpu_claim("a", *order))
    assert cluster.where("a") == [f"Pending:{reason}"]
    assert words in cluster.waiting("a")["message"]
    cluster.add(gpu_claim("other", "l40s"))
    assert "a" not in [write.name for write in cluster.wait()]
    assert [notice.reason for notice in cluster.planner.notices] == [reason]


def test_a_deleted_class_is_closed_to_orders_and_kept_until_its_last_claim_is_gone():
    cluster = cluster_with(node("n", 4), gpu_class("l40s"), gpu_claim("old", "l40s"))
    cluster.delete("GPUClass", "l40s")
    cluster.add(gpu_claim("new", "l40s"))
    cluster.wait()
    assert cluster.where("old", "new") == ["n", "Pending:ClassDeleted"]
    cluster.delete("GPUClaim", "old")
    cluster.wait()
    assert cluster.find("GPUClass", "l40s") is None
    assert cluster.where("new") == ["Pending:ClassNotFound"]


def test_the_finalizer_comes_before_the_hold_and_goes_after_the_record():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    steps = [write.summary for write in cluster.writes if write.subject.key == "default/a"]
    assert steps == ["added finalizer", "bound", "released", "recorded usage", "removed finalizer"]


def test_a_unit_stays_booked_until_the_view_shows_what_became_of_its_write():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    (unanswered,) = cluster.step()
    cluster.planner.answered(unanswered, Outcome.STALE, cluster.now)
    cluster.wait(timedelta(hours=1))
    assert cluster.where("b") == ["Pending:Capacity"]


def test_a_claim_whose_writes_are_refused_gives_way_and_is_tried_again():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"))
    cluster.add(gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    (refused,) = cluster.step()
    cluster.planner.answered(refused, Outcome.REFUSED, cluster.now)
    cluster.wait()
    assert cluster.where("a", "b") == ["Pending:Capacity", "n"]


def test_heartbeats_and_unrelated_pods_cause_no_work_and_a_restart_no_writes():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    beat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2031-01-01T00:00:00Z"}
    cluster.patch("Node", "n", {"status": {"conditions": [beat]}})
    cluster.add(pod("web", {"cpu": 1}, nodeName="n"), pod("vm", {"devices.kubevirt.io/kvm": 1}, nodeName="n"))
    assert not cluster.planner.has_work
    assert not cluster.world.pods
    cluster.restart()
    assert cluster.wait(timedelta(hours=1)) == []
