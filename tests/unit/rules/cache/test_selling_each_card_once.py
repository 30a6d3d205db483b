"""Four cards change their resource name, in every order."""

from itertools import permutations

import pytest

from lab import vms
from lab.objects import gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, cluster_with, gated_pod, gpu_node
from lab.paper_scenes import last_event

OLD, NEW = "nvidia.com/gpu", "nvidia.com/l40s"


def devices(*names, per_card=1):
    listed = [
        {"pciAddress": f"0000:0{slot}:00.0", "resourceName": name, "allocatable": per_card}
        for slot, name in enumerate(names)
    ]
    return {"devices": listed, "resourceNames": sorted(set(names))}


def four_cards(*bodies):
    return cluster_with(node("n", {OLD: 4}), gpu_node("n", **devices(*[OLD] * 4)), gpu_class("l40s", OLD), *bodies)


def pod_on(name, claim, units, resource=OLD, **spec):
    return gated_pod(name, [claim], containers=[{"name": "c", "resources": {"limits": {resource: str(units)}}}], **spec)


def run_on(cluster, claim, units):
    cluster.add(pod_on("p", claim, units))
    cluster.wait()
    cluster.run("p")


def kubelet(cluster):
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "0", NEW: "4"}}})


def agent(cluster):
    cluster.patch("GPUNode", "n", {"status": devices(*[NEW] * 4)})


def same_class(cluster):
    cluster.patch("GPUClass", "l40s", {"spec": {"source": {"devicePlugin": {"resourceName": NEW}}}})


def second_class(cluster):
    cluster.add(gpu_class("second", NEW))


def free(cluster):
    cluster.wait()
    return sum(each["status"]["free"] for each in cluster.all("GPUClass"))


@pytest.mark.parametrize("restart", [False, True], ids=["", "restarting"])
@pytest.mark.parametrize(
    "steps",
    [order for last in (same_class, second_class) for order in permutations([kubelet, agent, last])],
    ids=lambda steps: ", ".join(step.__name__ for step in steps),
)
def test_what_is_held_or_running_under_the_old_name_counts_against_the_new(steps, restart):
    cluster = four_cards(gpu_claim("a", "l40s", 2), pod("raw", {OLD: 1}, nodeName="n"))
    run_on(cluster, "a", 2)
    for step in steps:
        step(cluster)
        if restart:
            cluster.restart()
        assert free(cluster) <= 1
    cluster.wait(GRACE * 2)
    assert (free(cluster), cluster.where("a")) == (1, ["n"])
    cluster.delete("Pod", "raw")
    assert free(cluster) == 2
    cluster.delete("Pod", "p")
    cluster.delete("GPUClaim", "a")
    assert free(cluster) == 4
    assert [each["resourceName"] for each in cluster.find("GPUNode", "n")["status"]["cardsByResource"]] == [NEW]
    assert "formerResourceNames" not in cluster.find("GPUClass", "l40s")["status"]


def test_a_renamed_class_is_enough_to_know_of_a_raw_pod_on_a_node_without_a_report():
    cluster = cluster_with(node("n", {OLD: 4}), gpu_class("l40s", OLD), pod("raw", {OLD: 3}, nodeName="n"))
    same_class(cluster)
    cluster.wait()
    assert cluster.find("GPUClass", "l40s")["status"]["formerResourceNames"] == [OLD]
    cluster.restart()
    cluster.serve("n", 4, NEW)
    assert free(cluster) == 1


def test_two_plugins_that_offer_the_same_cards_do_not_sell_them_twice():
    cluster = four_cards(gpu_claim("a", "l40s"))
    cluster.serve("n", 4, NEW)
    agent(cluster)
    cluster.add(gpu_class("second", NEW), gpu_claim("b", "second", 3))
    assert (free(cluster), cluster.where("a", "b")) == (0, ["n", "n"])


def test_a_whole_card_takes_all_the_slices_that_it_gives_now():
    cluster = four_cards(pod("raw", {OLD: 3}, nodeName="n"))
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "0", NEW: "16"}}})
    cluster.patch("GPUNode", "n", {"status": devices(*[NEW] * 4, per_card=4)})
    second_class(cluster)
    assert free(cluster) == 4


