"""A node under maintenance takes no new holds and loses none."""

from datetime import UTC, datetime, timedelta

import pytest

from gpuhold.api.maintenance import Maintenance, read_maintenance
from lab.objects import RESOURCE, condition, gpu_budget, gpu_claim, gpu_class, gpu_reservation, node
from lab.paper_cluster import GRACE, START, cluster_with, gated_pod, gpu_node, stamp
from lab.paper_shares import FREE, held, on_demand_cluster

SECOND, HOUR = timedelta(seconds=1), timedelta(hours=1)
END = START + 2 * HOUR
ZONE = {"zone": "a"}

FAULTS = {
    "allocatable drops": lambda cluster, broken: cluster.serve("n", 0 if broken else 1),
    "not ready": lambda cluster, broken: cluster.set_ready("n", not broken),
    "label missing": lambda cluster, broken: cluster.patch(
        "Node", "n", {"metadata": {"labels": {"zone": None if broken else "a"}}}
    ),
    "card gone": lambda cluster, broken: cluster.patch(
        "GPUNode", "n", {"status": {"degraded": [{"resourceName": RESOURCE, "usable": 0}] if broken else None}}
    ),
}


def held_node(on_cordon="Stay"):
    offer = gpu_class("l40s", nodeSelector=ZONE, onCordon=on_cordon)
    return cluster_with(node("n", 1, labels=ZONE), gpu_node("n"), offer, gpu_claim("c", "l40s"))


def until(cluster, moment):
    return cluster.wait(moment - cluster.now)


def lost_capacity(cluster):
    return condition(cluster.find("GPUNode", "n"), "LostCapacity")["status"] == "True"


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_stay_claim_keeps_its_node_through_an_hour_of_any_fault_and_a_new_leader(fault):
    cluster = held_node()
    cluster.add(node("spare", 1, labels=ZONE))
    before = cluster.status("c")
    cluster.maintain("n", END)
    fault(cluster, True)
    cluster.wait(HOUR / 2)
    cluster.restart()
    cluster.wait(HOUR / 2)
    assert (cluster.where("c"), lost_capacity(cluster)) == (["n"], False)
    fault(cluster, False)
    cluster.maintain("n", None)
    cluster.wait(2 * HOUR)
    assert (cluster.status("c"), cluster.usage()) == (before, [])


@pytest.mark.parametrize("cordon", [True, False])
def test_a_move_claim_waits_there_until_another_node_has_room(cordon):
    cluster = held_node("Move")
    cluster.maintain("n", END, cordon=cordon)
    cluster.set_ready("n", False)
    cluster.wait(HOUR)
    assert cluster.where("c") == ["n:Cordoned"]
    assert f"under maintenance until {stamp(END)}" in cluster.waiting("c")["message"]
    cluster.add(node("spare", 1, labels=ZONE))
    cluster.wait()
    assert (cluster.where("c"), cluster.usage()) == (["spare"], [])


def test_a_claim_under_a_running_pod_is_not_lost_with_its_node():
    cluster = held_node()
    cluster.add(gated_pod("p", ["c"]))
    cluster.wait()
    cluster.run("p")
    cluster.maintain("n", END)
    cluster.set_ready("n", False)
    cluster.wait(HOUR)
    assert cluster.status("c")["phase"] == "Attached"


def test_a_pod_waits_for_its_claims_node_and_is_told_why():
    cluster = held_node()
    cluster.maintain("n", END)
    cluster.add(gated_pod("p", ["c"]))
    cluster.wait(HOUR)
    assert (cluster.pin("p"), cluster.where("c")) == (None, ["n:Cordoned"])
    assert "under maintenance" in cluster.waiting("c")["message"]
    cluster.maintain("n", None)
    cluster.wait()
    assert cluster.pin("p") == "n"


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_what_is_still_wrong_when_the_time_passes_gets_one_grace_period(fault, restart):
    cluster = held_node()
    cluster.maintain("n", END)
    fault(cluster, True)
    until(cluster, END)
    if restart:
        cluster.restart()
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c") == ["n"]
    cluster.wait(2 * SECOND)
    assert (cluster.where("c"), lost_capacity(cluster)) == (["Lost:Capacity"], True)


def test_ending_it_before_the_node_is_ready_leaves_a_grace_period_too():
    cluster = held_node()
    cluster.maintain("n", END)
    cluster.set_ready("n", False)
    cluster.wait(HOUR)
    cluster.maintain("n", None)
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c") == ["n"]
    cluster.wait(2 * SECOND)
    assert cluster.where("c") == ["Lost:Capacity"]


