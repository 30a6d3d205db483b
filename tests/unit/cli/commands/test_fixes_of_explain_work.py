"""Each fix is carried out as it is worded, and must get the claim its units."""

import copy
import random
import re
from collections import Counter

import pytest

from gpuhold.api import kinds
from gpuhold.api.meta import ObjectRef
from gpuhold.cli.explaining.claims import explain_claim
from gpuhold.cli.explaining.consumers import explain_consumer
from lab import vms
from lab.objects import RESOURCE, gpu_budget, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import PaperCluster, cluster_with, gated_launcher, gated_pod
from lab.stand_ins import KUBEVIRT

TAINT = [{"key": "repair", "effect": "NoSchedule"}]
HOSTNAME = "kubernetes.io/hostname"


def explained(cluster, *, sees_all=True):
    cluster.wait()
    return explain_claim(cluster.view, cluster.view.claims["default/a"], cluster.now, sees_all=sees_all).data


def order_again(cluster, **changes):
    spec = cluster.find("GPUClaim", "a")["spec"] | changes
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    cluster.add(gpu_claim("a", "l40s") | {"spec": spec})


def drop_label(cluster, key):
    selector = cluster.find("GPUClaim", "a")["spec"]["nodeSelector"]
    order_again(cluster, nodeSelector={name: value for name, value in selector.items() if name != key})


def free(cluster, units, name):
    for each in [each for each in cluster.all("Pod") if each["spec"].get("nodeName") == name][: int(units)]:
        cluster.delete("Pod", each["metadata"]["name"])


def repair_cards(cluster, name, units=0):
    cluster.serve(name, cluster.find("Node", name)["status"]["capacity"][RESOURCE])
    free(cluster, units or 0, name)


def add_node(cluster, units):
    labels = {"pool": "gpu"} | cluster.find("GPUClaim", "a")["spec"].get("nodeSelector", {})
    cluster.add(node("added", int(units), labels=labels))


STEPS = {
    r"run 'kubectl uncordon (\w+)'": lambda cluster, name: cluster.cordon(name, False),
    r"repair node (\w+)": lambda cluster, name: cluster.set_ready(name, True),
    r"remove the taint repair from (\w+)": lambda cluster, name: cluster.patch("Node", name, {"spec": {"taints": []}}),
    r"free (\d+) more of l40s on (\w+)": free,
    r"repair the lost cards of (\w+)(?: and free (\d+) more)?": repair_cards,
    r"add a node with (\d+) of l40s": add_node,
    r"raise total in GPUBudget/cap to (\d+)": lambda cluster, limit: cluster.patch(
        "GPUBudget", "cap", {"spec": {"limits": {"total": int(limit)}}}
    ),
    r"release the claim and order it again without (\S+)=": drop_label,
    r"release it and order (\d+)(?: or fewer)?$": lambda cluster, count: order_again(cluster, count=int(count)),
    r"release it and order (\d+).* without a nodeSelector": lambda cluster, count: order_again(
        cluster, count=int(count), nodeSelector={}
    ),
    r"wait:": lambda cluster: [free(cluster, 8, name) for name in "mno"],
}


def follow(cluster, fix):
    """Returns the patterns that it took."""
    steps = [next((each, found) for each in STEPS if (found := re.match(each, step))) for step in fix.split(", and ")]
    for pattern, found in steps:
        STEPS[pattern](cluster, *found.groups())
    cluster.wait()
    return [pattern for pattern, _ in steps]


def twin_of(cluster):
    twin = PaperCluster()
    twin.stored, twin.now = copy.deepcopy(cluster.stored), cluster.now
    twin._versions = copy.copy(cluster._versions)
    twin.restart()
    return twin


def random_cluster(dice):
    cluster = PaperCluster()
    for name in "mno":
        size, labels = dice.randint(1, 4), {"zone": dice.choice("aab"), "pool": dice.choice(["gpu", "gpu", "other"])}
        state = dice.choice([{}, {}, {}, {"ready": False}, {"unschedulable": True}, {"taints": TAINT}])
        cluster.add(node(name, size, labels=labels, **state))
        cluster.serve(name, size - dice.choice([0, 0, 1]))
        cluster.add(*(pod(f"{name}{each}", {RESOURCE: 1}, nodeName=name) for each in range(dice.randint(0, size))))
    cluster.add(gpu_class("l40s", nodeSelector={"pool": "gpu"}), gpu_budget("cap", {"total": dice.choice([2, 9, 9])}))
    cluster.add(gpu_claim("a", "l40s", dice.randint(1, 4), nodeSelector=dice.choice([{}, {"zone": "b"}])))
    return cluster


