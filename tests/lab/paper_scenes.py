"""Situations on the paper cluster that the tests of several steps start from."""

from lab import stand_ins, vms
from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with, gated_launcher

NO_CPU = "0/2 nodes are available: 1 Insufficient cpu"


def two_nodes(*claims, size=2, **offer):
    hosts = [node("n", size, labels={"zone": "a"}), node("o", size, labels={"zone": "b"})]
    orders = [gpu_claim(name, "l40s") for name in claims]
    return cluster_with(*hosts, gpu_class("l40s", **offer), *orders, served=stand_ins.KUBEVIRT)


def start(cluster, body):
    cluster.add(body)
    cluster.wait()
    return cluster.pin(body["metadata"]["name"])


def start_vm(cluster, *claims):
    cluster.add(vms.vmi("vm", claims))
    return start(cluster, gated_launcher(cluster.find("VirtualMachineInstance", "vm"), "launcher", len(claims)))


def last_event(cluster, name):
    return [event for event in cluster.planner.events.pending if event.about.name == name][-1]


def refuse(cluster, name):
    message = f"{NO_CPU}. preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    cluster.patch("Pod", name, {"status": {"conditions": [refusal]}})
