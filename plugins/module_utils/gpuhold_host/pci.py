"""Scan a host's PCI bus for GPUs, their mediated devices and what shares their IOMMU groups."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field

from .blocked_reads import skipped_paths
from .models import BMC_GRAPHICS, GPU_VENDORS_BY_BASE_CLASS, is_gpu
from .sysfs import (
    PCI_ADDRESS,
    address_in,
    address_order,
    link_name,
    list_names,
    number,
    read_bytes,
    read_table,
    read_text,
)

HEX_ID = re.compile(r"0x[0-9a-f]{4}")
HEX_CLASS = re.compile(r"0x[0-9a-f]{6}")
# Host and PCI-to-PCI bridges. An NVSwitch calls itself an "other bridge" (0680), but is an endpoint.
BRIDGE_CLASSES = ("0600", "0604", "0609")


class SysfsError(Exception):
    """The PCI bus cannot be listed, so the host's GPUs are unknown."""


@dataclass
class Function:
    address: str
    vendor_id: str
    pci_class: str
    driver: str | None

    @property
    def is_bridge(self) -> bool:
        return self.pci_class.startswith(BRIDGE_CLASSES)

    @property
    def on_vfio(self) -> bool:
        return "vfio" in (self.driver or "")

    @property
    def slot(self) -> str:
        return self.address[:-2]


@dataclass
class Gpu(Function):
    device_id: str
    parent: str | None
    vfs: int
    numa_node: int | None
    iommu_group: int | None
    vgpu_type: int | None
    responding: bool
    profile: str | None = None

    @property
    def function(self) -> str:
        return "vf" if self.parent else "pf" if self.vfs else "whole"


@dataclass
class Bus:
    """One look at a host. `addresses` has every entry, even a damaged one."""

    sysfs: str
    addresses: frozenset[str] = frozenset()
    gpus: dict[str, Gpu] = field(default_factory=dict)
    # The functions with an entry whose read does not return.
    blocked: frozenset[str] = frozenset()
    mdev_parents: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    _groups: dict[int, list[str]] = field(default_factory=dict)
    _others: dict[str, Function | None] = field(default_factory=dict)

    def path(self, address: str) -> str:
        return f"{self.sysfs}/bus/pci/devices/{address}"

    def function(self, address: str) -> Function | None:
        """Any function, GPU or not. Most never matter, so they are read only when asked for."""
        if address in self.gpus:
            return self.gpus[address]
        if address not in self._others:
            path = self.path(address)
            try:
                self._others[address] = _read_function(path, address, _read_class(path, address))
            except ValueError:
                self._others[address] = None
        return self._others[address]

    def group_members(self, group: int) -> list[str]:
        """The PCI addresses and mdev UUIDs in an IOMMU group; none if there is no such group."""
        if group not in self._groups:
            self._groups[group] = list_names(f"{self.sysfs}/kernel/iommu_groups/{group}/devices")
        return self._groups[group]


def scan(sysfs: str) -> Bus:
    """Read the bus. Its GPUs are in order of address."""
    try:
        names = os.listdir(f"{sysfs}/bus/pci/devices")
    except OSError as error:
        raise SysfsError(
            f"cannot list {error.filename}: {error.strerror}; give the path where all of the host's /sys is mounted"
        ) from error
    bus = Bus(sysfs, frozenset(names), blocked=frozenset(filter(None, map(address_in, skipped_paths()))))
    bus.warnings += [
        f"{address_in(path) or 'A driver'} does not answer: reading {path} blocks. See dmesg."
        for path in sorted(skipped_paths())
    ]
    for address in sorted(names, key=address_order):
        path = bus.path(address)
        try:
            pci_class = _read_class(path, address)
            if pci_class[:2] not in GPU_VENDORS_BY_BASE_CLASS:
                continue
            function = _read_function(path, address, pci_class)
        except ValueError as error:
            # A device that was unplugged during the scan is not worth a warning.
            if os.path.exists(path):
                bus.warnings.append(f"Skipped PCI device {address!r}: {error}.")
            else:
                bus.addresses -= {address}
            continue
        if isinstance(function, Gpu):
            bus.gpus[address] = function
    for address in bus.blocked & bus.gpus.keys():
        gpu = bus.gpus[address]
        bus.gpus.get(gpu.parent or address, gpu).responding = False
    for gpu in bus.gpus.values():
        if gpu.parent in bus.gpus:
            gpu.responding = bus.gpus[gpu.parent].responding
        elif gpu.parent in bus.blocked:
            gpu.responding = False
    _name_vgpu_types(bus)
    _read_mdevs(bus)
    return bus


