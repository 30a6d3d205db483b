import json
import shutil

import pytest

from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletError, Pod
from gpuhold_host.status import IncompleteFactsError, host_status

CARD = "0000:41:00.0"
NAME = "example.com/gpu"
OFFERED = {NAME: [42]}
HARDWARE = {
    "pciAddress": CARD,
    "vendor": "nvidia",
    "model": "L40S",
    "function": "whole",
    "driver": "vfio-pci",
    "numaNode": 0,
    "iommuGroup": 42,
}


@pytest.fixture(autouse=True)
def card(sysfs):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=42)


@pytest.fixture
def without_kubelet(sysfs):
    return describe(str(sysfs.sys), str(sysfs.proc), KubeletError("it is down")).facts


def test_status_has_only_the_hosts_fields_and_no_nulls_inside(facts_of):
    facts = json.loads(json.dumps(facts_of(OFFERED)))
    assert host_status(facts, (), {"status": {"expected": {NAME: 1}}}) == {
        "devices": [{**HARDWARE, "resourceName": NAME, "healthy": True, "allocatable": 1}],
        "resourceNames": [NAME],
        "offers": [
            {"resourceName": NAME, "model": "L40S", "aliases": ["10de-26b9", "10de:26b9"], "unit": "card", "perCard": 1}
        ],
        "degraded": None,
    }


def test_the_user_is_the_smallest_live_pod(facts_of):
    facts = facts_of(OFFERED, dict.fromkeys(["a/done", "a-b/a", "a/z", "b/a"], OFFERED))
    live = {Pod("a-b", "a"), Pod("a", "z"), Pod("b", "a")}
    assert host_status(facts, live, None)["devices"][0]["usedBy"] == {"namespace": "a", "pod": "z"}
    assert "usedBy" not in host_status(facts, (), None)["devices"][0]


def test_only_a_live_pod_on_a_withdrawn_device_makes_it_unhealthy(facts_of):
    facts = facts_of({}, {"a/vm": OFFERED})
    (device,) = host_status(facts, {Pod("a", "vm")}, None)["devices"]
    assert (device["healthy"], device["allocatable"], device["resourceName"]) == (False, 0, NAME)
    assert host_status(facts, (), None)["devices"] == [{**HARDWARE, "allocatable": 0}]


def test_an_unreachable_kubelet_means_unknown(without_kubelet):
    assert without_kubelet["kubelet"] == {"reachable": False, "error": "it is down"}
    assert (without_kubelet["resource_names"], without_kubelet["devices"][0]["used_by"]) == (None, None)
    assert host_status(without_kubelet, (), None)["devices"] == [HARDWARE]


def test_what_kubelet_reported_is_never_erased_by_its_absence(facts_of, without_kubelet):
    with pytest.raises(IncompleteFactsError, match="it is down"):
        host_status(without_kubelet, (), {"status": host_status(facts_of(OFFERED), (), None)})


def test_hardware_is_never_erased_by_an_unreadable_sysfs(sysfs, facts_of):
    shutil.rmtree(sysfs.sys / "bus")
    with pytest.raises(IncompleteFactsError, match="bus/pci/devices"):
        host_status(facts_of(), (), {"status": {"devices": [HARDWARE]}})
