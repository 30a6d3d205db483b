"""A reservation with a later start gets its GPUs then, and until then they go only to holds that end in time."""

from datetime import timedelta

import pytest

from gpuhold.admission.reservations import admit_reservation
from gpuhold.admission.review import DeniedError, Request
from gpuhold.api.names import KEEP_NODE_ANNOTATIONS
from gpuhold.rules.fit import search
from lab.objects import condition, gpu_budget, gpu_claim, gpu_reservation, node
from lab.paper_cluster import GRACE, START, stamp
from lab.paper_shares import FREE, held, on_demand_cluster

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
MONDAY = START + 7 * DAY


def budget(**terms):
    body = gpu_budget("b", terms.pop("limits", {}))
    return body | {"spec": body["spec"] | {"maxAdvance": "30d"} | terms}


def booking(name="team", start=MONDAY, replicas=1, **spec):
    return gpu_reservation(name, "l40s", 4, replicas, **{"startAt": stamp(start), "duration": "1d"} | spec)


def booked(cluster, name="team"):
    return [each["nodeName"] for each in cluster.find("GPUReservation", name)["status"].get("bookedNodes", [])]


def until(cluster, moment):
    cluster.wait(moment - cluster.now)


def test_it_is_unbilled_until_its_start_and_then_active_on_time_after_backfill_a_failure_and_a_new_leader():
    cluster = on_demand_cluster(budget(), booking(replicas=2), nodes=3)
    assert (cluster.state("team"), booked(cluster), cluster.all("GPUClaim")) == ("Scheduled", ["n0", "n1"], [])
    cluster.add(*(gpu_claim(f"fill{number}", "l40s", 4, endAt=stamp(MONDAY - 5 * MINUTE)) for number in range(3)))
    cluster.add(gpu_claim("endless", "l40s", 4))
    cluster.pass_time()
    assert sorted(cluster.where("fill0", "fill1", "fill2")) == ["n0", "n1", "n2"]
    cluster.set_ready("n0", False)
    cluster.wait(2 * GRACE)
    cluster.restart()
    until(cluster, MONDAY - MINUTE)
    assert (booked(cluster), cluster.where("endless")) == (["n1", "n2"], ["Pending:Capacity"])
    until(cluster, MONDAY)
    assert (cluster.state("team"), cluster.shares("n1"), booked(cluster)) == ("Active", {held("team"): 4}, [])
    until(cluster, MONDAY + 2 * DAY)
    blocks = [each[1:] for each in cluster.usage() if each[0].startswith("team")]
    assert (cluster.state("team"), blocks) == ("Expired", [(stamp(MONDAY), stamp(MONDAY + DAY))] * 2)


@pytest.mark.parametrize(
    ("gap", "where"), [(5 * MINUTE, "n0"), (4 * MINUTE, "Pending:Capacity"), (None, "Pending:Capacity")]
)
def test_only_a_hold_that_ends_five_minutes_before_gets_booked_units(gap, where):
    cluster = on_demand_cluster(budget(), booking(), nodes=1)
    cluster.add(gpu_claim("c", "l40s", **{"endAt": stamp(MONDAY - gap)} if gap else {}))
    cluster.pass_time()
    assert (cluster.where("c"), cluster.shares("n0")) == ([where], {})
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert (cluster.where("c"), cluster.shares("n0")) == (["n0"], {FREE: 3})


def test_a_reservation_with_an_end_takes_no_more_blocks_than_the_booking_leaves():
    cluster = on_demand_cluster(budget(), booking(), size=6, nodes=1)
    cluster.add(gpu_reservation("endless", "l40s", 1, 3), gpu_reservation("short", "l40s", 1, 6, duration="1d"))
    cluster.pass_time()
    assert [cluster.state("endless"), cluster.state("short")] == ["Pending:Capacity", "Active"]


