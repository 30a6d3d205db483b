"""Spot pods run on idle GPUs, and the real scheduler takes those back for whoever holds them."""

from collections import Counter

import pytest

from lab import on_demand, vms
from lab.delays import check_delay, write_times
from lab.fleet import wait_refused
from lab.objects import pod
from lab.on_demand import NO_RESERVATION, SPOT, OnDemandFleet, pods_deleted_by_the_binder, shares_of
from lab.virt_controller import VMI
from lab.waiting import eventually
from lab.workloads import add_priority_class

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("binder")]

PRICE = {"currency": "EUR", "perHour": "2.49", "onDemandPerHour": "3.99", "spotPerHour": "0.99"}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags(installed, virt):
    return [on_demand.FLAG]


def fill_with_spot(fleet, count):
    for number in range(count):
        fleet.api.create(fleet.pod(f"spot-{number}", namespace=fleet.rival, **SPOT))
    return fleet.wait_all_running(count, fleet.rival)


def check_handover(control_plane, fleet, owner):
    """A pod has left with its last status, in which its node says that it has ended."""
    left = write_times(control_plane, "patch", "pods/status", fleet.rival, "spot-")[-1]
    (placed,) = write_times(control_plane, "create", "pods/binding", fleet.name, owner)
    check_delay(f"pod {owner} after the spot pods had left", left, placed)


def test_spot_pods_fill_an_idle_reservation_and_only_they_make_way_for_its_owner(api, control_plane, kubelets):
    urgent = add_priority_class(api, "urgent", value=1000)
    fleet = OnDemandFleet(api, "idle", {"a": 5}, kubelets, spot=True, price=PRICE)
    fleet.reserve("team", 4, 1)
    bystanders = [fleet.run(fleet.pod("reserved")), fleet.run(fleet.pod("paying", labels=NO_RESERVATION))]
    assert [shares_of(each) for each in fill_with_spot(fleet, 3)] == [{fleet.spot_share: 1}] * 3
    eventually(lambda: [each["status"]["phase"] for each in api.list("GPUClaim", fleet.rival)] == ["Attached"] * 3)
    api.create(fleet.pod("queued", namespace=fleet.rival, **SPOT))
    fleet.wait_unschedulable("queued", fleet.rival)

    # With this priority it could preempt any pod on the node.
    fleet.run(fleet.pod("owner", 2, **urgent))
    check_handover(control_plane, fleet, "owner")
    assert Counter(each["status"]["phase"] for each in api.list("Pod", fleet.rival)) == {"Running": 1, "Pending": 1}
    assert {each["metadata"]["uid"] for each in bystanders} < {
        each["metadata"]["uid"] for each in fleet.wait_all_running(3)
    }
    assert pods_deleted_by_the_binder(control_plane, fleet.rival) == []

    def billed():
        records = [each["spec"] for each in api.list("GPUUsageRecord") if each["spec"]["className"] == "idle"]
        return [(each["namespace"], each["type"], each["price"]) for each in records]

    eventually(lambda: billed() == [(fleet.rival, "Spot", "0.99")] * 2)
    api.delete("Pod", "owner", "idle")
    api.wait_for_phase("Pod", "queued", "Running", fleet.rival)


@pytest.mark.parametrize("way", ["claim", "on-demand"])
def test_spot_pods_make_way_for_an_order_that_comes_after_them(api, control_plane, kubelets, way):
    fleet = OnDemandFleet(api, way, {"a": 2}, kubelets, spot=True)
    fill_with_spot(fleet, 2)
    if way == "claim":
        fleet.hold("held", "a")
        fleet.start_pod("owner", ["held"])
    else:
        api.create(fleet.pod("owner"))
    fleet.wait_running("a")
    check_handover(control_plane, fleet, "owner")
    fleet.wait_all_running(1, fleet.rival)


def test_the_binder_deletes_the_spot_pod_for_an_owner_that_may_not_preempt(api, control_plane, kubelets):
    polite = add_priority_class(api, "polite", value=0, preemptionPolicy="Never")
    fleet = OnDemandFleet(api, "polite", {"a": 1}, kubelets, spot=True)
    fleet.reserve("team", 1, 1)
    fill_with_spot(fleet, 1)
    api.create(fleet.pod("queued", namespace=fleet.rival, **SPOT))

    fleet.run(fleet.pod("owner", **polite))
    check_handover(control_plane, fleet, "owner")
    assert pods_deleted_by_the_binder(control_plane, fleet.rival) == ["spot-0"]


def test_a_spot_vm_runs_on_a_held_gpu_until_the_holders_vm_starts(api, virt, kubelets):
    fleet = OnDemandFleet(api, "guests", {"a": 1}, kubelets, spot=True)
    fleet.hold("held", "a")
    api.create(vms.vmi("cheap", namespace=fleet.rival, gpus=[fleet.resource], **SPOT))
    (launcher,) = virt.pods(api.wait_for_phase(VMI, "cheap", "Running", fleet.rival))
    assert shares_of(launcher) == {fleet.spot_share: 1}

    api.create(vms.vm("owner", ["held"], namespace="guests"))
    api.wait_for_phase(VMI, "owner", "Running", "guests")
    api.wait_gone("Pod", launcher["metadata"]["name"], fleet.rival)
    assert "Displaced" not in str(fleet.status("held"))


def test_a_disruption_budget_removes_the_spot_pods_that_it_selects_and_keeps_new_ones_out(api, kubelets):
    fleet, app = OnDemandFleet(api, "guarded", {"a": 2}, kubelets, spot=True), {"app": "web"}
    fleet.run(fleet.pod("selected", labels=app, **SPOT))
    other = fleet.run(fleet.pod("other", **SPOT))
    metadata, spec = {"name": "web", "namespace": "guarded"}, {"minAvailable": 1, "selector": {"matchLabels": app}}
    api.create({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec})

    api.wait_gone("Pod", "selected", "guarded")
    eventually(lambda: "PodDisruptionBudget web selects it" in fleet.warnings("selected")["PodDeleted"])
    wait_refused(api, fleet.pod("new", labels=app, **SPOT), "PodDisruptionBudget web selects this spot pod")
    assert fleet.wait_running("a")["metadata"]["uid"] == other["metadata"]["uid"]


def test_only_a_class_that_says_so_sells_spot_and_never_with_a_long_grace(api):
    fleet = OnDemandFleet(api, "choosy", {"a": 1})
    slow_to_leave = fleet.pod("p", terminationGracePeriodSeconds=3600, **SPOT)
    wait_refused(api, slow_to_leave, "class choosy sells no spot GPUs")
    assert shares_of(api.dry_run(pod("no-gpus", namespace="choosy", **SPOT))) == {}

    api.patch("GPUClass", "choosy", {"spec": {"spot": True}})
    fleet.wait_share(fleet.spot_share, 1)
    spec = api.dry_run(slow_to_leave)["spec"]
    assert (spec["terminationGracePeriodSeconds"], spec["priority"], spec["preemptionPolicy"]) == (
        30,
        -(10**9),
        "Never",
    )
    assert shares_of(api.dry_run(fleet.pod("p") | {"spec": spec | on_demand.NO_PRIORITY})) == {fleet.free_share: 1}
