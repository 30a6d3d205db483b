import os
import re

import pytest

from lab.hosts import l40s_host


@pytest.fixture(scope="module")
def host(api, lab_folder):
    with l40s_host("gpu-1.example.com", lab_folder, api, address="192.0.2.7") as made:
        yield made


def test_a_host_without_a_node_gets_one_message_and_stops_no_other(host, ansible, api):
    ansible.hosts = {"stray": host.variables, "alias": host.variables | {"ansible_host": "192.0.2.7"}}
    run = ansible.playbook("gpuhold.k8s.site", check=False)

    (message,) = re.findall(r"^fatal: .*", run.output, re.MULTILINE)
    assert "Host stray matches no Node. Join it to the cluster, or set its gpu_node_name to one of: gpu-1" in message
    assert "Traceback" not in run.output
    assert len(api.get("GPUNode", host.name)["status"]["devices"]) == 4
    assert api.find("GPUClass", "l40s")


def test_limit_group_variables_and_a_relative_kubeconfig_reach_every_play(host, ansible, control_plane, monkeypatch):
    kubeconfig = os.path.relpath(control_plane.kubeconfig, ansible.folder)
    monkeypatch.delitem(ansible.variables, "gpu_kubeconfig")
    chosen = {"gpu_node_name": host.name, "gpu_kubeconfig": kubeconfig}
    ansible.hosts = {"stray": host.variables, "chosen": host.variables | chosen}
    run = ansible.playbook("gpuhold.k8s.site", "--limit", "chosen")

    assert list(run.recap) == ["chosen"]
    assert "no hosts matched" not in run.output
