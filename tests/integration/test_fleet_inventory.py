"""The inventory playbook and the passthrough role through real Ansible. Only the cards' classes need a cluster."""

import csv
import json

import pytest
import yaml

from lab import objects
from lab.ansible import CHECKOUT, Ansible
from lab.hosts import L40S, bare_host, l40s_host, t4_host
from lab.ports import free_port


@pytest.fixture
def runner(tmp_path):
    return Ansible(tmp_path / "ansible")


def test_an_unreachable_host_gets_a_row_and_stops_no_other(runner, tmp_path):
    closed = {"ansible_connection": "ssh", "ansible_host": "127.0.0.1", "ansible_port": free_port()}
    with l40s_host("gpu-1", tmp_path) as gpus, bare_host("web-1", tmp_path) as web:
        gpus.kubelet.assign("tenant-a", "{{ 6 * 7 }}", L40S, [41])
        runner.hosts = {"down": closed | {"ansible_ssh_args": "-F /dev/null"}}
        runner.hosts |= {host.name: host.variables for host in (gpus, web)}
        run = runner.playbook("gpuhold.k8s.inventory", variables={"gpu_report_file": "fleet.JSON"}, check=False)

    down, first, second = json.loads((runner.folder / "fleet.JSON").read_text())
    assert (down["count"], down["error"].split(":")[0]) == (None, "unreachable")
    assert (first["model"], first["count"], first["users"]) == ("L40S", 4, ["tenant-a/{{ 6 * 7 }}"])
    assert (second["host"], second["count"]) == ("web-1", 0)
    assert "gpu-1  L40S   4      vfio-pci  tenant-a/{{ 6 * 7 }}  ready" in run.output
    assert {host: counts["failed"] for host, counts in run.recap.items()} == {"down": 1, "gpu-1": 0, "web-1": 0}


def test_a_bad_day_is_explained_and_each_card_gets_a_row_in_a_new_folder(runner, tmp_path, api, control_plane):
    for kind in ("gpunodes", "gpuclasses"):
        api.create(yaml.safe_load((CHECKOUT / f"roles/binder/files/crds/{kind}.yaml").read_text()))
    api.create(objects.gpu_class("l40s", L40S))
    api.create(objects.gpu_class("elsewhere", L40S, nodeSelector={"zone": "b"}))
    sudo = tmp_path / "sudo"
    sudo.write_text("#!/bin/sh\necho 'sudo: a password is required' >&2\nexit 1\n")
    sudo.chmod(0o755)
    no_root = {"gpu_become": True, "ansible_become_exe": str(sudo), "ansible_become_user": "nobody"}
    with l40s_host("gpu-1", tmp_path, api, cards=2) as sold, t4_host("stranger", tmp_path, cards=1) as stranger:
        sold.kubelet.assign("tenant-a", "train", L40S, [41])
        stranger.kubelet.stop()
        runner.hosts = {"gpu-1.example.com": sold.variables, "stranger": stranger.variables}
        runner.hosts["locked"] = sold.variables | no_root | {"ansible_pipelining": True}
        files = {"gpu_report_file": "new/er/fleet.json", "gpu_cards_file": "other/cards.csv"}
        variables = files | {"gpu_kubeconfig": control_plane.kubeconfig}
        run = runner.playbook("gpuhold.k8s.inventory", variables=variables, check=False)

    errors = {row["host"]: row["error"] for row in json.loads((runner.folder / "new/er/fleet.json").read_text())}
    assert errors["gpu-1.example.com"] is None
    assert errors["stranger"].startswith("kubelet: ")
    assert "--ask-become-pass" in errors["locked"]
    assert [host for host, counts in run.recap.items() if counts["failed"]] == ["locked"]
    rows = list(csv.DictReader((runner.folder / "other/cards.csv").read_text().splitlines()))
    assert sorted([row[name] for name in ("host", "node", "model", "class", "users", "health")] for row in rows) == [
        ["gpu-1.example.com", "gpu-1", "L40S", "l40s", "", "healthy"],
        ["gpu-1.example.com", "gpu-1", "L40S", "l40s", "tenant-a/train", "healthy"],
        ["locked", "", "", "", "", ""],
        ["stranger", "", "T4", "unknown", "unknown", "unknown"],
    ]
    assert "cluster: Host stranger matches no Node" in next(row["error"] for row in rows if row["host"] == "stranger")


def test_the_report_is_saved_as_csv_and_another_kind_of_file_is_refused(runner, tmp_path):
    with t4_host("gpu-1", tmp_path) as host:
        runner.hosts = {host.name: host.variables}
        runner.playbook("gpuhold.k8s.inventory", variables={"gpu_report_file": tmp_path / "fleet.csv"})
        refused = runner.playbook("gpuhold.k8s.inventory", variables={"gpu_report_file": "a.xlsx"}, check=False)
    (row,) = csv.DictReader((tmp_path / "fleet.csv").read_text().splitlines())
    assert (row["count"], row["driver"], row["pci_addresses"]) == ("2", "nvidia", "0000:41:00.0 | 0000:42:00.0")
    assert row["passthrough_blockers"].count("bind it to vfio-pci") == 2
    assert refused.returncode
    assert "ends in .json or .csv" in refused.output


def test_passthrough_is_opt_in_and_check_mode_shows_changes_and_refusals(runner, tmp_path):
    with t4_host("idle", tmp_path) as idle, t4_host("busy", tmp_path) as busy:
        busy.kubelet.assign("tenant-a", "train", "nvidia.com/gpu", busy.kubelet.offered("nvidia.com/gpu")[:1])
        runner.hosts = {
            "idle": idle.variables | {"passthrough_gpus": "41:00.0, 42:00.0"},
            "busy": busy.variables | {"passthrough_gpus": ["t4"]},
            "unset": idle.variables,
        }
        role = {"ansible.builtin.include_role": {"name": "gpuhold.k8s.passthrough"}}
        run = runner.tasks([role], "--check", "--diff", hosts="gpu_hosts", check=False)
    outcomes = {host: (counts["changed"], counts["failed"]) for host, counts in run.recap.items()}
    assert outcomes == {"idle": (1, 0), "busy": (0, 1), "unset": (0, 0)}
    assert "0000:41:00.0 is in use by pod tenant-a/train" in run.output
    assert run.output.count('+        "at_boot": "vfio-pci"') == 2


def test_driverctl_is_never_run_on_the_word_of_another_sysfs(runner, tmp_path):
    with bare_host("gpu-1", tmp_path) as host:
        card = host.sysfs.add("fffff:ff:1f.0", "10de:1eb8", driver="nvidia", group=40)
    arguments = {"gpus": [card], "sysfs": host.sysfs.sys, "procfs": host.sysfs.proc, "ask_kubelet": False}
    result = runner.module("gpuhold.k8s.gpu_vfio", arguments, check=False).result
    assert result["refusals"][0].startswith("driverctl works on /sys")
