"""A reservation holds all its new blocks or none."""

from datetime import timedelta

import pytest

from gpuhold.admission.reservations import admit_reservation
from gpuhold.admission.review import Request
from gpuhold.rules.output.writes import Outcome
from lab.objects import condition, gpu_budget, gpu_claim, gpu_class, gpu_reservation, node
from lab.paper_cluster import GRACE, stamp
from lab.paper_shares import FREE, held, on_demand_cluster


def team(count=2, replicas=3, name="team", **spec):
    return gpu_reservation(name, "l40s", count, replicas, **spec)


@pytest.mark.parametrize(
    ("placement", "blocks"), [("Pack", {"n0": 4, "n1": 1}), ("Spread", {"n0": 2, "n1": 2, "n2": 1})]
)
def test_its_blocks_go_where_as_many_claims_would(placement, blocks):
    cluster = on_demand_cluster(gpu_class("l40s", placement=placement), team(1, 5), nodes=3)
    assert cluster.blocks("team") == blocks
    assert {name: cluster.shares(name).get(held("team")) for name in blocks} == blocks
    found = cluster.find("GPUReservation", "team")
    assert (found["status"]["replicas"], found["status"]["heldUnits"], cluster.state("team")) == (5, 5, "Active")
    assert condition(found, "Ready")["status"] == "True"


def test_of_two_that_need_everything_the_younger_has_no_claim_until_the_older_is_gone():
    cluster = on_demand_cluster(team(4, 2), team(4, 2, "rival"))
    assert [cluster.state("team"), cluster.state("rival")] == ["Active", "Pending:Capacity"]
    assert len(cluster.all("GPUClaim")) == 2
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert (cluster.find("GPUReservation", "team"), cluster.state("rival")) == (None, "Active")
    assert [each["spec"]["reservation"] for each in cluster.all("GPUUsageRecord")] == ["team", "team"]


def test_its_node_selector_binds_its_blocks_also_when_they_move():
    cluster = on_demand_cluster(team(2, 1, nodeSelector={"zone": "n1"}))
    assert cluster.blocks("team") == {"n1": 1}
    cluster.cordon("n1")
    cluster.wait(GRACE)
    assert cluster.blocks("team") == {"n1": 1}


def test_a_disabled_binder_grants_none():
    cluster = on_demand_cluster(team(), enabled=False)
    assert (cluster.state("team"), cluster.all("GPUClaim")) == ("Pending:Disabled", [])


def test_free_units_that_are_scattered_fit_no_block():
    cluster = on_demand_cluster(gpu_claim("a", "l40s", 3), gpu_claim("b", "l40s", 3), team(2, 1))
    assert cluster.state("team") == "Pending:Capacity"
    cluster.delete("GPUClaim", "b")
    cluster.pass_time()
    assert cluster.blocks("team") == {"n1": 1}


def test_budgets_count_its_blocks_together_and_max_count_each_alone():
    cluster = on_demand_cluster(
        gpu_class("l40s", maxCount=2), gpu_budget("all", {"total": 5}), team(), team(3, 1, "big")
    )
    assert [cluster.state("team"), cluster.state("big")] == ["Pending:Budget", "Pending:MaxCount"]
    assert not cluster.all("GPUClaim")
    cluster.patch("GPUBudget", "all", {"spec": {"limits": {"total": 6}}})
    cluster.pass_time()
    assert cluster.state("team") == "Active"


def test_a_younger_order_cannot_take_its_units_while_its_claims_are_made():
    cluster = on_demand_cluster()
    cluster.add(
        team(4, 2)
        | {
            "metadata": {
                "name": "team",
                "namespace": "default",
                "finalizers": ["gpu.cozystack.io/reservation-protection"],
            }
        }
    )
    creates = cluster.step()
    cluster.add(gpu_claim("quick", "l40s"))
    cluster.settle()
    for write in creates:
        cluster.send(write)
    cluster.pass_time()
    assert (cluster.state("team"), cluster.where("quick")) == ("Active", ["Pending:Capacity"])


def test_blocks_that_a_quota_refuses_keep_no_units_from_others():
    cluster = on_demand_cluster()
    cluster.add(team(4, 2), gpu_claim("other", "l40s"))
    for _ in range(20):
        for write in cluster.step():
            if write.summary == "created block":
                cluster.planner.answered(write, Outcome.REFUSED, cluster.now, "exceeded quota")
            else:
                cluster.send(write)
    assert cluster.where("other") == ["n0"]
    assert "WriteRefused" in [event.reason for event in cluster.planner.events.pending]


def crash_after(cluster, count):
    """Returns False if there were fewer writes."""
    while count and (writes := cluster.step()):
        for write in writes[:count]:
            cluster.send(write)
            count -= 1
    return not count


@pytest.mark.parametrize("meanwhile", ["nothing", "a node goes", "an older rival"])
def test_a_crash_between_any_two_writes_ends_in_all_or_none(meanwhile):
    outcomes = set()
    for count in range(1, 10):
        cluster = on_demand_cluster(nodes=3)
        cluster.add(team(4, 3))
        assert crash_after(cluster, count)
        was_granted = cluster.find("GPUReservation", "team").get("status", {}).get("phase") == "Active"
        if meanwhile == "a node goes":
            cluster.cordon("n2")
        elif meanwhile == "an older rival":
            rival = team(4, 3, "rival")
            cluster.add(rival | {"metadata": rival["metadata"] | {"creationTimestamp": "2020-01-01T00:00:00Z"}})
        cluster.restart()
        cluster.pass_time()
        outcomes.add(blocks := cluster.blocks("team").total())
        assert (blocks, cluster.state("team")) in [(3, "Active"), (0, "Pending:Capacity")]
        assert blocks or not was_granted
        assert not cluster.all("GPUUsageRecord")
        assert len(cluster.all("GPUClaim")) == blocks + cluster.blocks("rival").total()
    assert outcomes == ({3} if meanwhile == "nothing" else {0, 3})


