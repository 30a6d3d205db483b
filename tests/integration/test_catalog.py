from contextlib import ExitStack

import pytest
from aiohttp import web

from chaos.proxy import EventLoop, Proxy, Trap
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


def classes(api):
    return {item["metadata"]["name"]: item["spec"] for item in api.list("GPUClass")}


def test_each_kind_of_host_gets_a_class_with_its_hardware(api):
    assert {name: (spec["mode"], spec["hardware"]) for name, spec in classes(api).items()} == {
        "l40s": ("passthrough", {"model": "L40S", "unit": "card", "perCard": 1}),
        "a10-6q": ("vgpu", {"model": "NVIDIA A10", "unit": "vgpu", "memory": "6Gi"}),
        "h100-sxm5-80gb": ("container", {"model": "NVIDIA H100 80GB HBM3", "unit": "card", "perCard": 1}),
        "t4-shared-x4": ("container", {"model": "Tesla T4", "unit": "slice", "perCard": 4}),
    }


def test_a_published_class_gets_hardware_and_nothing_else_until_an_entry_decides(ansible, api):
    api.patch("GPUClass", "a10-6q", {"spec": {"displayName": "Desktop"}})
    before = classes(api)
    api.patch("GPUClass", "a10-6q", {"spec": {"hardware": None}})
    assert ansible.playbook("gpuhold.k8s.catalog").changed == 1
    assert classes(api) == before

    entry = {"name": "a10-6q", "vendor": "nvidia", "model": "A10", "mode": "vgpu", "profile": "NVIDIA A10-6Q"}
    entry |= {"resource_name": "nvidia.com/NVIDIA_A10-6Q", "hardware": {"model": "A10 ", "unit": "vGPU"}}
    ansible.playbook("gpuhold.k8s.catalog", variables={"catalog_classes": [entry]})
    assert classes(api)["a10-6q"]["hardware"] == {"model": "A10", "unit": "vgpu"}


def test_a_listed_class_that_overlaps_a_proposed_one_is_refused_before_anything_changes(ansible, api):
    before = classes(api)
    budget = {"name": "early", "namespace_selector": {}, "limits": {"total": 1}}
    variables = {"catalog_classes": [LISTED | {"name": "mine"}], "catalog_budgets": [budget]}
    run = ansible.playbook("gpuhold.k8s.catalog", variables=variables, check=False)
    assert run.returncode
    assert "The class mine overlaps the published class l40s" in run.output
    assert (classes(api), api.list("GPUBudget")) == (before, [])


def test_no_class_goes_on_sale_while_its_budget_is_refused(ansible, api, control_plane):
    async def refuse(*_):
        return web.Response(status=403)

    # The proxy passes on a token, but no client certificate.
    metadata = {"name": "publisher", "namespace": "default"}
    api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}
    binding |= {"metadata": {"name": "publisher"}, "subjects": [{"kind": "ServiceAccount", **metadata}]}
    api.create(binding | {"roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}})
    kubeconfig = control_plane.kubeconfig_with_token(control_plane.token("default", "publisher"))
    variables = {
        "gpu_kubeconfig": kubeconfig,
        "catalog_classes": [LISTED | {"name": "capped", "resource_name": "example.com/gpu"}],
        "catalog_budgets": [{"name": "cap", "namespace_selector": {}, "limits": {"capped": 1}}],
    }
    with EventLoop() as loop, Proxy(control_plane, loop) as proxy:
        proxy.traps.append(Trap(lambda request: "/gpubudgets/" in request.path, refuse, float("inf")))
        kubeconfig.write_text(kubeconfig.read_text().replace(control_plane.url, proxy.url))
        run = ansible.playbook("gpuhold.k8s.catalog", variables=variables, check=False)
    assert run.returncode
    assert "GPUBudget cap" in run.output
    assert "capped" not in classes(api)


def test_label_values_that_yaml_has_rewritten_are_refused(ansible, api, control_plane, tmp_path):
    api.patch("Node", "vm", {"metadata": {"labels": {"driver": "535_104"}}})
    api.patch("Namespace", "default", {"metadata": {"labels": {"paid": "yes"}}})
    entry = "name: x, vendor: nvidia, model: T4, mode: container, resource_name: example.com/gpu"
    claim = "gpu_claim: {name: x, namespace: default, class_name: l40s, queue: true"
    tasks = {
        f"gpu_catalog_info: {{classes: [{{{entry}, node_selector: {{cuda: 12.10}}}}]": "Quote it",
        f"gpu_catalog_info: {{classes: [{{{entry}, node_selector: {{driver: 535_104}}}}]": "driver=535_104. Quote it",
        "gpu_catalog_info: {budgets: [{name: x, limits: {total: 1}, namespace_selector: {paid: yes}}]": "paid=yes",
        f"{claim}, node_selector: {{cuda: 12.10}}": "Quote it",
        f"{claim}, node_selector: {{driver: 535_104}}": "driver=535_104. Quote it",
    }
    # As text, since it is the YAML that is tested.
    (tmp_path / "play.yml").write_text(
        "- hosts: localhost\n  gather_facts: false\n  tasks:\n"
        + "".join(
            f"  - gpuhold.k8s.{task}, kubeconfig: {control_plane.kubeconfig}}}\n"
            f"    register: result\n    failed_when: result.msg | default('') is not search('{said}')\n"
            for task, said in tasks.items()
        )
    )
    assert ansible.playbook(tmp_path / "play.yml").recap["localhost"]["ok"] == len(tasks)
    assert api.list("GPUClaim") == []


def test_listed_classes_are_published_as_typed_and_a_bad_one_stops_no_other(ansible, api):
    good = LISTED | {"max_count": "2", "on_cordon": "stay", "node_selector": {"fast": True, "rack": 7}}
    bad = LISTED | {"name": "bad", "mode": "vgpu"}
    run = ansible.playbook("gpuhold.k8s.catalog", variables={"catalog_classes": [bad, good]}, check=False)

    assert run.returncode
    assert "GPUClass bad: " in run.output
    spec = api.get("GPUClass", "l40s")["spec"]
    assert (spec["maxCount"], spec["onCordon"], spec["nodeSelector"]) == (2, "Stay", {"fast": "true", "rack": "7"})
    assert spec["hardware"]["model"] == "L40S"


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
