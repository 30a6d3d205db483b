"""Two policies divide the new pods and VMIs between them. None may fall between, in any mode or namespace."""

import pytest

from lab import stand_ins, vms
from lab.api import refusal
from lab.install import await_policies
from lab.objects import RESOURCE, namespace, pod

CLAIMS = "gpu.cozystack.io/claims"
FORGED = {RESOURCE: 1, f"gpuhold.held.victim.team.{RESOURCE}": 1}


@pytest.fixture(scope="module", params=["allowed", "on-demand"])
def mode(request, ansible, api):
    """Without the webhooks, so that only the policies refuse."""
    stand_ins.install(api, *stand_ins.KUBEVIRT)
    for name in ("tenant", "vendor"):
        api.apply(namespace(name))
    ansible.variables |= {"binder_raw_resource_names": request.param, "binder_exempt_namespaces": ["vendor"]}
    ansible.playbook("gpuhold.k8s.install")
    api.delete("MutatingWebhookConfiguration", "gpuhold")
    await_policies(api)
    return request.param


def breaches(name):
    marked_vmi = vms.vmi("v", namespace=name)
    marked_vmi["metadata"]["annotations"] = {CLAIMS: "train"}
    return [
        (pod("p", FORGED, namespace=name), "another namespace's reservation"),
        (pod("p", namespace=name, annotations={CLAIMS: "train"}), "add the label"),
        (marked_vmi, "add the label"),
        (pod("p", namespace=name, **vms.consumer(["train"])), "did not pass the webhook"),
    ]


@pytest.mark.parametrize("name", ["tenant", "vendor"])
def test_each_breach_is_refused_and_an_ordinary_workload_is_not(mode, api, name):
    for body, expected in breaches(name):
        assert expected in refusal(api.dry_run, body)
    assert [refusal(api.dry_run, each) for each in (pod("p", namespace=name), vms.vmi("v", namespace=name))] == ["", ""]


def test_missing_settings_open_no_gap(mode, api):
    api.delete("GPUSettings", "cluster")
    await_policies(api)
    for name in ("tenant", "vendor"):
        assert all(refusal(api.dry_run, body) for body, _ in breaches(name))
    assert refusal(api.dry_run, pod("p", namespace="vendor")) == ""
    assert bool(refusal(api.dry_run, pod("p", namespace="tenant"))) == (mode != "allowed")
