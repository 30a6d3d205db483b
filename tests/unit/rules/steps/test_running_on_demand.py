"""Pods that the scheduler places: when they pass the gate, and what they are billed."""

from datetime import timedelta

import pytest

from gpuhold.api.names import BILLING_FINALIZER
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class
from lab.paper_cluster import gated_pod, stamp
from lab.paper_scenes import last_event, refuse
from lab.paper_shares import FREE, on_demand_cluster

HOUR = timedelta(hours=1)


def gated(cluster):
    return [each["metadata"]["name"] for each in cluster.all("Pod") if each["spec"].get("schedulingGates")]


def submit(cluster, *pods, units=1, **fields):
    for name in pods:
        cluster.submit(name, units, **fields)
    cluster.pass_time()


def periods(cluster):
    return [(since, until) for _, since, until in cluster.usage()]


def test_a_pod_is_attached_where_the_scheduler_put_it_and_billed_from_then_to_its_end():
    cluster = on_demand_cluster()
    first = len(cluster.writes)
    submit(cluster, "p", units=2)
    found = cluster.find("Pod", "p")
    assert (gated(cluster), "affinity" in found["spec"], found["metadata"]["finalizers"]) == (
        [],
        False,
        [BILLING_FINALIZER],
    )
    cluster.schedule("p", "n1")
    start = stamp(cluster.now)
    cluster.wait(HOUR)
    (claim,) = cluster.all("GPUClaim")
    assert (claim["status"]["phase"], claim["status"]["nodeName"]) == ("Attached", "n1")
    assert cluster.find("Pod", "p")["metadata"]["finalizers"] == []
    cluster.finish("p")
    end = stamp(cluster.now)
    cluster.pass_time()
    assert (periods(cluster), cluster.all("GPUClaim")) == ([(start, end)], [])
    assert cluster.all("GPUUsageRecord")[0]["spec"]["type"] == "OnDemand"
    assert not [write for write in cluster.writes[first:] if write.kind.name == "Node"]


def test_a_pod_that_fits_costs_four_writes():
    cluster = on_demand_cluster()
    first = len(cluster.writes)
    cluster.launch("p", "n1")
    written = [write.kind.name for write in cluster.writes[first:] if not write.is_report]
    assert written == ["GPUClaim", "Pod", "GPUClaim", "Pod"]


@pytest.mark.parametrize("ending", ["finish", "remove"])
@pytest.mark.parametrize("claim_is_deleted", [False, True])
def test_a_pod_that_ran_for_a_second_while_no_binder_did_is_billed_once(ending, claim_is_deleted):
    cluster = on_demand_cluster()
    submit(cluster, "p")
    if claim_is_deleted:
        cluster.delete("GPUClaim", cluster.all("GPUClaim")[0]["metadata"]["name"])
        cluster.pass_time()
    cluster.schedule("p", "n0")
    start, cluster.now = stamp(cluster.now), cluster.now + timedelta(seconds=1)
    getattr(cluster, ending)("p")
    end, cluster.now = stamp(cluster.now), cluster.now + HOUR
    while True:
        cluster.restart()
        if not (writes := cluster.step()):
            break
        cluster.send(writes[0])
        if writes[0].summary == "recorded usage":  # Only the answer tells a binder that the record exists.
            cluster.settle()
    assert (periods(cluster), cluster.all("GPUClaim")) == ([(start, end)], [])
    assert (cluster.find("Pod", "p") is None) is (ending == "remove")


def test_a_pod_that_is_deleted_without_a_node_goes_unbilled():
    cluster = on_demand_cluster()
    submit(cluster, "p")
    cluster.remove("p")
    cluster.pass_time()
    assert cluster.all("Pod") + cluster.all("GPUClaim") + cluster.usage() == []


@pytest.mark.parametrize("restart", [False, True])
def test_only_as_many_pass_as_fit_and_the_oldest_first(restart):
    cluster = on_demand_cluster(gpu_claim("held", "l40s", 3), size=3)
    submit(cluster, "a", "b", "c", "d", "e")
    if restart:
        cluster.restart()
        cluster.pass_time()
    assert gated(cluster) == ["d", "e"]
    cluster.schedule("a", "n1")
    cluster.pass_time()
    assert gated(cluster) == ["d", "e"]
    cluster.finish("a")
    cluster.pass_time()
    assert gated(cluster) == ["e"]


