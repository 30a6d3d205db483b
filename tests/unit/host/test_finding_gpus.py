import shutil

import pytest

from gpuhold_host import pci
from lab.sysfs import ACCELERATOR, AUDIO, BRIDGE, DISPLAY, GPU_3D, NVSWITCH, SERIAL, USB, VGA

CARD, OTHER = "0000:41:00.0", "0000:42:00.0"


@pytest.mark.parametrize(
    ("ids", "pci_class", "vendor", "model"),
    [
        ("10de:26b9", GPU_3D, "nvidia", "L40S"),
        ("10de:1e30", VGA, "nvidia", "10de-1e30"),
        ("10de:2941", ACCELERATOR, "nvidia", "HGX GB200"),
        ("1002:740f", DISPLAY, "amd", "MI210"),
        ("1002:74a5", ACCELERATOR, "amd", "MI325X"),
        ("8086:56c0", DISPLAY, "intel", "Flex 170"),
        ("1da3:1020", ACCELERATOR, "habana", "Gaudi2"),
    ],
)
def test_each_vendors_gpus_are_found(sysfs, facts_of, ids, pci_class, vendor, model):
    sysfs.add(CARD, ids, pci_class)
    facts = facts_of()
    assert (facts["count"], facts["vendors"], facts["devices"][0]["model"]) == (1, {vendor: 1}, model)


@pytest.mark.parametrize(
    ("ids", "pci_class"),
    [
        ("102b:0536", VGA),
        ("1a03:2000", VGA),
        ("1af4:1050", VGA),
        ("1002:515e", VGA),
        ("1002:4752", VGA),
        ("10de:22a3", NVSWITCH),
        ("10de:22b1", BRIDGE),
        ("8086:7d1d", ACCELERATOR),
        ("1da3:1020", VGA),
    ],
)
def test_lookalikes_are_not_gpus(sysfs, facts_of, ids, pci_class):
    sysfs.add(CARD, ids, pci_class)
    facts = facts_of()
    assert (facts["count"], facts["vendors"], facts["devices"]) == (0, {}, [])


def test_a_card_with_audio_usb_and_serial_functions_is_one_gpu(sysfs, column):
    for function, pci_class in enumerate([VGA, AUDIO, USB, SERIAL]):
        sysfs.add(f"0000:41:00.{function}", "10de:1e30", pci_class)
    assert column("pci_address") == [CARD]


def test_long_domains_are_scanned_and_sorted_by_number(sysfs, column):
    sysfs.add("10001:80:05.0", "8086:352c", BRIDGE)
    addresses = [sysfs.add(each, "10de:26b9") for each in (CARD, "c05b:00:00.0", "10001:81:00.0")]
    assert column("pci_address") == addresses
    assert pci.scan(str(sysfs.sys)).warnings == []


def test_what_is_unknown_is_null(sysfs, column):
    sysfs.add(CARD, "1002:74a5", ACCELERATOR, numa=-1)
    sysfs.add(OTHER, "1002:74a5", ACCELERATOR, numa=0, group=0, driver="amdgpu")
    for name in ("numa_node", "config", "power/runtime_status"):
        (sysfs.path(sysfs.add("0000:43:00.0", "10de:26b9")) / name).unlink()
    sysfs.write("0000:43:00.0", "numa_node", "²")
    assert column("numa_node") == column("iommu_group") == [None, 0, None]
    assert column("driver") == [None, "amdgpu", None]


def test_vfs_with_the_cards_own_id_are_not_cards(sysfs, facts_of, column):
    sysfs.add(CARD, "10de:26b9", driver="nvidia")
    sysfs.add(OTHER, "10de:26b9", driver="nvidia")
    sysfs.write(OTHER, "sriov_numvfs", 0)
    sysfs.add_vfs(CARD, 2)
    assert facts_of()["count"] == 2
    assert column("function") == ["pf", "vf", "vf", "whole"]
    assert column("vfs") == [2, 0, 0, 0]
    assert column("parent") == [None, CARD, CARD, None]


def test_a_vgpu_type_is_named_from_any_vfs_list_or_else_by_number(sysfs, column):
    vfs = sysfs.add_vfs(sysfs.add(CARD, "10de:26b9"), 4)
    sysfs.set_vgpu_type(vfs[0], 1155)
    sysfs.set_vgpu_type(vfs[1], 1155, "NVIDIA L40S-24Q")
    sysfs.set_vgpu_type(vfs[2], 0)
    sysfs.set_vgpu_type(vfs[3], 1160)
    assert column("profile") == [None, "NVIDIA L40S-24Q", "NVIDIA L40S-24Q", None, "1160"]


def test_an_mdev_gives_its_parent_a_profile(sysfs, column):
    sysfs.add_mdev(sysfs.add(CARD, "10de:1eb8"), "GRID T4-4Q")
    sysfs.add_mdev(sysfs.add(OTHER, "10de:1eb8"), None, type_id="nvidia-230")
    assert column("profile") == ["GRID T4-4Q", "nvidia-230"]


def test_the_vendors_driver_adds_what_it_knows(sysfs, column):
    uuid = sysfs.load_nvidia_driver(sysfs.add(CARD, "10de:2330"), "NVIDIA H100", "570.1")
    sysfs.load_nvidia_driver(sysfs.add(OTHER, "10de:2330"), "", "570.1")
    (sysfs.proc / f"driver/nvidia/gpus/{OTHER}/information").write_text("Model: \t Unknown\nGPU UUID: \t GPU-????-??\n")
    sysfs.write(sysfs.add("0000:43:00.0", "1002:74a1", ACCELERATOR, driver="amdgpu"), "product_name", "MI300X OAM")
    assert column("uuid") == [uuid, None, None]
    assert column("product_name") == ["NVIDIA H100", None, "MI300X OAM"]
    assert column("driver_version") == ["570.1", "570.1", None]


@pytest.mark.parametrize("name", ["vendor", "class", "device"])
@pytest.mark.parametrize("content", [b"", b"0x", b"nvidia\n", b"\xff\xfe", None])
def test_a_malformed_entry_is_skipped_with_a_warning(sysfs, name, content):
    entry = sysfs.path(sysfs.add(CARD, "10de:26b9")) / name
    entry.unlink() if content is None else entry.write_bytes(content)
    sysfs.add(OTHER, "10de:26b9")
    bus = pci.scan(str(sysfs.sys))
    assert list(bus.gpus) == [OTHER]
    (warning,) = bus.warnings
    assert CARD in warning
    assert name in warning


def test_a_device_that_vanishes_mid_scan_is_left_out_quietly(sysfs):
    shutil.rmtree(sysfs.path(sysfs.add(CARD, "10de:26b9")))
    sysfs.add(OTHER, "10de:26b9")
    bus = pci.scan(str(sysfs.sys))
    assert (list(bus.gpus), bus.addresses, bus.warnings) == ([OTHER], {OTHER}, [])


def test_a_missing_bus_is_told_apart_from_a_host_without_gpus(sysfs, facts_of):
    assert facts_of()["sysfs"] == {"readable": True, "error": None}
    shutil.rmtree(sysfs.sys / "bus")
    assert not facts_of()["sysfs"]["readable"]
    assert "bus/pci/devices" in facts_of()["sysfs"]["error"]
