"""Hardware, renames, refused nodes and bills, with the real CRDs, scheduler and garbage collector."""

from datetime import datetime

import pytest

from lab import objects, vms
from lab.fleet import Fleet, throughout
from lab.waiting import eventually
from lab.workloads import any_of, deployment

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags():
    return ["--lost-capacity-grace=1s", "--leader-elect=false"]


def report_model(fleet, node, model):
    offer = {"resourceName": fleet.resource, "model": model, "unit": "card", "perCard": 1}
    fleet.api.patch_status("GPUNode", fleet.node(node), {"offers": [offer]})


def report_cards(fleet, resource, count):
    devices = [{"pciAddress": f"0000:0{slot}:00.0", "resourceName": resource} for slot in range(count)]
    fleet.api.patch_status("GPUNode", fleet.node("a"), {"devices": devices, "resourceNames": [resource]})


def test_a_t4_is_not_sold_as_an_h100(api):
    fleet = Fleet(api, "mixed", {"big": 2, "small": 1})
    report_model(fleet, "big", "NVIDIA H100")
    report_model(fleet, "small", "Tesla T4")
    fleet.wait_condition("MixedHardware", True)
    fleet.hold("early", "small")

    api.patch("GPUClass", "mixed", {"spec": {"hardware": {"model": "NVIDIA H100"}}})
    fleet.wait("early", "Bound", "big")
    fleet.wait_condition("MixedHardware", False)
    fleet.wait_free(1)


def test_renamed_cards_are_sold_once_also_after_a_restart(api, binder):
    fleet, new = Fleet(api, "renamed", {"a": 4}), "example.com/new-name"
    report_cards(fleet, fleet.resource, 4)
    api.create(objects.pod("raw", {fleet.resource: 3}, namespace="renamed", nodeName="renamed-a"))
    api.wait_for("GPUNode", "renamed-a", lambda found: found["status"]["cardsByResource"])

    binder.kill()
    fleet.serve("a", 0)
    fleet.serve("a", 4, new)
    report_cards(fleet, new, 4)
    api.create(objects.gpu_class("second", new))
    binder.restart()
    assert api.wait_for("GPUClass", "second", lambda found: found["status"]["free"])["status"]["free"] == 1

    api.patch("GPUClass", "renamed", {"spec": {"source": {"devicePlugin": {"resourceName": "example.com/third"}}}})
    api.wait_for("GPUClass", "renamed", lambda found: found["status"]["formerResourceNames"] == [fleet.resource])
    api.delete("Pod", "raw", "renamed", gracePeriodSeconds=0)
    api.wait_for("GPUClass", "second", lambda found: found["status"]["free"] == 4)
    api.wait_for("GPUClass", "renamed", lambda found: "formerResourceNames" not in found["status"])
    api.wait_for("GPUNode", "renamed-a", lambda found: len(found["status"]["cardsByResource"]) == 1)


def test_a_deployment_leaves_a_node_whose_kubelet_fails_every_pod(api, kubelets):
    fleet = Fleet(api, "failing", {"a": 1, "b": 2}, kubelets)
    # The Node goes on showing a device that kubelet cannot hand out.
    fleet.kubelets["a"].offer(fleet.resource, [])
    api.patch_status("Node", "failing-a", {"capacity": {fleet.resource: "1"}, "allocatable": {fleet.resource: "1"}})
    fleet.wait_free(3)
    api.create(deployment("web", [vms.template_claim("failing")], "failing"))

    def fates():
        return sorted((pod["spec"].get("nodeName", ""), pod["status"]["phase"]) for pod in api.list("Pod", "failing"))

    eventually(lambda: fates() == [("failing-a", "Failed"), ("failing-b", "Running")])


def test_a_pod_with_an_empty_affinity_term_starts(api, kubelets):
    fleet, terms = Fleet(api, "terms", {"a": 1, "b": 1}, kubelets), any_of(("slot", "b"))
    terms["nodeSelectorTerms"].insert(0, {})
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    fleet.start_pod("p", [vms.template_claim("terms")], affinity=affinity)
    assert fleet.wait_running("b")["metadata"]["name"] == "p"


def test_a_template_claim_is_billed_until_its_pod_went_while_the_binder_was_down(api, binder, kubelets):
    fleet = Fleet(api, "downtime", {"a": 1}, kubelets)
    fleet.start_pod("p", [vms.template_claim("downtime")])
    fleet.wait_running("a")
    (name,) = (claim["metadata"]["name"] for claim in api.list("GPUClaim", "downtime"))

    binder.kill()
    api.delete("Pod", "p", "downtime", gracePeriodSeconds=0)
    collected = api.wait_for("GPUClaim", name, lambda found: found["metadata"]["deletionTimestamp"], "downtime")
    throughout(2, lambda: not fleet.records())
    binder.restart()
    (record,) = eventually(fleet.records)
    deleted = datetime.fromisoformat(collected["metadata"]["deletionTimestamp"])
    assert datetime.fromisoformat(record["until"]) == deleted


def test_a_tenant_is_told_of_a_card_that_dies_under_its_pod(api, kubelets):
    fleet = Fleet(api, "dying", {"a": 2}, kubelets)
    fleet.hold("held", "a")
    fleet.start_pod("p", ["held"])
    fleet.wait_running("a")
    gone = {"resourceName": fleet.resource, "usable": 1, "usedBy": [{"namespace": "dying", "pod": "p"}]}
    api.patch_status("GPUNode", "dying-a", {"degraded": [gone]})
    eventually(lambda: all("CardFailed" in fleet.warnings(name) for name in ("held", "p")))
    ready = objects.condition(api.get("GPUClaim", "held", "dying"), "Ready")
    assert (ready["status"], ready["reason"], fleet.status("held")["phase"]) == ("False", "CardFailed", "Attached")
