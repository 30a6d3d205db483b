from datetime import timedelta

import pytest

from lab.objects import RESOURCE, condition, gpu_claim, gpu_class, node, pod
from lab.paper_cluster import GRACE, cluster_with, gated_pod, gpu_node
from lab.paper_scenes import last_event, start

SECOND = timedelta(seconds=1)
USER = {"namespace": "default", "pod": "pod-a"}
GONE = {"degraded": [{"resourceName": RESOURCE, "usable": 1, "usedBy": [USER]}]}
UNHEALTHY = {"devices": [{"pciAddress": "0000:01:00.0", "healthy": False, "usedBy": USER}]}


def two_running(units=2):
    cluster = cluster_with(node("n", units), gpu_node("n"), gpu_class("l40s"))
    for name in "ab":
        cluster.add(gpu_claim(name, "l40s"))
        start(cluster, gated_pod(f"pod-{name}", [name]))
        cluster.run(f"pod-{name}")
    return cluster


def ready(cluster):
    found = [condition(cluster.find("GPUClaim", name), "Ready") for name in "ab"]
    return [f"{each['status']}:{each['reason']}" for each in found]


@pytest.mark.parametrize(("status", "delay"), [(GONE, 0 * GRACE), (UNHEALTHY, GRACE)], ids=["gone", "unhealthy"])
def test_the_tenant_whose_card_failed_is_told_and_no_other(status, delay):
    cluster = two_running(8)
    cluster.patch("GPUNode", "n", {"status": status})
    if delay:
        cluster.wait(delay - SECOND)
        assert ready(cluster) == ["True:Held"] * 2
    cluster.wait(2 * SECOND)
    assert (ready(cluster), cluster.where("a")) == (["False:CardFailed", "True:Held"], ["n"])
    assert [last_event(cluster, name).reason for name in ("a", "pod-a")] == ["CardFailed"] * 2
    assert "restart the pod or VM" in last_event(cluster, "pod-a").message
    cluster.restart()
    assert [write.name for write in cluster.wait(GRACE * 2) if write.kind.name == "GPUClaim"] == []
    assert [event for event in cluster.planner.events.pending if event.reason == "CardFailed"] == []
    cluster.patch("GPUNode", "n", {"status": dict.fromkeys(status)})
    cluster.wait()
    assert ready(cluster) == ["True:Held"] * 2


def test_without_word_from_the_host_all_who_share_too_few_cards_are_told():
    cluster = two_running()
    cluster.serve("n", 1)
    cluster.wait(GRACE + SECOND)
    assert ready(cluster) == ["False:CardFailed"] * 2
    cluster.delete("Pod", "pod-b")
    cluster.wait()
    assert ready(cluster)[0] == "True:Held"


def test_a_raw_pod_is_among_those_that_share_too_few_cards():
    cluster = two_running(3)
    cluster.add(pod("raw", {RESOURCE: 1}, nodeName="n"))
    cluster.serve("n", 2)
    cluster.wait(GRACE + SECOND)
    assert ready(cluster) == ["False:CardFailed"] * 2
