"""What the binder writes to Nodes, and in which order beside the claims."""

from datetime import timedelta

import pytest

from gpuhold.api.names import KEEP_NODE_ANNOTATIONS, OWN_ANNOTATIONS
from gpuhold.rules.output.writes import Outcome
from lab.objects import RESOURCE, gpu_claim, gpu_reservation, node, pod
from lab.paper_scenes import last_event, refuse
from lab.paper_shares import FREE, held, on_demand_cluster
from lab.vms import consumer, template_claim

TEAM = held("team")
AUTOSCALER, KARPENTER = KEEP_NODE_ANNOTATIONS


def timeline(cluster, seconds=5):
    """When each write but a status report left, in tenths of a second. For a Node it gives the changed shares."""
    lines = []
    for tenth in range(seconds * 10):
        for write in cluster.pass_time(0.1):
            if write.kind.name == "Node":
                lines.append((tenth, write.body["status"]["capacity"]))
            elif write.summary in ("bound", "released", "ungated pod"):
                lines.append((tenth, write.summary))
    return lines


def offer(cluster, name, shares):
    cluster.patch("Node", name, {"status": {"capacity": shares, "allocatable": shares}})


def test_the_free_share_leaves_out_held_and_raw_units_and_nodes_that_take_no_holds():
    raw = pod("raw", {RESOURCE: 1}, nodeName="n0")
    cluster = on_demand_cluster(raw, gpu_claim("a", "l40s", 2), node("closed", 4, unschedulable=True))
    assert [cluster.shares(name) for name in ("n0", "n1", "closed")] == [{FREE: 1}, {FREE: 4}, {}]


@pytest.mark.parametrize("mode", ["allowed", "forbidden"])
def test_the_other_modes_have_only_held_shares(mode):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"), raw_requests=mode)
    assert [cluster.shares("n0"), cluster.shares("n1")] == [{TEAM: 1}, {}]


def test_wrong_missing_and_unexplained_shares_are_mended_in_one_patch():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    offer(cluster, "n0", {TEAM: None, FREE: "0", "gpuhold.other.example.com/gpu": "3"})
    assert len(timeline(cluster)) == 1
    assert cluster.shares("n0") == {TEAM: 1, FREE: 3}
    cluster.patch("Node", "n0", {"status": {"capacity": {TEAM: "0"}}})
    cluster.pass_time()
    assert cluster.shares("n0") == {TEAM: 1, FREE: 3}
    cluster.restart()
    assert cluster.pass_time() == []


def test_a_heartbeat_that_beats_the_patch_only_delays_it():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"))
    offer(cluster, "n0", {TEAM: None})
    (write,) = cluster.step()
    cluster.planner.answered(write, Outcome.STALE, cluster.now)
    cluster.patch("Node", "n0", {})
    cluster.pass_time()
    assert cluster.shares("n0")[TEAM] == 1


def test_a_burst_costs_one_write_for_each_order_and_each_node():
    cluster = on_demand_cluster()
    cluster.add(*(gpu_claim(f"c{number}", "l40s") for number in range(8)))
    assert [what for _, what in timeline(cluster)] == ["bound"] * 8 + [{FREE: None}] * 2


def test_under_a_waiting_pod_a_held_share_is_withdrawn_for_a_second_before_it_is_raised():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"), nodes=1, raw_requests="forbidden")
    cluster.launch("runs", "n0")
    cluster.submit("waits")
    cluster.scale("team", 2)
    assert timeline(cluster) == [(0, "bound"), (0, {TEAM: None}), (9, {TEAM: "2"})]


def test_a_pod_that_needs_a_raised_free_share_is_ungated_a_second_after_it():
    cluster = on_demand_cluster(gpu_claim("a", "l40s", 3), nodes=1)
    cluster.submit("waits", 2)
    cluster.pass_time()
    cluster.delete("GPUClaim", "a")
    assert timeline(cluster) == [(0, "released"), (0, {FREE: "4"}), (9, "ungated pod")]


@pytest.mark.parametrize("created_anew", [False, True])
def test_no_pod_is_ungated_while_the_scheduler_may_see_a_share_as_it_was_before_its_lowering(created_anew):
    cluster = on_demand_cluster()
    cluster.add(gpu_claim("a", "l40s", 4, nodeSelector={"zone": "n0"}))
    cluster.settle()
    if created_anew:
        cluster.delete("Node", "n0")
        cluster.create(node("n0", 4, labels={"zone": "n0"}))
    cluster.pass_time(0.3)
    cluster.create(cluster.admit(pod("p", {RESOURCE: 1})).object)
    assert timeline(cluster, 2) == [(6 if created_anew else 9, "ungated pod")]


@pytest.mark.parametrize("replicas", [1, 3])
def test_a_held_share_is_withdrawn_before_it_changes_even_if_no_pod_waits_yet(replicas):
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 1, 2), nodes=1, raw_requests="forbidden")
    cluster.scale("team", replicas)
    published = [line for line in timeline(cluster, 2) if TEAM in line[1]]
    assert published == [(0, {TEAM: None}), (9, {TEAM: str(replicas)})]