def test_a_pod_that_lands_in_anothers_place_lets_no_further_pod_pass():
    cluster = on_demand_cluster(size=1)
    submit(cluster, "a", "b", "c")
    cluster.schedule("a", "n1")
    cluster.pass_time()
    assert gated(cluster) == ["c"]


@pytest.mark.parametrize("slow_kinds", [["Pod"], ["Pod", "GPUClaim"]], ids=["its ungating", "the write after that"])
def test_nor_does_it_while_a_write_for_the_other_is_in_flight(slow_kinds):
    cluster = on_demand_cluster(gpu_claim("held", "l40s", 1), size=1)
    submit(cluster, "a", "b", "c")
    cluster.delete("GPUClaim", "held")
    writes = []
    for kind in slow_kinds:
        while not (writes and writes[0].kind.name == kind):
            for write in writes:
                cluster.send(write)
            writes = cluster.step()
            cluster.now += timedelta(milliseconds=100)
    cluster.schedule("a", "n0")
    cluster.pass_time()
    cluster.send(*writes)
    cluster.pass_time()
    assert gated(cluster) == ["c"]


def test_only_nodes_that_the_pod_allows_count():
    cluster = on_demand_cluster(size=1)
    submit(cluster, "a", "b", nodeSelector={"zone": "n1"})
    submit(cluster, "c")
    assert gated(cluster) == ["b"]


def test_an_affinity_for_a_nodes_name_counts_too():
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n1"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    cluster = on_demand_cluster(size=1)
    submit(cluster, "a", "b", affinity=affinity)
    assert gated(cluster) == ["b"]


def test_a_pod_counts_against_budgets_from_its_ungating_even_while_it_is_unschedulable():
    cluster = on_demand_cluster(gpu_budget("all", {"total": 2}))
    submit(cluster, "a", "b", "c")
    refuse(cluster, "a")
    cluster.wait(HOUR)
    cluster.restart()
    cluster.pass_time()
    assert (gated(cluster), last_event(cluster, "c").reason) == (["c"], "Budget")
    assert cluster.find("GPUBudget", "all")["status"]["used"] == {"total": 2}
    cluster.remove("a")
    cluster.pass_time()
    assert gated(cluster) == []


