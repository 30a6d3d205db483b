from datetime import timedelta

import pytest

from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, cluster_with, gated_pod, gpu_node, stamp

SECOND = timedelta(seconds=1)
ZONE = {"zone": "a"}


def full_node(*counts, **offer):
    """Node n, filled by claims c0, c1 and so on, each held a little later than the last."""
    cluster = cluster_with(node("n", sum(counts), labels=ZONE), gpu_node("n"), gpu_class("l40s", **offer))
    for number, count in enumerate(counts):
        cluster.add(gpu_claim(f"c{number}", "l40s", count))
        cluster.wait()
    return cluster


def lost_capacity(cluster):
    found = (cluster.find("GPUNode", "n"), cluster.find("GPUClass", "l40s"))
    return [condition(each, "LostCapacity")["status"] for each in found]


def label(cluster, zone):
    cluster.patch("Node", "n", {"metadata": {"labels": {"zone": zone}}})


FAULTS = {
    "allocatable drops": lambda cluster, broken: cluster.serve("n", 0 if broken else 1),
    "not ready": lambda cluster, broken: cluster.set_ready("n", not broken),
    "label missing": lambda cluster, broken: label(cluster, None if broken else "a"),
    "card gone": lambda cluster, broken: cluster.patch(
        "GPUNode", "n", {"status": {"degraded": [{"resourceName": RESOURCE, "usable": 0}] if broken else None}}
    ),
}


@pytest.mark.parametrize("on_cordon", ["Move", "Stay"])
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_fault_counts_only_after_an_unbroken_grace_period(fault, on_cordon):
    cluster = full_node(1, nodeSelector=ZONE, onCordon=on_cordon)
    cluster.add(node("spare", 1, labels=ZONE))
    since = cluster.status("c0")["heldSince"]
    for broken in (True, False, True):
        fault(cluster, broken)
        cluster.wait(GRACE - SECOND if broken else SECOND)
        assert (cluster.where("c0"), lost_capacity(cluster)) == (["n"], ["False", "False"])
    cluster.wait(2 * SECOND)
    assert (cluster.where("c0"), lost_capacity(cluster)) == (["spare"], ["True", "True"])
    assert (cluster.status("c0")["heldSince"], cluster.usage()) == (since, [])

    cluster.restart()
    assert cluster.wait(GRACE * 2) == []
    fault(cluster, False)
    cluster.wait()
    assert lost_capacity(cluster) == ["False", "False"]
    assert "expected" not in cluster.find("GPUNode", "n")["status"]


@pytest.mark.parametrize(
    ("counts", "left", "kept"),
    [((1, 1, 1), 2, [0, 1]), ((2, 2, 1), 3, [0, 2]), ((3, 1), 2, [1]), ((1, 1), 0, [])],
)
def test_only_the_latest_holds_that_no_longer_fit_are_lost(counts, left, kept):
    cluster = full_node(*counts)
    cluster.serve("n", left)
    cluster.wait(GRACE + SECOND)
    claims = [f"c{number}" for number in range(len(counts))]
    assert cluster.where(*claims) == ["n" if number in kept else "Lost:Capacity" for number in range(len(counts))]
    assert len(cluster.usage()) == len(counts) - len(kept)
    assert cluster.find("GPUNode", "n")["status"]["expected"] == {RESOURCE: sum(counts)}


def test_each_further_drop_has_its_own_grace_period():
    cluster = full_node(1, 1, 1)
    cluster.serve("n", 2)
    cluster.wait(GRACE / 2)
    cluster.serve("n", 1)
    cluster.wait(GRACE / 2 + SECOND)
    assert cluster.where("c0", "c1", "c2") == ["n", "n", "Lost:Capacity"]
    cluster.wait(GRACE / 2)
    assert cluster.where("c0", "c1") == ["n", "Lost:Capacity"]


def test_a_binder_that_starts_during_a_dip_gives_it_a_whole_grace_period():
    cluster = full_node(1)
    cluster.serve("n", 0)
    cluster.wait(GRACE - SECOND)
    cluster.restart()
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c0") == ["n"]
    cluster.wait(2 * SECOND)
    assert cluster.where("c0") == ["Lost:Capacity"]


def test_not_ready_counts_from_the_nodes_own_time_and_says_so():
    cluster = full_node(1)
    cluster.set_ready("n", False)
    cluster.now += GRACE
    cluster.restart()
    cluster.wait()
    assert cluster.where("c0") == ["Lost:Capacity"]
    assert "not Ready" in condition(cluster.find("GPUNode", "n"), "LostCapacity")["message"]


