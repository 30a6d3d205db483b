"""A set that waits is decided again only when that can help."""

import pytest

from gpuhold.rules.engine import planner
from lab import stand_ins, vms
from lab.objects import gpu_budget, gpu_claim, gpu_class, namespace, node
from lab.paper_cluster import cluster_with, gated_pod
from lab.tenants import tenant_release


@pytest.fixture
def decided(monkeypatch):
    """The names of the claims in each set that is decided."""
    names, real = [], planner.decide

    def decide(view, config, claim_set, now):
        names.extend(claim.name for claim in claim_set.claims)
        return real(view, config, claim_set, now)

    monkeypatch.setattr(planner, "decide", decide)
    return names


def release(cluster, decided, name):
    cluster.wait()
    decided.clear()
    cluster.delete("GPUClaim", name)
    cluster.wait()
    return set(decided) - {name}


@pytest.mark.parametrize("scarce", [[node("n", 1)], [node("n", 50), gpu_budget("all", {"total": 1})]])
def test_one_freed_unit_costs_one_decision_however_many_wait(decided, scarce):
    cluster = cluster_with(*scarce, gpu_class("l40s"), *(gpu_claim(f"c{number}", "l40s") for number in range(20)))
    assert release(cluster, decided, "c0") == {"c1"}


@pytest.mark.parametrize("claim", ["own", vms.template_claim("l40s")])
def test_a_freed_unit_wakes_a_pod_only_on_a_node_that_suits_it(decided, claim):
    hosts = [node("n", 4), node("zoned", 1, labels={"zone": "a"})]
    orders = [gpu_claim("there", "l40s"), gpu_claim("own", "l40s"), gpu_claim("elsewhere", "l40s")]
    cluster = cluster_with(*hosts, gpu_class("l40s"), *orders, gated_pod("p", [claim], nodeSelector={"zone": "a"}))
    assert cluster.where("there", "elsewhere") == ["zoned", "n"]
    assert (release(cluster, decided, "elsewhere"), cluster.pin("p")) == (set(), None)
    release(cluster, decided, "there")
    assert cluster.pin("p") == "zoned"


def test_a_pod_that_waited_for_capacity_learns_that_the_room_does_not_suit_it():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.add(gated_pod("p", [vms.template_claim("l40s")], nodeSelector={"zone": "typo"}))
    cluster.wait()
    name = cluster.all("GPUClaim")[-1]["metadata"]["name"]
    assert cluster.where(name) == ["Pending:Capacity"]
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    assert cluster.where(name) == ["Pending:NodeAffinity"]


def test_a_set_of_two_classes_wakes_when_either_has_room(decided):
    both = {"x.io/a": 1, "x.io/b": 1}
    cluster = cluster_with(
        node("n", both), gpu_class("a", "x.io/a"), gpu_class("b", "x.io/b"), served=["VirtualMachine"]
    )
    cluster.add(gpu_claim("first-a", "a"), gpu_claim("first-b", "b"))
    cluster.wait()
    cluster.add(vms.vm("vm", ["a", "b"]), gpu_claim("a", "a"), gpu_claim("b", "b"))
    assert release(cluster, decided, "first-a") == set()
    release(cluster, decided, "first-b")
    assert cluster.where("a", "b") == ["n", "n"]


def test_an_order_that_was_withdrawn_leaves_the_line(decided):
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    cluster.delete("GPUClaim", "b")
    cluster.wait()
    cluster.add(node("o", 1))
    cluster.planner.catch_up(cluster.now)
    assert not cluster.planner.has_work


def test_an_order_that_lacks_both_room_and_budget_changes_its_reason_only_when_it_stops_being_true():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"), gpu_claim("b", "l40s"))
    cluster.add(gpu_budget("all", {"total": 1}))
    cluster.wait()
    assert cluster.where("b") == ["Pending:Capacity"]
    cluster.add(node("o", 1))
    cluster.wait()
    assert cluster.where("b") == ["Pending:Budget"]


@pytest.mark.parametrize(
    "body",
    [vms.kubevirt(), tenant_release("tenant-a", None), namespace("other"), vms.vm("vm", ["a"])],
    ids=lambda body: body["kind"],
)
def test_a_new_version_that_reads_the_same_is_no_work(body):
    cluster = cluster_with(body, served=stand_ins.ALL)
    key = "/".join(filter(None, [body["metadata"].get("namespace"), body["metadata"]["name"]]))
    cluster.patch(body["kind"], key, {"metadata": {"annotations": {"touched": "yes"}}})
    assert not cluster.planner.has_work