def test_a_pod_whose_volume_is_being_made_takes_up_room_on_that_node():
    cluster = on_demand_cluster(size=1)
    metadata = {"name": "disk", "namespace": "default"}
    cluster.add({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": {}})
    submit(cluster, "p", volumes=[{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}])
    chosen = {"annotations": {"volume.kubernetes.io/selected-node": "n1"}}
    cluster.patch("PersistentVolumeClaim", "disk", {"metadata": chosen})
    for zone in ("n1", "n0"):
        submit(cluster, f"wants-{zone}", nodeSelector={"zone": zone})
    assert gated(cluster) == ["wants-n1"]


def test_a_pod_is_billed_although_its_claim_was_forced_out_before_it_got_a_node():
    cluster = on_demand_cluster()
    submit(cluster, "p")
    (claim,) = cluster.all("GPUClaim")
    cluster.patch("GPUClaim", claim["metadata"]["name"], {"metadata": {"finalizers": []}})
    cluster.delete("GPUClaim", claim["metadata"]["name"])
    cluster.schedule("p", "n1")
    start = stamp(cluster.now)
    cluster.wait(HOUR)
    cluster.finish("p")
    end = stamp(cluster.now)
    cluster.pass_time()
    assert periods(cluster) == [(start, end)]


def test_a_pod_that_stays_unschedulable_stops_taking_up_room():
    cluster = on_demand_cluster(nodes=1, size=1)
    submit(cluster, "stuck", "next")
    refuse(cluster, "stuck")
    cluster.pass_time(29)
    assert gated(cluster) == ["next"]
    cluster.pass_time(2)
    assert gated(cluster) == []
    claims = sorted(each["metadata"]["name"] for each in cluster.all("GPUClaim"))
    assert cluster.where(*claims) == ["Pending", "Pending:Unschedulable"]


def card_that_passes_to_the_next_pod():
    cluster = on_demand_cluster(nodes=1, size=1)
    submit(cluster, "next")
    refuse(cluster, "next")
    cluster.pass_time(31)
    cluster.launch("last", "n0")
    cluster.finish("last")
    cluster.schedule("next", "n0")
    return cluster


def test_the_next_pod_on_a_card_is_attached_only_once_the_last_ones_claim_is_released():
    cluster = card_that_passes_to_the_next_pod()
    while writes := cluster.step():
        cluster.send(writes[0])
        assert [each.get("status", {}).get("phase") for each in cluster.all("GPUClaim")].count("Attached") <= 1
    assert cluster.all("GPUClaim")[0]["status"]["attachedTo"]["pod"] == "next"


def test_the_next_pod_on_a_card_is_not_attached_while_the_last_ones_release_is_under_way():
    cluster = card_that_passes_to_the_next_pod()
    summaries = [write.summary for writes in iter(cluster.step, []) for write in writes]
    assert ("released" in summaries, "attached" in summaries) == (True, False)


def test_a_share_that_does_not_match_the_template_opens_no_gate():
    cluster = on_demand_cluster(gpu_class("l40s"), gpu_class("cheap", nodeSelector={"zone": "x"}))
    forged = gated_pod("forged", [{"claimTemplate": {"className": "l40s"}}])
    forged["spec"]["containers"][0]["resources"]["limits"][f"gpuhold.free.cheap.{RESOURCE}"] = "1"
    cluster.add(forged)
    cluster.pass_time()
    assert (gated(cluster), last_event(cluster, "forged").reason) == (["forged"], "RequestMismatch")


def test_leaving_the_mode_deletes_waiting_pods_and_bills_running_ones():
    cluster = on_demand_cluster(nodes=1, size=1)
    submit(cluster, "runs", "waits")
    cluster.schedule("runs", "n0")
    cluster.reconfigure(raw_requests="allowed")
    cluster.pass_time()
    assert ([each["metadata"]["name"] for each in cluster.all("Pod")], cluster.shares("n0")) == (["runs"], {})
    assert [each["status"]["phase"] for each in cluster.all("GPUClaim")] == ["Attached"]


def test_after_a_rename_the_new_share_does_not_offer_a_running_pods_card():
    cluster = on_demand_cluster(nodes=1)
    cluster.launch("old", "n0")
    assert cluster.shares("n0") == {FREE: 4}
    cluster.patch("Node", "n0", {"status": {"allocatable": {RESOURCE: "0", "nvidia.com/gpu": "4"}}})
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": "nvidia.com/gpu"}}}})
    cluster.pass_time()
    assert cluster.shares("n0") == {"gpuhold.free.l40s.nvidia.com/gpu": 3}


def test_a_pod_that_kubelet_refused_is_billed_nothing_however_late_it_is_deleted():
    cluster = on_demand_cluster()
    cluster.submit("p")
    cluster.pass_time()
    cluster.schedule("p", "n0")
    scheduled = stamp(cluster.now)
    cluster.patch("Pod", "p", {"status": {"phase": "Failed", "reason": "UnexpectedAdmissionError"}})
    cluster.now += HOUR
    cluster.remove("p")
    cluster.restart()
    cluster.pass_time()
    assert [each[1:] for each in cluster.usage()] == [(scheduled, scheduled)]


def test_a_pod_that_came_under_a_suspended_budget_starts_when_that_is_lifted():
    cluster = on_demand_cluster(gpu_budget("b", {}))
    cluster.patch("GPUBudget", "b", {"spec": {"suspended": True}})
    cluster.submit("p")
    cluster.pass_time()
    assert gated(cluster) == ["p"]
    cluster.patch("GPUBudget", "b", {"spec": {"suspended": False}})
    cluster.pass_time()
    assert gated(cluster) == []


def test_pods_that_wait_pass_the_gate_before_a_running_one_is_billed_but_not_before_one_that_has_ended():
    cluster = on_demand_cluster()
    submit(cluster, "runs", "ended")
    start = stamp(cluster.now)
    for name in ("runs", "ended"):
        cluster.schedule(name, "n0")
    cluster.now += HOUR
    cluster.finish("ended")
    cluster.submit("waits")
    summaries = [write.summary for write in cluster.settle()]
    assert summaries.index("billed") < summaries.index("ungated pod") < summaries.index("attached")
    assert [each["status"]["heldSince"] for each in cluster.all("GPUClaim") if "status" in each] == [start]
