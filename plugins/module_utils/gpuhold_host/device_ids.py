"""Map the IDs that device plugins give kubelet to PCI functions. Each plugin names its devices in its own way."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from .drivers import Identity
from .models import AMD, NVIDIA
from .pci import Bus, Function
from .sysfs import NUMBER, PCI_ADDRESS, address_order, link_name

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
MDEV_ID = re.compile(UUID)
# A whole card, or a MIG instance in either form; "::n" numbers a time-sliced replica.
NVIDIA_ID = re.compile(rf"(?:(?P<card>gpu-{UUID})|mig-(?P<parent>gpu-{UUID})/\d+/\d+|mig-{UUID})(?:::\d+)?")
DRM_ID = re.compile(r"(card[0-9]+)-[0-9]+")


class Location(NamedTuple):
    """Where a plugin device is. `missing` counts only once its resource is known to be of GPUs."""

    is_gpu: bool = False
    addresses: tuple[str, ...] = ()
    missing: bool = False


class Locator:
    def __init__(self, bus: Bus, nvidia: dict[str, Identity]) -> None:
        self._bus = bus
        self._by_uuid = {each.uuid.lower(): address for address, each in nvidia.items() if each.uuid}
        self._gpu_slots = {gpu.slot for gpu in bus.gpus.values()}

    def locate(self, ids: Collection[str]) -> dict[str, Location]:
        """Locate all the IDs of one resource: what a number means depends on the others."""
        numbers = {each: int(each) for each in ids if NUMBER.fullmatch(each)}
        groups = self._locate_groups(set(numbers.values()))
        return {each: groups.get(numbers[each], Location()) if each in numbers else self._locate(each) for each in ids}

    def _locate(self, device_id: str) -> Location:
        device_id = device_id.lower()
        if PCI_ADDRESS.fullmatch(device_id):
            return self._at(device_id)
        if MDEV_ID.fullmatch(device_id):
            parent = self._bus.mdev_parents.get(device_id)
            return Location(missing=True) if parent is None else self._on([parent])
        if match := NVIDIA_ID.fullmatch(device_id):
            address = self._by_uuid.get(match["card"] or match["parent"])
            return (self._at(address) if address else Location())._replace(is_gpu=True)
        if match := DRM_ID.fullmatch(device_id):
            return self._on([link_name(f"{self._bus.sysfs}/class/drm/{match[1]}/device") or ""])
        return Location()

    def _at(self, address: str) -> Location:
        return self._on([address]) if address in self._bus.addresses else Location(missing=True)

    def _on(self, addresses: Collection[str]) -> Location:
        gpus = sorted({each for each in addresses if each in self._bus.gpus}, key=address_order)
        return Location(bool(gpus), tuple(gpus), any(not self._bus.gpus[each].responding for each in gpus))

    def _locate_groups(self, numbers: set[int]) -> dict[int, Location]:
        """Nothing, unless the numbers are IOMMU groups: other plugins number their devices from 0."""
        from_zero = 0 in numbers
        if not all(self._may_be_gpu_group(each, from_zero) for each in numbers):
            return {}
        located = {each: self._locate_group(each) for each in numbers}
        return {} if from_zero and not any(each.is_gpu for each in located.values()) else located

    def _may_be_gpu_group(self, group: int, from_zero: bool) -> bool:
        bus = self._bus
        members = bus.group_members(group)
        if not members or any(each in bus.gpus or each in bus.mdev_parents for each in members):
            return True
        endpoints = [each for each in map(bus.function, members) if each and not each.is_bridge]
        # A lost card can leave its bridge behind, but a host's first groups are bare bridges too.
        return all(map(self._is_companion, endpoints)) if endpoints else not from_zero

    def _is_companion(self, function: Function) -> bool:
        """A card's audio, USB or serial function, whether or not the GPU itself is still there."""
        return function.slot in self._gpu_slots or (
            function.vendor_id in (NVIDIA, AMD) and not function.address.endswith(".0")
        )

    def _locate_group(self, group: int) -> Location:
        bus = self._bus
        members = bus.group_members(group)
        gpus = [bus.gpus[each] for each in members if each in bus.gpus]
        parents = [bus.mdev_parents[each] for each in members if each in bus.mdev_parents]
        if not gpus and not parents:
            return Location(missing=True)
        return self._on([gpu.address for gpu in gpus if gpu.on_vfio or gpu.vgpu_type] + parents)
