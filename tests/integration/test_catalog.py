from contextlib import ExitStack

import pytest

from lab.hosts import L40S, a10_vgpu_host, h100_host, l40s_host, t4_host

LISTED = {"name": "l40s", "vendor": "nvidia", "model": "L40S", "mode": "Passthrough", "resource_name": L40S}


@pytest.fixture(scope="module", autouse=True)
def published(ansible, api, lab_folder):
    hosts = [
        l40s_host("vm", lab_folder, api),
        a10_vgpu_host("vgpu", lab_folder, api),
        h100_host("whole", lab_folder, api),
        t4_host("sliced", lab_folder, api, replicas=4),
    ]
    with ExitStack() as stack:
        ansible.hosts = {host.name: stack.enter_context(host).variables for host in hosts}
        ansible.playbook("gpuhold.k8s.site")
        yield


def test_each_kind_of_host_gets_a_class_that_selects_only_its_nodes(api):
    def selected(spec):
        labels = ",".join(f"{key}={value}" for key, value in spec.get("nodeSelector", {}).items())
        return labels and [node["metadata"]["name"] for node in api.list("Node", labels=labels)]

    assert {
        item["metadata"]["name"]: (item["spec"]["mode"], selected(item["spec"])) for item in api.list("GPUClass")
    } == {
        "l40s": ("passthrough", ""),
        "a10-6q": ("vgpu", ""),
        "h100-sxm5-80gb": ("container", ["whole"]),
        "t4-shared-x4": ("container", ["sliced"]),
    }


def test_a_proposed_class_that_was_edited_is_left_alone(ansible, api):
    api.patch("GPUClass", "a10-6q", {"spec": {"displayName": "Desktop"}})
    assert ansible.playbook("gpuhold.k8s.catalog").changed == 0
    assert api.get("GPUClass", "a10-6q")["spec"]["displayName"] == "Desktop"


def test_listed_classes_are_published_as_typed_and_a_bad_one_stops_no_other(ansible, api):
    good = LISTED | {"max_count": "2", "on_cordon": "stay", "node_selector": {"fast": True, "rack": 7}}
    bad = LISTED | {"name": "bad", "mode": "vgpu"}
    run = ansible.playbook("gpuhold.k8s.catalog", variables={"catalog_classes": [bad, good]}, check=False)

    assert run.returncode
    assert "GPUClass bad: " in run.output
    spec = api.get("GPUClass", "l40s")["spec"]
    assert (spec["maxCount"], spec["onCordon"], spec["nodeSelector"]) == (2, "Stay", {"fast": "true", "rack": "7"})


def test_listed_budgets_are_published_and_a_limit_that_is_taken_out_is_lifted(ansible, api):
    budget = {"name": "acme", "namespaces": "acme-prod, acme-dev", "limits": {"L40S": "4", "l4os": 1, "total": 6}}
    run = ansible.playbook("gpuhold.k8s.catalog", variables={"catalog_budgets": [budget]})
    assert "The budget acme limits l4os, which is not a class" in run.output

    del budget["limits"]["l4os"]
    assert ansible.playbook("gpuhold.k8s.catalog", variables={"catalog_budgets": [budget]}).changed == 1
    by_name = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["acme-dev", "acme-prod"]}
    assert api.get("GPUBudget", "acme")["spec"] == {
        "namespaceSelector": {"matchExpressions": [by_name]},
        "limits": {"l40s": 4, "total": 6},
    }
