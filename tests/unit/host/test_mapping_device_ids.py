import pytest

from lab.sysfs import AUDIO, BRIDGE, DISPLAY, ETHERNET, NVSWITCH

CARD, OTHER = "0000:4a:00.0", "0000:4b:00.0"
NAME = "example.com/gpu"
UUID = "3deab9a4-200a-4c54-99b1-5eb0722d1d81"


@pytest.mark.parametrize("device_id", [CARD, CARD.upper(), "42"])
def test_an_address_or_group_maps_to_its_card(sysfs, column, device_id):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=42)
    sysfs.add(OTHER, "10de:26b9", driver="vfio-pci", group=43)
    offered = {NAME: [device_id]}
    assert column("resource_name", offered) == [NAME, None]
    assert column("allocatable", offered) == [1, 0]
    assert column("healthy", offered) == [True, None]


def test_mdevs_map_to_their_parent_by_uuid_or_by_their_own_group(sysfs, column):
    sysfs.add(CARD, "10de:1eb8", driver="nvidia", group=42)
    mdevs = [sysfs.add_mdev(CARD, "GRID T4-4Q", group=group) for group in (100, 101)]
    assert column("allocatable", {NAME: mdevs}) == column("allocatable", {NAME: [100, 101]}) == [2]


def test_a_group_on_a_vendor_driver_maps_only_to_a_vf_with_a_vgpu_type(sysfs, column):
    vfs = sysfs.add_vfs(sysfs.add(CARD, "10de:26b9", driver="nvidia", group=42), 2, first_group=50)
    sysfs.set_vgpu_type(vfs[0], 1155)
    sysfs.set_vgpu_type(vfs[1], 0)
    assert column("allocatable", {NAME: [42, 50, 51]}) == [0, 1, 0]


def test_a_group_of_several_gpus_is_one_device(sysfs, column):
    for address in (OTHER, CARD):
        sysfs.add(address, "10de:26b9", driver="vfio-pci", group=42)
    offered = {NAME: [42]}
    assert column("allocatable", offered) == [1, 0]
    assert column("used_by", offered, {"a/vm": offered}) == [[{"namespace": "a", "pod": "vm"}]] * 2


@pytest.mark.parametrize(("ids", "pci_class"), [("8086:347a", BRIDGE), ("15b3:101d", ETHERNET), ("8086:a348", AUDIO)])
def test_a_plugin_that_counts_from_zero_does_not_name_groups(sysfs, facts_of, ids, pci_class):
    sysfs.add("0000:00:1f.3", ids, pci_class, group=0)
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=1)
    assert facts_of({"devices.kubevirt.io/kvm": range(3)})["resource_names"] == []


def test_a_gpu_may_be_in_group_zero(sysfs, facts_of):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=0)
    assert facts_of({NAME: [0]})["resource_names"] == [NAME]


def test_other_passed_through_devices_are_not_gpu_resources(sysfs, facts_of):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=42)
    sysfs.add("0000:4a:00.1", "10de:10f7", AUDIO, driver="vfio-pci", group=43)
    sysfs.add("0000:07:00.0", "10de:22a3", NVSWITCH, driver="vfio-pci", group=7)
    mdev = sysfs.add_mdev(sysfs.add("0000:03:00.0", "15b3:101d", ETHERNET), "queue", group=9)
    offered = {"a.io/audio": [43], "a.io/switch": ["0000:07:00.0"], "a.io/nic": [mdev], "a.io/i915_monitoring": ["all"]}
    facts = facts_of(offered)
    assert (facts["resource_names"], facts["degraded"]) == ([], [])


@pytest.mark.parametrize("suffix", ["", "::3"])
@pytest.mark.parametrize("device_id", [f"GPU-{UUID}", f"MIG-{UUID}", f"MIG-GPU-{UUID}/1/0"])
def test_an_nvidia_uuid_makes_a_gpu_resource_even_without_procfs(facts_of, device_id, suffix):
    facts = facts_of({NAME: [device_id + suffix]})
    assert (facts["resource_names"], facts["degraded"]) == ([NAME], [])


def test_time_sliced_replicas_count_on_their_card(sysfs, column):
    first, second = (sysfs.load_nvidia_driver(sysfs.add(each, "10de:2330"), "H100") for each in (CARD, OTHER))
    assert column("allocatable", {NAME: [first, *(f"{second}::{n}" for n in range(4))]}) == [1, 4]


def test_intel_shares_map_through_drm(sysfs, column):
    sysfs.add_drm_card(sysfs.add(CARD, "8086:56c0", DISPLAY, driver="i915"), 1)
    assert column("allocatable", {NAME: ["card1-0", "card1-1", "card7-0"]}) == [2]


def test_of_two_resource_names_on_a_function_the_smaller_is_reported(sysfs, facts_of):
    sysfs.add(CARD, "10de:26b9", driver="vfio-pci", group=42)
    facts = facts_of({"b.io/gpu": [42], "a.io/gpu": [CARD]})
    assert facts["resource_names"] == ["a.io/gpu", "b.io/gpu"]
    assert (facts["devices"][0]["resource_name"], facts["devices"][0]["allocatable"]) == ("a.io/gpu", 2)
