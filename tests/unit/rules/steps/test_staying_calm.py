"""Restarts, brief faults and other people's input change nothing that need not change."""

from dataclasses import replace
from datetime import timedelta

import pytest

from gpuhold.api import names
from lab import stand_ins, vms
from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, cluster_with, gated_pod

SECOND = timedelta(seconds=1)
PATIENCE = timedelta(seconds=30)


def held_on_n(size=1, spare=0):
    offers = [node("n", size), gpu_class("l40s"), gpu_claim("a", "l40s")]
    cluster = cluster_with(*offers, served=stand_ins.KUBEVIRT)
    cluster.add(node("spare", spare))
    return cluster


def pin_and_refuse(cluster, owner, meanwhile=lambda: None):
    cluster.add(gated_pod("p", ["a"], owner=owner))
    cluster.wait()
    meanwhile()
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    cluster.patch("Pod", "p", {"status": {"conditions": [refusal]}})


@pytest.mark.parametrize("text", [r'["\UFFFFFFFF"]', r'["\U00110000"]', f"%YAML 1.{'9' * 5000}\n---\n[a]"])
def test_a_vm_with_an_unreadable_annotation_is_no_consumer(text, caplog):
    cluster = held_on_n()
    machine = vms.vm("vm", ["a"])
    machine["spec"]["template"]["metadata"]["annotations"][names.CLAIMS_ANNOTATION] = text
    cluster.add(machine)
    assert (cluster.view.vms, caplog.records) == ({}, [])


DIPS = {
    "not ready": lambda cluster, broken: cluster.set_ready("n", not broken),
    "no units": lambda cluster, broken: cluster.serve("n", 0 if broken else 2),
    "only the running pod's unit": lambda cluster, broken: cluster.serve("n", 1 if broken else 2),
}


@pytest.mark.parametrize("dip", DIPS.values(), ids=DIPS)
def test_the_scheduler_gets_its_30_seconds_after_a_dip_has_ended(dip):
    cluster = held_on_n(2, spare=4)
    cluster.add(gpu_claim("busy", "l40s"), gated_pod("running", ["busy"]))
    cluster.wait()
    cluster.run("running")
    pin_and_refuse(cluster, "ReplicaSet", lambda: dip(cluster, True))
    cluster.wait(GRACE / 2)
    dip(cluster, False)
    cluster.wait(PATIENCE - SECOND)
    assert cluster.find("Pod", "p")
    assert "rejectedNodes" not in cluster.status("a")
    cluster.wait(2 * SECOND)
    assert not cluster.find("Pod", "p")


def test_an_uncordoned_node_is_not_said_to_refuse_the_pod():
    cluster = held_on_n()
    pin_and_refuse(cluster, "Job", lambda: cluster.cordon("n"))
    cluster.wait(GRACE)
    cluster.cordon("n", False)
    cluster.wait()
    assert cluster.where("a") == ["n"]


def test_a_restart_leaves_a_refused_pods_claim_alone():
    cluster = held_on_n()
    pin_and_refuse(cluster, "Job")
    cluster.wait(GRACE)
    cluster.restart()
    assert (cluster.wait(GRACE), cluster.where("a")) == ([], ["n:NodeRejected"])


def test_a_restart_leaves_a_claim_on_a_tainted_node_alone():
    cluster = held_on_n()
    cluster.patch("Node", "n", {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})
    cluster.wait(GRACE * 2)
    cluster.restart()
    assert (cluster.wait(GRACE * 2), cluster.where("a")) == ([], ["n:Cordoned"])


def test_a_claim_kept_by_another_finalizer_is_not_billed_again_after_its_record_expired():
    cluster = held_on_n()
    cluster.patch("GPUClaim", "a", {"metadata": {"finalizers": [names.CLAIM_FINALIZER, "example.com/keep"]}})
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    (record,) = cluster.all("GPUUsageRecord")
    cluster.delete("GPUUsageRecord", record["metadata"]["name"])
    cluster.restart()
    assert [write for write in cluster.wait() if write.kind.name != "GPUAccount"] == []


def test_a_pinned_pod_whose_unit_a_raw_pod_took_is_not_blamed_on_cpu():
    cluster = held_on_n()
    pin_and_refuse(cluster, "Job", lambda: cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n")))
    cluster.wait(GRACE)
    assert cluster.where("a") == ["n:Displaced"]


@pytest.mark.parametrize("dip", ["not ready", "no units"])
def test_a_pod_that_waits_for_its_claims_node_is_not_told_to_order_fewer(dip):
    cluster = held_on_n(2)
    DIPS[dip](cluster, True)
    cluster.add(gated_pod("p", ["a"]))
    cluster.wait()
    assert cluster.where("a") == ["n:Capacity"]
    assert "the hold is kept" in cluster.waiting("a")["message"]
    DIPS[dip](cluster, False)
    cluster.wait()
    assert cluster.pin("p") == "n"


def test_a_second_kubevirt_object_permits_and_forbids_nothing():
    cluster = held_on_n()
    cluster.add(vms.kubevirt(), vms.kubevirt(mdev=["example.com/nic"], namespace="default"))
    cluster.wait()
    assert condition(cluster.find("GPUClass", "l40s"), "ResourceNameNotPermitted")["status"] == "False"
    assert cluster.find("GPUSettings", "cluster")["spec"]["resourceNames"] == RESOURCE


def test_an_object_that_breaks_its_decoder_keeps_its_last_readable_version():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    feed = cluster.feeds["GPUClaim"]
    feed.source = replace(feed.source, decode=lambda _: 1 / 0)
    cluster.patch("GPUClaim", "a", {"metadata": {"labels": {"any": "change"}}})
    assert cluster.view.room("n", RESOURCE) == 0
