"""gpu_facts through real Ansible. No cluster is involved."""

import subprocess
import venv

import pytest

from lab.ansible import Ansible
from lab.hosts import L40S, bare_host, captured_host, l40s_host


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare-python")
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    for package in ("gpuhold_host", "grpc", "ansible"):
        assert subprocess.run([python, "-c", f"import {package}"], capture_output=True, cwd=folder).returncode
    return python


@pytest.fixture
def runner(tmp_path):
    return Ansible(tmp_path / "ansible")


def options(host):
    return {"sysfs": host.sysfs.sys, "procfs": host.sysfs.proc, "pod_resources_socket": host.kubelet.socket}


def gather(runner, host, *flags, **variables):
    runner.hosts[host.name] = host.variables | variables
    result = runner.module("gpuhold.k8s.gpu_facts", options(host), *flags, host=host.name).result
    assert not result["changed"]
    return result["ansible_facts"]["gpu"]


def test_a_real_a2_host_is_read_by_a_python_with_nothing_installed(runner, tmp_path, a2_host_archive, bare_python):
    with captured_host("a2", tmp_path, archive=a2_host_archive) as host:
        facts = gather(runner, host, ansible_python_interpreter=bare_python)
    card, *vfs = facts["devices"]
    assert (facts["count"], facts["vendors"]) == (1, {"nvidia": 1})
    expected = {"pci_address": "0000:08:00.0", "model": "A2", "function": "pf", "vfs": 16, "numa_node": 0}
    assert card == card | expected | {"vendor_id": "10de", "device_id": "25b6", "driver": "nvidia"}
    assert [vf["pci_address"] for vf in vfs] == [f"0000:08:{n // 8:02}.{n % 8}" for n in range(4, 20)]
    assert {(vf["function"], vf["parent"], vf["responding"]) for vf in vfs} == {("vf", "0000:08:00.0", True)}
    assert {vf["pci_address"]: vf["profile"] for vf in vfs if vf["profile"]} == {
        "0000:08:00.4": "NVIDIA A2-4C",
        "0000:08:00.6": "NVIDIA A2-4A",
        "0000:08:02.0": "NVIDIA A2-4Q",
    }
    assert not facts["kubelet"]["reachable"]
    assert "python3-grpcio" in facts["kubelet"]["error"]


def test_facts_have_the_documented_shape_also_in_check_mode(runner, tmp_path):
    with l40s_host("gpu-1", tmp_path, cards=1) as host:
        host.kubelet.assign("tenant-a", "trainer", L40S, [40])
        facts = gather(runner, host, "--check")
    assert facts["kubelet"] == {"reachable": True, "error": None}
    assert (facts["resource_names"], facts["degraded"]) == ([L40S], [])
    assert facts["devices"] == [
        {
            "pci_address": "0000:41:00.0",
            "vendor": "nvidia",
            "vendor_id": "10de",
            "device_id": "26b9",
            "model": "L40S",
            "function": "whole",
            "vfs": 0,
            "parent": None,
            "profile": None,
            "driver": "vfio-pci",
            "numa_node": 0,
            "iommu_group": 40,
            "responding": True,
            "resource_name": L40S,
            "healthy": True,
            "allocatable": 1,
            "uuid": None,
            "driver_version": None,
            "product_name": None,
            "used_by": [{"namespace": "tenant-a", "pod": "trainer"}],
            "passthrough": {"ready": True, "blockers": []},
        }
    ]


def test_fact_gathering_survives_no_gpus_no_kubelet_and_a_damaged_entry(runner, tmp_path, bare_python):
    with bare_host("web-1", tmp_path) as host:
        host.sysfs.write("0000:03:00.0", "class", "junk")
    runner.hosts[host.name] = host.variables | {
        "ansible_python_interpreter": bare_python,
        "ansible_facts_modules": ["gpuhold.k8s.gpu_facts"],
    }
    tasks = [
        {"ansible.builtin.gather_facts": {"fact_path": tmp_path, **options(host)}},
        {
            "ansible.builtin.assert": {
                "that": ["ansible_facts.gpu.count == 0", "not ansible_facts.gpu.kubelet.reachable"]
            }
        },
    ]
    assert "Skipped PCI device '0000:03:00.0'" in runner.tasks(tasks, hosts=host.name).output
