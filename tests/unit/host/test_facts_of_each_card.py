import os

import pytest

from gpuhold_host.inventory import describe
from gpuhold_host.kubelet import KubeletError
from lab.sysfs import ACCELERATOR

CARD, OTHER = "0000:4a:00.0", "0000:4b:00.0"
DETAILS = ("product_name", "memory_mib", "serial", "firmware_version", "driver_version", "partition_mode")
FROM_PROCFS = ["NVIDIA H100", None, None, "96.00.74.00.01", "570.86.15", None]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put a tool on a PATH that has no other."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\nPATH={os.defpath}\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return install


def details(sysfs, tool_timeout=30):
    facts, warnings = describe(str(sysfs.sys), str(sysfs.proc), KubeletError("down"), tool_timeout)
    return [[each[name] for name in DETAILS] for each in facts["devices"]], warnings


def test_amd_cards_need_no_tool(sysfs):
    sysfs.divide_amd_card(sysfs.add(CARD, "1002:74a1", ACCELERATOR, driver="amdgpu"), 0)
    files = {
        "product_name": "MI300X OAM",
        "mem_info_vram_total": 192 * 2**30,
        "serial_number": "69",
        "vbios_version": 1,
    }
    for name, value in files.items():
        sysfs.write(CARD, name, value)
    assert details(sysfs) == ([["MI300X OAM", 196608, "69", "1", None, "CPX/NPS1"]], [])


def test_the_tool_fills_only_what_the_driver_does_not_show_even_if_it_fails_on_another_card(sysfs, install):
    for card in (CARD, OTHER):
        sysfs.load_nvidia_driver(sysfs.add(card, "10de:2330"), "NVIDIA H100")
    lines = "00000000:4A:00.0, Other, 81559, 165, 1.0, 2.0, Enabled\n00000000:4B:00.0, x, [N/A], 0, 1, 2, [N/A]"
    install("nvidia-smi", f"echo 'Unable to determine the device handle, sorry\n{lines}'; exit 15")
    assert details(sysfs) == ([["NVIDIA H100", 81559, "165", "96.00.74.00.01", "570.86.15", "MIG"], FROM_PROCFS], [])
    assert details(sysfs, tool_timeout=None) == ([FROM_PROCFS] * 2, [])


def test_gaudi_is_read_by_its_own_tool(sysfs, install):
    sysfs.write(sysfs.add(CARD, "1da3:1020", ACCELERATOR, driver="habanalabs"), "cpucp_ver", "fw-51")
    install("hl-smi", f"echo '{CARD}, HL-225, 98304, AM249, 1.17.0'")
    assert details(sysfs) == ([["HL-225", 98304, "AM249", "fw-51", "1.17.0", None]], [])


@pytest.mark.parametrize(("script", "warns"), [(None, False), ("printf '\\377,,,'", False), ("sleep 600 & wait", True)])
def test_a_missing_broken_or_hanging_tool_leaves_nulls(sysfs, install, script, warns):
    sysfs.load_nvidia_driver(sysfs.add(CARD, "10de:2330"), "NVIDIA H100")
    if script:
        install("nvidia-smi", script)
    found, warnings = details(sysfs, tool_timeout=0.05 if warns else 30)
    assert (found, ["no answer within 0.05 s" in each for each in warnings]) == ([FROM_PROCFS], [True] * warns)


def test_a_slow_link_is_reported_and_is_no_fault(sysfs, column):
    for card in (CARD, OTHER):
        sysfs.add(card, "10de:25b6", driver="vfio-pci")
        sysfs.write(card, "current_link_speed", "2.5 GT/s PCIe")
        sysfs.write(card, "max_link_speed", "16 GT/s")
        sysfs.write(card, "current_link_width", 8)
        sysfs.write(card, "max_link_width", 255)
    sysfs.write(OTHER, "power/runtime_status", "suspended")
    link = {"current_speed": 2.5, "max_speed": 16.0, "current_width": 8, "max_width": None}
    assert column("link") == [link, dict.fromkeys(link)]
    assert column("healthy", {"a.io/gpu": [CARD, OTHER]}) == [True, True]
