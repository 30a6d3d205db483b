from datetime import timedelta

from lab.paper_cluster import GRACE, gated_pod, stamp
from lab.paper_scenes import start, start_vm, two_nodes


def test_a_deleted_claim_is_billed_until_its_consumer_ended_even_if_the_binder_was_down():
    cluster = two_nodes("a")
    start(cluster, gated_pod("p", ["a"]))
    cluster.run("p")
    cluster.delete("GPUClaim", "a")
    cluster.wait(timedelta(hours=1))
    assert cluster.status("a")["phase"] == "Attached"
    end = stamp(cluster.now)
    state = {"state": {"terminated": {"finishedAt": end}}}
    cluster.patch("Pod", "p", {"status": {"phase": "Succeeded", "containerStatuses": [state]}})
    cluster.now += timedelta(hours=1)
    cluster.wait()
    assert cluster.usage()[0][2] == end


def test_a_vm_keeps_its_claim_until_both_the_vmi_and_its_pods_have_ended():
    cluster = two_nodes("a")
    assert start_vm(cluster, "a") == "n"
    cluster.run("launcher")
    cluster.delete("VirtualMachineInstance", "vm")
    cluster.cordon("n")
    cluster.wait(GRACE * 2)
    assert (cluster.where("a"), cluster.status("a")["attachedTo"]["vmi"]) == (["n"], "vm")
    cluster.delete("Pod", "launcher")
    cluster.wait()
    assert (cluster.where("a"), cluster.status("a")["phase"]) == (["o"], "Bound")


def test_between_a_vms_two_pods_its_claim_may_move_and_outlasts_a_brief_absence_of_kubevirt():
    cluster = two_nodes("a")
    start_vm(cluster, "a")
    cluster.delete("Pod", "launcher")
    cluster.cordon("n")
    cluster.feeds["VirtualMachineInstance"].list_failed(served=False)
    cluster.wait(GRACE / 2)
    assert (cluster.where("a"), cluster.status("a")["phase"]) == (["o"], "Attached")
    cluster.wait(GRACE)
    assert cluster.status("a")["phase"] == "Bound"


def test_vms_that_cannot_be_listed_keep_their_claims_for_as_long_as_that_lasts():
    cluster = two_nodes("a")
    start_vm(cluster, "a")
    cluster.delete("Pod", "launcher")
    cluster.feeds["VirtualMachineInstance"].list_failed(served=False)
    cluster.feeds["VirtualMachineInstance"].list_failed(served=True)
    cluster.wait(GRACE * 2)
    assert cluster.status("a")["phase"] == "Attached"
