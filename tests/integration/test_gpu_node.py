"""A host's facts become its GPUNode on a real API server."""

import itertools
from pathlib import Path

import pytest
import yaml

from gpuhold_host.api_client import ApiClient, ClusterError, KindNotServedError
from gpuhold_host.inventory import gather
from gpuhold_host.writer import publish, remove
from lab.hosts import L40S, NVIDIA_GPU, a10_vgpu_host, bare_host, captured_host, h100_host, l40s_host, mi300x_host
from lab.objects import pod
from lab.waiting import wait_for

(CRD,) = (
    crd
    for path in Path(__file__).parents[2].glob("roles/binder/files/crds/*")
    if (crd := yaml.safe_load(path.read_text()))["spec"]["names"]["kind"] == "GPUNode"
)
NAMES = (f"gpu-{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def client(control_plane):
    return ApiClient(str(control_plane.kubeconfig))


@pytest.fixture
def served(api):
    api.apply(CRD)
    api.list("GPUNode")


@pytest.fixture
def host(api, tmp_path, served):
    with l40s_host(next(NAMES), tmp_path, api, cards=2) as running:
        yield running


def facts_of(host):
    return gather(str(host.sysfs.sys), str(host.sysfs.proc), str(host.kubelet.socket)).facts


def push(client, host):
    return publish(client, host.name, facts_of(host))


def users(api, host):
    return [each.get("usedBy", {}).get("pod") for each in api.get("GPUNode", host.name)["status"]["devices"]]


def task(control_plane, expect, check_mode=False, **options):
    """A gpu_node task that fails the play unless its `result` meets the expectation."""
    return {
        "gpuhold.k8s.gpu_node": {"kubeconfig": control_plane.kubeconfig, **options},
        "check_mode": check_mode,
        "register": "result",
        "failed_when": f"not ({expect})",
    }


def test_missing_crds_are_an_error_except_in_a_dry_run(api, client, tmp_path):
    api.request("DELETE", api.path("CustomResourceDefinition"))
    api.wait_gone("CustomResourceDefinition", CRD["metadata"]["name"])
    with l40s_host(next(NAMES), tmp_path, api) as host:
        with pytest.raises(KindNotServedError, match=r"gpuhold\.k8s\.install"):
            push(client, host)
        assert publish(client, host.name, facts_of(host), dry_run=True).changed
        assert not remove(client, host.name).changed


def test_the_module_reports_changes_truthfully(control_plane, ansible, api, host):
    present, absent = {"name": host.name, "facts": facts_of(host)}, {"name": host.name, "state": "absent"}
    steps = [
        task(control_plane, "result.changed and result.status.devices | length == 2", check_mode=True, **present),
        task(control_plane, "result.changed", **present),
        task(control_plane, "not result.changed and not result.failed", **present | {"name": f" {host.name.upper()}"}),
        task(control_plane, "result.changed", check_mode=True, **absent),
        task(control_plane, "result.changed and result.status is none", **absent),
        task(control_plane, "not result.changed and not result.failed", **absent),
    ]
    output = ansible.tasks(steps, "--diff").output
    assert output.count(f'+        "{L40S}"') == output.count(f'-        "{L40S}"') == 2
    assert api.find("GPUNode", host.name) is None


def test_the_module_says_what_is_wrong(control_plane, ansible, api, client, host, tmp_path):
    push(client, host)
    before, facts = api.get("GPUNode", host.name), facts_of(host)
    host.kubelet.stop()
    with l40s_host(next(NAMES), tmp_path, api) as fresh:
        fresh.kubelet.stop()
        steps = [
            task(control_plane, "'would be erased' in result.msg", name=host.name, facts=facts_of(host)),
            task(control_plane, "result.changed", name=fresh.name, facts=facts_of(fresh)),
            task(control_plane, "'no Node named' in result.msg", name="stranger", facts=facts),
            task(control_plane, "'cannot be a Node' in result.msg", name="", state="absent"),
            task(control_plane, "'pass ansible_facts.gpu' in result.msg", name=host.name, facts={"gpu": facts}),
        ]
    output = ansible.tasks(steps).output
    assert f"{fresh.name} reports its hardware alone" in output
    assert "Traceback" not in output
    assert api.get("GPUNode", host.name) == before
    assert list(api.get("GPUNode", fresh.name)["status"]) == ["devices"]


@pytest.mark.parametrize("make", [l40s_host, h100_host, a10_vgpu_host, mi300x_host])
def test_each_kind_of_host_is_stored_whole_and_written_once(api, client, tmp_path, served, make):
    with make(next(NAMES), tmp_path, api) as host:
        change = push(client, host)
        assert not push(client, host).changed
    gpu_node, node = api.get("GPUNode", host.name), api.get("Node", host.name)
    assert gpu_node["status"] == {name: value for name, value in change.after.items() if value}
    (name,) = gpu_node["status"]["resourceNames"]
    assert sum(each["allocatable"] for each in change.after["devices"]) == int(node["status"]["allocatable"][name])
    assert gpu_node["metadata"]["ownerReferences"] == [
        {"apiVersion": "v1", "kind": "Node", "name": host.name, "uid": node["metadata"]["uid"]}
    ]


def test_the_real_a2_host_offers_its_three_mdevs(api, client, tmp_path, served, a2_host_archive):
    with captured_host(next(NAMES), tmp_path, api, archive=a2_host_archive) as host:
        push(client, host)
    status = api.get("GPUNode", host.name)["status"]
    assert "degraded" not in status
    assert {each["pciAddress"]: each["resourceName"] for each in status["devices"] if each.get("healthy")} == {
        "0000:08:00.4": "nvidia.com/NVIDIA_A2-4C",
        "0000:08:00.6": "nvidia.com/NVIDIA_A2-4A",
        "0000:08:02.0": "nvidia.com/NVIDIA_A2-4Q",
    }


def test_a_host_without_gpus_gets_no_gpu_node(api, client, tmp_path, served):
    with bare_host(next(NAMES), tmp_path, api) as host:
        assert not push(client, host).changed
    assert api.find("GPUNode", host.name) is None


def test_only_live_pods_of_this_node_are_users(api, client, host):
    for name in ("first", "second"):
        api.create(pod(name, {L40S: 1}, nodeName=host.name))
        api.wait_for_phase("Pod", name, "Running")
    wait_for(lambda: push(client, host) and users(api, host) == ["first", "second"], "both users")

    host.kubelet.finish("first")
    api.delete("Pod", "second")
    api.wait_gone("Pod", "second")
    api.create(pod("elsewhere", nodeName="another-node"))
    for name in ("first", "second", "elsewhere"):
        host.kubelet.assign("default", name, L40S, [40, 41])
    push(client, host)
    assert users(api, host) == [None, None]


def test_a_held_card_that_turns_unhealthy_stays_on_its_pod_and_starts_no_other(api, client, host):
    api.create(pod("holder", {L40S: 1}, nodeName=host.name))
    api.wait_for_phase("Pod", "holder", "Running")
    host.restart_kubelet()
    host.mark_unhealthy(40)
    push(client, host)
    assert [each["healthy"] for each in api.get("GPUNode", host.name)["status"]["devices"]] == [False, True]
    assert users(api, host) == ["holder", None]
    assert api.get("Node", host.name)["status"]["allocatable"][L40S] == "1"
    api.create(pod("too-large", {L40S: 2}, nodeName=host.name))
    assert api.wait_for_phase("Pod", "too-large", "Failed")["status"]["reason"] == "UnexpectedAdmissionError"


def test_losses_are_written_and_cleared_beside_the_binders_fields(api, client, host):
    offered = {"resourceNames": [L40S], "offers": push(client, host).after["offers"]}
    binders = {"expected": {L40S: 2}}
    api.patch_status("GPUNode", host.name, binders)
    host.remove_card()
    host.remove_card()
    push(client, host)
    lost = offered | {"degraded": [{"resourceName": L40S, "usable": 0, "missing": ["40", "41"]}]}
    assert api.get("GPUNode", host.name)["status"] == binders | lost
    # So it is while kubelet restarts, which mends nothing.
    host.kubelet.offer(L40S, [])
    push(client, host)
    assert api.get("GPUNode", host.name)["status"] == binders | lost
    host.kubelet.offer(L40S, host.add_cards(1, "10de:26b9", driver="vfio-pci"))
    push(client, host)
    status = api.get("GPUNode", host.name)["status"]
    assert len(status.pop("devices")) == 1
    assert status == binders | offered


def test_an_unhealthy_slice_changes_no_offer_and_fewer_slices_do(api, client, tmp_path, served):
    def per_card(allocatable):
        api.wait_for("Node", host.name, lambda node: node["status"]["allocatable"].get(NVIDIA_GPU) == allocatable)
        push(client, host)
        return [each["perCard"] for each in api.get("GPUNode", host.name)["status"]["offers"]]

    with h100_host(next(NAMES), tmp_path, api, cards=1, replicas=4) as host:
        slices = host.kubelet.offered(NVIDIA_GPU)
        assert per_card("4") == [4]
        host.mark_unhealthy(slices[3])
        assert per_card("3") == [4]
        host.kubelet.offer(NVIDIA_GPU, slices[:2])
        assert per_card("2") == [2]


def test_the_pod_on_a_card_that_left_the_bus_is_named(api, client, host):
    api.create(pod("on-both", {L40S: 2}, nodeName=host.name))
    api.wait_for_phase("Pod", "on-both", "Running")
    push(client, host)
    host.remove_card()
    host.remove_card()
    push(client, host)
    (entry,) = api.get("GPUNode", host.name)["status"]["degraded"]
    assert entry["usedBy"] == [{"namespace": "default", "pod": "on-both"}]


def test_losing_the_race_to_create_is_fine(control_plane, api, client, host):
    class Overtaken(ApiClient):
        def create(self, path, body):
            client.create(path, body)
            return super().create(path, body)

    push(Overtaken(str(control_plane.kubeconfig)), host)
    assert api.get("GPUNode", host.name)["status"]["resourceNames"] == [L40S]


def test_a_failed_read_of_the_pods_writes_nothing(control_plane, api, host):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "no-pods"}}
    api.create(
        rbac
        | {"kind": "ClusterRole", "rules": [{"apiGroups": ["gpu.cozystack.io"], "resources": ["*"], "verbs": ["*"]}]}
    )
    subject, role = {"kind": "User", "name": "no-pods"}, {"kind": "ClusterRole", "name": "no-pods"}
    api.create(rbac | {"kind": "ClusterRoleBinding", "subjects": [subject], "roleRef": role})
    host.kubelet.assign("default", "vm", L40S, [40])

    def refused_pods():
        with pytest.raises(ClusterError) as refusal:
            push(ApiClient(str(control_plane.kubeconfig_for("no-pods"))), host)
        return "pods is forbidden" in str(refusal.value)

    wait_for(refused_pods, "the pod list to be refused")
    assert control_plane.writes("no-pods") == []
