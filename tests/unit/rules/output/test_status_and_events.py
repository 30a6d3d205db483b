from datetime import timedelta

from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.names import Phase
from gpuhold.rules.output import claim_status
from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node
from lab.paper_cluster import START, cluster_with

HOUR = timedelta(hours=1)


def test_a_new_hold_does_not_start_before_the_last_one_ended_by_another_leaders_clock():
    lost = ClaimStatus(Phase.LOST, held_since=START, held_until=START + 2 * HOUR, hold_number=3)
    again = claim_status.placed(lost, "n", RESOURCE, START + HOUR)
    assert (again.held_since, again.held_until) == (START + 2 * HOUR, None)
    assert (again.hold_number, again.recorded_hold, again.bound_at) == (4, 3, START + HOUR)


def test_a_hold_does_not_end_before_it_began():
    held = claim_status.placed(ClaimStatus(), "n", RESOURCE, START + timedelta(milliseconds=900))
    assert (held.held_since, held.hold_number, held.recorded_hold) == (START, 1, None)
    claim = Claim(key="default/c", name="c", namespace="default", class_name="l40s", count=1, status=held)
    assert claim_status.lost(claim, START - HOUR).held_until == START
    assert claim_status.released(held, START + HOUR + timedelta(milliseconds=900)).held_until == START + HOUR


def test_each_turn_in_a_claims_life_has_its_event_and_ready_condition():
    cluster, ready = cluster_with(gpu_class("l40s")), []
    for act in (
        lambda: cluster.add(gpu_claim("a", "l40s", 2)),
        lambda: cluster.add(node("n", 2)),
        lambda: (cluster.add(node("o", 2)), cluster.cordon("n")),
        lambda: cluster.delete("Node", "o"),
    ):
        act()
        cluster.wait()
        found = condition(cluster.find("GPUClaim", "a"), "Ready")
        ready.append((found["status"], found["reason"], found["message"], found["lastTransitionTime"]))
    assert [each[:3] for each in ready] == [
        ("False", "Pending", ""),
        ("True", "Held", ""),
        ("True", "Held", ""),
        ("False", "Lost", ""),
    ]
    assert ready[0][3] < ready[1][3] == ready[2][3] < ready[3][3]
    assert [(each.about.name, each.warning, each.reason, each.message) for each in cluster.planner.events.pending] == [
        (
            "a",
            True,
            "Capacity",
            "no node has room for 2 units of class l40s; "
            "'kubectl get gpuclasses' shows the largest order that fits now",
        ),
        ("a", False, "Bound", "holding 2 units of class l40s on node n"),
        ("a", False, "Moved", "moved 2 units of class l40s from node n to o"),
        ("a", True, "Lost", "node o no longer provides 2 units of class l40s; usage has stopped"),
    ]


def test_a_write_to_a_claims_status_names_only_the_fields_that_change():
    cluster = cluster_with(node("n", 1), node("m", 1), gpu_class("l40s"), gpu_claim("c", "l40s"))
    cluster.now += timedelta(seconds=5)
    cluster.cordon(cluster.status("c")["nodeName"])
    (move,) = (write for write in cluster.wait() if write.summary == "moved")
    assert move.body["status"].keys() == {"nodeName", "boundAt"}
