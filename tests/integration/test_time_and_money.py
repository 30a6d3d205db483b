"""Ends, bookings, prices and accounts on the real API server, with real seconds."""

from datetime import UTC, datetime, timedelta

import pytest

from lab import objects
from lab.api import ApiError
from lab.fleet import Fleet, wait_refused
from lab.install import install
from lab.paper_cluster import stamp
from lab.waiting import eventually

pytestmark = pytest.mark.usefixtures("binder")
PRICE = {"currency": "EUR", "perHour": "3600"}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    ansible.variables["binder_raw_resource_names"] = "on-demand"
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def binder_flags():
    return ["--gpu-raw-resource-names=on-demand", "--usage-labels=kubernetes.io/metadata.name"]


def in_(**span):
    return stamp(datetime.now(UTC) + timedelta(**span))


def add_budget(api, fleet, **terms):
    spec = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": fleet.name}}} | terms
    api.create(objects.gpu_budget(fleet.name, {}) | {"spec": spec})
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], fleet.name)


def seconds(record):
    return int((datetime.fromisoformat(record["until"]) - datetime.fromisoformat(record["from"])).total_seconds())


def test_a_lease_warns_ends_removes_its_pod_and_is_not_ordered_again(api, kubelets, binder):
    fleet = Fleet(api, "lease", {"a": 1}, kubelets, price=PRICE)
    manifest = objects.gpu_claim("c", "lease", namespace="lease", duration="1h")
    api.apply(manifest)
    fleet.start_pod("p", ["c"])
    fleet.wait_running("a")
    eventually(lambda: "Expiring" in fleet.warnings("p"))
    manifest["spec"]["duration"] = "1s"
    api.apply(manifest)
    fleet.wait("c", "Expired")
    assert api.find("Pod", "p", "lease") is None
    fleet.wait_free(1)
    assert api.apply(manifest)["status"]["phase"] == "Expired"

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


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (objects.gpu_claim("c", "any", wait=True, duration="1M"), "m is minutes"),
        (objects.gpu_class("c", price=PRICE | {"perHour": "2,49"}), "decimal with a point"),
    ],
)
def test_what_the_schema_refuses(api, body, cause):
    with pytest.raises(ApiError, match=cause):
        api.create(body)
