"""The stand-ins for kubelet finish a deletion as the real one does, or the binder is blamed for a pod that stays."""

import pytest

from chaos.kubelets import kubelets
from chaos.watcher import APISERVER_FLAGS, Watcher
from lab import etcd
from lab.kubelet import Kubelet
from lab.objects import node, pod
from lab.waiting import wait_for


@pytest.fixture(scope="module")
def control_plane_options():
    return {"apiserver_flags": APISERVER_FLAGS}


def leave_half_deleted(control_plane, name):
    """The API server first marks a pod, and then removes it. This is what stays if it is killed in between."""
    control_plane.api.create(node(name))
    stored = control_plane.api.create(pod(name, {"cpu": 1}, nodeName=name))
    # Finished already, because a kubelet's write to its status would remove it too.
    stored["status"]["phase"] = "Succeeded"
    del stored["metadata"]["resourceVersion"]
    stored["metadata"] |= {
        "deletionTimestamp": stored["metadata"]["creationTimestamp"],
        "deletionGracePeriodSeconds": 0,
    }
    etcd.put(control_plane, {f"/registry/pods/default/{name}": stored})
    assert control_plane.api.get("Pod", name, "default")["metadata"]["deletionGracePeriodSeconds"] == 0


def test_the_labs_kubelet_removes_a_half_deleted_pod(control_plane):
    api = control_plane.api
    leave_half_deleted(control_plane, "lab")
    with Kubelet(api, "lab"):
        wait_for(lambda: not api.list("Pod", fields="spec.nodeName=lab"), "the pod to go")


def test_the_chaos_runs_kubelets_remove_a_half_deleted_pod(control_plane):
    api = control_plane.api
    leave_half_deleted(control_plane, "chaos")
    with Watcher(control_plane) as watcher, kubelets(api, watcher):
        wait_for(lambda: not api.list("Pod", fields="spec.nodeName=chaos"), "the pod to go")