def test_on_random_clusters_every_fix_works():
    seen = Counter()
    for seed in range(70):
        cluster = random_cluster(random.Random(seed))
        fixes = explained(cluster)["fixes"]
        assert bool(fixes) != cluster.view.claims["default/a"].holds, seed
        for fix in {*fixes, *explained(cluster, sees_all=False)["fixes"]}:
            if not fix.startswith(("ask your administrator", "release claims under")):
                twin = twin_of(cluster)
                seen.update(follow(twin, fix))
                assert twin.view.claims["default/a"].holds, (seed, fix)
    assert seen.keys() == STEPS.keys()


@pytest.mark.parametrize("sees_all", [True, False])
def test_an_order_larger_than_every_node_is_not_told_to_wait(sees_all):
    cluster = cluster_with(node("m", 8), node("n", 8), gpu_class("l40s"), gpu_claim("a", "l40s", 16))
    fixes = explained(cluster, sees_all=sees_all)["fixes"]
    assert ("release it and order 8 or fewer" in fixes, "wait" in str(fixes)) == (True, False)


def test_a_claim_with_a_selector_hears_of_its_own_node_first_and_never_of_relabelling():
    busy = pod("raw", {RESOURCE: 1}, nodeName="h1")
    order = gpu_claim("a", "l40s", nodeSelector={HOSTNAME: "h1"})
    found = explained(cluster_with(node("h1", 1, unschedulable=True), node("h2", 1), busy, gpu_class("l40s"), order))
    assert found["fixes"] == ["run 'kubectl uncordon h1', and free 1 more of l40s on h1"]


def test_an_idle_stay_claim_on_a_cordoned_node_does_not_look_healthy():
    cluster = cluster_with(node("n", 1), gpu_class("l40s", onCordon="Stay"), gpu_claim("a", "l40s"))
    cluster.cordon("n")
    cluster.add(node("empty", 1))
    found = explained(cluster)
    assert (found["fixes"], all(each["refusals"] for each in found["nodes"])) == (["run 'kubectl uncordon n'"], True)


def test_a_waiting_pod_is_not_told_to_relax_what_it_never_wrote():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.patch("Node", "n", {"spec": {"taints": TAINT}})
    cluster.add(gated_pod("p", ["a"]))
    (fix,) = explained(cluster)["fixes"]
    assert fix == "remove the taint repair from n"
    follow(cluster, fix)
    assert cluster.pin("p") == "n"


def test_a_vm_on_a_node_without_virt_handler():
    host = node("n", 1, labels={"kubevirt.io/schedulable": "false"})
    cluster = cluster_with(host, gpu_class("l40s"), gpu_claim("a", "l40s"), vms.vmi("v", ["a"]), served=KUBEVIRT)
    launcher = gated_launcher(cluster.find("VirtualMachineInstance", "v"), "launcher")
    launcher["spec"]["nodeSelector"] = vms.SCHEDULABLE
    cluster.add(launcher)
    cluster.wait()
    for ref in (ObjectRef(kinds.VM, "default/v"), ObjectRef(kinds.POD, "default/launcher")):
        found = explain_consumer(cluster.view, ref, cluster.now, sees_all=True).data
        assert (found["state"], found["claims"][0]["fixes"]) == ("has not started", ["get virt-handler running on n"])
    cluster.patch("Node", "n", {"metadata": {"labels": vms.SCHEDULABLE}})
    cluster.wait()
    assert cluster.pin("launcher") == "n"


def test_the_budget_fix_covers_all_the_claims_of_a_pod():
    both = gated_pod("p", [vms.template_claim("l40s", 2)] * 2, 4)
    cluster = cluster_with(node("n", 4), gpu_class("l40s"), gpu_budget("cap", {"total": 1}), both)
    found = explain_consumer(cluster.view, ObjectRef(kinds.POD, "default/p"), cluster.now, sees_all=True).data
    follow(cluster, found["claims"][0]["fixes"][0])
    assert cluster.pin("p") == "n"


def test_a_vm_whose_instance_was_refused_quotes_the_refusal():
    failure = {"type": "Failure", "status": "True", "reason": "FailedCreate", "message": "claim a does not exist"}
    cluster = cluster_with(vms.vm("v", ["a"]) | {"status": {"conditions": [failure]}}, served=KUBEVIRT)
    found = explain_consumer(cluster.view, ObjectRef(kinds.VM, "default/v"), cluster.now, sees_all=False).data
    assert (found["state"], found["waiting"]["message"]) == ("has not started", failure["message"])
