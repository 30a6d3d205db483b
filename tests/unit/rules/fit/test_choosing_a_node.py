import pytest

from lab import vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with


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


@pytest.mark.parametrize(("placement", "expected"), [("Pack", "small"), ("Spread", "large")])
def test_a_set_that_is_split_evenly_gathers_by_the_classs_placement(placement, expected):
    cluster = cluster_with(gpu_class("l40s", placement=placement), served=["VirtualMachine"])
    for name in ("small", "large"):
        cluster.add(node(name, 1), gpu_claim(name, "l40s"))
        cluster.wait()
    cluster.serve("small", 2)
    cluster.serve("large", 4)
    cluster.add(vms.vm("vm", ["small", "large"]))
    cluster.wait()
    assert cluster.where("small", "large") == [expected] * 2
