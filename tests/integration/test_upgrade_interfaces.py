"""All that a release offered to playbooks and programs is still in the checkout.

Each test names one thing that the release is known to have, so that a reader which finds nothing cannot pass. The
metrics and the usage CSV need a cluster, and are in test_upgrade.py.
"""

import json
import pkgutil

import pytest

from gpuhold_host.inventory import gather
from lab import hosts, interfaces
from lab.hosts import L40S, l40s_host
from lab.versions import CURRENT, RELEASES, install_release


@pytest.fixture(scope="module", params=RELEASES, ids=lambda commit: commit[:7])
def release(request, tmp_path_factory):
    return install_release(request.param, tmp_path_factory.mktemp("release"))


@pytest.fixture
def runners(release, tmp_path):
    """Ansible with the release's collection, and with the checkout's."""
    return release.ansible(tmp_path / "released"), CURRENT.ansible(tmp_path / "current")


@pytest.fixture(scope="module")
def host(lab_folder):
    with l40s_host("gpu-1", lab_folder) as host:
        host.kubelet.assign("acme", "train", L40S, host.kubelet.offered(L40S)[:1])
        yield host


def test_every_crd_field_is_kept(release):
    released = interfaces.crd_fields(release.source)
    assert "gpu.cozystack.io/v1alpha1 GPUClaim.status.rejectedNodes[].until has the type string" in released
    assert released - interfaces.crd_fields(CURRENT.source) == set()


def test_every_command_and_flag_is_kept(release):
    released = interfaces.flags(release)
    assert {"gpu-binder --leader-elect", "gpu-node-agent --once", "kubectl-gpu usage --output csv"} <= released
    assert released - interfaces.flags(CURRENT) == set()


def test_every_option_return_value_and_role_variable_is_kept(runners):
    released, current = map(interfaces.plugins_and_roles, runners)
    assert {
        "module gpu_claim takes kubeconfig",
        "module gpu_facts returns ansible_facts.gpu.count as int",
        "filter fleet_report takes form=csv",
        "inventory gpu_nodes takes label_selector",
        "role binder (main) takes binder_replicas",
    } <= released
    assert released - current == set()


def test_every_playbook_and_shared_variable_is_kept(release):
    released = interfaces.playbooks(release.source)
    assert {"playbook site", "variable gpu_purge"} <= released
    assert released - interfaces.playbooks(CURRENT.source) == set()


def test_every_fact_is_kept(runners, host):
    def facts(ansible):
        arguments = {"sysfs": host.sysfs.sys, "procfs": host.sysfs.proc, "pod_resources_socket": host.kubelet.socket}
        return interfaces.keys(ansible.module("gpuhold.k8s.gpu_facts", arguments).result["ansible_facts"])

    released, current = map(facts, runners)
    assert ".gpu.devices[].used_by[].pod" in released
    assert released - current == set()


def released_part(current, released):
    """Without the keys that have been added since."""
    if isinstance(current, dict) and isinstance(released, dict) and released:
        return {key: released_part(value, released[key]) for key, value in current.items() if key in released}
    if isinstance(current, list) and isinstance(released, list) and len(current) == len(released):
        return list(map(released_part, current, released))
    return current


@pytest.mark.parametrize("build", [l40s_host, hosts.h100_host, hosts.t4_host, hosts.a10_vgpu_host, hosts.mi300x_host])
def test_every_fact_keeps_its_value(release, tmp_path, build):
    script = "import json, sys; from gpuhold_host.inventory import gather; print(json.dumps(gather(*sys.argv[1:])[0]))"
    with build("gpu-1", tmp_path) as host:
        places = [str(each) for each in (host.sysfs.sys, host.sysfs.proc, host.kubelet.socket)]
        (resource,) = gather(*places)[0]["resource_names"]
        host.kubelet.assign("acme", "train", resource, host.kubelet.offered(resource)[:1])
        released = json.loads(release.run("python", "-I", "-c", script, *places))
        current = json.loads(json.dumps(gather(*places)[0]))
    assert any(each["used_by"] for each in released["devices"])
    assert released_part(current, released) == released


def test_every_column_of_the_fleet_report_is_kept(runners, host):
    def columns(ansible):
        ansible.hosts[host.name] = host.variables
        ansible.playbook("gpuhold.k8s.inventory", variables={"gpu_report_file": ansible.folder / "fleet.csv"})
        return interfaces.csv_columns((ansible.folder / "fleet.csv").read_text())

    released, current = map(columns, runners)
    assert "column 1 is host" in released
    assert released - current == set()


def test_every_import_from_gpuhold_host_still_works(release):
    def is_importable(name):
        try:
            pkgutil.resolve_name(name)
        except (ImportError, AttributeError):
            return False
        return True

    released = interfaces.host_imports(release.source)
    assert "gpuhold_host.inventory:gather" in released
    assert {name for name in released if not is_importable(name)} == set()