def test_it_can_begin_during_a_grace_period_and_be_extended():
    cluster = held_node()
    cluster.set_ready("n", False)
    cluster.wait(GRACE - SECOND)
    cluster.maintain("n", END)
    until(cluster, END - SECOND)
    cluster.maintain("n", END + HOUR)
    until(cluster, END + HOUR)
    assert cluster.where("c") == ["n"]


def test_a_deleted_node_takes_its_maintenance_with_it():
    cluster = held_node()
    cluster.maintain("n", END)
    cluster.delete("Node", "n")
    cluster.wait()
    assert (cluster.where("c"), cluster.view.is_under_maintenance("n")) == (["Lost:Capacity"], False)


@pytest.mark.parametrize("restart", [False, True])
def test_without_a_cordon_it_takes_no_order_and_offers_no_free_share_until_the_time_passes(restart):
    cluster = on_demand_cluster(nodes=1)
    cluster.maintain("n0", END, cordon=False)
    cluster.add(gpu_claim("c", "l40s"))
    if restart:
        cluster.restart()
    until(cluster, END - SECOND)
    assert (cluster.where("c"), cluster.shares("n0")) == (["Pending:Capacity"], {})
    cluster.pass_time()
    assert (cluster.where("c"), cluster.shares("n0")) == (["n0"], {FREE: 3})


def test_a_replica_that_does_not_lead_learns_that_the_time_has_passed():
    cluster = cluster_with(node("n", 2), gpu_class("l40s"))
    cluster.maintain("n", END, cordon=False)
    for now, free in ((END - SECOND, 0), (END, 2)):
        cluster.cache.end_overdue_maintenance(now)
        assert cluster.view.free_units("l40s").total == free


def test_blocks_that_have_nowhere_to_go_keep_their_node_and_their_share():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 2, 2), nodes=1)
    cluster.maintain("n0", END)
    cluster.set_ready("n0", False)
    cluster.serve("n0", 0)
    cluster.wait(HOUR)
    assert (cluster.blocks("team"), cluster.shares("n0"), cluster.usage()) == ({"n0": 2}, {held("team"): 4}, [])


@pytest.mark.parametrize(
    ("start", "nodes", "state", "booked"),
    [
        (END + HOUR, 1, "Scheduled", "n0"),
        (END + HOUR, 2, "Scheduled", "n0"),
        (END, 2, "Scheduled", "n1"),
        (END, 1, "Scheduled:BookingAtRisk", "n0"),
    ],
)
def test_a_booking_stays_only_if_the_node_is_to_be_back_in_time(start, nodes, state, booked):
    budget = gpu_budget("b", {})
    budget["spec"]["maxAdvance"] = "30d"
    cluster = on_demand_cluster(
        budget, gpu_reservation("team", "l40s", 4, startAt=stamp(start), duration="1d"), nodes=nodes
    )
    cluster.maintain("n0", END)
    cluster.serve("n0", 0)
    cluster.wait(HOUR)
    assert cluster.state("team") == state
    assert [each["nodeName"] for each in cluster.find("GPUReservation", "team")["status"]["bookedNodes"]] == [booked]


def test_an_end_that_cannot_be_read_protects_the_holds_until_it_is_corrected():
    cluster = held_node("Move")
    cluster.maintain("n", "tomorrow")
    cluster.set_ready("n", False)
    cluster.wait(48 * HOUR)
    assert "an end that cannot be read" in cluster.waiting("c")["message"]
    cluster.maintain("n", START)
    cluster.wait(GRACE + SECOND)
    assert cluster.where("c") == ["Lost:Capacity"]


NOON = Maintenance(datetime(2030, 1, 1, 12, tzinfo=UTC))


@pytest.mark.parametrize(
    ("value", "read"),
    [
        ("2030-01-01T12:00:00Z", NOON),
        (' "2030-01-01t12:00:00.5z"\r\n', NOON),
        ("2030-01-01 14:00:00+02:00", NOON),
        (" ", None),
        ("2030-01-01T12:00:00", Maintenance(None)),
        ("2030-01-01", Maintenance(None)),
        ("2h", Maintenance(None)),
        ("9999-12-31T23:59:59-10:00", Maintenance(None)),
    ],
)
def test_the_annotation_is_read_as_people_type_it(value, read):
    assert read_maintenance(value) == read