def test_a_deleted_node_acts_at_once_and_lost_claims_come_before_older_orders():
    cluster = cluster_with(gpu_class("l40s"), gpu_claim("older", "l40s", nodeSelector={"new": "yes"}))
    cluster.add(node("n", 1), gpu_claim("holder", "l40s"))
    cluster.wait()
    cluster.delete("Node", "n")
    cluster.settle()
    assert cluster.where("holder") == ["Lost:Capacity"]
    cluster.add(node("m", 1, labels={"new": "yes"}))
    cluster.wait()
    assert cluster.where("holder", "older") == ["m", "Pending:Capacity"]
    assert cluster.status("holder")["holdNumber"] == 2


def test_deleting_the_gpunode_accepts_the_loss():
    cluster = full_node(1, 1)
    cluster.serve("n", 1)
    cluster.wait(GRACE + SECOND)
    cluster.delete("GPUNode", "n")
    cluster.add(gpu_node("n"))
    cluster.wait()
    assert lost_capacity(cluster) == ["False", "False"]


@pytest.mark.parametrize(
    ("on_cordon", "spare", "expected"),
    [("Move", 1, "spare"), ("Move", 0, "n:Cordoned"), ("Stay", 1, "n")],
)
@pytest.mark.parametrize("spec", [{"unschedulable": True}, {"taints": [{"key": "repair", "effect": "NoSchedule"}]}])
def test_a_cordon_or_a_lasting_taint(spec, on_cordon, spare, expected):
    cluster = full_node(1, onCordon=on_cordon)
    cluster.add(node("spare", spare))
    before = cluster.status("c0")
    cluster.patch("Node", "n", {"spec": spec})
    cluster.wait(SECOND if "unschedulable" in spec else GRACE)
    assert cluster.where("c0") == [expected]
    assert (cluster.status("c0")["heldSince"], cluster.status("c0")["holdNumber"]) == (before["heldSince"], 1)
    cluster.serve("spare", 1)
    cluster.wait(GRACE * 2)
    assert cluster.where("c0") == ["spare" if on_cordon == "Move" else "n"]


@pytest.mark.parametrize(
    ("on_cordon", "spare", "expected"),
    [("Move", 1, "spare"), ("Move", 0, "n:Displaced"), ("Stay", 1, "n:Displaced")],
)
def test_a_raw_pod_displaces_the_latest_hold_at_once(on_cordon, spare, expected):
    cluster = full_node(1, 1, onCordon=on_cordon)
    cluster.add(node("spare", spare), pod("raw", {RESOURCE: 1}, nodeName="n"))
    cluster.settle()
    assert cluster.where("c0", "c1") == ["n", expected]
    cluster.wait()
    cluster.restart()
    assert cluster.wait(GRACE * 2) == []
    cluster.delete("Pod", "raw")
    cluster.wait()
    assert cluster.where("c1") == [expected.partition(":")[0]]


def test_a_dip_beside_a_raw_pod_is_a_loss_and_no_displacement():
    cluster = cluster_with(node("n", 2), gpu_node("n"), gpu_class("l40s"), gpu_claim("c0", "l40s"))
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    cluster.wait()
    cluster.serve("n", 1)
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c0") == ["n"]
    cluster.wait(2 * SECOND)
    assert (cluster.where("c0"), lost_capacity(cluster)) == (["Lost:Capacity"], ["True", "True"])


def test_a_renamed_resource_loses_no_hold_and_resells_none():
    cluster = full_node(2)
    cluster.add(gpu_claim("next", "l40s"))
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "new.io/gpu"}}}})
    cluster.wait(GRACE * 2)
    cluster.serve("n", 0)
    for units, resource in ((1, RESOURCE), (2, "new.io/gpu")):
        cluster.serve("n", units, "new.io/gpu")
        cluster.wait()
        assert (cluster.where("c0", "next"), cluster.status("c0")["resourceName"]) == (
            ["n", "Pending:Capacity"],
            resource,
        )
    cluster.wait(GRACE * 2)
    assert (cluster.where("c0"), lost_capacity(cluster), cluster.usage()) == (["n"], ["False", "False"], [])


@pytest.mark.parametrize("restart_after_each_write", [False, True])
def test_bind_move_loss_rebind_and_deletion_leave_two_records(restart_after_each_write):
    cluster = cluster_with(node("n", 1), node("o", 1), gpu_class("l40s"))
    moments = []
    for act in (
        lambda: cluster.add(gpu_claim("a", "l40s")),
        lambda: cluster.cordon("n"),
        lambda: cluster.delete("Node", "o"),
        lambda: cluster.cordon("n", False),
        lambda: cluster.delete("GPUClaim", "a"),
    ):
        act()
        moments.append(stamp(cluster.now))
        while restart_after_each_write and any(cluster.apply(write).value == "applied" for write in cluster.step()):
            cluster.restart()
        cluster.restart()
        cluster.wait(timedelta(hours=1))
    assert cluster.usage() == [("a", moments[0], moments[2]), ("a", moments[3], moments[4])]
    assert cluster.all("GPUClaim") == []


