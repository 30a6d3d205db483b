import pytest

from gpuhold.admission.pod_updates import admit_pod_update
from gpuhold.admission.review import Request
from lab.objects import pod
from lab.vms import consumer

OF_CLASS, OWN, NEW = ({"key": key, "operator": "Exists"} for key in ("gpu", "own", "new"))
NOT_SLOW = {"matchExpressions": [{"key": "slow", "operator": "DoesNotExist"}]}
NOT_OLD = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["old"]}]}


def manifest(terms, tolerations=(OWN,)):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return pod("p", **consumer(["train"]), affinity={"nodeAffinity": required}, tolerations=list(tolerations))


@pytest.fixture
def apply(cluster, admit):
    """The spec of a pod that the binder has pinned, and what becomes of an update to it."""

    def update(first, second):
        cluster.add(admit(first).object)
        cluster.settle()
        stored = cluster.find("Pod", "p")
        request = Request(second, "UPDATE", "default", old_object=stored)
        return stored["spec"], admit_pod_update(cluster.view, cluster.config, request).object["spec"]

    return update


@pytest.mark.parametrize("terms", [[NOT_SLOW], [NOT_SLOW, NOT_OLD], [NOT_SLOW | NOT_OLD], [{}, NOT_SLOW]])
def test_the_pin_and_the_classes_tolerations_are_put_back(apply, terms):
    stored, updated = apply(manifest(terms), manifest(terms))
    assert "gpu-1" in str(stored["affinity"])
    assert (updated["affinity"], updated["tolerations"]) == (stored["affinity"], [OWN, OF_CLASS])


def test_a_toleration_can_be_added(apply):
    assert apply(manifest([NOT_SLOW]), manifest([NOT_SLOW], [OWN, NEW]))[1]["tolerations"] == [OWN, NEW, OF_CLASS]


def test_what_the_user_changed_is_not_undone(apply):
    changed = manifest([NOT_OLD], [OF_CLASS])
    assert apply(manifest([NOT_SLOW]), changed)[1] == changed["spec"]
