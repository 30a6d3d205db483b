"""The main job from end to end: playbook, facts, GPUNode, class, bound claim."""

from contextlib import ExitStack

import pytest

from lab import hosts, objects
from lab.binder import Binder

KINDS = (
    "Node",
    "GPUNode",
    "GPUClass",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "ServiceAccount",
    "Namespace",
)


@pytest.fixture(scope="module")
def add_host(lab_folder, api, ansible):
    with ExitStack() as running:

        def add(build, name, **options):
            host = running.enter_context(build(name, lab_folder / "hosts", api, **options))
            ansible.hosts[name] = host.variables

        yield add


@pytest.fixture(scope="module")
def first_run(add_host, api, ansible):
    add_host(hosts.l40s_host, "passthrough", cards=4)
    add_host(hosts.mi300x_host, "containers", cards=2)
    add_host(hosts.bare_host, "no-gpus")
    api.create(objects.pod("notebook", {hosts.AMD_GPU: 1}, nodeName="containers"))
    api.wait_for_phase("Pod", "notebook", "Running")
    return ansible.playbook("gpuhold.k8s.site")


@pytest.fixture(scope="module")
def binder(first_run, control_plane, webhook_port):
    with Binder(control_plane, webhook_port=webhook_port) as replica:
        yield replica


def class_for(api, resource):
    (found,) = (each for each in api.list("GPUClass") if objects.resource_name(each) == resource)
    return found


def order(api, name, resource, count=1):
    api.create(objects.gpu_claim(name, class_for(api, resource)["metadata"]["name"], count, wait=True))


def versions(api):
    listed = ((kind, each["metadata"]) for kind in KINDS for each in api.list(kind))
    return {(kind, metadata["name"], metadata["uid"]): metadata["resourceVersion"] for kind, metadata in listed}


def test_each_host_with_gpus_gets_a_gpu_node(first_run, api):
    devices = {node["metadata"]["name"]: node["status"]["devices"] for node in api.list("GPUNode")}
    assert first_run.changed > 0
    assert set(devices) == {"passthrough", "containers"}
    assert [(each["model"], each["resourceName"]) for each in devices["passthrough"]] == [("L40S", hosts.L40S)] * 4
    assert [each.get("usedBy") for each in devices["containers"]] == [{"namespace": "default", "pod": "notebook"}, None]


def test_the_catalog_offers_what_was_found(first_run, api):
    assert class_for(api, hosts.L40S)["spec"]["mode"] == "passthrough"
    assert class_for(api, hosts.AMD_GPU)["spec"]["mode"] == "container"


def test_a_second_run_changes_nothing(first_run, api, ansible):
    before = versions(api)
    second_run = ansible.playbook("gpuhold.k8s.site")
    assert second_run.changed == 0, second_run.output
    assert versions(api) == before


def test_a_claim_is_bound_and_takes_its_units_from_the_class(binder, api):
    order(api, "train", hosts.L40S, 3)
    assert api.wait_for_phase("GPUClaim", "train", "Bound")["status"]["nodeName"] == "passthrough"
    name = class_for(api, hosts.L40S)["metadata"]["name"]
    assert api.wait_for("GPUClass", name, lambda each: each["status"]["free"] == 1)["status"]["maxFreePerNode"] == 1


def test_a_card_in_use_is_promised_only_once_its_pod_has_gone(binder, api):
    order(api, "both", hosts.AMD_GPU, 2)
    waiting = api.wait_for("GPUClaim", "both", lambda claim: objects.condition(claim, "Waiting"))
    assert objects.condition(waiting, "Waiting")["reason"] == "Capacity"
    api.delete("Pod", "notebook")
    assert api.wait_for_phase("GPUClaim", "both", "Bound")["status"]["nodeName"] == "containers"


def test_the_real_a2_host_gets_a_claim_bound(a2_host_archive, binder, add_host, api, ansible):
    add_host(hosts.captured_host, "a2", archive=a2_host_archive)
    ansible.playbook("gpuhold.k8s.site", "--limit", "a2")

    devices = api.get("GPUNode", "a2")["status"]["devices"]
    assert [each["function"] for each in devices] == ["pf"] + ["vf"] * 16
    assert {each["pciAddress"]: each["profile"] for each in devices if each["allocatable"]} == {
        "0000:08:00.4": "NVIDIA A2-4C",
        "0000:08:00.6": "NVIDIA A2-4A",
        "0000:08:02.0": "NVIDIA A2-4Q",
    }
    for series in "CAQ":
        resource, claim = f"nvidia.com/NVIDIA_A2-4{series}", f"desktop-{series.lower()}"
        assert class_for(api, resource)["spec"]["mode"] == "vgpu"
        order(api, claim, resource)
        status = api.wait_for_phase("GPUClaim", claim, "Bound")["status"]
        assert (status["nodeName"], status["resourceName"]) == ("a2", resource)
