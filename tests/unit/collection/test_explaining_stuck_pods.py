import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.pod_troubles import troubles

PULL = {"state": {"waiting": {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "x"'}}}
CRASH = {
    "state": {"waiting": {"reason": "CrashLoopBackOff"}},
    "lastState": {"terminated": {"exitCode": 2, "message": "usage: gpu-binder\nerror: not a duration\n"}},
}
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/3 nodes fit."}


def pod(name, *containers, conditions=(), **metadata):
    return {
        "metadata": {"name": name, **metadata},
        "status": {"containerStatuses": containers, "conditions": conditions},
    }


@pytest.mark.parametrize(
    ("pods", "said"),
    [
        ([pod("a", PULL), pod("b", PULL)], 'Pod a: ImagePullBackOff: Back-off pulling image "x".'),
        ([pod("a", CRASH)], "Pod a: it exited with status 2: usage: gpu-binder error: not a duration."),
        ([pod("a", conditions=[UNSCHEDULABLE])], "Pod a: Unschedulable: 0/3 nodes fit."),
        ([pod("a", {"state": {"running": {}}})], "Pod a: it runs but is not ready; see its log."),
        ([pod("a", CRASH | {"ready": True}), pod("b", PULL, deletionTimestamp="now")], ""),
    ],
)
def test_each_distinct_cause_is_told_once(pods, said):
    assert troubles({}, pods) == said


def test_a_refused_pod_is_explained_by_its_workload():
    workload = {"status": {"conditions": [{"type": "ReplicaFailure", "message": "exceeded quota"}]}}
    assert troubles(workload, []) == "Its pods cannot be created: exceeded quota."
