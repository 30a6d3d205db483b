"""Reservations are granted whole, change size under running pods and are billed once, wherever the binder stops."""

from collections import Counter
from datetime import UTC, datetime

import pytest

from lab import on_demand
from lab.crash_gate import CLAIMS_AND_SHARES, CrashGate
from lab.fleet import throughout
from lab.objects import condition
from lab.on_demand import BILLING, NO_RESERVATION, OnDemandFleet, is_gated, pods_deleted_by_the_binder
from lab.waiting import eventually, wait_for
from lab.workloads import controller

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("binder")]


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def ansible(ansible):
    ansible.variables |= on_demand.VARIABLES
    return ansible


@pytest.fixture(scope="module")
def binder_flags():
    return [on_demand.FLAG, "--leader-elect=false"]


def uids(found):
    return sorted(each["metadata"]["uid"] for each in found)


def billed(fleet):
    return sorted(each["claimUID"] for each in fleet.records())


def holding(blocks):
    return [each for each in blocks if each.get("status", {}).get("phase") == "Bound"]


def waits_for_capacity(reservation):
    return condition(reservation, "Waiting").get("reason") == "Capacity"


def wait_until_after(moment):
    """Times have whole seconds."""
    wait_for(lambda: datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") > moment, "the next second")


def test_of_two_jobs_that_each_reserve_the_whole_cluster_one_runs_and_one_waits_unbilled(api, binder, kubelets):
    fleet = OnDemandFleet(api, "whole", {"a": 8, "b": 8}, kubelets)
    # So that the binder finds both at once.
    binder.kill()
    for namespace in (fleet.name, fleet.rival):
        api.create(fleet.reservation("team", 4, 4, namespace=namespace))
    binder.restart()
    (first,) = eventually(lambda: [each for each in (fleet.name, fleet.rival) if fleet.blocks("team", each)])
    (second,) = {fleet.name, fleet.rival} - {first}
    for namespace in (first, second):
        api.create(controller("Job", fleet.pod("train", 4, namespace=namespace), parallelism=4, completions=4))

    pods = fleet.wait_all_running(4, first)
    api.wait_for("GPUReservation", "team", lambda found: found["status"]["usedUnits"] == 16, first)
    assert api.get("GPUReservation", "team", first)["status"]["phase"] == "Active"
    waiting = api.wait_for("GPUReservation", "team", waits_for_capacity, second)["status"]
    assert (waiting["phase"], waiting.get("heldUnits", 0)) == ("Pending", 0)
    eventually(lambda: len(api.list("Pod", second, fields="spec.nodeName=")) == 4)
    assert (api.list("GPUClaim", second), fleet.share(fleet.held_share("team", second))) == ([], {})

    for each in pods:
        fleet.finish(each)
    api.delete("GPUReservation", "team", first)
    fleet.wait_all_running(4, second)
    api.wait_gone("GPUReservation", "team", first)
    records = [each["spec"] for each in api.list("GPUUsageRecord") if each["spec"]["className"] == "whole"]
    assert [(each["namespace"], each["reservation"], each["count"]) for each in records] == [(first, "team", 4)] * 4
    assert min(each["status"]["heldSince"] for each in fleet.blocks("team", second)) >= records[0]["until"]


def test_scaling_and_deleting_under_running_pods_kills_none_and_bills_each_block_once(api, control_plane, kubelets):
    def scale(replicas):
        scaled = control_plane.kubectl("scale", "gpureservation/team", f"--replicas={replicas}", "--namespace=sized")
        assert scaled.returncode == 0, scaled.stderr

    def untouched(*pods):
        now = [api.get("Pod", each["metadata"]["name"], "sized") for each in pods]
        return now == list(pods)

    fleet = OnDemandFleet(api, "sized", {"a": 2, "b": 2}, kubelets)
    share = fleet.held_share("team")
    fleet.reserve("team", 1, 2)
    one, two = (fleet.run(fleet.pod(name)) for name in ("one", "two"))
    api.create(fleet.pod("three"))
    assert f"Insufficient {share}" in fleet.wait_unschedulable("three")

    scale(5)
    assert api.wait_for("GPUReservation", "team", waits_for_capacity, "sized")["status"]["phase"] == "Active"
    assert len(fleet.blocks("team")) == 2
    scale(4)
    three = api.wait_for_phase("Pod", "three", "Running", "sized")
    fleet.wait_share(share, 4)
    blocks = uids(fleet.blocks("team"))

    scale(1)
    eventually(lambda: len(fleet.records()) == 1 and len(fleet.blocks("team")) == 3)
    api.create(fleet.pod("late"))
    fleet.wait_unschedulable("late")
    fleet.wait_free(1)
    assert untouched(one, two, three)

    api.delete("GPUReservation", "team", "sized")
    api.wait_gone("Pod", "late", "sized")
    fleet.wait_share(share, 0)
    throughout(1, lambda: untouched(one, two, three) and len(holding(fleet.blocks("team"))) == 3)
    for ended, each in enumerate((one, two, three), 1):
        fleet.finish(each)
        fleet.wait_free(1 + ended)
    api.wait_gone("GPUReservation", "team", "sized")
    assert billed(fleet) == blocks
    assert pods_deleted_by_the_binder(control_plane, "sized") == ["late"]
    fleet.wait_share(fleet.free_share, 4)


def test_pods_that_ran_for_a_second_while_the_binder_was_down_are_billed_for_it(api, control_plane, binder, kubelets):
    fleet, names = OnDemandFleet(api, "brief", {"a": 2}, kubelets), ("finished", "deleted")
    control_plane.scheduler.freeze()
    try:
        for name in names:
            api.create(fleet.pod(name))
        wait_for(lambda: not any(map(is_gated, api.list("Pod", "brief"))), "both to be ungated")
        binder.kill()
    finally:
        control_plane.scheduler.thaw()
    pods = {name: api.wait_for_phase("Pod", name, "Running", "brief") for name in names}
    starts = {name: condition(each, "PodScheduled")["lastTransitionTime"] for name, each in pods.items()}
    wait_until_after(max(starts.values()))
    fleet.finish(pods["finished"])
    api.delete("Pod", "deleted", "brief")
    ends = {}
    for name in names:
        ended = api.wait_for("Pod", name, lambda found: found["status"]["containerStatuses"], "brief")
        assert ended["metadata"]["finalizers"] == [BILLING]
        ends[name] = ended["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    wait_until_after(max(ends.values()))

    binder.restart()
    records = fleet.final_records()
    assert [(each["from"], each["until"]) for each in records] == sorted((starts[name], ends[name]) for name in names)
    api.wait_gone("Pod", "deleted", "brief")
    assert "finalizers" not in api.get("Pod", "finished", "brief")["metadata"]


def test_a_namespace_goes_with_its_reservation_and_its_on_demand_pods(api, kubelets):
    fleet = OnDemandFleet(api, "leaving", {"a": 4}, kubelets)
    fleet.reserve("team", 1, 2)
    # The namespace controller looks again after half of the longest grace period.
    quick = {"terminationGracePeriodSeconds": 1}
    fleet.run(fleet.pod("reserved", **quick))
    fleet.run(fleet.pod("paying", labels=NO_RESERVATION, **quick))
    api.create(fleet.pod("unplaced", labels=NO_RESERVATION, schedulerName="nobody", **quick))
    api.wait_for("Pod", "unplaced", lambda found: found["metadata"]["finalizers"] == [BILLING], "leaving")
    api.create(fleet.pod("gated", 4, labels=NO_RESERVATION, **quick))

    api.delete("Namespace", "leaving")
    api.wait_gone("Namespace", "leaving", timeout=120)
    assert Counter((each["type"], each.get("reservation")) for each in fleet.records()) == {
        ("Held", "team"): 2,
        ("OnDemand", None): 1,
    }
    fleet.wait_share(fleet.free_share, 4)
    assert fleet.share(fleet.held_share("team")) == {}


def test_killed_after_each_write_the_binder_grants_one_reservation_whole_and_bills_it_once(api, control_plane, binder):
    fleet, names = OnDemandFleet(api, "crashes", {"a": 1, "b": 1}), ("one", "other")

    def offered():
        """In this order of reading, a share that is seen too early cannot be excused by a later grant."""
        shares = {name: sum(fleet.share(fleet.held_share(name)).values()) for name in names}
        for name in filter(shares.get, names):
            assert api.get("GPUReservation", name, "crashes")["status"]["phase"] == "Active"
            assert len(holding(fleet.blocks(name))) == 2
        assert fleet.records() == []
        loser, winner = sorted(names, key=shares.get)
        waits = waits_for_capacity(api.get("GPUReservation", loser, "crashes")) and not fleet.blocks(loser)
        return shares[winner] == 2 and waits and (loser, winner)

    binder.kill()
    for name in names:
        api.create(fleet.reservation(name, 1, 2))
    with CrashGate(control_plane, binder, CLAIMS_AND_SHARES) as gate:
        binder.start()
        # Each new leader restarts the bill of the blocks that it finds, so one must outlive those writes.
        gate.run_until(offered, "one reservation to be granted", kills_per_path=2)
        loser, winner = offered()
        assert gate.killed_after.count("create gpuclaims") >= 2
        assert {"patch gpuclaims", "patch gpureservations", "patch nodes"} <= set(gate.killed_after)
        blocks = uids(fleet.blocks(winner))
        for name in (loser, winner):
            api.delete("GPUReservation", name, "crashes")
        gate.run_until(lambda: not api.list("GPUReservation", "crashes"), "both to go")
    binder.wait_ready()
    assert (billed(fleet), api.list("GPUClaim", "crashes")) == (blocks, [])
    fleet.wait_share(fleet.free_share, 2)


def test_blocks_that_a_killed_binder_left_are_given_back_unbilled_if_the_rest_no_longer_fit(api, control_plane, binder):
    fleet = OnDemandFleet(api, "halfway", {"a": 1, "b": 1})

    def lose_the_other_node():
        """The binder is frozen, or has just been killed, after the write that bound the first block."""
        for block in holding(fleet.blocks("team")):
            fleet.cordon("b" if block["status"]["nodeName"] == "halfway-a" else "a")
            return True
        return False

    with CrashGate(control_plane, binder, CLAIMS_AND_SHARES) as gate:
        api.create(fleet.reservation("team", 1, 2))
        gate.run_until(lose_the_other_node, "a block to be bound")
        gate.run_until(
            lambda: waits_for_capacity(api.get("GPUReservation", "team", "halfway")) and not fleet.blocks("team"),
            "the blocks to be given back",
        )
    binder.wait_ready()
    assert api.get("GPUReservation", "team", "halfway")["status"]["phase"] == "Pending"
    assert (fleet.records(), fleet.share(fleet.held_share("team"))) == ([], {})


def test_killed_after_each_write_the_binder_bills_an_on_demand_pod_once(api, control_plane, binder, kubelets):
    def started():
        found = api.get("Pod", "p", "fragile")
        return found["status"]["phase"] == "Running" and "finalizers" not in found["metadata"]

    fleet = OnDemandFleet(api, "fragile", {"a": 1}, kubelets)
    fleet.wait_share(fleet.free_share, 1)
    with CrashGate(control_plane, binder, CLAIMS_AND_SHARES) as gate:
        api.create(fleet.pod("p"))
        gate.run_until(started, "the pod's start to be stored")
        running = api.get("Pod", "p", "fragile")
        fleet.finish(running)
        gate.run_until(lambda: not api.list("GPUClaim", "fragile"), "its claim to go")
    binder.wait_ready()
    assert gate.killed_after.count("patch pods") == 2
    assert [each["from"] for each in fleet.records()] == [condition(running, "PodScheduled")["lastTransitionTime"]]
