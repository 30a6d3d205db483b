from gpuhold.api import kinds
from gpuhold.rules.reports.workloads import workload_name
from lab import stand_ins
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with

L40S = "gpu.cozystack.io/l40s"


def test_a_holding_claim_has_a_workload_that_is_restored():
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), gpu_claim("a", "l40s", 2), served=stand_ins.COZYSTACK)
    wanted = {"kind": "gpu-claim", "type": "l40s", "resources": {L40S: "2"}, "operational": True}
    created = [write.kind for write in cluster.writes if write.kind in (kinds.WORKLOAD, kinds.WORKLOAD_MONITOR)]
    assert created == [kinds.WORKLOAD_MONITOR, kinds.WORKLOAD]
    for damage in (
        lambda: cluster.patch("Workload", "gpu-a", {"status": {"resources": {L40S: "0", "cpu": "1"}}}),
        lambda: cluster.patch("Workload", "gpu-a", {"metadata": {"labels": None, "ownerReferences": None}}),
        lambda: cluster.delete("Workload", "gpu-a"),
    ):
        damage()
        cluster.wait()
        workload = cluster.find("Workload", "gpu-a")
        assert workload["status"] == wanted
        assert workload["metadata"]["labels"] == {"workloads.cozystack.io/monitor": "gpu-claims"}
        assert workload["metadata"]["ownerReferences"][0]["uid"] == cluster.find("GPUClaim", "a")["metadata"]["uid"]
    cluster.delete("Node", "n")
    cluster.wait()
    assert cluster.all("Workload") == []


def test_long_claims_get_distinct_workload_names_that_fit():
    names = {workload_name("a" * 252 + last) for last in "xy"}
    assert [len(name) for name in names] == [253, 253]


def test_no_workload_is_made_in_a_namespace_that_is_being_deleted():
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), gpu_claim("a", "l40s"), served=stand_ins.COZYSTACK)
    cluster.patch("Namespace", "default", {"metadata": {"finalizers": ["kubernetes"]}})
    cluster.delete("Namespace", "default")
    cluster.delete("Workload", "gpu-a")
    assert cluster.wait() == []


def test_an_applications_workload_with_the_same_name_is_left_alone():
    metadata = {"name": "gpu-a", "namespace": "default", "labels": {"workloads.cozystack.io/monitor": "app"}}
    theirs = {"kind": "Workload", "metadata": metadata}
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), theirs, gpu_claim("a", "l40s"), served=stand_ins.COZYSTACK)
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    assert kinds.WORKLOAD not in [write.kind for write in cluster.writes]


def test_the_monitor_is_made_to_select_nothing_again():
    cluster = cluster_with(node("n", 8), gpu_class("l40s"), gpu_claim("a", "l40s"), served=stand_ins.COZYSTACK)
    cluster.patch("WorkloadMonitor", "default/gpu-claims", {"spec": {"selector": {"app": "web"}}})
    assert [write.summary for write in cluster.wait()] == ["restored monitor"]
    selector = cluster.find("WorkloadMonitor", "default/gpu-claims")["spec"]["selector"]
    assert selector == {"gpu.cozystack.io/selects": "nothing"}
