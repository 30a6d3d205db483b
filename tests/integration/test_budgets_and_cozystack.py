"""Budgets, and what turns itself on when the kinds of KubeVirt, Flux and Cozystack are served."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from lab import stand_ins, vms
from lab.binder import NAMESPACE, USER
from lab.fleet import Fleet, throughout, wait_reason, wait_refused
from lab.objects import gpu_budget, gpu_claim, namespace, pod, ready_condition
from lab.tenants import ROOT, apply_tenant
from lab.waiting import eventually, wait_for

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def binder_flags():
    return ["--gpu-resource-names=example.com/flag"]


@pytest.fixture
def cozystack(api):
    """The kinds are served, and the binder has noticed."""
    stand_ins.install(api, *stand_ins.ALL)
    if not api.find("GPUClass", "probe"):
        Fleet(api, "probe", {"a": 1}).hold("held", "a")
    apply_tenant(api, ROOT)
    apply_tenant(api, "tenant-probe", {"gpu.cozystack.io/total": 0})
    wait_refused(api, gpu_claim("over", "probe", namespace="tenant-probe"), "Budget")
    api.wait_for("Workload", "gpu-held", bool, "probe")


def order(api, tenant, name, class_name, count=1):
    api.create(gpu_claim(name, class_name, count, namespace=tenant, wait=True))


def settings(api):
    return api.get("ConfigMap", "cozystack-gpu-settings", NAMESPACE)["data"]


def test_kinds_that_arrive_later_are_used_without_a_restart_and_may_leave_again(api, binder):
    fleet, pid = Fleet(api, "late", {"a": 3}), binder.pid
    fleet.hold("held", "a")
    api.patch_status("GPUNode", "late-a", {"resourceNames": ["example.com/host"]})

    stand_ins.install(api, *stand_ins.ALL)
    table = {"nvidia.com/card": "10de:26b9", "example.com/nic": "15B3:101D"}
    api.create(vms.kubevirt(pci=table, mdev=["nvidia.com/slice"], namespace="default"))
    apply_tenant(api, ROOT)
    apply_tenant(api, "tenant-late", {"gpu.cozystack.io/late": 0})
    wait_refused(api, gpu_claim("over", "late", namespace="tenant-late"), "Budget")
    order(api, "tenant-late", "over", "late")
    wait_reason(api, "over", "Budget", "tenant-late")
    api.wait_for("Workload", "gpu-held", bool, "late")
    assert fleet.wait_condition("ResourceNameNotPermitted", True)["reason"] == "NotInPermittedHostDevices"
    names = eventually(lambda: "nvidia.com/card" in (text := settings(api)["resourceNames"]) and text.split(","))
    assert names == sorted(names)
    assert set(names) >= {"example.com/flag", "example.com/host", "example.com/late", "nvidia.com/slice"}
    assert "example.com/nic" not in names
    assert settings(api)["rawResourceNames"] == "allowed"

    stand_ins.remove(api, *stand_ins.ALL)
    fleet.wait_condition("ResourceNameNotPermitted", False)
    api.wait_for_phase("GPUClaim", "over", "Bound", "tenant-late")
    fleet.hold("after", "a")
    assert (binder.running, binder.pid, binder.probe("/readyz")) == (True, pid, 200)
    assert [record for record in binder.records() if record["level"] == "error"] == []


def test_a_gpubudget_caps_its_namespaces_together_and_lowering_it_evicts_nothing(api):
    fleet = Fleet(api, "capped", {"a": 8})
    for name in ("red", "blue"):
        api.create(namespace(name, {"team": "paint"}))
    api.create(gpu_budget("paint", {"capped": 3, "total": 5}, {"team": "paint"}))
    order(api, "red", "first", "capped", 2)
    api.wait_for("GPUBudget", "paint", lambda found: found["status"]["used"] == {"capped": 2, "total": 2})
    order(api, "blue", "second", "capped", 2)
    message = wait_reason(api, "second", "Budget", "blue")
    assert "3" in message
    assert "red" not in message.split()

    api.patch("GPUBudget", "paint", {"spec": {"limits": {"capped": 0}}})
    api.delete("Node", "capped-a")
    api.wait_for_phase("GPUClaim", "first", "Lost", "red")
    fleet.add_node("b", 8)
    api.wait_for_phase("GPUClaim", "first", "Bound", "red")
    api.patch("GPUBudget", "paint", {"spec": {"limits": {"capped": 4}}})
    api.wait_for_phase("GPUClaim", "second", "Bound", "blue")


@pytest.mark.usefixtures("cozystack")
def test_orders_racing_in_sibling_tenants_never_exceed_their_parents_budget(api):
    fleet, siblings = Fleet(api, "race", {"a": 64}), ("tenant-p-x", "tenant-p-y", "tenant-p-y-z")
    apply_tenant(api, "tenant-p", {"gpu.cozystack.io/race": "7", "cpu": "10"})
    for tenant in siblings:
        apply_tenant(api, tenant, {"gpu.cozystack.io/total": 6})
    wait_refused(api, gpu_claim("too-big", "race", 8, namespace="tenant-p"), "Budget")
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda number: order(api, siblings[number % 3], f"c{number}", "race"), range(45)))

    def phases():
        return Counter(each["status"]["phase"] for tenant in siblings for each in api.list("GPUClaim", tenant))

    eventually(lambda: phases() == {"Bound": 7, "Pending": 38})
    fleet.wait_free(57)
    # No hold was given and taken back.
    assert not [each for each in api.list("GPUUsageRecord") if each["spec"]["className"] == "race"]


@pytest.mark.usefixtures("cozystack")
def test_unreadable_values_and_a_raw_key_block_only_their_own_subtree(api):
    fleet = Fleet(api, "tree", {"a": 8})
    # The orders are queued first, since the webhook would refuse them afterwards.
    fleet.cordon("a")
    fleet.wait_free(0)
    for tenant in ("tenant-bad", "tenant-bad-kid", "tenant-raw", "tenant-good"):
        apply_tenant(api, tenant)
        order(api, tenant, "order", "tree", 2 if tenant == "tenant-raw" else 1)
    api.create(pod("raw", {fleet.resource: 1}, namespace="tenant-raw", nodeName="tree-a"))
    raw_key = {f"requests.{fleet.resource}": 2}
    apply_tenant(api, "tenant-bad", {"gpu.cozystack.io/tree": "lots"})
    apply_tenant(api, "tenant-raw", raw_key)

    wait_reason(api, "order", "BudgetsUnavailable", "tenant-bad")
    wait_reason(api, "order", "BudgetsUnavailable", "tenant-bad-kid")
    wait_reason(api, "order", "RawKey", "tenant-raw")
    fleet.cordon("a", False)
    api.wait_for_phase("GPUClaim", "order", "Bound", "tenant-good")
    fleet.wait_free(6)

    apply_tenant(api, "tenant-bad", {"gpu.cozystack.io/tree": 2})
    api.wait_for_phase("GPUClaim", "order", "Bound", "tenant-bad-kid")
    # With a key of its own the class opens, and the raw key caps the claim and the pod together.
    apply_tenant(api, "tenant-raw", raw_key | {"gpu.cozystack.io/total": 8})
    throughout(1, lambda: api.get("GPUClaim", "order", "tenant-raw")["status"]["phase"] == "Pending")
    api.patch_status("Pod", "raw", {"phase": "Succeeded"}, "tenant-raw")
    api.wait_for_phase("GPUClaim", "order", "Bound", "tenant-raw")


@pytest.mark.usefixtures("cozystack")
def test_a_vgpu_needs_the_entitlement_and_its_workload_lasts_as_long_as_the_hold(api):
    fleet = Fleet(api, "slice", {"a": 1}, mode="vgpu", profile="L40S-24Q")
    entitle = {"metadata": {"labels": {"namespace.cozystack.io/vgpu": "true"}}}
    # The webhook refuses an order without the entitlement, so it is withdrawn while the order is queued.
    fleet.cordon("a")
    api.patch("Namespace", "slice", entitle)
    fleet.wait_free(0)
    uid = fleet.order("desk")["metadata"]["uid"]
    api.patch("Namespace", "slice", {"metadata": {"labels": {"namespace.cozystack.io/vgpu": None}}})
    fleet.wait_reason("desk", "NotEntitled")
    fleet.cordon("a", False)
    api.patch("Namespace", "slice", entitle)

    def intact(workload):
        status = workload["status"] | {"resources": {k: int(v) for k, v in workload["status"]["resources"].items()}}
        resources = {"gpu.cozystack.io/slice": 1}
        return status == {"kind": "gpu-claim", "type": "slice", "resources": resources, "operational": True}

    metadata = api.wait_for("Workload", "gpu-desk", intact, "slice")["metadata"]
    assert [owner["uid"] for owner in metadata["ownerReferences"]] == [uid]
    assert metadata["labels"]["workloads.cozystack.io/monitor"] == "gpu-claims"
    assert api.wait_for("WorkloadMonitor", "gpu-claims", bool, "slice")["spec"]["selector"]
    api.patch("Workload", "gpu-desk", {"status": {"operational": False, "resources": {"cpu": "1"}}}, "slice")
    api.wait_for("Workload", "gpu-desk", intact, "slice")
    api.delete("Workload", "gpu-desk", "slice")
    api.wait_for("Workload", "gpu-desk", intact, "slice")
    api.delete("Node", "slice-a")
    api.wait_gone("Workload", "gpu-desk", "slice")


@pytest.mark.usefixtures("cozystack")
def test_a_settled_cluster_sees_no_writes_but_the_lease_under_heartbeats_and_after_a_restart(
    api, control_plane, binder
):
    fleet = Fleet(api, "quiet", {"a": 1, "b": 1, "c": 1})
    api.create(gpu_budget("quiet", {"quiet": 9}))
    for claim, node in ("held", "a"), ("cordoned", "b"), ("lost", "c"):
        fleet.hold(claim, node)
    fleet.order("waiting")
    fleet.cordon("b")
    api.delete("Node", "quiet-c")
    fleet.wait("lost", "Lost")

    def writes():
        return [
            (write["verb"], write["requestURI"].partition("?")[0])
            for write in control_plane.writes(USER)
            if write["objectRef"]["resource"] != "leases" and "dryRun" not in write["requestURI"]
        ]

    def settled():
        before = writes()
        time.sleep(3)
        return writes() == before and len(before)

    def beat():
        conditions = api.get("Node", "quiet-a")["status"]["conditions"]
        conditions[0]["lastHeartbeatTime"] = ready_condition()["lastHeartbeatTime"]
        return api.patch_status("Node", "quiet-a", {"conditions": conditions})

    start = wait_for(settled, "the binder to settle")
    api.create(pod("plain", {"cpu": 1}, namespace="quiet", nodeName="quiet-a"))
    throughout(3, beat)
    assert writes()[start:] == []

    assert binder.terminate() == 0
    binder.restart()
    new_term = wait_for(lambda: writes()[start:], "the new leader's term")
    # Longer than the binder takes to look for new kinds again.
    throughout(6, beat)
    assert [path for _, path in writes()[start:]] == [api.path("GPUSettings", "cluster")], new_term
