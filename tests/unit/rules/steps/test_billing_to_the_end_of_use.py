from datetime import datetime, timedelta

import pytest

from lab import vms
from lab.objects import RESOURCE
from lab.paper_cluster import gated_pod, stamp
from lab.paper_scenes import start, start_vm, two_nodes

HOUR = 3600
GPU = {"name": "gpu", "resources": {"limits": {RESOURCE: "1"}}}
HELPER = {"name": "helper"}
SIDECAR = {"containers": [HELPER], "initContainers": [GPU | {"restartPolicy": "Always"}]}
PAIR = {"containers": [GPU, HELPER]}


class Run:
    """A pod that has just started."""

    def __init__(self, claim, **spec):
        self.cluster = two_nodes(*[claim] * isinstance(claim, str))
        start(self.cluster, gated_pod("p", [claim], **spec))
        self.cluster.run("p")
        (held,) = self.cluster.all("GPUClaim")
        self.claim, self.since = held["metadata"]["name"], datetime.fromisoformat(held["status"]["heldSince"])

    def at(self, seconds):
        return stamp(self.since + timedelta(seconds=seconds))

    def ended(self, name, seconds):
        return {"name": name, "state": {"terminated": {"finishedAt": self.at(seconds)}}}

    def skip_to(self, seconds):
        """The binder does nothing meanwhile."""
        self.cluster.now = self.since + timedelta(seconds=seconds)

    def billed(self):
        self.cluster.restart()
        self.cluster.wait()
        ((_, since, until),) = self.cluster.usage()
        return (datetime.fromisoformat(until) - datetime.fromisoformat(since)).total_seconds()


def test_a_sidecar_that_outlives_the_main_container_is_billed():
    run = Run("a", **SIDECAR)
    run.cluster.delete("GPUClaim", "a")
    run.skip_to(11 * HOUR)
    status = {"containerStatuses": [run.ended("helper", 13)], "initContainerStatuses": [run.ended("gpu", 10 * HOUR)]}
    run.cluster.patch("Pod", "p", {"status": {"phase": "Succeeded", **status}})
    assert run.billed() == 10 * HOUR


@pytest.mark.parametrize(
    "state",
    [
        {"terminated": {"reason": "ContainerStatusUnknown", "finishedAt": None}},
        {"terminated": {"finishedAt": "1970-01-01T00:00:00Z"}},
        {"running": {}},
        None,
    ],
    ids=["unknown", "1970", "still running", "not listed"],
)
@pytest.mark.parametrize(("spec", "field"), [(PAIR, "containerStatuses"), (SIDECAR, "initContainerStatuses")])
def test_a_helpers_early_end_does_not_end_the_bill_of_an_evicted_pod(spec, field, state):
    run = Run("a", **spec)
    run.cluster.delete("GPUClaim", "a")
    run.skip_to(35)
    status = {"phase": "Failed", "reason": "Evicted", "containerStatuses": [run.ended("helper", 1)]}
    if state:
        status[field] = [*status.get(field, []), {"name": "gpu", "state": state}]
    run.cluster.patch("Pod", "p", {"status": status})
    assert run.billed() == 35


@pytest.mark.parametrize("condition", [("DisruptionTarget", "True"), ("PodReadyToStartContainers", "False")])
def test_an_eviction_while_the_binder_is_down_is_billed_to_its_own_time(condition):
    run = Run("a", **PAIR)
    run.cluster.delete("GPUClaim", "a")
    run.skip_to(HOUR)
    conditions = [
        {"type": "Ready", "status": "False", "lastTransitionTime": run.at(50)},
        {"type": condition[0], "status": condition[1], "lastTransitionTime": run.at(35)},
    ]
    status = {"phase": "Failed", "conditions": conditions, "containerStatuses": [run.ended("helper", 1)]}
    run.cluster.patch("Pod", "p", {"status": status})
    assert run.billed() == 35


def test_containers_that_never_ran_or_waited_for_a_restart_do_not_hide_the_end():
    run = Run("a", **PAIR)
    run.cluster.delete("GPUClaim", "a")
    run.skip_to(HOUR)
    crashed = {"name": "gpu", "state": {"waiting": {}}, "lastState": run.ended("gpu", 40)["state"]}
    statuses = [crashed, {"name": "helper", "state": {"waiting": {}}}]
    run.cluster.patch("Pod", "p", {"status": {"phase": "Failed", "containerStatuses": statuses}})
    assert run.billed() == 40


@pytest.mark.parametrize("end", ["finishes", "is collected", "finishes and is collected later"])
def test_a_template_claim_is_not_billed_through_the_binders_downtime(end):
    run = Run(vms.template_claim("l40s"))
    run.skip_to(60)
    if "finishes" in end:
        run.cluster.patch("Pod", "p", {"status": {"phase": "Succeeded", "containerStatuses": [run.ended("main", 60)]}})
        run.skip_to(HOUR)
    else:
        run.cluster.delete("Pod", "p")
    if "collected" in end:
        run.cluster.delete("GPUClaim", run.claim)
    run.skip_to(10 * HOUR)
    assert (run.billed(), run.cluster.all("GPUClaim")) == (60, [])


def test_a_tenant_cannot_end_the_bill_by_deleting_the_template_claim():
    run = Run(vms.template_claim("l40s"))
    run.cluster.delete("GPUClaim", run.claim)
    run.cluster.wait()
    run.skip_to(HOUR)
    run.cluster.delete("Pod", "p")
    assert run.billed() == HOUR


def test_a_vms_temporary_pod_does_not_end_the_bill_of_its_import():
    cluster = two_nodes()
    start_vm(cluster, vms.template_claim("l40s"))
    ended = {"phase": "Succeeded", "containerStatuses": [{"state": {"terminated": {"finishedAt": stamp(cluster.now)}}}]}
    cluster.patch("Pod", "launcher", {"metadata": {"annotations": {vms.TEMPORARY_POD: "true"}}, "status": ended})
    cluster.wait(timedelta(hours=2))
    stopped = stamp(cluster.now)
    cluster.delete("VirtualMachineInstance", "vm")
    cluster.wait()
    assert cluster.usage()[0][2] == stopped
