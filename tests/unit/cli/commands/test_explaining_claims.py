import random

import pytest
from msgspec.structs import replace

from gpuhold.cli.explaining.claims import explain_claim
from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.search import find_node
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.fit.verdicts import verdicts
from lab.objects import API_VERSION, RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import PaperCluster, cluster_with, gated_pod
from lab.vms import consumer, vm

TAINT = [{"key": "repair", "effect": "NoSchedule"}]


def explain(*bodies):
    cluster = PaperCluster("VirtualMachine")
    cluster.add(*bodies)
    cluster.wait()
    return explain_claim(cluster.view, cluster.view.claims["default/a"], cluster.now, sees_all=True).data


@pytest.mark.parametrize(
    ("bodies", "refusal", "fix"),
    [
        ([node("n", 2, ready=False)], "not Ready", "repair node n"),
        ([node("n", 2, unschedulable=True)], "cordoned", "kubectl uncordon n"),
        ([node("n", 2, taints=TAINT)], "tainted repair:NoSchedule", "remove the taint repair"),
        ([node("n", 2), gpu_class("rival")], "selected by both l40s and rival", "do not overlap"),
        ([node("n", 1)], "has only 1 of l40s in all", "add a node with 2"),
        ([node("n", 2), pod("raw", {RESOURCE: 1}, nodeName="n")], "1 short of l40s (0 held, 1 raw)", "free 1 more"),
        ([node("n", 3), vm("both", ["a", "b"]), gpu_claim("b", "l40s", 2)], "has only 3 of l40s in all", "with 4"),
    ],
)
def test_a_node_is_refused_with_its_reason_and_fix(bodies, refusal, fix):
    found = explain(*bodies, node("no-gpus"), gpu_class("l40s"), gpu_claim("a", "l40s", 2))
    assert [each["refusals"] for each in found["nodes"]] == [[refusal]]
    assert fix in found["fixes"][0]


def test_a_gated_pods_own_selector_is_named():
    gates = [{"name": "gpu.cozystack.io/claims"}]
    picky = pod("picky", {RESOURCE: 1}, **consumer(["a"]), schedulingGates=gates, nodeSelector={"disk": "fast"})
    found = explain(node("n", 2), gpu_class("l40s"), gpu_claim("a", "l40s"), picky)
    assert found["nodes"][0]["refusals"] == ["does not suit pod picky"]


def test_a_stay_claim_is_not_told_that_another_node_has_room():
    cluster = cluster_with(node("z", 1), gpu_class("l40s", onCordon="Stay"), gpu_claim("a", "l40s"))
    cluster.cordon("z")
    cluster.add(node("empty", 1), gated_pod("p", ["a"]))
    cluster.wait()
    found = explain_claim(cluster.view, cluster.view.claims["default/a"], cluster.now, sees_all=True).data
    assert found["fixes"] == ["run 'kubectl uncordon z'"]
    assert "cannot move here" in found["nodes"][1]["refusals"][0]


def test_the_fix_covers_every_budget_and_the_nearest_node_at_once():
    spec = {"namespaceSelector": {}, "limits": {"total": 1, "l40s": 4}}
    budget = {"apiVersion": API_VERSION, "kind": "GPUBudget", "metadata": {"name": "all"}, "spec": spec}
    nodes = [node("far", 1, unschedulable=True), node("near", 4, unschedulable=True)]
    found = explain(*nodes, budget, gpu_class("l40s"), gpu_claim("a", "l40s", 3))
    assert [(each["key"], each["over"]) for each in found["budgets"]] == [("l40s", 0), ("total", 2)]
    assert found["fixes"][0] == "raise total in GPUBudget/all to 3, and run 'kubectl uncordon near'"


def test_a_node_has_no_obstacle_exactly_when_placement_would_take_it():
    dice, outcomes = random.Random(1), set()
    for _ in range(60):
        cluster = PaperCluster()
        for name in "mnop":
            labels = {"zone": dice.choice("aab"), "disk": dice.choice("ffs")}
            state = dice.choice([{}, {}, {}, {"ready": False}, {"unschedulable": True}, {"taints": TAINT}])
            cluster.add(node(name, dice.randint(1, 4), labels=labels, **state))
            cluster.add(pod(name, {RESOURCE: dice.randint(0, 1)}, nodeName=name))
        cluster.add(gpu_class("l40s", nodeSelector={"zone": "a"}), gpu_claim("other", "l40s"))
        cluster.wait()
        cluster.add(gpu_claim("a", "l40s", dice.randint(1, 3), nodeSelector={"disk": "f"}))
        claim = cluster.view.claims["default/a"]
        for verdict in verdicts(cluster.view, claim, cluster.now):
            only_there = replace(demand_of(cluster.view, [claim]), tied_to=frozenset([verdict.node]))
            assert bool(find_node(Trial(cluster.view), only_there)) == (not verdict.obstacles)
            outcomes.add(bool(verdict.obstacles))
    assert outcomes == {True, False}
