"""What a vendor's driver tells about its cards, when it is loaded."""

from __future__ import annotations

import os
from typing import NamedTuple

from .pci import Bus, Gpu
from .sysfs import list_names, number, read_table, read_text

MIB = 2**20


class Identity(NamedTuple):
    uuid: str | None = None
    product_name: str | None = None
    serial: str | None = None
    firmware_version: str | None = None
    memory_mib: int | None = None
    partition_mode: str | None = None
    # The N of /dev/nvidiaN.
    minor: str | None = None


def nvidia_identities(procfs: str) -> dict[str, Identity]:
    """By PCI address. A card that the driver has not initialised shows question marks and "Unknown"."""
    folder = f"{procfs}/driver/nvidia/gpus"
    identities = {}
    for address in list_names(folder):
        table = read_table(f"{folder}/{address}/information")
        known = {key: value for key, value in table.items() if value not in ("", "Unknown") and "?" not in value}
        minor = known.get("Device Minor")
        has_instances = number(minor) is not None and list_names(f"{procfs}/driver/nvidia/capabilities/gpu{minor}/mig")
        identities[address.lower()] = Identity(
            known.get("GPU UUID"),
            known.get("Model"),
            firmware_version=known.get("Video BIOS"),
            partition_mode="MIG" if has_instances else None,
            minor=minor,
        )
    return identities


def nvidia_is_loaded(procfs: str) -> bool:
    return os.path.isdir(f"{procfs}/driver/nvidia/gpus")


def identity(bus: Bus, gpu: Gpu, nvidia: dict[str, Identity]) -> Identity:
    read = _FROM_SYSFS.get(gpu.driver or "")
    return read(bus.path(gpu.address)) if read else nvidia.get(gpu.address, Identity())


def driver_versions(bus: Bus) -> dict[str | None, str]:
    """By driver name. The version of vfio-pci says nothing about a card."""
    drivers = {gpu.driver for gpu in bus.gpus.values() if gpu.driver and not gpu.on_vfio}
    return {driver: read_text(f"{bus.sysfs}/module/{driver}/version") for driver in drivers}


def _amdgpu(path: str) -> Identity:
    names = ("unique_id", "product_name", "serial_number", "vbios_version")
    uuid, product, serial, firmware = (read_text(f"{path}/{name}") or None for name in names)
    memory = read_text(f"{path}/mem_info_vram_total")
    memory_mib = int(memory) // MIB if memory.isdecimal() and len(memory) < 20 else None
    modes = (read_text(f"{path}/current_{what}_partition").upper() for what in ("compute", "memory"))
    mode = "/".join(each for each in modes if each not in ("", "UNKNOWN"))
    return Identity(uuid, product, serial, firmware, memory_mib or None, mode or None)


def _habanalabs(path: str) -> Identity:
    return Identity(firmware_version=read_text(f"{path}/cpucp_ver") or None)


_FROM_SYSFS = {"amdgpu": _amdgpu, "habanalabs": _habanalabs}