@pytest.mark.parametrize("refused", [False, True])
def test_an_order_also_waits_for_a_pod_whose_ungating_has_had_no_answer(refused):
    cluster = on_demand_cluster(nodes=1)
    cluster.submit("p")
    while (write := cluster.step()[0]).summary != "ungated pod":
        cluster.send(write)
    if refused:
        cluster.planner.answered(write, Outcome.REFUSED, cluster.now)
        assert not cluster.view.carriers.waiting_for(FREE)
    else:
        cluster.add(gpu_claim("a", "l40s", 2))
        assert timeline(cluster, 2) == [(0, {FREE: None}), (9, "bound"), (9, {FREE: "2"})]


def test_no_pod_is_ungated_while_a_share_still_offers_held_units():
    cluster = on_demand_cluster()
    cluster.add(gpu_claim("a", "l40s", 4))
    cluster.settle()
    cluster.add(cluster.admit(pod("p", {RESOURCE: 1})).object)
    assert [what for _, what in timeline(cluster)] == [{FREE: None}, "ungated pod"]


@pytest.mark.parametrize(
    ("unschedulable", "order"), [(False, [(0, {FREE: None}), (9, "bound")]), (True, [(0, "bound"), (0, {FREE: None})])]
)
def test_an_order_waits_for_the_lowering_only_while_a_pod_may_be_landing(unschedulable, order):
    cluster = on_demand_cluster(nodes=1)
    cluster.submit("p")
    cluster.pass_time()
    if unschedulable:
        refuse(cluster, "p")
        cluster.pass_time(31)
    cluster.add(gpu_claim("a", "l40s", 2))
    assert timeline(cluster) == [*order, (9, {FREE: "2"})]


def test_an_order_also_waits_for_a_template_pod_that_is_on_its_way_with_the_free_share():
    cluster = on_demand_cluster(nodes=1)
    cluster.add(cluster.admit(pod("p", **consumer([template_claim("l40s")]))).object)
    cluster.pass_time()
    assert not cluster.is_gated("p")
    cluster.add(gpu_claim("a", "l40s", 2))
    assert timeline(cluster)[:2] == [(0, {FREE: None}), (9, "bound")]


def test_an_order_goes_elsewhere_if_a_pod_lands_on_its_units_meanwhile():
    cluster = on_demand_cluster()
    cluster.submit("p")
    cluster.pass_time()
    cluster.add(gpu_claim("a", "l40s", 4))
    cluster.pass_time(0.5)
    cluster.schedule("p", "n1")
    cluster.pass_time()
    assert (cluster.where("a"), cluster.find("Pod", "p")["metadata"]["finalizers"]) == (["n0"], [])


def test_a_block_is_released_only_after_its_share_and_stays_if_a_pod_lands_meanwhile():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s", 4, 2), raw_requests="forbidden")
    cluster.submit("p")
    cluster.scale("team", 0)
    cluster.pass_time(0.5)
    assert (cluster.blocks("team").total(), cluster.shares("n0")) == (2, {})
    cluster.schedule("p", "n0")
    cluster.pass_time()
    assert (cluster.blocks("team"), cluster.find("Pod", "p")["status"]["phase"]) == ({"n0": 1}, "Running")


@pytest.mark.parametrize("reserved", [False, True])
def test_a_pod_that_lands_on_held_units_all_the_same_is_deleted_and_the_hold_stays(reserved):
    cluster = on_demand_cluster(gpu_claim("a", "l40s", 3), *[gpu_reservation("team", "l40s", 1, 2)] * reserved)
    cluster.launch("first", "n0")
    cluster.launch("late", "n0")
    assert (cluster.where("a"), "deletionTimestamp" in cluster.find("Pod", "first")["metadata"]) == (["n0"], False)
    assert last_event(cluster, "late").reason == "PodDeleted"


def test_a_pod_that_lands_while_the_release_of_its_block_is_on_its_way_is_deleted():
    cluster = on_demand_cluster(gpu_reservation("team", "l40s"), nodes=1)
    cluster.scale("team", 0)
    for _ in range(100):
        cluster.now += timedelta(milliseconds=10)
        writes = cluster.step()
        if writes and writes[0].summary == "released":
            break
        for write in writes:
            cluster.send(write)
    cluster.submit("late")
    cluster.schedule("late", "n0")
    cluster.pass_time()
    cluster.send(*writes)
    cluster.pass_time()
    assert last_event(cluster, "late").reason == "PodDeleted"


def test_a_failed_card_makes_no_running_pod_one_too_many():
    cluster = on_demand_cluster(gpu_claim("a", "l40s", 3), nodes=1)
    cluster.submit("p")
    cluster.pass_time()
    cluster.schedule("p", "n0")
    cluster.serve("n0", 3)
    cluster.restart()
    cluster.pass_time()
    assert "deletionTimestamp" not in cluster.find("Pod", "p")["metadata"]
    assert cluster.all("GPUClaim")[1]["status"]["phase"] == "Attached"


def test_autoscalers_are_kept_off_a_node_with_a_hold_and_others_annotations_stay():
    cluster = on_demand_cluster(raw_requests="allowed")
    cluster.patch("Node", "n0", {"metadata": {"annotations": {KARPENTER: "true"}}})
    cluster.add(gpu_claim("a", "l40s"))
    cluster.pass_time()
    found = [cluster.find("Node", name)["metadata"].get("annotations") for name in ("n0", "n1")]
    assert found == [{AUTOSCALER: "true", KARPENTER: "true", OWN_ANNOTATIONS: AUTOSCALER}, None]
    cluster.reconfigure(protect_nodes=False)
    cluster.pass_time()
    assert cluster.find("Node", "n0")["metadata"]["annotations"] == {KARPENTER: "true"}
