from datetime import timedelta

import pytest

from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node
from lab.paper_cluster import GRACE, cluster_with, gpu_node

SECOND = timedelta(seconds=1)
H100 = {"model": "NVIDIA H100", "unit": "card", "perCard": 1, "memory": "80Gi"}
T4 = H100 | {"model": "Tesla T4", "memory": "16Gi"}
MIG = H100 | {"unit": "mig", "perCard": 7, "memory": "10Gi"}


def offers(*sorts):
    return [sort | {"resourceName": RESOURCE} for sort in sorts]


def host(name, *sorts, units=2):
    return [node(name, units), gpu_node(name, offers=offers(*sorts))]


def report(cluster, *sorts):
    cluster.patch("GPUNode", "n", {"status": {"offers": offers(*sorts) or None}})


SAME = {
    "the same": [H100],
    "typed differently": [H100 | {"model": " nvidia  h100 ", "memory": 80 * 2**30}],
    "less what the driver reserves": [H100 | {"memory": "81559Mi"}],
    "a better name": [H100 | {"model": "NVIDIA H100 80GB HBM3", "aliases": ["NVIDIA H100"]}],
}
UNKNOWN = {"an old agent": [], "no memory": [{key: value for key, value in H100.items() if key != "memory"}]}
DIFFERENT = {
    "another model": [H100 | {"model": "Tesla T4"}],
    "MIG": [H100 | {"unit": "mig"}],
    "more slices": [H100 | {"perCard": 4}],
    "less memory": [H100 | {"memory": "70Gi"}],
    "more memory": [H100 | {"memory": "94Gi"}],
    "mixed cards": [H100, T4],
}
CASES = [
    pytest.param(sorts, free, where, id=name)
    for table, free, where in ((SAME, 1, "n"), (UNKNOWN, 0, "n"), (DIFFERENT, 0, "Lost:Capacity"))
    for name, sorts in table.items()
]


@pytest.mark.parametrize(("sorts", "free", "where"), CASES)
def test_other_hardware_is_a_loss_and_unknown_hardware_only_stops_new_holds(sorts, free, where):
    cluster = cluster_with(*host("n", H100), gpu_class("h100", hardware=H100), gpu_claim("a", "h100"))
    report(cluster, *sorts)
    cluster.wait(GRACE - SECOND)
    assert (cluster.find("GPUClass", "h100")["status"]["free"], cluster.where("a")) == (free, ["n"])
    cluster.wait(2 * SECOND)
    assert cluster.where("a") == [where]
    report(cluster, H100)
    cluster.wait()
    assert (cluster.where("a"), condition(cluster.find("GPUNode", "n"), "LostCapacity")["status"]) == (["n"], "False")


def test_classes_that_hardware_tells_apart_share_a_resource_name():
    hosts = [*host("big", H100), *host("small", T4), *host("split", MIG, units=14), node("silent", 2)]
    classes = [gpu_class("h100", hardware=H100), gpu_class("t4", hardware={"model": "Tesla T4"})]
    cluster = cluster_with(*hosts, *classes, gpu_claim("a", "t4"), gpu_claim("b", "h100", 2), gpu_claim("c", "h100"))
    assert cluster.where("a", "b", "c") == ["small", "big", "Pending:Capacity"]
    assert {each["status"] for found in cluster.all("GPUClass") for each in found["status"]["conditions"]} == {"False"}


@pytest.mark.parametrize(
    ("sorts", "mixed"),
    [*((each, False) for each in (SAME | UNKNOWN).values()), *((each, True) for each in DIFFERENT.values())],
)
def test_a_class_without_hardware_says_when_its_nodes_differ(sorts, mixed):
    cluster = cluster_with(*host("first", H100), gpu_class("any"), *host("n", *sorts))
    found = condition(cluster.find("GPUClass", "any"), "MixedHardware")
    assert (found["status"], found["reason"]) == (("True", "NodesDiffer") if mixed else ("False", "None"))
    assert ("spec.hardware" in found["message"]) == mixed
    cluster.delete("Node", "n")
    cluster.delete("GPUNode", "n")
    cluster.wait()
    assert condition(cluster.find("GPUClass", "any"), "MixedHardware")["status"] == "False"


def test_slices_are_not_sold_as_cards_before_the_host_has_reported_them():
    cluster = cluster_with(*host("n", H100, units=1), gpu_class("h100", hardware=H100))
    cluster.patch("GPUNode", "n", {"status": {"devices": [{"pciAddress": "0000:01:00.0", "resourceName": RESOURCE}]}})
    for units, free in ((1, 1), (7, 0)):
        cluster.serve("n", units)
        cluster.wait()
        assert cluster.find("GPUClass", "h100")["status"]["free"] == free
