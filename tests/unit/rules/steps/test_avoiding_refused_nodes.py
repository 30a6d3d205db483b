from datetime import timedelta

import pytest

from lab import vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, gated_pod
from lab.paper_scenes import last_event, refuse, start, two_nodes

CLAIMS = pytest.mark.parametrize("claim", ["a", vms.template_claim("l40s")], ids=["named", "template"])


def fail_at_admission(cluster, name, reason="UnexpectedAdmissionError", message=""):
    cluster.run(name)
    cluster.patch("Pod", name, {"status": {"phase": "Failed", "reason": reason, "message": message}})


@CLAIMS
@pytest.mark.parametrize("owner", ["ReplicaSet", "Job"])
@pytest.mark.parametrize(
    ("reason", "message", "next_node"),
    [
        ("UnexpectedAdmissionError", "", "o"),
        ("OutOfcpu", "", "o"),
        ("Evicted", "Pod was rejected: The node had condition: [DiskPressure]", "o"),
        ("Evicted", "The node was low on resource: memory", "n"),
        ("", "", "n"),
    ],
)
def test_the_next_pod_avoids_a_node_whose_kubelet_refused_the_last(claim, owner, reason, message, next_node):
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", [claim], owner=owner))
    fail_at_admission(cluster, "p", reason, message)
    assert start(cluster, gated_pod("q", [claim], owner=owner)) == next_node


def test_a_kubelets_refusal_is_told_and_outlasts_a_restart():
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"]))
    fail_at_admission(cluster, "p")
    cluster.restart()
    cluster.wait()
    assert last_event(cluster, "a")[1:3] == (
        "NodeRejected",
        "node n refused the pod (UnexpectedAdmissionError); the next one tries another if it can",
    )
    cluster.delete("Pod", "p")
    cluster.restart()
    assert start(cluster, gated_pod("p", ["a"])) == "o"


@CLAIMS
@pytest.mark.parametrize("seconds", [5, 60, 3600])
def test_a_bare_pod_that_the_scheduler_refused_goes_elsewhere_when_it_is_made_again(claim, seconds):
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", [claim]))
    refuse(cluster, "p")
    cluster.wait(timedelta(seconds=seconds))
    cluster.delete("Pod", "p")
    assert start(cluster, gated_pod("p", [claim])) == "o"


def test_a_node_is_not_blamed_for_a_refusal_while_it_was_cordoned():
    cluster = two_nodes("a", onCordon="Stay")
    start(cluster, gated_pod("p", ["a"]))
    cluster.cordon("n")
    refuse(cluster, "p")
    cluster.delete("Pod", "p")
    cluster.wait()
    assert "rejectedNodes" not in cluster.status("a")


@CLAIMS
def test_when_every_node_has_refused_the_oldest_is_tried_again(claim):
    cluster = cluster_with(*(node(name, 2) for name in "xyz"), gpu_class("l40s"), gpu_claim("a", "l40s"))
    pins = []
    for number in range(7):
        pins.append(start(cluster, gated_pod(f"p{number}", [claim], owner="ReplicaSet")))
        fail_at_admission(cluster, f"p{number}")
    assert "".join(pins) == "xyzxyzx"


def test_a_claim_that_cannot_move_is_tried_again_where_it_is_without_a_write_for_each_refusal():
    cluster = two_nodes("a", onCordon="Stay")
    for number in range(3):
        assert start(cluster, gated_pod(f"p{number}", ["a"], owner="ReplicaSet")) == "n"
        fail_at_admission(cluster, f"p{number}")
    assert [write.summary for write in cluster.writes].count("rejected node") == 1


@pytest.mark.parametrize("owner", ["ReplicaSet", "StatefulSet", "ReplicationController"])
def test_a_refused_pod_that_is_sure_to_be_made_again_is_deleted(owner):
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"], owner=owner))
    refuse(cluster, "p")
    cluster.wait(timedelta(seconds=31))
    assert cluster.find("Pod", "p") is None


def test_after_a_restart_a_controllers_other_template_claims_tell_which_node_to_avoid():
    cluster, claims = two_nodes(size=3), [vms.template_claim("l40s")]
    cluster.serve("o", 4)
    start(cluster, gated_pod("p", claims, owner="ReplicaSet"))
    fail_at_admission(cluster, "p")
    assert start(cluster, gated_pod("q", claims, owner="ReplicaSet")) == "o"
    cluster.serve("n", 1)
    cluster.restart()
    assert start(cluster, gated_pod("r", claims, owner="ReplicaSet")) == "o"


def test_a_node_is_not_blamed_while_the_scheduler_still_has_time():
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"]))
    for _ in range(2):
        refuse(cluster, "p")
    cluster.wait()
    assert "rejectedNodes" not in cluster.status("a")