def test_an_extension_across_a_booking_has_no_effect_until_the_booking_is_gone():
    cluster = on_demand_cluster(budget(), gpu_claim("c", "l40s", endAt=stamp(START + DAY)), booking(), nodes=1)
    assert booked(cluster) == ["n0"]
    for end, granted in ((MONDAY, START + DAY), (MONDAY - 5 * MINUTE,) * 2, (MONDAY + 9 * DAY, MONDAY - 5 * MINUTE)):
        cluster.patch("GPUClaim", "c", {"spec": {"endAt": stamp(end)}})
        cluster.pass_time()
        assert cluster.status("c")["expiresAt"] == stamp(granted)
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert cluster.status("c")["expiresAt"] == stamp(MONDAY + 9 * DAY)


def test_an_active_reservation_cannot_be_extended_across_a_booking():
    active = gpu_reservation("now", "l40s", 2, 2, endAt=stamp(START + DAY))
    cluster = on_demand_cluster(budget(), active, booking(), nodes=1)
    for end, granted in ((MONDAY + DAY, START + DAY), (MONDAY - 5 * MINUTE,) * 2):
        cluster.patch("GPUReservation", "now", {"spec": {"endAt": stamp(end)}})
        cluster.pass_time()
        assert cluster.find("GPUReservation", "now")["status"]["expiresAt"] == stamp(granted)


def test_a_booking_cannot_be_extended_into_the_next():
    cluster = on_demand_cluster(budget(), booking(), booking("next", MONDAY + 2 * DAY), nodes=1)
    for duration, granted in (("2d", DAY), ("36h", 1.5 * DAY)):
        cluster.patch("GPUReservation", "team", {"spec": {"duration": duration}})
        cluster.pass_time()
        assert cluster.find("GPUReservation", "team")["status"]["expiresAt"] == stamp(MONDAY + granted)


def test_the_webhook_refuses_such_an_extension_and_lets_a_shorter_one_pass():
    cluster = on_demand_cluster(budget(), booking(), booking("next", MONDAY + 2 * DAY), nodes=1)

    def extend(duration):
        stored = cluster.find("GPUReservation", "team")
        changed = stored | {"spec": stored["spec"] | {"duration": duration}}
        return admit_reservation(cluster.view, cluster.config, Request(changed, "UPDATE", "default", now=cluster.now))

    assert extend("36h").warnings == ()
    with pytest.raises(DeniedError, match=r"reservation team cannot be extended \(Booked\)"):
        extend("2d")


def test_two_bookings_that_are_decided_before_either_is_stored_do_not_get_the_same_units():
    cluster = on_demand_cluster(budget(), nodes=1)
    for name in ("team", "rival"):
        body = booking(name)
        body["metadata"]["finalizers"] = ["gpu.cozystack.io/reservation-protection"]
        cluster.add(body)
    for write in cluster.step() + cluster.step():
        cluster.send(write)
    assert [cluster.state("team"), cluster.state("rival")] == ["Scheduled", "Pending:Capacity"]


def test_a_waiting_booking_is_placed_when_a_hold_is_shortened():
    cluster = on_demand_cluster(budget(), gpu_claim("c", "l40s"), nodes=1)
    cluster.add(booking())
    cluster.pass_time()
    assert cluster.state("team") == "Pending:Capacity"
    cluster.patch("GPUClaim", "c", {"spec": {"duration": "1d"}})
    cluster.pass_time()
    assert cluster.state("team") == "Scheduled"


def test_a_booking_without_a_node_says_so_at_once_and_gets_the_next_node_before_an_older_order():
    cluster = on_demand_cluster(
        budget(), gpu_claim("older", "l40s", 4, nodeSelector={"zone": "new"}), booking(), nodes=1
    )
    cluster.set_ready("n0", False)
    cluster.settle()
    assert (cluster.state("team"), cluster.planner.events.pending[-1].reason) == (
        "Scheduled:BookingAtRisk",
        "BookingAtRisk",
    )
    cluster.add(node("new", 4, labels={"zone": "new"}))
    cluster.pass_time()
    assert (cluster.state("team"), booked(cluster), cluster.where("older")) == (
        "Scheduled",
        ["new"],
        ["Pending:Capacity"],
    )


def test_it_counts_against_limits_from_its_order_and_only_once_at_its_start():
    cluster = on_demand_cluster(budget(limits={"total": 4}), booking())
    cluster.add(gpu_claim("c", "l40s"))
    until(cluster, MONDAY + MINUTE)
    assert (cluster.state("team"), cluster.where("c")) == ("Active", ["Pending:Budget"])
    assert cluster.find("GPUBudget", "b")["status"]["used"] == {"total": 4}


