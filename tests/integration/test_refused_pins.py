"""Pods that are pinned to their claim's node, where the real scheduler has no CPU for them."""

import time
from contextlib import ExitStack

import pytest

from lab import vms
from lab.binder import USER
from lab.fleet import Fleet, throughout
from lab.objects import condition, pod
from lab.virt_controller import VMI
from lab.waiting import eventually
from lab.workloads import deployment, job

CPU = 4
REFUSAL_SECONDS = 30

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def binder_flags(virt):
    return ["--lost-capacity-grace=1s"]


@pytest.fixture
def cramped(api):
    """Makes fleets whose claims prefer the node a, which has one CPU."""
    with ExitStack() as kubelets:

        def make(name, nodes):
            fleet = Fleet(api, name, nodes, kubelets)
            fleet.serve("a", 1, "cpu")
            return fleet

        yield make


def start(fleet, kind):
    """Start a consumer of that kind, with a claim of the same name. Returns its pod once the scheduler refused it."""
    api, place = fleet.api, {"namespace": fleet.name}
    if kind != "template":
        fleet.hold(kind, "a")
    if kind in ("always", "once"):
        domain = {"devices": {}, "resources": {"requests": {"cpu": str(CPU)}}}
        consumer = vms.vm(kind, [kind], run_strategy=kind.capitalize(), domain=domain, **place)
        consumer["spec"]["template"]["metadata"]["labels"]["app"] = kind
    elif kind == "bare":
        consumer = pod(kind, {"cpu": CPU}, **vms.consumer([kind]), **place)
        consumer["metadata"]["labels"]["app"] = kind
    else:
        claims = [vms.template_claim(fleet.name) if kind == "template" else kind]
        consumer = (job if kind == "job" else deployment)(kind, claims, cpu=CPU, **place)
    api.create(consumer)

    def refused():
        found = api.list("Pod", fleet.name, labels=f"app={kind}")[0]
        assert condition(found, "PodScheduled")["reason"] == "Unschedulable"
        return found["metadata"]

    return eventually(refused)


def untouched(fleet, metadata):
    found = fleet.api.find("Pod", metadata["name"], fleet.name)
    return found and found["metadata"]["uid"] == metadata["uid"] and "deletionTimestamp" not in found["metadata"]


def deleted_pods(control_plane, fleet):
    targets = [write["objectRef"] for write in control_plane.writes(USER) if write["verb"] == "delete"]
    return {each["name"] for each in targets if (each["resource"], each.get("namespace")) == ("pods", fleet.name)}


def test_a_refused_pod_moves_with_its_claim_only_if_it_is_recreated_at_no_cost(api, control_plane, cramped):
    fleet, alone = cramped("refused", {"a": 8, "b": 16}), cramped("alone", {"a": 1})
    fleet.hold("small", "a")
    small = fleet.start_pod("small", ["small"])["metadata"]
    began = time.monotonic()
    movers = {kind: start(fleet, kind) for kind in ("deployment", "always", "template")}
    stayers = {kind: start(fleet, kind) for kind in ("bare", "job", "once")}
    without_room = start(alone, "deployment")

    eventually(lambda: deleted_pods(control_plane, fleet) != set(), 3 * REFUSAL_SECONDS)
    assert time.monotonic() - began > REFUSAL_SECONDS - 1
    for kind in movers:
        fleet.wait_running("b", f"app={kind}")
    for kind in ("deployment", "always"):
        status = fleet.wait(kind, "Attached", "b")
        assert ([each["nodeName"] for each in status["rejectedNodes"]], status["holdNumber"]) == (["refused-a"], 1)

    for owner, kind, metadata in [*((fleet, *each) for each in stayers.items()), (alone, "deployment", without_room)]:
        owner.wait_reason(kind, "NodeRejected")
        assert untouched(owner, metadata)
        assert owner.is_at(kind, "Attached", "a")
    assert untouched(fleet, small)
    assert deleted_pods(control_plane, fleet) == {metadata["name"] for metadata in movers.values()}
    assert deleted_pods(control_plane, alone) == set()


def test_a_cordon_frees_only_pods_that_come_back_and_a_deleted_node_frees_all_unscheduled_ones(
    api, control_plane, cramped
):
    fleet = cramped("bad", {"a": 8, "b": 16})
    fleet.hold("small", "a")
    api.create(deployment("small", ["small"], "bad"))
    small = fleet.wait_running("a", "app=small")["metadata"]
    pods = {kind: start(fleet, kind) for kind in ("deployment", "bare", "once")}
    first_instance = api.get(VMI, "once", "bad")["metadata"]["uid"]

    fleet.cordon("a")
    fleet.wait_running("b", "app=deployment")
    throughout(1, lambda: all(untouched(fleet, metadata) for metadata in (pods["bare"], pods["once"], small)))

    api.delete("Node", "bad-a")
    api.wait_gone("Pod", "bare", "bad")
    fleet.wait("bare", "Bound", "b")
    fleet.wait_running("b", "app=once")
    assert fleet.wait("once", "Attached", "b")["attachedTo"]["uid"] != first_instance
    assert deleted_pods(control_plane, fleet) == {metadata["name"] for metadata in pods.values()}
