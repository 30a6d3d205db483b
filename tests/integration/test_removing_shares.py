"""The tests run in order: on-demand mode, then no shares, on-demand mode again, an uninstall and a purge."""

from contextlib import ExitStack

import pytest
from ansible_collections.gpuhold.k8s.plugins.module_utils import share_removal
from ansible_collections.gpuhold.k8s.plugins.module_utils.gpuhold_host.api_client import ApiClient, ClusterError

from lab import objects
from lab.binder import Binder
from lab.fleet import Fleet, wait_refused
from lab.install import install
from lab.on_demand import NO_RESERVATION, SPOT
from lab.waiting import wait_for

GROUP = "gpu.cozystack.io"
THEIRS = {"karpenter.sh/do-not-disrupt": "true"}
ON_DEMAND = "--gpu-raw-resource-names=on-demand"


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def installed(control_plane, ansible):
    ansible.variables["binder_raw_resource_names"] = "on-demand"
    install(control_plane, ansible)
    return control_plane


@pytest.fixture(scope="module")
def binder_flags():
    return [ON_DEMAND]


@pytest.fixture(scope="module")
def fleet(api, binder):
    """A full reservation with a running pod, and a spot pod. The administrator has told Karpenter to keep the node."""
    with ExitStack() as kubelets:
        team = Fleet(api, "team", {"a": 4}, kubelets, spot=True)
        api.wait_for("ServiceAccount", "default", bool, "team")
        api.patch("Node", "team-a", {"metadata": {"annotations": THEIRS}})
        api.create(objects.gpu_reservation("team", "team", namespace="team"))
        api.wait_for_phase("GPUReservation", "team", "Active", "team")
        start(team, "running")
        start(team, "spot", **SPOT)
        for name in ("running", "spot"):
            api.wait_for_phase("Pod", name, "Running", "team")
        api.wait_for("Pod", "spot", lambda pod: "finalizers" not in pod["metadata"], "team")
        yield team


@pytest.fixture
def client(control_plane):
    return ApiClient(str(control_plane.kubeconfig))


def start(fleet, name, **fields):
    pod = fleet.api.create(objects.pod(name, {fleet.resource: 1}, namespace="team", **fields))
    assert "gpuhold." in str(pod["spec"]["containers"])


def marks(api):
    node = api.get("Node", "team-a")
    names = [*node["status"]["capacity"], *node["status"]["allocatable"], *node["metadata"]["annotations"]]
    return {name for name in names if name.startswith(("gpuhold.", GROUP, "cluster-autoscaler", "karpenter"))}


def writes_of(control_plane, ansible, playbook, **variables):
    start = len(control_plane.writes("admin"))
    ansible.playbook(playbook, variables=variables)
    references = [event["objectRef"] for event in control_plane.writes("admin")[start:]]
    return [f"{each['resource']}/{each.get('name')}" for each in references]


def test_a_second_install_keeps_the_binders_match_conditions_and_changes_nothing(fleet, ansible, api):
    def webhooks():
        return api.get("MutatingWebhookConfiguration", "gpuhold")["webhooks"]

    wait_for(lambda: sum(fleet.resource in str(each) for each in webhooks()) == 3, "the match conditions")
    before = webhooks()
    assert ansible.playbook("gpuhold.k8s.install").changed == 0
    assert webhooks() == before


def test_a_share_cannot_be_sold_as_a_class(fleet, api):
    wait_refused(api, objects.gpu_class("resold", f"gpuhold.free.team.{fleet.resource}"), "this is a share")


def test_the_removal_waits_for_a_binder_that_publishes_but_not_for_a_dead_one(fleet, binder, client, monkeypatch):
    with pytest.raises(ClusterError, match="restart every replica with --publish-shares=false"):
        share_removal.wait_until_unpublished(client, 0.5)
    binder.freeze()
    try:
        monkeypatch.setattr(share_removal, "LEASE_DURATION", 0.5)
        share_removal.wait_until_unpublished(client, 60)
    finally:
        binder.thaw()


