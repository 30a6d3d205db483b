import pytest

from lab.objects import gpu_claim, gpu_class, node
from lab.paper_cluster import cluster_with


@pytest.mark.parametrize(
    ("offer", "order", "reason", "words"),
    [
        ({}, ("missing", 1), "ClassNotFound", "1 unit of class missing"),
        ({"maxCount": 2}, ("l40s", 3), "MaxCount", "3 units of class l40s exceed the class's maxCount of 2"),
        ({"mode": "vgpu", "profile": "L40S-24Q"}, ("l40s", 2), "MaxCount", "maxCount of 1"),
        ({}, ("l40s", 5), "Capacity", "5 units of class l40s"),
    ],
)
def test_a_waiting_claim_says_why_once(offer, order, reason, words):
    cluster = cluster_with(node("n", 4), gpu_class("l40s", **offer), gpu_claim("a", *order))
    assert cluster.where("a") == [f"Pending:{reason}"]
    assert words in cluster.waiting("a")["message"]
    cluster.add(gpu_claim("other", "l40s"))
    assert "a" not in [write.name for write in cluster.wait()]
    assert [event.reason for event in cluster.planner.events.pending] == [reason]


def test_the_finalizer_comes_before_the_hold_and_goes_after_the_record():
    cluster = cluster_with(node("n", 1), gpu_class("l40s"), gpu_claim("a", "l40s"))
    cluster.delete("GPUClaim", "a")
    cluster.wait()
    steps = [write.summary for write in cluster.writes if write.ref.key == "default/a"]
    assert steps == ["added finalizer", "bound", "released", "recorded usage", "removed finalizer"]