def test_budgets_follow_a_booking_as_it_grows_and_shrinks():
    cluster = on_demand_cluster(budget(limits={"total": 8}), booking(), nodes=3)
    cluster.scale("team", 2)
    cluster.pass_time()
    cluster.add(gpu_claim("c", "l40s"))
    cluster.pass_time()
    assert cluster.where("c") == ["Pending:Budget"]
    cluster.scale("team", 1)
    cluster.pass_time()
    assert cluster.status("c")["phase"] == "Bound"


def test_scaling_a_booking():
    cluster = on_demand_cluster(budget(), booking())
    for replicas, state, nodes in (
        (3, "Scheduled:Capacity", ["n0"]),
        (2, "Scheduled", ["n0", "n1"]),
        (1, "Scheduled", ["n0"]),
    ):
        cluster.scale("team", replicas)
        cluster.pass_time()
        assert (cluster.state("team"), booked(cluster)) == (state, nodes)
    assert condition(cluster.find("GPUReservation", "team"), "Ready")["reason"] == "Scheduled"


def test_autoscalers_are_kept_off_a_node_for_as_long_as_it_is_booked():
    cluster = on_demand_cluster(budget(), booking())

    def protected():
        nodes = (each["metadata"] for each in cluster.all("Node"))
        return [each["name"] for each in nodes if set(KEEP_NODE_ANNOTATIONS) <= set(each.get("annotations", ()))]

    assert protected() == booked(cluster) == ["n0"]
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert protected() == []


def test_pods_do_not_draw_on_it_before_its_start_unless_they_name_it():
    cluster = on_demand_cluster(budget(), booking())
    cluster.submit("plain")
    cluster.submit("named", labels={"gpu.cozystack.io/reservation": "team"})
    limits = [cluster.find("Pod", name)["spec"]["containers"][0]["resources"]["limits"] for name in ("plain", "named")]
    assert (FREE in limits[0], held("team") in limits[1]) == (True, True)


@pytest.mark.parametrize(
    ("terms", "start", "cause"),
    [
        ({"maxAdvance": ""}, MONDAY, "needs a GPUBudget with maxAdvance"),
        ({"maxAdvance": "1d"}, MONDAY, "at most 1d after the order"),
        ({"maxAdvance": "99w"}, START + 367 * DAY, "at most 366d after the order"),
        ({"maxDuration": "1h"}, MONDAY, "a hold of at most 1h"),
        ({}, START - DAY, "startAt .* is in the past"),
    ],
)
def test_refusals(terms, start, cause):
    cluster = on_demand_cluster(budget(**terms))
    with pytest.raises(DeniedError, match=cause):
        admit_reservation(
            cluster.view, cluster.config, Request(booking(start=start), namespace="default", now=cluster.now)
        )


@pytest.mark.parametrize("terms", [{"maxAdvance": "1d"}, {"maxDuration": "1h"}], ids=["maxAdvance", "maxDuration"])
def test_the_binder_keeps_to_a_budgets_terms_for_a_booking_that_no_webhook_saw(terms):
    cluster = on_demand_cluster(budget(**terms), booking())
    assert (cluster.state("team").partition(":")[0], booked(cluster)) == ("Pending", [])


def test_a_lost_hold_that_ends_before_a_booking_may_be_placed_again_on_booked_units():
    cluster = on_demand_cluster(budget(), booking(), gpu_claim("c", "l40s", 4, endAt=stamp(START + DAY)))
    (spare,) = {"n0", "n1"} - set(cluster.where("c"))
    cluster.scale("team", 2)
    cluster.pass_time()
    cluster.set_ready(*cluster.where("c"), False)
    cluster.wait(2 * GRACE)
    assert (cluster.where("c"), spare in booked(cluster)) == ([spare], True)


def test_the_smallest_max_advance_of_its_budgets_counts():
    short = budget(maxAdvance="1d") | {"metadata": {"name": "short"}}
    cluster = on_demand_cluster(budget(), short, gpu_budget("silent", {}))
    with pytest.raises(DeniedError, match="at most 1d after the order"):
        admit_reservation(cluster.view, cluster.config, Request(booking(), namespace="default", now=cluster.now))


