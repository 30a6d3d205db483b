"""A claim is not moved to where its pod or VM cannot reach its volumes."""

import pytest

from lab import stand_ins, vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import GRACE, cluster_with, gated_launcher, gated_pod
from lab.paper_scenes import start
from lab.workloads import any_of

VMI = "VirtualMachineInstance"
ON_N, IN_ZONE_A = ("kubernetes.io/hostname", "n"), ("zone", "a")
DATA_VOLUME = vms.data_volume("disk")
VOLUME_CLAIM = {"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}
EPHEMERAL = {"name": "disk", "ephemeral": {"persistentVolumeClaim": {"claimName": "disk"}}}


@pytest.fixture
def cluster():
    """The claim train is on n. Left to itself, it would move to o. The node p is in n's zone."""
    hosts = [node(name, 2, labels={"zone": zone}) for name, zone in {"n": "a", "o": "b", "p": "a"}.items()]
    return cluster_with(
        *hosts, gpu_class("l40s"), gpu_claim("train", "l40s"), volume_claim("disk"), served=stand_ins.KUBEVIRT
    )


def volume_claim(name):
    return {"kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "default"}, "spec": {}}


def bind(cluster, label=None, name="disk"):
    spec = {"nodeAffinity": {"required": any_of(label)}} if label else {}
    cluster.add({"kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    cluster.patch("PersistentVolumeClaim", name, {"spec": {"volumeName": name}})


def import_disk(cluster, label, claim="train"):
    """The VMI's temporary pod runs, binds the disk and ends."""
    cluster.add(vms.vmi("vm", [claim], volumes=[DATA_VOLUME]))
    start(cluster, gated_launcher(cluster.find(VMI, "vm"), "temporary"))
    cluster.run("temporary")
    bind(cluster, label)
    cluster.patch("Pod", "temporary", {"status": {"phase": "Succeeded"}})
    cluster.wait()


def drain(cluster, claim="train"):
    cluster.cordon("n")
    cluster.wait()
    return cluster.where(claim)[0]


@pytest.mark.parametrize(("label", "expected"), [(ON_N, "n:Cordoned"), (IN_ZONE_A, "p"), (None, "o")])
def test_a_cordon_during_the_import_moves_it_only_within_reach_of_the_disk(cluster, label, expected):
    import_disk(cluster, label)
    assert drain(cluster) == expected
    cluster.restart()
    assert cluster.wait() == []


def test_a_template_claim_stays_too(cluster):
    import_disk(cluster, ON_N, vms.template_claim("l40s"))
    made = cluster.all("GPUClaim")[-1]["metadata"]["name"]
    assert drain(cluster, made) == "n:Cordoned"


def test_it_turns_lost_with_the_disks_node_and_returns_with_it(cluster):
    import_disk(cluster, ON_N)
    cluster.add(vms.vm("diskless", ["train"], run_strategy="Halted"))
    cluster.set_ready("n", False)
    cluster.wait(2 * GRACE)
    assert cluster.status("train")["phase"] == "Lost"
    assert "no node that can reach the volumes" in cluster.waiting("train")["message"]
    cluster.set_ready("n", True)
    cluster.wait()
    assert cluster.where("train") == ["n"]


@pytest.mark.parametrize("volume", [DATA_VOLUME, VOLUME_CLAIM, EPHEMERAL])
def test_a_stopped_vm_keeps_it_until_the_disk_is_gone(cluster, volume):
    bind(cluster, ON_N)
    cluster.add(vms.vm("vm", ["train"], run_strategy="Halted", volumes=[volume]))
    assert drain(cluster) == "n:Cordoned"
    cluster.delete("PersistentVolumeClaim", "disk")
    cluster.wait()
    assert cluster.where("train") == ["o"]


def test_it_may_go_to_the_disk_of_any_vm_that_shares_it(cluster):
    cluster.add(volume_claim("other"))
    bind(cluster, ON_N)
    bind(cluster, ("kubernetes.io/hostname", "p"), "other")
    for name in ("disk", "other"):
        cluster.add(vms.vm(name, ["train"], run_strategy="Halted", volumes=[vms.data_volume(name)]))
    assert drain(cluster) == "p"


def test_a_pod_without_that_disk_can_still_take_it_elsewhere(cluster):
    bind(cluster, ON_N)
    cluster.add(vms.vm("vm", ["train"], run_strategy="Halted", volumes=[DATA_VOLUME]))
    drain(cluster)
    assert start(cluster, gated_pod("visitor", ["train"])) == "o"


def test_a_pod_that_waits_for_its_cordoned_node_keeps_it(cluster):
    bind(cluster, ON_N)
    cluster.cordon("n")
    assert start(cluster, gated_pod("waiter", ["train"], volumes=[VOLUME_CLAIM])) is None
    assert cluster.status("train")["nodeName"] == "n"


def test_claims_are_gathered_where_the_disk_is(cluster):
    cluster.add(gpu_claim("eval", "l40s"))
    cluster.serve("n", 1)
    cluster.wait()
    assert cluster.where("train", "eval") == ["n", "o"]
    bind(cluster, IN_ZONE_A)
    cluster.add(vms.vm("vm", ["train", "eval"], run_strategy="Halted", volumes=[DATA_VOLUME]))
    cluster.wait()
    assert cluster.where("train", "eval") == ["p", "p"]


def test_a_pod_whose_volume_is_being_filled_on_a_node_is_not_moved_from_it(cluster):
    assert start(cluster, gated_pod("filling", ["train"], owner="ReplicaSet", volumes=[VOLUME_CLAIM])) == "n"
    selected = {"volume.kubernetes.io/selected-node": "n"}
    cluster.patch("PersistentVolumeClaim", "disk", {"metadata": {"annotations": selected}})
    assert drain(cluster) == "n:Cordoned"
    assert cluster.pin("filling") == "n"