def test_without_shares_the_nodes_are_cleared_before_the_right_goes(
    fleet, binder, control_plane, ansible, api, webhook_port
):
    start(fleet, "waiting")
    running = api.get("Pod", "running", "team")
    assert len(marks(api)) == 6
    off = {"binder_publish_shares": "false", "binder_raw_resource_names": "forbidden"}
    binder.terminate()
    with Binder(control_plane, "--publish-shares=false", webhook_port=webhook_port) as replica:
        writes = writes_of(control_plane, ansible, "gpuhold.k8s.install", **off)
        assert writes.index("nodes/team-a") < writes.index("clusterrolebindings/gpuhold:share-publisher")
        assert marks(api) == THEIRS.keys()
        assert api.find("ClusterRoleBinding", "gpuhold:share-publisher") is None
        assert api.find("Pod", "waiting", "team") is None
        wait_for(lambda: "no longer publishes" in fleet.warnings("waiting").get("PodDeleted", ""), "the Event")
        assert ansible.playbook("gpuhold.k8s.install", variables=off).changed == 0
        assert api.get("Pod", "running", "team") == running
        replica.terminate()

    ansible.playbook("gpuhold.k8s.install")
    binder.restart()
    wait_for(lambda: len(marks(api)) == 6, "the shares to come back")


def test_a_pod_that_is_placed_while_the_waiting_ones_are_deleted_is_spared(fleet, api, client, monkeypatch):
    start(fleet, "lucky", schedulerName="by-hand")
    listed = client.items

    def list_and_then_place(*arguments):
        pods = list(listed(*arguments))
        assert [pod["metadata"]["name"] for pod in pods] == ["lucky"]
        binding = {"metadata": {"name": "lucky"}, "target": {"name": "elsewhere"}}
        api.request("POST", f"{api.path('Pod', 'lucky', 'team')}/binding", binding)
        return pods

    monkeypatch.setattr(client, "items", list_and_then_place)
    deleted = []
    share_removal.ShareRemoval(client, deleted, dry_run=False).delete_waiting_pods("a test")
    assert deleted == []
    api.delete("Pod", "lucky", "team", gracePeriodSeconds=0)


def test_uninstall_leaves_no_share_and_no_pod_stuck_although_the_binder_still_runs(fleet, control_plane, ansible, api):
    start(fleet, "on-hold")
    start(fleet, "ungated", labels=NO_RESERVATION, schedulerName="by-hand")
    api.create(objects.pod("bystander", namespace="team", schedulerName="by-hand"))
    api.wait_for("Pod", "ungated", lambda pod: pod["metadata"]["finalizers"] == [f"{GROUP}/billing"], "team")
    spared = [pod for pod in api.list("Pod", "team") if pod["metadata"]["name"] in ("bystander", "running", "spot")]

    writes = writes_of(control_plane, ansible, "gpuhold.k8s.uninstall")
    expected = [
        "mutatingwebhookconfigurations/gpuhold",
        "nodes/team-a",
        "clusterrolebindings/gpuhold:share-publisher",
        "validatingadmissionpolicybindings/gpuhold-node-shares",
    ]
    assert sorted(expected, key=writes.index) == expected
    assert marks(api) == THEIRS.keys()
    assert api.list("Pod", "team") == spared
    assert api.find("PriorityClass", SPOT["priorityClassName"]) is None
    for name in ("on-hold", "ungated"):
        assert "gpuhold has been uninstalled" in fleet.warnings(name)["PodDeleted"]
    assert api.get("GPUReservation", "team", "team")["status"]["heldUnits"] == 1


def test_a_purge_destroys_reservations_despite_their_finalizer(fleet, ansible, api):
    assert api.get("GPUReservation", "team", "team")["metadata"]["finalizers"]
    assert "(reservations: 1, " in ansible.playbook("gpuhold.k8s.uninstall", variables={"gpu_purge": True}).output
    assert api.list("CustomResourceDefinition") == []
    assert api.get("Pod", "running", "team")["status"]["phase"] == "Running"
