import csv
import io
import json

import pytest
from ansible_collections.gpuhold.k8s.plugins.filter.fleet_report import fleet_report

from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletError, KubeletView, PluginDevice, Pod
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
        "a     T4     1      vfio-pci  unknown  ready",
    ]
    assert [row["users"] for row in csv.DictReader(io.StringIO(fleet_report(results, "csv")))] == ["unknown"] * 2


def test_an_unreadable_sysfs_is_not_a_host_without_gpus(tmp_path):
    facts = describe(str(tmp_path), str(tmp_path), KubeletError("silent")).facts
    (row,) = json.loads(fleet_report({"a": {"ansible_facts": {"gpu": facts}}}, "json"))
    assert row["count"] is None
    assert row["error"].startswith("failed: cannot list")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", " =1"])
def test_a_spreadsheet_runs_no_cell(name):
    (row,) = csv.DictReader(io.StringIO(fleet_report({name: {"msg": "x"}}, "csv")))
    assert row["host"] == f"'{name}"


@pytest.mark.parametrize("form", ["table", "json", "csv"])
def test_no_control_character_reaches_a_terminal(form):
    text = "\t\x1b[2J\x9b\x07\u202e"
    report = fleet_report({text: {"msg": text}}, form)
    assert "[2J" in report
    assert not set(text) - set("[2J") & set(report)
