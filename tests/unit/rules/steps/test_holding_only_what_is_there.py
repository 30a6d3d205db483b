from datetime import timedelta

import pytest

from gpuhold.api import names
from lab.objects import RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, PaperCluster, cluster_with, gated_pod
from lab.paper_scenes import last_event, start, two_nodes


@pytest.mark.parametrize(("units", "expected"), [(1, "Lost:Capacity"), (2, "n")])
def test_a_running_claim_returns_only_if_its_node_came_back_with_its_units(units, expected):
    cluster = cluster_with(node("n", 2), gpu_class("l40s"), gpu_claim("a", "l40s", 2))
    start(cluster, gated_pod("p", ["a"], 2))
    cluster.run("p")
    cluster.set_ready("n", False)
    cluster.wait(GRACE * 2)
    cluster.serve("n", units)
    cluster.set_ready("n", True)
    cluster.wait()
    assert cluster.where("a") == [expected]
    assert [write.summary for write in cluster.writes].count("returned") == (expected == "n")


@pytest.mark.parametrize(("other_runs", "pin"), [(True, None), (False, "n")])
def test_on_a_node_that_is_short_a_pod_gets_only_units_that_no_other_pod_has(other_runs, pin):
    cluster = cluster_with(node("n", 3), gpu_class("l40s"), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    if other_runs:
        start(cluster, gated_pod("other", ["b"]))
    cluster.wait()
    cluster.serve("n", 2)
    assert start(cluster, gated_pod("p", ["a"])) == pin


def test_nothing_is_held_of_a_class_that_could_still_vanish():
    cluster = PaperCluster()
    cluster.add(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    assert cluster.planner.next_writes(cluster.now) == ()
    cluster.wait()
    assert cluster.where("a") == ["n"]


def test_nothing_is_held_until_the_namespace_and_so_its_budgets_are_known():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s", namespace="late"))
    assert cluster.status("late/a") == {}
    cluster.add({"kind": "Namespace", "metadata": {"name": "late"}})
    cluster.wait()
    assert cluster.where("late/a") == ["n"]


def test_a_hold_gets_its_finalizer_back():
    cluster = two_nodes("a")
    cluster.patch("GPUClaim", "a", {"metadata": {"finalizers": ["example.com/keep"]}})
    cluster.wait()
    assert cluster.find("GPUClaim", "a")["metadata"]["finalizers"] == ["example.com/keep", names.CLAIM_FINALIZER]


def test_a_pod_that_asks_for_none_of_what_its_claim_holds_stays_gated():
    cluster = two_nodes("a")
    containers = [{"name": "c", "resources": {"limits": {"former.io/name": "1"}}}]
    assert start(cluster, gated_pod("p", ["a"], containers=containers)) is None
    assert last_event(cluster, "p").message.startswith(f"the pod requests 0 of {RESOURCE}, but its claims hold 1;")


def test_a_sets_holds_take_a_new_resource_name_only_as_far_as_it_has_units():
    cluster = two_nodes("a", "b")
    start(cluster, gated_pod("p", ["a", "b"], 2))
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "new.io/gpu"}}}})
    cluster.serve("n", 1, "new.io/gpu")
    cluster.wait(timedelta(seconds=5))
    assert [cluster.status(name)["resourceName"] for name in "ab"] == ["new.io/gpu", RESOURCE]
