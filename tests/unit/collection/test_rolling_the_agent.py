import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils.agent_rollout import Rollout


def pod(state):
    revision, _, unready = state.partition("-")
    return {
        "metadata": {"name": state, "namespace": "n", "labels": {"controller-revision-hash": revision}},
        "spec": {},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": str(not unready)}]},
    }


def rollout(limit, live, stranded, missing=0):
    live, stranded = [*map(pod, live.split())], [*map(pod, stranded.split())]
    daemonset = {
        "metadata": {"uid": "ours", "generation": 2},
        "spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": limit}}},
        "status": {"observedGeneration": 2, "desiredNumberScheduled": len(live) + len(stranded) + missing},
    }
    revisions = [
        {"revision": number, "metadata": pod(name)["metadata"] | {"ownerReferences": [{"uid": owner}]}}
        for number, name, owner in [(2, "new", "ours"), (1, "old", "ours"), (9, "old", "a deleted one")]
    ]
    return Rollout(daemonset, revisions, live, stranded)


@pytest.mark.parametrize(
    ("state", "overdue"),
    [
        pytest.param((1, "new old old", "old-unready"), 1, id="stalled"),
        pytest.param(("25%", "old old old", "old-unready new-unready"), 2, id="a percentage rounds up"),
        pytest.param((2, "new old old", "old-unready"), 0, id="the controller can go on"),
        pytest.param((1, "new-unready old old", "old-unready"), 0, id="a bad image goes no further"),
        pytest.param((1, "old old", "old-unready", 1), 0, id="a pod is yet to be made"),
    ],
)
def test_pods_are_replaced_only_in_place_of_a_stalled_controller_and_within_its_limit(state, overdue):
    assert [each["metadata"]["name"] for each in rollout(*state).overdue_pods()] == ["old"] * overdue


def test_a_new_pod_on_a_node_that_is_down_does_not_stand_for_an_old_one_elsewhere():
    assert rollout(1, "new old", "new-unready").lacks()
    assert not rollout(1, "new new", "old-unready").lacks()