def test_a_refusal_names_the_earliest_start_that_fits_and_that_one_is_accepted():
    # The gap between the two is too short for a day.
    cluster = on_demand_cluster(budget(), booking("a"), booking("b", MONDAY + 2 * DAY), nodes=1)
    earliest = MONDAY + 3 * DAY + 5 * MINUTE

    def order(start):
        return admit_reservation(
            cluster.view, cluster.config, Request(booking(start=start), namespace="default", now=cluster.now)
        )

    for start in MONDAY, earliest - timedelta(seconds=1):
        with pytest.raises(DeniedError, match=f"earliest start that fits is {stamp(earliest)}"):
            order(start)
    assert order(earliest).warnings == ()


def test_one_that_never_got_a_node_expires_when_its_duration_has_passed():
    cluster = on_demand_cluster(budget(), gpu_claim("endless", "l40s", 4), nodes=1)
    cluster.add(booking())
    until(cluster, MONDAY + DAY)
    assert cluster.state("team") == "Expired"


def test_of_two_on_a_node_that_has_lost_units_the_older_starts():
    cluster = on_demand_cluster(budget(), booking("older"), booking("younger"), nodes=1, size=8)
    cluster.serve("n0", 4)
    until(cluster, MONDAY + MINUTE)
    assert (cluster.state("older"), cluster.blocks("younger")) == ("Active", {})


@pytest.mark.parametrize("last_write", ["created block", "bound"])
def test_blocks_whose_end_moves_into_a_booking_before_they_are_granted_are_given_up(last_write):
    cluster = on_demand_cluster(budget(), booking(), nodes=1)
    cluster.add(gpu_reservation("fill", "l40s", 4, duration="1d"))
    while not cluster.writes or cluster.writes[-1].summary != last_write:
        cluster.send(*cluster.step())
    cluster.patch("GPUReservation", "fill", {"spec": {"duration": "30d"}})
    cluster.pass_time(10)
    assert (cluster.state("team"), cluster.state("fill"), cluster.usage()) == ("Scheduled", "Pending:Capacity", [])


def test_units_that_the_scheduler_may_still_give_a_pod_are_booked_only_once_it_cannot():
    cluster = on_demand_cluster(budget())
    cluster.submit("p")
    cluster.pass_time()
    cluster.add(booking())
    cluster.settle()
    (chosen,) = (name for name in ("n0", "n1") if FREE not in cluster.shares(name))
    assert "status" not in cluster.find("GPUReservation", "team")
    cluster.schedule("p", chosen)
    cluster.pass_time()
    assert (cluster.state("team"), chosen in booked(cluster)) == ("Scheduled", False)


@pytest.mark.parametrize(("units", "end", "where"), [(1, None, "n2"), (2, MONDAY, "n3"), (2, MONDAY - DAY, "n0")])
def test_a_search_does_not_try_nodes_whose_free_units_are_booked(monkeypatch, units, end, where):
    most_of_a_node = gpu_reservation("most", "l40s", 3, startAt=stamp(MONDAY), duration="1d")
    cluster = on_demand_cluster(budget(), booking(replicas=2), most_of_a_node, nodes=4)
    tried, fits = set(), search.fits
    monkeypatch.setattr(search, "fits", lambda trial, demand, name: tried.add(name) or fits(trial, demand, name))
    cluster.add(gpu_claim("c", "l40s", units, **{"endAt": stamp(end)} if end else {}))
    cluster.pass_time()
    assert (cluster.where("c"), tried) == ([where], {where})


def test_a_block_whose_creation_for_an_earlier_namesake_lands_late_is_deleted_before_the_start():
    cluster = on_demand_cluster(budget(), gpu_reservation("team", "l40s", 4, 1))
    (creation,) = (each for each in cluster.writes if each.summary == "created block")
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    cluster.add(booking())
    cluster.pass_time()
    cluster.apply(creation)
    assert len(cluster.all("GPUClaim")) == 1
    cluster.pass_time()
    assert (cluster.state("team"), cluster.all("GPUClaim")) == ("Scheduled", [])
