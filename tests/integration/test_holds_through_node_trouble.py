"""What happens to claims that nothing runs on, when their nodes are drained, fail or change."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from lab import stand_ins, vms
from lab.fleet import Fleet, throughout
from lab.objects import gpu_class, pod
from lab.waiting import eventually

GRACE = 6

pytestmark = pytest.mark.usefixtures("binder")


@pytest.fixture(scope="module")
def binder_flags(api):
    stand_ins.install(api, *stand_ins.KUBEVIRT)
    return [f"--lost-capacity-grace={GRACE}s", "--leader-elect=false"]


def class_metrics(binder, class_name):
    prefix = "cozystack_gpu_class_"
    return {
        sample.name.removeprefix(prefix).removesuffix("_units"): sample.value
        for family in text_string_to_metric_families(binder.metrics())
        for sample in family.samples
        if sample.name.startswith(prefix) and sample.labels == {"class": class_name}
    }


def test_a_cordon_moves_a_claim_once_there_is_room_unless_its_class_says_stay(api):
    move, stay = Fleet(api, "move", {"a": 1}), Fleet(api, "stay", {"a": 1, "b": 1}, onCordon="Stay")
    before = move.hold("held", "a")
    stay.hold("held", "a")
    stay.cordon("a")
    move.cordon("a")
    move.wait_reason("held", "Cordoned")
    throughout(1.1, lambda: move.is_at("held", "Bound", "a"))

    move.add_node("b", 1)
    after = move.wait("held", "Bound", "b")
    assert (after["heldSince"], after["holdNumber"]) == (before["heldSince"], 1)
    assert after["boundAt"] > before["boundAt"]
    assert stay.is_at("held", "Bound", "a")
    assert move.records() == []


def test_a_short_dip_or_a_briefly_missing_label_moves_nothing_and_resells_nothing(api):
    dip, unlabelled = fleets = [Fleet(api, name, {"a": 2, "b": 3}) for name in ("dip", "label")]
    before = [fleet.hold("held", "a") for fleet in fleets]
    dip.serve("a", 0)
    api.patch("Node", unlabelled.node("a"), {"metadata": {"labels": {"fleet": None}}})
    for fleet in fleets:
        fleet.wait_free(3)
    dip.serve("a", 2)
    api.patch("Node", unlabelled.node("a"), {"metadata": {"labels": {"fleet": "label"}}})

    for fleet in fleets:
        fleet.wait_free(4)
        fleet.order("greedy", 2, nodeSelector={"slot": "a"})
        fleet.wait_reason("greedy", "Capacity")
    throughout(GRACE + 1, lambda: [fleet.status("held") for fleet in fleets] == before)
    assert dip.wait_condition("LostCapacity", False)["reason"] == "None"


def test_past_the_grace_period_the_newest_claims_move_or_turn_lost_and_get_capacity_first(api, binder):
    fleet = Fleet(api, "loss", {"a": 3})
    fleet.order("patient", nodeSelector={"slot": "c"})
    # Times have whole seconds, and the names' order must not be what decides.
    oldest = fleet.hold("m-oldest", "a")
    time.sleep(1.1)
    newer = {name: fleet.hold(name, "a") for name in ("a-newer", "z-newer")}
    fleet.add_node("b", 1)

    dropped = time.monotonic()
    fleet.serve("a", 1)
    eventually(lambda: any(not fleet.is_at(name, "Bound", "a") for name in newer))
    assert time.monotonic() - dropped > GRACE - 1
    moved = eventually(lambda: [name for name in newer if fleet.is_at(name, "Bound", "b")].pop())
    (lost,) = newer.keys() - {moved}
    fleet.wait(lost, "Lost")
    assert fleet.status("m-oldest") == oldest
    assert fleet.status(moved)["heldSince"] == newer[moved]["heldSince"]
    on_class, on_node = fleet.wait_condition("LostCapacity", True), fleet.wait_condition("LostCapacity", True, "a")
    assert on_class["reason"] == on_node["reason"] == "NodeLostCapacity"
    assert "loss-a" not in on_class["message"]
    assert fleet.resource in on_node["message"]
    eventually(lambda: class_metrics(binder, "loss") == {"capacity": 2, "bound": 2, "lost": 1, "waiting": 2})

    binder.restart()
    fleet.add_node("c", 1)
    assert fleet.wait(lost, "Bound", "c")["holdNumber"] == 2
    assert fleet.status("patient")["phase"] == "Pending"
    assert fleet.wait_condition("LostCapacity", True, "a") == on_node

    fleet.serve("a", 3)
    fleet.wait_condition("LostCapacity", False)
    fleet.wait_condition("LostCapacity", False, "a")
    eventually(lambda: class_metrics(binder, "loss") == {"capacity": 5, "bound": 3, "lost": 0, "waiting": 1})


def test_a_node_that_has_long_been_down_loses_its_claims_and_a_deleted_gpunode_accepts_the_loss(api):
    fleet = Fleet(api, "down", {"a": 1})
    fleet.hold("held", "a")
    fleet.take_down("a")
    fleet.wait("held", "Lost")
    assert "Ready" in fleet.wait_condition("LostCapacity", True, "a")["message"]
    (record,) = eventually(fleet.records)
    assert record["from"] <= record["until"]

    fleet.serve("a", 0)
    fleet.bring_up("a")
    api.wait_for("GPUNode", "down-a", lambda found: fleet.resource in str(found["status"]["conditions"]))
    api.delete("GPUNode", "down-a")
    fleet.wait_condition("LostCapacity", False)


def test_a_duplicate_class_and_a_renamed_resource_lose_no_hold_and_resell_none(api):
    twin, renamed = fleets = [Fleet(api, name, {"a": 2}) for name in ("twin", "renamed")]
    before = [fleet.hold("held", "a") for fleet in fleets]

    api.create(gpu_class("double", twin.resource))
    assert "double" in twin.wait_condition("ResourceNameConflict", True)["message"]
    assert twin.wait_condition("ResourceNameConflict", True, "a")["reason"] == "SharedResourceName"
    twin.wait_free(0)
    twin.order("one")
    twin.order("two", 2)

    renamed.order("two", 2)
    api.patch("GPUClass", "renamed", {"spec": {"source": {"devicePlugin": {"resourceName": "example.com/new"}}}})
    renamed.wait_free(0)
    renamed.serve("a", 0)
    renamed.serve("a", 2, "example.com/new")
    api.wait_for("GPUClaim", "held", lambda found: found["status"]["resourceName"] == "example.com/new", "renamed")

    throughout(GRACE + 1, lambda: all(fleet.is_at("held", "Bound", "a") for fleet in fleets))
    assert twin.status("one")["phase"] == "Pending"
    api.delete("GPUClass", "double")
    twin.wait("one", "Bound", "a")
    renamed.wait_free(1)
    for fleet, held in zip(fleets, before, strict=True):
        assert fleet.status("held")["heldSince"] == held["heldSince"]
        assert fleet.status("two")["phase"] == "Pending"


def test_the_claims_of_a_stopped_vm_are_gathered_and_then_move_and_turn_lost_together(api):
    fleet = Fleet(api, "set", {"a": 1, "b": 1})
    fleet.hold("left", "a")
    fleet.hold("right", "b")
    api.create(vms.vm("stopped", ["left", "right"], namespace="set", run_strategy="Halted"))
    throughout(1, lambda: fleet.is_at("left", "Bound", "a") and fleet.is_at("right", "Bound", "b"))

    def both(phase, node=None):
        return [fleet.wait(claim, phase, node) for claim in ("left", "right")]

    fleet.add_node("c", 2)
    both("Bound", "c")
    fleet.cordon("c")
    fleet.wait_reason("left", "Cordoned")
    fleet.add_node("d", 2)
    both("Bound", "d")
    api.delete("Node", "set-d")
    both("Lost")
    fleet.cordon("c", False)
    assert [status["holdNumber"] for status in both("Bound", "c")] == [2, 2]


def test_a_claim_whose_unit_a_raw_pod_took_waits_and_moves_when_there_is_room(api):
    fleet = Fleet(api, "taken", {"a": 1})
    before = fleet.hold("held", "a")
    api.create(pod("raw", {fleet.resource: 1}, nodeName="taken-a"))
    fleet.wait_reason("held", "Displaced")
    assert fleet.is_at("held", "Bound", "a")
    eventually(lambda: "Displaced" in fleet.warnings("held"))
    fleet.add_node("b", 1)
    assert fleet.wait("held", "Bound", "b")["heldSince"] == before["heldSince"]
