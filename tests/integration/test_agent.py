"""gpu-node-agent under a kubelet's identity, and what that identity and the DaemonSet's may write."""

import itertools

import pytest

from lab import objects
from lab.agent import Agent, node_identity
from lab.api import ApiError
from lab.binder import Binder
from lab.damage import blocking
from lab.hosts import L40S, bare_host, l40s_host
from lab.waiting import eventually

NAMESPACE, ACCOUNT = "gpuhold-agent", "gpu-node-agent"
NUMBERS = itertools.count()


@pytest.fixture(scope="module", autouse=True)
def both_modes_allowed(installed, ansible):
    variables = {"agent_mode": "systemd", "agent_daemonset": True, "agent_image": "agent", "agent_wait": False}
    ansible.playbook("gpuhold.k8s.onboard", variables=variables)


@pytest.fixture
def new_host(lab_folder, api):
    return lambda build=l40s_host, **options: build(f"gpu-{next(NUMBERS)}", lab_folder, api, **options)


@pytest.fixture
def host(new_host):
    with new_host(cards=2) as made:
        yield made


@pytest.fixture
def agent(control_plane, host):
    with Agent(control_plane, host) as running:
        running.wait_ready()
        yield running


def pod_token(api, node):
    pod = api.create(
        objects.pod(f"agent-{next(NUMBERS)}", namespace=NAMESPACE, nodeName=node, serviceAccountName=ACCOUNT)
    )
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
    path = f"{api.path('ServiceAccount', ACCOUNT, NAMESPACE)}/token"
    return api.request("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]


def gpu_node(api, name, **metadata):
    owner = {"apiVersion": "v1", "kind": "Node", "name": name, "uid": api.get("Node", name)["metadata"]["uid"]}
    metadata = {"name": name, "ownerReferences": [owner]} | metadata
    return {"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": metadata}


def forbidden(call, *arguments):
    with pytest.raises(ApiError) as caught:
        call(*arguments)
    assert caught.value.status == 403
    return caught.value.message


def wait_for_status(api, host, until):
    return api.wait_for("GPUNode", host.name, lambda found: until(found["status"]))["status"]


def wait_for_syncs(host, count):
    goal = host.kubelet.calls["List"] + count + 1
    eventually(lambda: host.kubelet.calls["List"] >= goal)


def test_it_follows_its_host_writes_only_changes_and_ends_cleanly(agent, host, api, control_plane):
    api.create(objects.pod("trainer", {L40S: 1}, nodeName=host.name))
    wait_for_status(api, host, lambda status: status["devices"][0]["usedBy"]["pod"] == "trainer")
    api.delete("GPUNode", host.name)
    wait_for_status(api, host, lambda status: status["resourceNames"] == [L40S])

    wait_for_syncs(host, 1)
    user, _ = node_identity(host.name)
    writes = len(control_plane.writes(user))
    wait_for_syncs(host, 2)
    assert len(control_plane.writes(user)) == writes

    long_ago = "2020-01-01T00:00:00Z"
    api.patch_status("GPUNode", host.name, {"heartbeat": {"renewTime": long_ago}})
    assert wait_for_status(api, host, lambda status: status["heartbeat"]["renewTime"] > long_ago)["devices"]
    assert agent.terminate() == 0


def test_a_card_whose_file_blocks_hides_no_other_loss(agent, host, api):
    def missing(status):
        return [each for entry in status.get("degraded", ()) for each in entry["missing"]]

    with blocking(host.sysfs.path(host.cards[0]) / "config"):
        wait_for_status(api, host, lambda status: missing(status) == ["40"])
        host.sysfs.stop_answering(host.cards[1])
        wait_for_status(api, host, lambda status: missing(status) == ["40", "41"])
        assert agent.terminate() == 0


def test_it_is_ready_only_after_a_good_sync_and_a_failed_one_erases_nothing(host, api, control_plane):
    host.kubelet.stop()
    with Agent(control_plane, host) as agent:
        agent.wait_for_error("kubelet")
        assert [agent.probe(path) for path in ("/healthz", "/readyz", "/other")] == [200, 503, 404]
        assert api.find("GPUNode", host.name) is None
        host.kubelet.start()
        agent.wait_ready()
        before = api.get("GPUNode", host.name)

        host.kubelet.delay = 3
        agent.wait_for_error("DEADLINE_EXCEEDED")
        host.kubelet.delay = 0
        (host.sysfs.sys / "bus/pci/devices").rename(host.sysfs.sys / "away")
        agent.wait_for_error("cannot list")
        assert api.get("GPUNode", host.name) == before
        assert agent.probe("/readyz") == 200


def test_it_outlasts_the_api_server(agent, host, api, control_plane):
    control_plane.apiserver.kill()
    try:
        agent.wait_for_error("Cannot reach the API server")
        host.remove_card()
    finally:
        control_plane.restart(control_plane.apiserver)
    wait_for_status(api, host, lambda status: status["degraded"][0]["usable"] == 1)


def test_it_picks_up_rotated_credentials_and_the_daemonsets_rights_are_enough(host, api, control_plane):
    api.create(objects.pod("notebook", {L40S: 1}, nodeName=host.name))
    with Agent(control_plane, host, kubeconfig=control_plane.kubeconfig_with_token("expired")) as agent:
        agent.wait_for_error("rejected the credentials")
        control_plane.kubeconfig_with_token(pod_token(api, host.name)).replace(agent.kubeconfig)
        wait_for_status(api, host, lambda status: status["devices"][0]["usedBy"]["pod"] == "notebook")


def test_a_second_agent_waits_for_the_first_to_end(agent, host, control_plane):
    with Agent(control_plane, host) as second:
        second.wait_for_error("another agent runs on this host")
        assert second.probe("/readyz") == 503
        agent.terminate()
        second.wait_ready()


def test_once_tells_by_its_exit_status_and_a_host_without_gpus_gets_no_gpu_node(new_host, api, control_plane):
    with new_host(bare_host) as host:
        for flags, status in ([], 0), (["--sysfs=nowhere"], 1):
            with Agent(control_plane, host, "--once", "--interval=1m", *flags) as agent:
                assert agent.wait() == status
        assert api.find("GPUNode", host.name) is None


@pytest.mark.parametrize("identity", ["kubelet", "daemonset"])
def test_a_host_writes_only_the_host_fields_of_its_own_gpu_node(identity, api, control_plane):
    own, other = (api.create(objects.node(f"{identity}-{each}"))["metadata"]["name"] for each in ("own", "other"))
    if identity == "kubelet":
        host = control_plane.api_as(*node_identity(own))
    else:
        host = control_plane.api_with_token(pod_token(api, own))
    status = {"resourceNames": [L40S]}

    assert "only its own GPUNode" in forbidden(host.create, gpu_node(api, other))
    api.create(gpu_node(api, other))
    assert f"belong to Node {own}" in forbidden(host.patch_status, "GPUNode", other, status)
    for extra in {"finalizers": ["example.com/stay"]}, {"labels": {"a": "b"}}, {"ownerReferences": []}:
        assert "owned by its Node alone" in forbidden(host.create, gpu_node(api, own, **extra))

    host.create(gpu_node(api, own))
    lost = {"type": "LostCapacity", "status": "True", "reason": "Lost", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    binders = {"expected": {"example.com/gpu": 2}, "conditions": [lost]}
    for field, value in binders.items():
        assert "may change only" in forbidden(host.patch_status, "GPUNode", own, {field: value})
    api.patch_status("GPUNode", own, binders)
    assert host.patch_status("GPUNode", own, status)["status"] == binders | status
    for field in binders:
        assert "may change only" in forbidden(host.patch_status, "GPUNode", own, {field: None})
    assert "cannot delete" in forbidden(host.delete, "GPUNode", own)
    assert "cannot list" in forbidden(host.list, "GPUNode")


def test_a_token_that_is_bound_to_no_node_writes_nothing(host, api, control_plane):
    unbound = control_plane.api_with_token(control_plane.token(NAMESPACE, ACCOUNT))
    assert "belong to no Node" in forbidden(unbound.create, gpu_node(api, host.name))


def test_a_card_that_vanishes_lowers_the_offer_and_moves_its_claim(new_host, api, control_plane, webhook_port):
    def wait_for_class(free, lost):
        def matches(found):
            return (found["status"]["free"], objects.condition(found, "LostCapacity")["status"]) == (free, lost)

        api.wait_for("GPUClass", "l40s", matches)

    with (
        new_host(cards=3, labels={"rack": "a"}) as failing,
        new_host(cards=4, labels={"rack": "a"}) as spare,
        Agent(control_plane, failing) as agent,
        Binder(control_plane, "--lost-capacity-grace=2s", webhook_port=webhook_port),
    ):
        agent.wait_ready()
        api.create(objects.gpu_class("l40s", nodeSelector={"rack": "a"}))
        api.create(objects.gpu_claim("train", "l40s", 2, wait=True))
        held = api.wait_for_phase("GPUClaim", "train", "Bound")["status"]
        assert held["nodeName"] == failing.name
        wait_for_class(5, "False")

        failing.remove_card()
        status = wait_for_status(api, failing, lambda status: status["degraded"])
        assert status["degraded"] == [{"resourceName": L40S, "usable": 2, "missing": ["42"]}]
        api.wait_for("GPUClass", "l40s", lambda found: found["status"]["free"] == 4)
        assert api.get("GPUClaim", "train")["status"]["nodeName"] == failing.name

        failing.remove_card()
        moved = api.wait_for("GPUClaim", "train", lambda claim: claim["status"]["nodeName"] == spare.name)["status"]
        assert (moved["phase"], moved["heldSince"]) == ("Bound", held["heldSince"])
        wait_for_class(3, "True")
        api.wait_for(
            "GPUNode", failing.name, lambda found: objects.condition(found, "LostCapacity")["status"] == "True"
        )
        assert api.get("Node", failing.name)["status"]["allocatable"][L40S] == "3"


def test_a_stuck_rollout_gives_the_pods_own_reason(api, ansible, control_plane):
    labels = {"app.kubernetes.io/name": ACCOUNT}
    api.create(objects.pod("stuck", namespace=NAMESPACE, labels=labels))
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no memory"}
    api.patch_status("Pod", "stuck", {"conditions": [refused]}, NAMESPACE)
    generation = api.get("DaemonSet", ACCOUNT, NAMESPACE)["metadata"]["generation"]
    api.patch_status("DaemonSet", ACCOUNT, {"observedGeneration": generation}, NAMESPACE)
    options = {"kubeconfig": str(control_plane.kubeconfig), "wait": True, "wait_timeout": 0}
    run = ansible.module("gpuhold.k8s.gpu_agent_nodes", options, check=False)
    assert "pod gpuhold-agent/stuck on no Node: Unschedulable: no memory" in run.output
