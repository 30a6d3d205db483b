import pytest

from lab import vms
from lab.paper_cluster import GRACE
from lab.paper_scenes import start_vm, two_nodes


def launcher_whose_node_lost_its_gpus():
    cluster = two_nodes("a")
    cluster.add(vms.vm("vm", ["a"], run_strategy="Once"))
    start_vm(cluster, "a")
    owners = vms.controlled_by(cluster.find("VirtualMachine", "vm"))
    cluster.patch("VirtualMachineInstance", "vm", {"metadata": {"ownerReferences": owners}})
    cluster.serve("n", 0)
    cluster.settle()
    cluster.now += GRACE
    return cluster


def send_until(cluster, summary):
    for _ in range(10):
        for write in cluster.step():
            cluster.send(write)
            if write.summary == summary:
                return
    pytest.fail(f"no write {summary!r}")


def test_the_vmi_is_deleted_although_the_binder_restarted_after_deleting_its_launcher():
    cluster = launcher_whose_node_lost_its_gpus()
    send_until(cluster, "deleted pinned pod")
    cluster.patch("VirtualMachineInstance", "vm", {"status": {"phase": "Failed"}})
    cluster.restart()
    cluster.wait()
    assert (cluster.all("VirtualMachineInstance"), cluster.status("a")["phase"]) == ([], "Bound")


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_vm_whose_launcher_reached_its_node_first_is_not_run_twice(has_ended):
    cluster = launcher_whose_node_lost_its_gpus()
    send_until(cluster, "updated")
    cluster.run("launcher")
    if has_ended:
        cluster.patch("VirtualMachineInstance", "vm", {"status": {"nodeName": "n"}})
        cluster.delete("Pod", "launcher")
    cluster.restart()
    cluster.wait()
    assert cluster.find("VirtualMachineInstance", "vm")
    assert "replacedPodUID" not in cluster.status("a")["attachedTo"]
