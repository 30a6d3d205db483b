from datetime import timedelta

import pytest

from lab import vms
from lab.paper_cluster import GRACE, gated_pod
from lab.paper_scenes import last_event, refuse, start, start_vm, two_nodes


@pytest.mark.parametrize("claim", ["a", vms.template_claim("l40s")])
def test_a_refused_pod_is_replaced_after_30_seconds_and_the_node_avoided_for_10_minutes(claim):
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", [claim], owner="ReplicaSet"))
    refuse(cluster, "p")
    cluster.wait(timedelta(seconds=29))
    assert cluster.pin("p") == "n"
    cluster.wait(timedelta(seconds=2))
    assert cluster.find("Pod", "p") is None
    assert start(cluster, gated_pod("q", [claim], owner="ReplicaSet")) == "o"
    assert any(each["status"].get("rejectedNodes") for each in cluster.all("GPUClaim"))
    cluster.wait(timedelta(minutes=10))
    assert not any(each["status"].get("rejectedNodes") for each in cluster.all("GPUClaim"))


@pytest.mark.parametrize(
    ("owner", "spec", "offer"),
    [
        ("", {}, {}),
        ("Job", {}, {}),
        ("Workflow", {}, {}),
        ("PyTorchJob", {}, {}),
        ("SparkApplication", {}, {}),
        ("ReplicaSet", {"nodeSelector": {"zone": "a"}}, {}),
        ("ReplicaSet", {}, {"onCordon": "Stay"}),
    ],
)
@pytest.mark.parametrize("reason", ["NodeRejected", "Cordoned"])
def test_a_stuck_pod_is_left_alone_if_deleting_it_would_cost_or_not_help(reason, owner, spec, offer):
    cluster = two_nodes("a", **offer)
    start(cluster, gated_pod("p", ["a"], owner=owner, **spec))
    refuse(cluster, "p")
    cluster.cordon("n", reason == "Cordoned")
    cluster.wait(timedelta(hours=1))
    assert (cluster.pin("p"), cluster.where("a"), last_event(cluster, "p").reason) == ("n", [f"n:{reason}"], reason)


@pytest.mark.parametrize(
    ("strategy", "fault", "pod_stays", "vmi_stays"),
    [
        ("Always", "cordon", False, True),
        ("RerunOnFailure", "cordon", False, True),
        ("Manual", "cordon", True, True),
        ("Once", "cordon", True, True),
        ("Manual", "gone", False, True),
        ("Once", "gone", False, False),
    ],
)
def test_a_launcher_pinned_to_a_bad_node(strategy, fault, pod_stays, vmi_stays):
    cluster = two_nodes("a")
    cluster.add(vms.vm("vm", ["a"], run_strategy=strategy))
    start_vm(cluster, "a")
    owners = vms.controlled_by(cluster.find("VirtualMachine", "vm"))
    cluster.patch("VirtualMachineInstance", "vm", {"metadata": {"ownerReferences": owners}})
    cluster.cordon("n") if fault == "cordon" else cluster.delete("Node", "n")
    cluster.wait()
    assert (bool(cluster.all("Pod")), bool(cluster.all("VirtualMachineInstance"))) == (pod_stays, vmi_stays)
    assert cluster.where("a") == ["n:Cordoned" if pod_stays else "o"]


def test_a_pod_that_reached_its_node_meanwhile_is_not_deleted():
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"], owner="ReplicaSet"))
    cluster.cordon("n")
    (deletion,) = cluster.step()
    cluster.run("p")
    cluster.send(deletion)
    cluster.wait(GRACE)
    assert (deletion.summary, cluster.pin("p"), cluster.where("a")) == ("deleted pinned pod", "n", ["n"])


def test_the_claims_note_the_node_before_the_pod_goes_so_that_a_new_leader_avoids_it_too():
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"], owner="ReplicaSet"))
    refuse(cluster, "p")
    cluster.settle()
    cluster.now += timedelta(seconds=31)
    cluster.step_until(lambda: not cluster.find("Pod", "p"))
    cluster.restart()
    assert start(cluster, gated_pod("q", ["a"], owner="ReplicaSet")) == "o"