@pytest.mark.parametrize(("held", "left"), [(1, 3), (2, 2), (3, 1)])
def test_when_two_of_the_cards_are_renamed_only_what_the_others_cannot_cover_counts(held, left):
    cluster = four_cards(gpu_claim("a", "l40s", held))
    cluster.patch("GPUNode", "n", {"status": devices(OLD, OLD, NEW, NEW)})
    cluster.wait()
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "2", NEW: "2"}}})
    second_class(cluster)
    assert free(cluster) == left


def test_other_cards_and_other_devices_stay_on_sale_while_one_plugin_is_down():
    report = gpu_node("n", **devices(OLD, OLD, NEW, NEW))
    hardware = node("n", {OLD: 2, NEW: 2, "example.com/nic": 1})
    users = [gpu_claim("a", "l40s", 2), pod("router", {"example.com/nic": 1}, nodeName="n")]
    cluster = cluster_with(hardware, report, gpu_class("l40s", OLD), gpu_class("second", NEW), *users)
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "0", "example.com/nic": "0"}}})
    cluster.patch("GPUNode", "n", {"status": {"devices": report["status"]["devices"][2:]}})
    assert free(cluster) == 2


def test_a_plugin_restart_rewrites_nothing():
    cluster = four_cards()
    cluster.serve("n", 0, OLD)
    cluster.patch("GPUNode", "n", {"status": {"devices": [{"pciAddress": "0000:00:00.0"}]}})
    assert [write.kind.name for write in cluster.wait()] == ["GPUClass"]


@pytest.mark.parametrize("claim", ["a", vms.template_claim("l40s")])
@pytest.mark.parametrize("owner", ["ReplicaSet", "Job"])
def test_a_gated_pod_that_asks_for_the_former_name_is_replaced_or_told_what_to_do(claim, owner):
    cluster = four_cards(gpu_claim("a", "l40s"))
    for step in (kubelet, agent, same_class):
        step(cluster)
    cluster.wait()
    cluster.add(pod_on("p", claim, 1, owner=owner))
    cluster.wait()
    if owner == "Job":
        assert "resource name changed after the pod was made, so delete the pod" in last_event(cluster, "p").message
        cluster.delete("Pod", "p")
    else:
        assert last_event(cluster, "p").message.endswith(f"its GPUs are now called {NEW}")
    cluster.add(pod_on("p", claim, 1, NEW, owner=owner))
    cluster.wait()
    assert cluster.pin("p") == "n"


def test_a_claim_under_the_former_name_is_enough_to_know_of_a_rename():
    cluster = cluster_with(node("n", {OLD: 4, NEW: 2}), gpu_class("l40s", OLD), gpu_claim("a", "l40s", 3))
    same_class(cluster)
    cluster.patch("GPUClass", "l40s", {"status": None})
    cluster.restart()
    assert cluster.view.free_units("l40s").total == 0


@pytest.mark.parametrize(("unit", "left"), [("mig", 4), ("partition", 4), ("card", 3)])
def test_two_parts_of_one_card_are_not_a_rename(unit, left):
    cluster = four_cards(pod("raw", {OLD: 1}, nodeName="n"))
    cluster.serve("n", 4, NEW)
    cluster.patch("GPUNode", "n", {"status": devices(*[NEW] * 4) | {"offers": [{"resourceName": OLD, "unit": unit}]}})
    second_class(cluster)
    cluster.wait()
    assert cluster.find("GPUClass", "second")["status"]["free"] == left


def test_a_name_forgets_the_cards_that_it_can_do_without():
    cluster = four_cards(gpu_claim("a", "l40s"))
    cluster.patch("Node", "n", {"status": {"allocatable": {OLD: "2", NEW: "2"}}})
    cluster.patch("GPUNode", "n", {"status": devices(OLD, OLD, NEW, NEW)})
    cluster.wait()
    assert [len(each["pciAddresses"]) for each in cluster.find("GPUNode", "n")["status"]["cardsByResource"]] == [2, 2]
