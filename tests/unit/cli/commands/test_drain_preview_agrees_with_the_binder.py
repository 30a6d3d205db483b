import copy
import random
from collections import Counter

import pytest

from gpuhold.cli.draining import preview
from lab.objects import RESOURCE, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import PaperCluster
from lab.vms import consumer, template_claim, vm

RESOURCES = {"big": RESOURCE, "small": "example.com/small"}
KINDS = ("VirtualMachine", "VirtualMachineInstance")


def listed_afresh(cluster):
    """What the plugin sees: the stored objects, and nothing that the running binder remembers."""
    twin = PaperCluster(*KINDS)
    twin.stored, twin.now = copy.deepcopy(cluster.stored), cluster.now
    twin.restart()
    return twin.cache


def schedule(cluster):
    for found in cluster.all("Pod"):
        spec = found["spec"]
        if "affinity" in spec and "nodeName" not in spec:
            (terms,) = spec["affinity"]["nodeAffinity"].values()
            target = terms["nodeSelectorTerms"][0]["matchFields"][0]["values"][0]
            cluster.patch("Pod", found["metadata"]["name"], {"spec": {"nodeName": target}})
    cluster.wait()


def gated_pod(name, reference, class_name, count):
    gates = [{"name": "gpu.cozystack.io/claims"}]
    return pod(name, {RESOURCES[class_name]: count}, **consumer([reference]), schedulingGates=gates)


def random_cluster(dice):
    cluster = PaperCluster(*KINDS)
    nodes = [f"n{number}" for number in range(dice.randint(2, 5))]
    for name in nodes:
        units = {resource: dice.choice([0, 2, 4, 8]) for resource in RESOURCES.values()}
        cluster.add(node(name, units, labels={"zone": dice.choice("ab")}))
        if units[RESOURCE] and dice.random() < 0.3:
            cluster.add(pod(f"raw-{name}", {RESOURCE: 1}, nodeName=name))
    for name, resource in RESOURCES.items():
        config = {"placement": dice.choice(["Pack", "Spread"]), "onCordon": dice.choice(["Move", "Move", "Stay"])}
        cluster.add(gpu_class(name, resource, **config))
    for number in range(dice.randint(3, 10)):
        name, class_name, count, use = f"c{number}", dice.choice(list(RESOURCES)), dice.randint(1, 3), dice.random()
        if use < 0.15:
            cluster.add(gated_pod(f"job-{number}", template_claim(class_name, count), class_name, count))
            continue
        cluster.add(gpu_claim(name, class_name, count, nodeSelector={"zone": "a"} if dice.random() < 0.15 else {}))
        if use < 0.45:
            cluster.add(gated_pod(f"pod-{number}", name, class_name, count))
        elif use < 0.65 and number:
            cluster.add(vm(f"vm-{number}", [name, f"c{dice.randrange(number)}"], run_strategy="Halted"))
    cluster.wait()
    schedule(cluster)
    return cluster, dice.sample(nodes, dice.randint(1, 2))


def places(cluster):
    statuses = {each["metadata"]["name"]: each["status"] for each in cluster.all("GPUClaim")}
    return {name: status["nodeName"] for name, status in statuses.items() if "nodeName" in status}


def test_on_random_clusters_the_binder_does_what_the_preview_said():
    seen = Counter()
    for seed in range(80):
        cluster, drained = random_cluster(random.Random(seed))
        before = places(cluster)
        fates = {each["name"]: each for each in preview(listed_afresh(cluster), drained, cluster.now)["claims"]}
        assert fates.keys() >= {name for name, place in before.items() if place in drained}, seed

        for name in drained:
            cluster.patch("Node", name, {"spec": {"unschedulable": True}})
        cluster.wait()
        cordoned = places(cluster)
        for found in cluster.all("Pod"):
            if found["spec"].get("nodeName") in drained:
                cluster.delete("Pod", found["metadata"]["name"])
        cluster.wait()
        after = places(cluster)

        for name, place in before.items():
            fate = fates.get(name)
            if not fate:
                assert after[name] == place, seed
            elif fate["outcome"] == "ends":
                assert name not in after, seed
            else:
                assert (after[name], cluster.waiting(name).get("reason")) == (fate["to"] or place, fate["reason"]), seed
                assert fate["afterEviction"] == (cordoned[name] != after[name]), seed
        seen.update((fate["outcome"], fate["afterEviction"]) for fate in fates.values())
    assert len(seen) == 5
    assert min(seen.values()) >= 3, seen


def test_a_gated_pod_that_the_binder_has_yet_to_see_takes_its_units_first():
    cluster = PaperCluster(*KINDS)
    cluster.add(node("a", 2), gpu_class("big"), gpu_claim("idle", "big", 2))
    cluster.wait()
    cluster.add(node("b", 2), gated_pod("new", template_claim("big", 1), "big", 1))
    (fate,) = preview(listed_afresh(cluster), ["a"], cluster.now)["claims"]
    assert (fate["outcome"], fate["reason"]) == ("waits", "Cordoned")


@pytest.mark.parametrize("owner", ["DaemonSet", "Node"])
def test_a_daemon_sets_pod_or_a_static_pod_is_not_evicted(owner):
    agent = pod("agent", {RESOURCE: 1}, nodeName="a")
    agent["metadata"]["ownerReferences"] = [{"kind": owner, "name": "agent", "controller": True}]
    cluster = PaperCluster(*KINDS)
    cluster.add(node("a", 2), gpu_class("big"), agent, pod("raw", {RESOURCE: 1}, nodeName="a"))
    assert [each["name"] for each in preview(listed_afresh(cluster), ["a"], cluster.now)["consumers"]] == ["pod/raw"]
