"""On a cluster where gpuhold never gets installed."""

import re
import socket

import pytest
import yaml

from lab.ansible import CHECKOUT
from lab.hosts import l40s_host


@pytest.fixture(scope="module", autouse=True)
def hosts(ansible, api, lab_folder):
    with l40s_host("gpu-1", lab_folder, api) as one, l40s_host("gpu-2", lab_folder, api) as two:
        ansible.hosts = {host.name: host.variables for host in (one, two)}
        yield


@pytest.fixture
def refusal(ansible, api):
    def run(playbook, **variables):
        result = ansible.playbook(f"gpuhold.k8s.{playbook}", variables=variables, check=False)
        assert result.returncode
        assert "Traceback" not in result.output
        assert api.find("Namespace", "gpuhold-system") is None
        (message,) = re.findall(r"^fatal: .*", result.output, re.MULTILINE)
        return message

    return run


@pytest.mark.parametrize("playbook", ["site", "onboard"])
def test_a_wrong_kubeconfig(refusal, playbook, tmp_path):
    assert f"{tmp_path}/none does not exist. Set gpu_kubeconfig" in refusal(playbook, gpu_kubeconfig=tmp_path / "none")


def test_a_wrong_context(refusal):
    assert "has no context 'prod'. Set gpu_context" in refusal("site", gpu_context="prod")


def test_an_unreachable_api_server(refusal, control_plane):
    kubeconfig = yaml.safe_load(control_plane.kubeconfig.read_text())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = kubeconfig["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        message = refusal("site", gpu_kubeconfig=kubeconfig)
    assert f"Cannot reach the API server at {server} (Connection refused). Check" in message


@pytest.mark.parametrize("playbook", ["onboard", "catalog"])
def test_missing_crds(refusal, playbook):
    assert "Run the playbook gpuhold.k8s.install first" in refusal(playbook)


def test_all_the_bad_variables_are_named_at_once(refusal):
    wrong = {
        "binder_mode": ("deployment", "binder_image is not set"),
        "binder_webhook_url": ("http://binder.example", "binder_webhook_url must look like https://"),
        "binder_namespace": ("GPU hold", "binder_namespace must be"),
        "binder_exempt_namespaces": (["gpu-*"], "must list whole namespace names"),
        "binder_resource_names": ("gpu, gpuhold.free.a.b/c", "like nvidia.com/gpu, not ['gpu', 'gpuhold.free.a.b/c']"),
        "binder_lost_capacity_grace": (300, "binder_lost_capacity_grace must be a duration"),
        "binder_usage_retention": ("12m", "could mean months"),
        "binder_usage_period": ("weekly", "must be month, day or none"),
        "binder_usage_labels": ("team, plan=gold", "not ['plan=gold']"),
        "binder_webhook_port": (443, "three different ports"),
        "binder_catalog_readers": ([{"name": "ada"}], "Each of binder_catalog_readers must be"),
        "binder_raw_resource_names": ("on-demand", "on-demand needs shares"),
        "binder_publish_shares": ("no", "Set binder_publish_shares to true"),
        "binder_host_network": (True, "Give agent_probe_port another"),
    }
    message = refusal("install", agent_host_network=True, **{name: value for name, (value, _) in wrong.items()})
    assert [said for _, said in wrong.values() if said not in message] == []


def test_foreign_crds(refusal, api):
    crd = yaml.safe_load(min(CHECKOUT.glob("roles/binder/files/crds/*")).read_text())
    name = crd["metadata"]["name"]
    api.create(crd | {"metadata": {"name": name}})
    try:
        assert f"gpuhold did not create: {name}." in refusal("install")
    finally:
        api.delete("CustomResourceDefinition", name)
        api.wait_gone("CustomResourceDefinition", name)


def test_a_first_check_without_reports_says_why_it_shows_no_class(ansible, api):
    variables = {"agent_mode": "daemonset", "agent_image": "example.com/gpuhold:1"}
    run = ansible.playbook("gpuhold.k8s.site", "--check", "--diff", variables=variables)
    assert "Classes:  cannot be shown yet" in run.output
    assert api.list("CustomResourceDefinition") == []
    assert api.find("Namespace", "gpuhold-system") is None
