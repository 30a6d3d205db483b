"""gpu_facts through real Ansible. No cluster is involved."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from lab.ansible import Ansible
from lab.binaries import conda_prefix
from lab.damage import blocking
from lab.errors import LabError
from lab.hosts import L40S, bare_host, captured_host, l40s_host, t4_host
from lab.missing import skip_outside_ci


def can_import(python, package):
    return not subprocess.run([python, "-I", "-c", f"import {package}"], capture_output=True).returncode


@pytest.fixture(scope="module")
def bare_python():
    """The oldest Python that the modules support, with nothing installed."""
    try:
        python = conda_prefix("python-3.9", ["python=3.9"]) / "bin/python"
    except LabError as error:
        skip_outside_ci(str(error))
    assert not any(can_import(python, package) for package in ("gpuhold_host", "grpc", "ansible"))
    return python


@pytest.fixture
def debian_python():
    python = Path("/usr/bin/python3")
    libraries = Path("/usr/lib/python3/dist-packages")
    if not ((libraries / "grpc").exists() and (libraries / "google/protobuf").exists()):
        skip_outside_ci("Run: apt-get install python3-grpcio python3-protobuf")
    where = "import grpc, google.protobuf as protobuf; print(grpc.__file__, protobuf.__file__)"
    files = subprocess.check_output([python, "-I", "-c", where], text=True).split()
    if not all(Path(file).is_relative_to(libraries) for file in files):
        skip_outside_ci(f"Debian's libraries are shadowed by {files}")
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


def test_debians_own_grpcio_gives_the_documented_facts_also_in_check_mode(runner, tmp_path, debian_python):
    with l40s_host("gpu-1", tmp_path, cards=1) as host:
        host.kubelet.assign("tenant-a", "trainer", L40S, [40])
        facts = gather(runner, host, "--check", ansible_python_interpreter=debian_python)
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
            "memory_mib": None,
            "serial": None,
            "firmware_version": None,
            "partition_mode": None,
            "link": dict.fromkeys(["current_speed", "max_speed", "current_width", "max_width"]),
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


def test_neither_a_blocked_file_nor_a_hanging_tool_stops_python_3_9(runner, tmp_path, bare_python):
    tool = tmp_path / "nvidia-smi"
    tool.write_text("#!/bin/sh\nexec sleep 600\n")
    tool.chmod(0o755)
    runner.env["PATH"] = f"{tmp_path}{os.pathsep}{runner.env['PATH']}"
    with t4_host("gpu-1", tmp_path) as host, blocking(host.sysfs.path(host.cards[0]) / "config"):
        runner.hosts[host.name] = host.variables | {"ansible_python_interpreter": bare_python}
        run = runner.module("gpuhold.k8s.gpu_facts", options(host) | {"vendor_tools_timeout": 0.2}, host=host.name)
    cards = run.result["ansible_facts"]["gpu"]["devices"]
    assert [(card["model"], card["responding"], card["serial"]) for card in cards] == [
        ("T4", False, None),
        ("T4", True, None),
    ]
    assert "0000:41:00.0 does not answer" in run.output
    assert "nvidia-smi failed: no answer within 0.2 s" in run.output


def test_python_3_9_reads_a_card_beside_the_usual_facts_and_plans_its_binding(runner, tmp_path, bare_python):
    with t4_host("gpu-1", tmp_path) as host:
        (host.sysfs.proc / "1/fd").mkdir(parents=True)
        (host.sysfs.proc / "1/fd/0").symlink_to("/dev/null")
    runner.hosts[host.name] = host.variables | {
        "ansible_python_interpreter": bare_python,
        "ansible_facts_modules": ["smart", "gpuhold.k8s.gpu_facts"],
    }
    play = {
        "hosts": host.name,
        "gather_subset": ["!all", "!min", "python"],
        "module_defaults": {"gpuhold.k8s.gpu_facts": options(host)},
        "tasks": [
            {"gpuhold.k8s.gpu_vfio": {"gpus": "T4", "ask_kubelet": False, **options(host)}, "register": "plan"},
            {"ansible.builtin.assert": {"that": "ansible_facts.python.version.minor == 9"}},
            {"ansible.builtin.assert": {"that": "ansible_facts.gpu.count == plan.functions | length == 2"}},
        ],
    }
    (tmp_path / "play.yml").write_text(json.dumps([play], default=str))
    assert runner.playbook(tmp_path / "play.yml", "--check").changed == 1