def _read_class(path: str, address: str) -> str:
    if not PCI_ADDRESS.fullmatch(address):
        raise ValueError("its name is not a PCI address")
    return _read_hex(path, "class", HEX_CLASS)


def _read_function(path: str, address: str, pci_class: str) -> Function:
    vendor_id = _read_hex(path, "vendor", HEX_ID)
    driver = link_name(f"{path}/driver")
    device_id = _read_hex(path, "device", HEX_ID) if is_gpu(vendor_id, pci_class) else None
    if device_id is None or (vendor_id, device_id) in BMC_GRAPHICS:
        return Function(address, vendor_id, pci_class, driver)
    parent = link_name(f"{path}/physfn")
    return Gpu(
        address,
        vendor_id,
        pci_class,
        driver,
        device_id=device_id,
        parent=parent,
        vfs=0 if parent else number(read_text(f"{path}/sriov_numvfs")) or 0,
        numa_node=number(read_text(f"{path}/numa_node")),
        iommu_group=number(link_name(f"{path}/iommu_group")),
        vgpu_type=(number(read_text(f"{path}/nvidia/current_vgpu_type")) or None) if parent else None,
        # A working VF's configuration space starts with all ones, so it takes its card's answer instead.
        responding=bool(parent) or _responds(path),
    )


def _read_hex(path: str, name: str, pattern: re.Pattern[str]) -> str:
    text = read_text(f"{path}/{name}").lower()
    if not pattern.fullmatch(text):
        raise ValueError(f"its {name} reads {text[:20]!r}" if text else f"its {name} cannot be read")
    return text[2:]


def is_asleep(path: str) -> bool:
    return read_text(f"{path}/power/runtime_status") == "suspended"


def _responds(path: str) -> bool:
    # A sleeping card reads as all ones too, and reading it could wake it.
    return is_asleep(path) or read_bytes(f"{path}/config", 2) != b"\xff\xff"


def _name_vgpu_types(bus: Bus) -> None:
    """A VF may stop listing a type once it is set, so any VF's list will do, and failing that the type's number."""
    unnamed = {str(gpu.vgpu_type) for gpu in bus.gpus.values() if gpu.vgpu_type}
    names: dict[str, str] = {}
    for gpu in bus.gpus.values():
        if gpu.parent and not unnamed <= names.keys():
            names.update(read_table(f"{bus.path(gpu.address)}/nvidia/creatable_vgpu_types"))
    for gpu in bus.gpus.values():
        if gpu.vgpu_type:
            gpu.profile = names.get(str(gpu.vgpu_type)) or str(gpu.vgpu_type)


def _read_mdevs(bus: Bus) -> None:
    folder = f"{bus.sysfs}/bus/mdev/devices"
    for uuid in list_names(folder):
        path = f"{folder}/{uuid}"
        try:
            os.stat(path)
            parent = os.path.basename(os.path.dirname(os.readlink(path)))
        except OSError:
            continue
        bus.mdev_parents[uuid] = parent
        gpu = bus.gpus.get(parent)
        profile = read_text(f"{path}/mdev_type/name") or link_name(f"{path}/mdev_type")
        if gpu and profile:
            gpu.profile = min(profile, gpu.profile or profile)
