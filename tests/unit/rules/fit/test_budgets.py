import pytest

from lab import stand_ins, vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, namespace, node, pod
from lab.paper_cluster import cluster_with
from lab.tenants import tenant_namespace, tenant_release

TOTAL, L40S = "gpu.cozystack.io/total", "gpu.cozystack.io/l40s"
TENANTS = ["tenant-root", "tenant-a", "tenant-a-x", "tenant-a-y", "tenant-b"]
HARDWARE = [node("n", {RESOURCE: 8, "amd.com/gpu": 8}), gpu_class("l40s"), gpu_class("mi", "amd.com/gpu")]


def order(cluster, home, class_name="l40s", count=1):
    name = f"c{len(cluster.all('GPUClaim'))}"
    cluster.add(gpu_claim(name, class_name, count, namespace=home))
    cluster.wait()
    return cluster.where(f"{home}/{name}")[0]


def tenants(**quotas):
    releases = [tenant_release(name, quotas.get(name.removeprefix("tenant-").replace("-", "_"))) for name in TENANTS]
    return cluster_with(*HARDWARE, *map(tenant_namespace, TENANTS), *releases, served=stand_ins.FLUX)


def test_a_budget_caps_the_sum_over_its_namespaces_by_class_and_in_total():
    team = {"team": "x"}
    homes = [namespace("a", team), namespace("b", team), namespace("other")]
    cluster = cluster_with(*HARDWARE, *homes, gpu_budget("x", {"l40s": 2, "total": 3}, team))
    orders = [("a", "l40s", 2), ("b", "l40s", 1), ("b", "mi", 2), ("b", "mi", 1), ("other", "l40s", 4)]
    assert [order(cluster, *each) for each in orders] == ["n", "Pending:Budget", "Pending:Budget", "n", "n"]
    assert (
        "1 unit of class l40s would exceed GPUBudget x, which allows 2 for l40s" in cluster.waiting("b/c1")["message"]
    )
    assert cluster.find("GPUBudget", "x")["status"]["used"] == {"l40s": 2, "total": 3}

    cluster.delete("GPUClaim", "a/c0")
    cluster.wait()
    assert cluster.where("b/c1", "b/c2") == ["n", "Pending:Budget"]
    cluster.patch("Namespace", "b", {"metadata": {"labels": None}})
    cluster.wait()
    assert cluster.where("b/c2") == ["n"]
    assert cluster.find("GPUBudget", "x")["status"]["used"] == {"l40s": 0, "total": 0}


def test_lowering_a_budget_evicts_nothing_a_lost_claim_counts_and_a_rebind_skips_budgets():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_budget("all", {"total": 1}), gpu_claim("a", "l40s"))
    cluster.patch("GPUBudget", "all", {"spec": {"limits": {"total": 0}}})
    cluster.delete("Node", "n")
    cluster.wait()
    assert cluster.find("GPUBudget", "all")["status"]["used"] == {"total": 1}
    cluster.add(node("m", 2))
    assert order(cluster, "default") == "Pending:Budget"
    assert cluster.where("a") == ["m"]


def test_the_members_of_a_set_are_charged_together():
    cluster = cluster_with(
        *HARDWARE, gpu_budget("all", {"total": 3}), vms.vm("vm", ["a", "b"]), served=stand_ins.KUBEVIRT
    )
    cluster.add(gpu_claim("a", "l40s", 2), gpu_claim("b", "mi", 2))
    cluster.wait()
    assert cluster.where("a", "b") == ["n", "Pending:Budget"]


@pytest.mark.parametrize(
    "quota", [{TOTAL: 2}, {L40S: "2"}, {L40S: " 2 "}, {L40S.upper(): 2.0}, {f"requests.{TOTAL}": 2}]
)
def test_a_tenants_quota_caps_its_subtree_and_names_no_other_tenant(quota):
    cluster = tenants(a=quota | {"cpu": "unreadable, but not ours"})
    homes = ["tenant-a-x", "tenant-a", "tenant-a-y", "tenant-b"]
    assert [order(cluster, home) for home in homes] == ["n", "n", "Pending:Budget", "n"]
    assert "tenant-" not in cluster.waiting("tenant-a-y/c2")["message"]


def test_the_roots_quota_caps_every_tenant_and_nobody_else():
    cluster = tenants(root={TOTAL: 1})
    assert [order(cluster, home) for home in ("tenant-b", "tenant-a-x", "default")] == ["n", "Pending:Budget", "n"]


def test_a_raw_key_blocks_the_class_until_there_is_a_class_key_and_then_caps_claims_and_pods_together():
    cluster = tenants(a={f"requests.{RESOURCE}": 5, f"limits.{RESOURCE}": 3})
    cluster.add(pod("raw", {RESOURCE: 2}, namespace="tenant-a-y", nodeName="n"))
    assert [order(cluster, "tenant-a-x"), order(cluster, "tenant-a-x", "mi")] == ["Pending:RawKey", "n"]
    cluster.patch("HelmRelease", "tenant-root/tenant-a", {"spec": {"values": {"resourceQuotas": {L40S: 8}}}})
    assert order(cluster, "tenant-a-x") == "Pending:Budget"
    assert cluster.where("tenant-a-x/c0") == ["n"]
    cluster.delete("Pod", "tenant-a-y/raw")
    cluster.wait()
    assert cluster.where("tenant-a-x/c2") == ["n"]


@pytest.mark.parametrize(
    "quota", ["text", [1], {TOTAL: "many"}, {TOTAL: -1}, {TOTAL: None}, {TOTAL: True}, {TOTAL: "NaN"}]
)
def test_unreadable_values_stop_only_their_subtree(quota):
    cluster = tenants(a=quota)
    assert [order(cluster, home) for home in ("tenant-a-x", "tenant-b")] == ["Pending:BudgetsUnavailable", "n"]


def test_tenants_wait_while_their_quotas_cannot_be_listed():
    cluster = tenants()
    cluster.feeds["HelmRelease"].list_failed(served=True)
    assert [order(cluster, home) for home in ("tenant-b", "default")] == ["Pending:BudgetsUnavailable", "n"]


@pytest.mark.parametrize(
    ("served", "labels", "expected"),
    [
        ((), {}, "n"),
        (stand_ins.COZYSTACK, {}, "Pending:NotEntitled"),
        (stand_ins.COZYSTACK, {"namespace.cozystack.io/vgpu": "true"}, "n"),
    ],
)
def test_vgpus_need_an_entitlement_only_on_cozystack(served, labels, expected):
    offer = gpu_class("l40s", mode="vgpu", profile="L40S-24Q")
    assert order(cluster_with(node("n", 1), offer, namespace("a", labels), served=served), "a") == expected
