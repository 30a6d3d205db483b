from datetime import timedelta

from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, gpu_node


def test_two_classes_on_one_resource_stop_new_holds_and_keep_the_old():
    cluster = cluster_with(node("n", 4), gpu_node("n"), gpu_class("l40s"), gpu_claim("old", "l40s"))
    cluster.add(gpu_class("twin"), gpu_claim("new", "twin"))
    cluster.wait(timedelta(hours=1))
    assert cluster.where("old", "new") == ["n", "Pending:Capacity"]
    for kind, name, other in (("GPUClass", "l40s", "twin"), ("GPUClass", "twin", "l40s"), ("GPUNode", "n", "twin")):
        conflict = condition(cluster.find(kind, name), "ResourceNameConflict")
        assert (conflict["status"], conflict["reason"]) == ("True", "SharedResourceName")
        assert other in conflict["message"]

    cluster.delete("GPUClass", "twin")
    cluster.wait()
    assert condition(cluster.find("GPUNode", "n"), "ResourceNameConflict")["reason"] == "None"
    assert cluster.find("GPUClass", "l40s")["status"]["free"] == 3


def test_a_deleted_class_is_closed_to_orders_and_kept_until_its_last_claim_is_gone():
    cluster = cluster_with(node("n", 4), gpu_class("l40s"), gpu_claim("old", "l40s"))
    cluster.delete("GPUClass", "l40s")
    cluster.add(gpu_claim("new", "l40s"))
    cluster.wait()
    assert cluster.where("old", "new") == ["n", "Pending:ClassDeleted"]
    cluster.delete("GPUClaim", "old")
    cluster.wait()
    assert cluster.find("GPUClass", "l40s") is None
    assert cluster.where("new") == ["Pending:ClassNotFound"]


def messages(cluster, kind, name):
    cluster.wait()
    return [each["message"] for each in cluster.find(kind, name)["status"]["conditions"] if each["status"] == "True"]


def test_a_conflict_says_who_and_how_to_end_it():
    cluster = cluster_with(node("n", 4), gpu_node("n"), gpu_class("a"), gpu_class("b"), gpu_class("c"))
    assert messages(cluster, "GPUNode", "n") == [
        "classes a and b and c select this node with one resource name; narrow a nodeSelector"
    ]
    assert messages(cluster, "GPUClass", "b") == [
        f"{RESOURCE} is also offered by a, c on the same nodes, which take no new holds; "
        "give the classes nodeSelectors that do not overlap"
    ]