def test_usage_is_recorded_even_if_somebody_strips_the_finalizer():
    cluster = full_node(1)
    since = cluster.status("c0")["heldSince"]
    cluster.patch("GPUClaim", "c0", {"metadata": {"finalizers": None, "deletionTimestamp": stamp(cluster.now)}})
    until = stamp(cluster.now)
    cluster.wait()
    assert cluster.usage() == [("c0", since, until)]


def test_usage_is_recorded_if_a_delete_outruns_the_finalizer():
    """The API server then removes the claim as it stands, with its finalizer and without a deletionTimestamp."""
    cluster = full_node(1)
    since = cluster.status("c0")["heldSince"]
    cluster.publish(cluster.stored.pop(("GPUClaim", "default/c0")), True)
    until = stamp(cluster.now)
    cluster.wait()
    cluster.add(gpu_claim("next", "l40s"))
    cluster.wait()
    assert (cluster.usage(), cluster.status("next")["phase"]) == ([("c0", since, until)], "Bound")


def test_a_disabled_binder_places_nothing_but_completes_deletions():
    cluster = full_node(1)
    cluster.config = type(cluster.config)(enabled=False)
    cluster.restart()
    cluster.add(node("spare", 1), gpu_claim("new", "l40s"))
    cluster.wait()
    assert cluster.where("new") == ["Pending:Disabled"]
    cluster.delete("GPUClaim", "c0")
    cluster.delete("GPUClass", "l40s")
    cluster.wait()
    assert (cluster.all("GPUClass"), len(cluster.usage())) == ([], 1)


def test_a_hold_follows_its_classs_new_selector_after_the_grace_period():
    cluster = full_node(1)
    cluster.add(node("spare", 1, labels={"zone": "b"}))
    cluster.patch("GPUClass", "l40s", {"spec": {"nodeSelector": {"zone": "b"}}})
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c0") == ["n"]
    cluster.wait(2 * SECOND)
    assert cluster.where("c0") == ["spare"]


def test_a_claim_whose_move_is_in_flight_displaces_no_other():
    cluster = full_node(1, 1)
    cluster.add(node("spare", 1, labels={"zone": "b"}), gated_pod("p", ["c0"], nodeSelector={"zone": "b"}))
    (move,) = cluster.step()
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    cluster.settle()
    assert (move.summary, cluster.where("c1")) == ("moved", ["n"])


def test_a_hold_that_starts_running_makes_an_older_idle_one_give_way():
    cluster = full_node(1, 1)
    cluster.add(gated_pod("p", ["c1"]))
    cluster.wait()
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    cluster.wait()
    assert cluster.where("c0") == ["n"]
    cluster.run("p")
    cluster.wait()
    assert cluster.where("c0", "c1") == ["n:Displaced", "n"]


@pytest.mark.parametrize("since", ["9999-12-31T23:59:59Z", "2031-01-01T00:00:00Z"])
def test_a_node_whose_clock_is_far_ahead_gets_one_grace_period_and_stops_no_other(since):
    cluster = full_node(1)
    down = {"type": "Ready", "status": "False", "lastTransitionTime": since}
    cluster.patch("Node", "n", {"status": {"conditions": [down]}})
    cluster.add(node("o", 1), gpu_claim("other", "l40s"))
    cluster.restart()
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c0", "other") == ["n", "o"]
    cluster.wait(2 * SECOND)
    assert cluster.where("c0") == ["Lost:Capacity"]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        (lambda cluster: cluster.serve("n", 7), f"serves 7 of {RESOURCE} where 8 were in use or held"),
        (lambda cluster: label(cluster, None), f"no longer has the labels or hardware of a class of {RESOURCE}"),
    ],
)
def test_the_gpunode_says_what_is_lost(fault, problem):
    cluster = full_node(8, nodeSelector=ZONE)
    fault(cluster)
    cluster.wait(GRACE + SECOND)
    assert condition(cluster.find("GPUNode", "n"), "LostCapacity")["message"] == (
        f"the node {problem}; repair it, or delete this GPUNode to accept the loss"
    )


def test_a_taint_moves_nothing_during_the_grace_period():
    cluster = full_node(1)
    cluster.add(node("spare", 1))
    cluster.patch("Node", "n", {"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}})
    cluster.wait(GRACE - SECOND)
    assert cluster.where("c0") == ["n"]
