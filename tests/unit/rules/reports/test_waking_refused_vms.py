"""KubeVirt retries a refused VMI only after a long delay, or when the VM changes."""

from datetime import timedelta

import pytest

from lab import stand_ins, vms
from lab.objects import RESOURCE, gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, stamp

VM = "VirtualMachine"
LONG = timedelta(hours=1)
DENIED = 'admission webhook "vmis.gpu.cozystack.io" denied the request'


@pytest.fixture
def cluster():
    return cluster_with(vms.kubevirt(), node("n", 4), gpu_class("l40s", maxCount=2), served=stand_ins.KUBEVIRT)


def fail(cluster, message=DENIED, reason="FailedCreate", **status):
    failure = {"type": "Failure", "status": "True", "reason": reason, "message": message}
    conditions = [failure | {"lastTransitionTime": stamp(cluster.now)}]
    cluster.patch(VM, "vm", {"status": {"conditions": conditions, **status}})


def wakes(cluster, span=LONG):
    return sum(write.kind.name == VM for write in cluster.wait(span))


def permit(cluster, resource):
    cluster.patch("KubeVirt", "kubevirt/kubevirt", {"spec": vms.kubevirt(pci={resource: "10DE:26B9"})["spec"]})


def missing_claim(cluster):
    return ["train"], lambda: cluster.add(gpu_claim("train", "l40s"))


def missing_class(cluster):
    cluster.add(gpu_claim("train", "h100"))
    return ["train"], lambda: cluster.add(gpu_class("h100", "example.com/h100"))


def missing_class_of_a_template(cluster):
    return [vms.template_claim("h100")], lambda: cluster.add(gpu_class("h100", "example.com/h100"))


def claim_being_deleted(cluster):
    leaving = gpu_claim("train", "l40s")
    leaving["metadata"]["finalizers"] = ["example.com/slow"]
    cluster.add(leaving)
    cluster.delete("GPUClaim", "train")

    def order_again():
        cluster.patch("GPUClaim", "train", {"metadata": {"finalizers": []}})
        cluster.add(gpu_claim("train", "l40s"))

    return ["train"], order_again


def device_not_permitted(cluster):
    permit(cluster, "example.com/other")
    return [vms.template_claim("l40s")], lambda: permit(cluster, RESOURCE)


def above_max_count(cluster):
    return [vms.template_claim("l40s", 3)], lambda: cluster.patch("GPUClass", "l40s", {"spec": {"maxCount": 3}})


CAUSES = (
    missing_claim,
    missing_class,
    missing_class_of_a_template,
    claim_being_deleted,
    device_not_permitted,
    above_max_count,
)


@pytest.mark.parametrize("cause", CAUSES)
@pytest.mark.parametrize("while_down", [False, True])
def test_it_is_woken_once_when_the_cause_is_gone(cluster, cause, while_down):
    claims, remove_cause = cause(cluster)
    cluster.add(vms.vm("vm", claims))
    fail(cluster)
    assert wakes(cluster) == 0
    remove_cause()
    if while_down:
        cluster.restart()
    assert wakes(cluster, timedelta()) == 1
    assert list(cluster.find(VM, "vm")["metadata"]["annotations"]) == ["gpu.cozystack.io/woken"]
    assert wakes(cluster) == 0
    cluster.restart()
    assert wakes(cluster) == 0


def test_it_is_woken_again_when_a_limit_changes_again(cluster):
    cluster.add(vms.vm("vm", [vms.template_claim("l40s", 3)]))
    fail(cluster)
    for max_count in (3, 4):
        cluster.patch("GPUClass", "l40s", {"spec": {"maxCount": max_count}})
        assert wakes(cluster) == 1


def test_it_waits_for_the_last_of_its_claims(cluster):
    cluster.add(vms.vm("vm", ["x", "y"]), gpu_claim("x", "l40s"))
    fail(cluster)
    assert wakes(cluster) == 0
    cluster.add(gpu_claim("y", "l40s"))
    assert wakes(cluster) == 1


def test_a_refusal_that_is_reported_late_or_anew_or_outlasts_its_claim_is_answered(cluster):
    cluster.add(vms.vm("vm", ["train"]), gpu_claim("train", "l40s"))
    assert wakes(cluster) == 0
    for _ in range(2):
        fail(cluster, "the instance type does not exist")
        assert wakes(cluster) == 1
    cluster.delete("GPUClaim", "train")
    assert wakes(cluster) == 0
    cluster.add(gpu_claim("train", "l40s"))
    assert wakes(cluster) == 1


def test_after_an_outage_of_the_webhook_it_is_woken_a_few_times_with_pauses(cluster):
    cluster.add(vms.vm("vm", [vms.template_claim("l40s")]))
    fail(cluster, 'Internal error occurred: failed calling webhook "vmis.gpu.cozystack.io": connection refused')
    assert [wakes(cluster, timedelta(seconds=4)), wakes(cluster)] == [1, 3]
    cluster.restart()
    assert wakes(cluster) == 0


@pytest.mark.parametrize("failure", [{"reason": "HotPlugCPUError"}, {"created": True}])
def test_a_vm_whose_vmi_was_not_refused_is_left_alone(cluster, failure):
    cluster.add(vms.vm("vm", [vms.template_claim("l40s")]))
    fail(cluster, **failure)
    assert wakes(cluster) == 0


@pytest.mark.parametrize("metadata", [None, {"annotations": None, "labels": None}, {"annotations": {"note": None}}])
def test_nulls_in_a_vms_template_are_no_error(cluster, caplog, metadata):
    machine = vms.vm("vm")
    machine["spec"]["template"]["metadata"] = metadata
    cluster.add(machine)
    assert (dict(cluster.view.vms), caplog.messages) == ({}, [])
