"""A week in the life of a booking. The replicas' proxies make the API server's clock seem to leap ahead."""

from datetime import UTC, datetime, timedelta

import pytest

from chaos.pair import Pair
from lab import objects, on_demand
from lab.fleet import wait_reason
from lab.on_demand import RESERVATION_LABEL, OnDemandFleet, is_gated
from lab.paper_cluster import stamp
from lab.waiting import eventually

pytestmark = pytest.mark.slow

MARGIN = timedelta(minutes=5)


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def pair(installed, webhook_port):
    with Pair(installed, webhook_port, on_demand.FLAG) as running:
        yield running


def leap_to(pair, moment):
    for proxy in pair.proxies:
        proxy.seconds_ahead = (moment - datetime.now(UTC)).total_seconds()


def test_it_is_active_on_time_after_backfill_a_failed_node_and_a_new_leader(api, pair, kubelets):
    def booked():
        status = api.get("GPUReservation", "team", "week")["status"]
        return {each["nodeName"].removeprefix("week-") for each in status["bookedNodes"]}

    fleet = OnDemandFleet(api, "week", dict.fromkeys("abcd", 4), kubelets)
    budget = objects.gpu_budget("week", {}, {"kubernetes.io/metadata.name": "week"})
    del budget["spec"]["limits"]
    budget["spec"]["maxAdvance"] = "30d"
    api.create(budget)
    start = datetime.now(UTC).replace(microsecond=0) + timedelta(weeks=1)
    api.wait_for("GPUAccount", "gpuhold", lambda found: found["status"]["budgets"], "week")
    api.create(fleet.reservation("team", 4, 3, startAt=stamp(start), duration="2w"))
    api.wait_for_phase("GPUReservation", "team", "Scheduled", "week")

    api.create(fleet.reservation("backfill", 4, 4, namespace=fleet.rival, endAt=stamp(start - MARGIN)))
    api.wait_for_phase("GPUReservation", "backfill", "Active", fleet.rival)
    for number in range(4):
        api.create(fleet.pod(f"backfill-{number}", 4, namespace=fleet.rival))
    fleet.wait_all_running(4, fleet.rival)
    # These would take each unit that the backfill leaves.
    api.create(objects.gpu_claim("endless", "week", namespace=fleet.rival, wait=True))
    api.create(fleet.pod("on-demand", namespace=fleet.rival, labels=on_demand.NO_RESERVATION))
    wait_reason(api, "endless", "Capacity", fleet.rival)

    failed = min(booked())
    healthy = set("abcd") - {failed}
    fleet.take_down(failed)
    eventually(lambda: booked() == healthy)
    old = pair.leader()
    pair.withdraw(old)
    old.kill()
    pair.leader()

    leap_to(pair, start - MARGIN)
    api.wait_for_phase("GPUReservation", "backfill", "Expired", fleet.rival)
    eventually(lambda: not fleet.blocks("backfill", fleet.rival))
    api.create(fleet.pod("early", 4, labels={RESERVATION_LABEL: "team"}))
    fleet.wait_unschedulable("early")
    assert (fleet.blocks("team"), fleet.records()) == ([], [])

    # The binder takes some seconds to believe a leap.
    leap_to(pair, start - timedelta(seconds=25))
    active = api.wait_for_phase("GPUReservation", "team", "Active", "week")
    ready = objects.condition(active, "Ready")
    delay = datetime.fromisoformat(ready["lastTransitionTime"]) - start
    print(f"Delay of the booking's start: {delay.total_seconds():.0f} s")
    assert (ready["status"], timedelta(0) <= delay <= timedelta(seconds=5)) == ("True", True)
    assert min(each["status"]["heldSince"] for each in fleet.blocks("team")) >= stamp(start)
    eventually(lambda: fleet.share(fleet.held_share("team")) == dict.fromkeys(healthy, 4))
    api.wait_for_phase("Pod", "early", "Running", "week")
    assert api.get("GPUClaim", "endless", fleet.rival)["status"]["phase"] == "Pending"
    assert is_gated(api.get("Pod", "on-demand", fleet.rival))