def test_no_pod_can_use_a_batch_before_it_is_granted():
    cluster = on_demand_cluster()
    cluster.add(team(4, 2))
    while (writes := cluster.step())[0].summary != "granted":
        for write in writes:
            cluster.send(write)
    cluster.pass_time()
    assert (cluster.blocks("team").total(), cluster.shares("n0")) == (2, {})


def test_a_block_of_an_earlier_batch_whose_creation_lands_late_is_not_granted_with_the_next():
    cluster = on_demand_cluster(team(1, 2))
    late = [write for write in cluster.writes if write.summary == "created block"]
    cluster.scale("team", 0)
    cluster.pass_time()
    cluster.scale("team", 2)
    cluster.send(late[0])
    cluster.pass_time()
    assert (cluster.blocks("team").total(), cluster.find("GPUClaim", late[0].name)) == (2, None)


def test_blocks_that_were_bound_before_a_crash_are_billed_only_from_when_a_leader_is_back():
    cluster = on_demand_cluster()
    cluster.add(team(4, 2))
    while (writes := cluster.step())[0].summary != "granted":
        for write in writes:
            cluster.send(write)
    back = cluster.now = cluster.now + GRACE
    cluster.restart()
    cluster.pass_time()
    cluster.delete("GPUReservation", "team")
    cluster.pass_time()
    assert [since for _, since, _ in cluster.usage()] == [stamp(back)] * 2


def test_an_increase_that_does_not_fit_waits_and_leaves_the_held_blocks_alone():
    cluster = on_demand_cluster(team(4, 1))
    cluster.scale("team", 3)
    cluster.pass_time()
    assert (cluster.state("team"), cluster.blocks("team")) == ("Active:Capacity", {"n0": 1})
    assert cluster.shares("n1") == {FREE: 4}
    assert condition(cluster.find("GPUReservation", "team"), "Ready")["reason"] == "Growing"
    cluster.add(node("n2", 4))
    cluster.pass_time()
    assert (cluster.state("team"), cluster.blocks("team").total()) == ("Active", 3)


def test_an_increase_does_not_pass_an_order_that_was_waiting_before_it():
    cluster = on_demand_cluster(team(4, 2), gpu_claim("waits", "l40s", 4))
    cluster.scale("team", 3)
    cluster.pass_time()
    cluster.add(node("n2", 4))
    cluster.pass_time()
    assert (cluster.where("waits"), cluster.state("team")) == (["n2"], "Active:Capacity")


def test_a_large_one_is_ordered_in_parts_and_granted_once():
    cluster = on_demand_cluster(team(1, 150), nodes=3, size=50)
    assert cluster.blocks("team").total() == 150
    assert [write.summary for write in cluster.writes].count("granted") == 1


def test_afterwards_each_block_is_lost_and_placed_again_by_itself():
    cluster = on_demand_cluster(team(4, 2))
    cluster.set_ready("n0", False)
    cluster.wait(GRACE * 2)
    assert (cluster.state("team"), cluster.blocks("team"), cluster.shares("n0")) == ("Active:Capacity", {"n1": 1}, {})
    assert "has lost 1 block of 4 units" in condition(cluster.find("GPUReservation", "team"), "Waiting")["message"]
    cluster.add(node("n2", 4))
    cluster.pass_time()
    assert (cluster.state("team"), cluster.shares("n2")) == ("Active", {held("team"): 4})


def test_a_new_reservation_of_the_same_name_takes_over_the_blocks_and_their_bill():
    cluster = on_demand_cluster(team(4, 1))
    del cluster.stored["GPUReservation", "default/team"]
    cluster.restart()
    cluster.add(team(4, 5))
    cluster.pass_time()
    assert (cluster.state("team"), cluster.blocks("team")) == ("Active:Capacity", {"n0": 1})


@pytest.mark.parametrize(("enabled", "left"), [(True, 0), (False, 2)])
def test_blocks_without_a_reservation_are_released_unless_the_binder_is_disabled(enabled, left):
    cluster = on_demand_cluster(team(4, 2))
    del cluster.stored["GPUReservation", "default/team"]
    cluster.reconfigure(enabled=enabled)
    cluster.pass_time()
    assert (len(cluster.all("GPUClaim")), len(cluster.usage())) == (left, 2 - left)


def test_without_shares_it_says_so_and_no_node_is_written():
    cluster = on_demand_cluster(team(), gpu_claim("own", "l40s"), raw_requests="allowed", publish_shares=False)
    assert (cluster.state("team"), cluster.where("own")) == ("Pending:SharesDisabled", ["n0"])
    assert not [write for write in cluster.writes if write.kind.name == "Node"]


def test_its_duration_runs_from_when_its_first_block_is_billed_however_late_the_grant():
    cluster = on_demand_cluster()
    cluster.add(team(duration="1h"))
    while writes := cluster.step():
        for write in writes:
            cluster.send(write)
        cluster.now += timedelta(seconds=1)
    first = min(each["status"]["heldSince"] for each in cluster.all("GPUClaim"))
    assert cluster.find("GPUReservation", "team")["status"]["startedAt"] == first


@pytest.mark.parametrize(("namespace", "provisional"), [("default", False), ("brand-new", True)])
def test_the_webhook_waits_to_see_its_namespace_because_budgets_select_that(namespace, provisional):
    cluster = on_demand_cluster()
    request = Request(team(namespace=namespace), "CREATE", namespace, now=cluster.now)
    assert admit_reservation(cluster.view, cluster.config, request).provisional is provisional
