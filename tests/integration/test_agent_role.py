"""The agent role with the real DaemonSet controller and scheduler. The stand-in kubelets only pretend to run pods."""

import pytest

from lab import objects
from lab.hosts import l40s_host
from lab.waiting import eventually

NAMESPACE = "gpuhold-agent"
TAINT = {"key": "nvidia.com/gpu", "effect": "NoSchedule"}
DAEMONSET = {"agent_mode": "daemonset", "agent_image": "example.com/gpuhold:1"}


@pytest.fixture(scope="module")
def control_plane_options():
    return {"scheduler": True, "controller_manager": True}


@pytest.fixture(scope="module")
def hosts(installed, lab_folder, api):
    api.create(objects.node("down", ready=False))
    with l40s_host("a", lab_folder, api) as a, l40s_host("b", lab_folder, api, taints=[TAINT]) as b:
        yield {host.name: host.variables for host in (a, b)}


def served_nodes(api):
    return {pod["spec"].get("nodeName") for pod in api.list("Pod", NAMESPACE)} - {"down"}


def test_preflight_names_everything_that_is_wrong_and_changes_nothing(hosts, ansible, api):
    ansible.hosts = {}
    wrong = {"agent_mode": "daemonset", "agent_interval": "30", "agent_namespace": "kube-system"}
    wrong["agent_max_unavailable"] = "0%"
    run = ansible.playbook("gpuhold.k8s.onboard", variables=wrong, check=False)
    assert (run.returncode, run.changed) == (2, 0)
    for words in "has no image", "agent_interval must", "agent_namespace must", "agent_max_unavailable must":
        assert words in run.output


def test_without_hosts_every_node_gets_a_pod_and_one_that_is_down_is_not_waited_for(hosts, ansible, api):
    ansible.hosts = {}
    ansible.playbook("gpuhold.k8s.onboard", variables=DAEMONSET)
    running = api.list("Pod", NAMESPACE, fields="status.phase=Running")
    assert {pod["spec"]["nodeName"] for pod in running} == {"a", "b"}
    assert [list(volume) for volume in running[0]["spec"]["volumes"]] == [["name", "hostPath"]]
    assert api.find("ClusterRoleBinding", "gpuhold:gpunode-writer:kubelets") is None


def test_an_update_goes_node_by_node_and_past_a_node_that_is_down(hosts, ansible, api, control_plane):
    nodes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in api.list("Pod", NAMESPACE)}
    start = len(control_plane.writes())
    ansible.playbook("gpuhold.k8s.onboard", variables=DAEMONSET | {"agent_image": "example.com/gpuhold:2"})

    running = api.list("Pod", NAMESPACE, fields="status.phase=Running")
    images = {pod["spec"]["nodeName"]: pod["spec"]["containers"][0]["image"] for pod in running}
    assert images == dict.fromkeys("ab", "example.com/gpuhold:2")
    new = {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in running}
    steps = []
    for event in sorted(control_plane.writes()[start:], key=lambda event: event["requestReceivedTimestamp"]):
        name = event["objectRef"].get("name")
        if event["verb"] == "delete" and nodes.get(name) in images:
            steps.append(("stopped", nodes[name]))
        elif event["objectRef"].get("subresource") == "status" and name in new:
            steps.append(("started", new[name]))
    assert [step for step, _ in dict.fromkeys(steps)] == ["stopped", "started", "stopped", "started"]


def test_a_second_daemonset_in_another_namespace_is_refused_with_the_steps(hosts, ansible):
    run = ansible.playbook("gpuhold.k8s.onboard", variables=DAEMONSET | {"agent_namespace": "gpuhold-2"}, check=False)
    assert (run.returncode, run.changed) == (2, 0)
    assert f"kubectl delete daemonset,serviceaccount gpu-node-agent -n {NAMESPACE}" in run.output


def test_a_host_with_another_mode_loses_its_pod(hosts, ansible, api):
    ansible.hosts = {"a": hosts["a"] | DAEMONSET, "b": hosts["b"]}
    ansible.playbook("gpuhold.k8s.onboard")
    eventually(lambda: served_nodes(api) == {"a"})
    assert len(api.get("GPUNode", "b")["status"]["devices"]) == 4


def test_offboard_takes_out_only_named_hosts_and_keeps_one_with_claims_unless_forced(hosts, ansible, api):
    api.create({"apiVersion": objects.API_VERSION, "kind": "GPUNode", "metadata": {"name": "a"}})
    api.create(objects.gpu_claim("train", "l40s"))
    api.patch_status("GPUClaim", "train", {"phase": "Bound", "nodeName": "a"})
    assert "--limit" in ansible.playbook("gpuhold.k8s.offboard", check=False).output

    run = ansible.playbook("gpuhold.k8s.offboard", "--limit", "all", check=False)
    assert "Claims are held on a: default/train." in run.output
    assert [each["metadata"]["name"] for each in api.list("GPUNode")] == ["a"]
    assert served_nodes(api) == {"a"}

    ansible.playbook("gpuhold.k8s.offboard", "--limit", "a", "-e", "agent_force=true")
    assert (api.list("GPUNode"), served_nodes(api)) == ([], set())
    assert api.get("GPUClaim", "train")["status"]["phase"] == "Bound"


def test_the_daemonset_and_its_rights_go_once_no_gpu_host_needs_them(hosts, ansible, api):
    ansible.hosts = {"b": hosts["b"]}
    ansible.playbook("gpuhold.k8s.onboard")
    assert api.list("DaemonSet", NAMESPACE) == []
    assert api.find("ClusterRoleBinding", "gpuhold:host-reader:daemonset") is None
