import csv
import io
import json

import pytest
from ansible_collections.gpuhold.k8s.plugins.filter.fleet_report import fleet_report

from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletError, KubeletView, PluginDevice, Pod
from lab.hosts import mig_ids
from lab.sysfs import Sysfs


def result(sysfs, view):
    return {"ansible_facts": {"gpu": describe(str(sysfs.sys), str(sysfs.proc), view).facts}}


def test_vfs_are_not_counted_and_their_users_are_the_cards(tmp_path):
    sysfs = Sysfs(tmp_path)
    vfs = sysfs.add_vfs(sysfs.add("0000:41:00.0", "10de:2236", driver="nvidia", group=1), 2)
    held = frozenset([PluginDevice("nvidia.com/A10", vfs[1])])
    (row,) = json.loads(fleet_report({"a": result(sysfs, KubeletView(held, {Pod("t", "vm"): held}))}, "json"))
    assert (row["model"], row["count"], row["users"]) == ("A10", 1, ["t/vm"])


def test_like_cards_share_a_line_and_a_silent_kubelet_means_unknown(tmp_path):
    sysfs = Sysfs(tmp_path)
    for number, driver in enumerate(["nvidia", "nvidia", "vfio-pci"]):
        sysfs.add(f"0000:4{number}:00.0", "10de:1eb8", driver=driver, group=number)
    results = {"a": result(sysfs, KubeletError("silent"))}
    assert fleet_report(results).splitlines() == [
        "HOST  MODEL  COUNT  DRIVER    USERS    PASSTHROUGH",
        "a     T4     2      nvidia    unknown  0000:40:00.0 (like 1 more) is on driver nvidia: bind it to vfio-pci",
        "                                       kubelet: silent",
        "a     T4     1      vfio-pci  unknown  ready",
        "                                       kubelet: silent",
    ]
    assert [row["error"] for row in json.loads(fleet_report(results, "json"))] == ["kubelet: silent"] * 2
    assert [row["users"] for row in csv.DictReader(io.StringIO(fleet_report(results, "csv")))] == ["unknown"] * 2


def test_an_unreadable_sysfs_is_not_a_host_without_gpus(tmp_path):
    facts = describe(str(tmp_path), str(tmp_path), KubeletError("silent")).facts
    (row,) = json.loads(fleet_report({"a": {"ansible_facts": {"gpu": facts}}}, "json"))
    assert row["count"] is None
    assert row["error"].startswith("failed: cannot list")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
@pytest.mark.parametrize("form", ["csv", "cards"])
def test_a_spreadsheet_runs_no_cell(name, form):
    (row,) = csv.DictReader(io.StringIO(fleet_report({name: {"msg": "x"}}, form)))
    assert row["host"] == f"'{name}"


@pytest.mark.parametrize("form", ["table", "json", "csv", "cards"])
def test_no_control_character_reaches_a_terminal(form):
    text = "\t\x1b[2J\x9b\x07\u202e"
    report = fleet_report({text: {"msg": text}}, form)
    assert "[2J" in report
    assert not set(text) - set("[2J") & set(report)


@pytest.mark.parametrize(
    ("failure", "has_fix"),
    [
        ({"msg": "Missing sudo password"}, True),
        ({"msg": "Timeout (12s) waiting for privilege escalation prompt", "unreachable": True}, True),
        ({"msg": "MODULE FAILURE", "module_stdout": "/bin/sh: 1: sudo: not found"}, True),
        ({"msg": "Connection refused", "unreachable": True}, False),
    ],
)
def test_a_host_that_gives_no_root_is_told_the_fix(failure, has_fix):
    (row,) = json.loads(fleet_report({"a": failure}, "json"))
    assert failure["msg"] in row["error"]
    assert ("--ask-become-pass, or set gpu_become to false" in row["error"]) == has_fix


def test_each_card_has_a_row_with_its_class_user_and_health(tmp_path):
    sysfs = Sysfs(tmp_path)
    addresses = [sysfs.add(f"0000:4{number}:00.0", "10de:2330") for number in range(6)]
    used, silent, withdrawn, gone, _ = (sysfs.load_nvidia_driver(each, "=H100") for each in addresses[:5])
    sysfs.bind(addresses[5], "vfio-pci")
    sysfs.stop_answering(addresses[1])
    sysfs.remove(addresses[3])
    instance = PluginDevice("nvidia.com/mig-7g.80gb", *mig_ids(1))
    offered = {PluginDevice("a.io/gpu", f"{uuid}::{replica}") for uuid in (used, silent, gone) for replica in (0, 1)}
    held = {Pod("t", name): {PluginDevice("a.io/gpu", f"{uuid}::1")} for name, uuid in [("u", used), ("g", gone)]}
    held |= {Pod("t", "w"): {PluginDevice("a.io/gpu", withdrawn)}}

    def rows(view, node):
        report = fleet_report({"a": result(sysfs, view)}, "cards", {"a": node})
        return list(csv.DictReader(io.StringIO(report)))

    found = rows(KubeletView(frozenset(offered), held), {"node_name": "n", "classes": {"a.io/gpu": ["shared"]}})
    assert [[row[name] for name in ("node", "pci_address", "class", "users", "health")] for row in found] == [
        ["n", addresses[0], "shared", "t/u", "healthy"],
        ["n", addresses[1], "shared", "", "not answering"],
        ["n", addresses[2], "shared", "t/w", "unhealthy"],
        ["n", addresses[4], "", "", "not offered"],
        ["n", addresses[5], "", "", "not offered"],
        ["n", "", "shared", "t/g", "gone"],
    ]
    assert (found[0]["product_name"], found[0]["uuid"], found[0]["error"]) == ("'=H100", used, "")

    first = rows(KubeletView(frozenset([instance]), {Pod("t", "m"): {instance}}), {"msg": "it is down"})[0]
    assert (first["resource_name"], first["class"], first["users"]) == (instance.resource_name, "unknown", "unknown")
    assert first["error"] == "cluster: it is down"
    first = rows(KubeletError("silent"), {})[0]
    assert (first["health"], first["users"], first["error"]) == ("unknown", "unknown", "kubelet: silent")
