"""Ends, bookings, prices and accounts on the real API server, with real seconds."""

from datetime import UTC, datetime, timedelta

import pytest

from lab import objects, on_demand, vms
from lab.api import ApiError
from lab.delays import check_delay, write_times
from lab.fleet import Fleet, throughout, wait_reason, wait_refused
from lab.on_demand import OnDemandFleet
from lab.paper_cluster import stamp
from lab.virt_controller import VMI
from lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("binder")
PRICE = {"currency": "EUR", "perHour": "3600"}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags(installed, virt):
    return [on_demand.FLAG, "--usage-labels=kubernetes.io/metadata.name", "--leader-elect=false"]


def in_(**span):
    return stamp(datetime.now(UTC) + timedelta(**span))


def add_budget(api, fleet, **terms):
    spec = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": fleet.name}}} | terms
    api.create(objects.gpu_budget(fleet.name, {}) | {"spec": spec})
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], fleet.name)


def seconds(record):
    return int((datetime.fromisoformat(record["until"]) - datetime.fromisoformat(record["from"])).total_seconds())


def start_on_a_claim(fleet, user):
    if user == "pod":
        fleet.start_pod("p", ["lease"])
    else:
        fleet.api.create(vms.vm("guest", ["lease"], namespace=fleet.name))


@pytest.mark.parametrize(
    ("kind", "users"),
    [
        pytest.param("GPUClaim", "pod", marks=pytest.mark.slow),
        pytest.param("GPUClaim", "vm", marks=pytest.mark.slow),
        ("GPUReservation", "both"),
    ],
)
def test_a_lease_warns_ends_hands_its_gpus_on_and_is_not_ordered_again(api, control_plane, kubelets, kind, users):
    name = f"lease-{users}"
    fleet = OnDemandFleet(api, name, {"a": 2}, kubelets)
    manifest = objects.gpu_claim("lease", name, 2, namespace=name, duration="1h") | {"kind": kind}
    api.apply(manifest)
    api.wait_for(kind, "lease", lambda found: found["status"]["expiresAt"], name)
    if kind == "GPUClaim":
        start_on_a_claim(fleet, users)
    else:
        api.create(fleet.pod("p"))
        api.create(vms.vmi("guest", namespace=name, gpus=[fleet.resource]))
    pods = fleet.wait_all_running(2 if users == "both" else 1)
    api.create(objects.gpu_claim("next", name, 2, namespace=fleet.rival, wait=True))
    wait_reason(api, "next", "Capacity", fleet.rival)

    warned = ["lease", *(each["metadata"]["name"] for each in pods)]
    for duration, warning in (("59m", "Expiring"), ("5m", "ExpiringSoon")):
        manifest["spec"]["duration"] = duration
        api.apply(manifest)
        eventually(lambda: all(warning in fleet.warnings(each) for each in warned))  # noqa: B023
    manifest["spec"]["duration"] = "1s"
    api.apply(manifest)
    api.wait_for_phase(kind, "lease", "Expired", name)
    api.wait_for_phase("GPUClaim", "next", "Bound", fleet.rival)
    assert api.list("Pod", name, fields="status.phase=Running") == []
    for each in pods:
        api.wait_gone("Pod", each["metadata"]["name"], name)
    eventually(lambda: all(each.get("status", {}).get("phase") != "Running" for each in api.list(VMI, name)))
    left = max(write_times(control_plane, "patch", "pods/status", name, each["metadata"]["name"])[-1] for each in pods)
    bound = write_times(control_plane, "patch", "gpuclaims/status", fleet.rival, "next")[-1]
    check_delay(f"the next hold after a {kind}'s last pod", left, bound)

    api.delete("GPUClaim", "next", fleet.rival)
    fleet.wait_free(2)
    assert api.apply(manifest)["status"]["phase"] == "Expired"
    throughout(0.5, lambda: api.get("GPUClass", name)["status"]["free"] == 2)
    assert [each["count"] for each in eventually(fleet.records)] == [2]


def test_an_account_keeps_the_cost_of_a_swept_record(api, binder):
    fleet = Fleet(api, "lease", {"a": 1}, price=PRICE)
    fleet.order("c", duration="2s")
    (record,) = eventually(fleet.records)
    assert (record["price"], record["currency"], record["labels"]) == (
        "3600",
        "EUR",
        {"kubernetes.io/metadata.name": "lease"},
    )

    def costs():
        return [line["cost"] for line in api.get("GPUAccount", "gpuhold", "lease")["status"]["usage"]]

    eventually(lambda: costs() == [f"{seconds(record)}.00"])
    # A binder that sweeps the record, and the next that never saw it, still know its cost.
    binder.command.append("--usage-retention=1s")
    binder.restart()
    eventually(lambda: not fleet.records() and not api.get("GPUAccount", "gpuhold", "lease")["swept"]["records"])
    binder.command.pop()
    api.patch("GPUAccount", "gpuhold", {"status": {"usage": []}}, "lease")
    binder.restart()
    eventually(lambda: costs() == [f"{seconds(record)}.00"])


def test_a_booking_refuses_an_extension_across_it_and_becomes_active_at_its_start(api):
    fleet = Fleet(api, "book", {"a": 1, "b": 1})
    later = objects.gpu_reservation("later", "book", 1, 2, namespace="book", startAt=in_(days=7), duration="1d")
    wait_refused(api, later, "needs a GPUBudget with maxAdvance")
    add_budget(api, fleet, maxAdvance="30d")
    api.create(later)
    api.wait_for_phase("GPUReservation", "later", "Scheduled", "book")
    wait_refused(api, objects.gpu_claim("endless", "book", namespace="book"), "Capacity")
    fleet.order("fill", duration="1d")
    fleet.wait("fill", "Bound")
    with pytest.raises(ApiError, match="booked for others"):
        api.patch("GPUClaim", "fill", {"spec": {"duration": "2w"}}, "book")

    start = in_(seconds=5)
    api.create(objects.gpu_reservation("soon", "book", namespace="book", startAt=start, duration="1h"))
    api.wait_for_phase("GPUReservation", "soon", "Active", "book")
    (block,) = api.list("GPUClaim", "book", labels="gpu.cozystack.io/reservation=soon")
    assert block["status"]["heldSince"] >= start


def test_hours_that_run_out_end_the_holds_and_stop_orders(api):
    fleet = Fleet(api, "hours", {"a": 1024})
    add_budget(api, fleet, gpuHours={"limit": 1}, onExhausted="Expire")
    fleet.order("c", 1024)
    fleet.wait("c", "Expired")
    wait_refused(api, objects.gpu_claim("more", "hours", namespace="hours"), "GPU-hours of GPUBudget hours are used up")
