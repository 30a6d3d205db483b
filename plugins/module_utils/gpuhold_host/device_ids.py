"""Map the IDs that device plugins give kubelet to PCI functions. `id_forms` says what each ID tells."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import NamedTuple

from .amd_partitions import UNDIVIDED, partition_cards
from .drivers import Identity
from .id_forms import Key, read_id, vendor_of
from .models import AMD, NVIDIA
from .pci import Bus, Function
from .sysfs import NUMBER, address_order, link_name


class Location(NamedTuple):
    """Where a plugin device is. `missing` and `unknown` count only once its resource is known to be of GPUs."""

    is_gpu: bool = False
    addresses: tuple[str, ...] = ()
    missing: bool = False
    unknown: bool = False


UNKNOWN = Location(unknown=True)


class Locator:
    def __init__(self, bus: Bus, identities: Mapping[str, Identity], nvidia_is_loaded: bool = False) -> None:
        """`identities` is by PCI address."""
        self._bus, self._identities, self._nvidia_is_loaded = bus, identities, nvidia_is_loaded
        self._gpu_slots = {gpu.slot for gpu in bus.gpus.values()}
        by_uuid, by_minor = self._index("uuid"), self._index("minor")
        self._by_own_name = self._index("serial") | {uuid.removeprefix("gpu-"): at for uuid, at in by_uuid.items()}
        self._searches: dict[Key, Callable[[str], Location]] = {
            Key.NOTHING: lambda _: Location(is_gpu=True),
            Key.ADDRESS: self._at,
            Key.MDEV: self._mdev,
            Key.NVIDIA_UUID: lambda key: self._nvidia_card(key, by_uuid),
            Key.NVIDIA_MINOR: lambda key: self._nvidia_card(key, by_minor),
            Key.DRM_CARD: self._drm_card,
            Key.AMD_PARTITION: self._amd_partition,
        }

    def locate(self, ids: Collection[str], resource_name: str = "") -> dict[str, Location]:
        """Locate all the IDs of one resource: what a number means depends on the others."""
        numbers = {each: int(each) for each in ids if NUMBER.fullmatch(each) and each not in self._by_own_name}
        groups = self._locate_groups(set(numbers.values()))
        found = {each: groups.get(numbers[each], UNKNOWN) if each in numbers else self._locate(each) for each in ids}
        found |= self._partitions_in_order(found)

        vendor_id = vendor_of(resource_name)
        cards = [gpu for gpu in self._bus.gpus.values() if gpu.vendor_id == vendor_id]
        is_gpu = any(each.is_gpu for each in found.values())
        if not is_gpu and any(not card.on_vfio for card in cards):
            # Not one is an IOMMU group or an mdev of these cards, so they only look like them.
            found |= {each: UNKNOWN for each in ids if each in numbers or _has_key(each, Key.MDEV)}
        if is_gpu or cards:
            found |= {each: UNKNOWN._replace(is_gpu=True) for each in ids if found[each].unknown}
        return found

    def _index(self, field: str) -> dict[str, str]:
        values = ((getattr(each, field), address) for address, each in self._identities.items())
        return {value.lower(): address for value, address in values if value}

    def _locate(self, device_id: str) -> Location:
        if address := self._by_own_name.get(device_id.lower()):
            return self._at(address)
        read = read_id(device_id)
        return self._searches[read.form.key](read.key) if read else UNKNOWN

    def _at(self, address: str) -> Location:
        bus = self._bus
        if address in bus.gpus or (address in bus.addresses and address not in bus.blocked):
            return self._on([address])
        return Location(missing=True)

    def _on(self, addresses: Collection[str]) -> Location:
        gpus = sorted({each for each in addresses if each in self._bus.gpus}, key=address_order)
        return Location(bool(gpus), tuple(gpus), any(not self._bus.gpus[each].responding for each in gpus))

    def _mdev(self, uuid: str) -> Location:
        parent = self._bus.mdev_parents.get(uuid)
        return Location(missing=True) if parent is None else self._at(parent)

    def _nvidia_card(self, key: str, addresses: Mapping[str, str]) -> Location:
        if key in addresses:
            return self._at(addresses[key])._replace(is_gpu=True)
        # It may be any working card that the driver has not taken or initialised yet.
        unnamed = (
            gpu
            for gpu in self._bus.gpus.values()
            if (gpu.vendor_id, gpu.parent, gpu.responding) == (NVIDIA, None, True)
            and gpu.driver in ("nvidia", None)
            and gpu.address not in addresses.values()
        )
        return Location(is_gpu=True, missing=self._nvidia_is_loaded and not any(unnamed))

    def _drm_card(self, name: str) -> Location:
        folder = f"{self._bus.sysfs}/class/drm"
        if address := link_name(f"{folder}/{name}/device"):
            return self._on([address])
        return Location(missing=True) if os.path.isdir(folder) else UNKNOWN

    @cached_property
    def _partition_cards(self) -> dict[str, str]:
        return partition_cards(self._bus.sysfs)

    def _amd_partition(self, name: str) -> Location:
        if not self._partition_cards:
            return UNKNOWN
        return self._at(self._partition_cards[name]) if name in self._partition_cards else Location(missing=True)

    def _partitions_in_order(self, found: Mapping[str, Location]) -> dict[str, Location]:
        """Where the driver does not tell: it numbers the partitions card by card, so they are dealt out evenly."""
        partitions = [each for each in found if found[each].unknown and _has_key(each, Key.AMD_PARTITION)]
        if not partitions:
            return {}
        modes = {address: each.partition_mode or "" for address, each in self._identities.items()}
        cards = [each for each in found if _has_key(each, Key.ADDRESS) and UNDIVIDED not in modes.get(each, "")]
        if not cards or len(partitions) % len(cards):
            return {}
        cards.sort(key=address_order)
        partitions.sort(key=lambda name: (len(name), name))
        per_card = len(partitions) // len(cards)
        return {name: found[cards[index // per_card]] for index, name in enumerate(partitions)}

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
        # The vGPU type of a VF that does not answer may be unreadable.
        usable = [gpu for gpu in gpus if gpu.on_vfio or gpu.vgpu_type or (gpu.parent and not gpu.responding)]
        return self._on([gpu.address for gpu in usable] + parents)


def _has_key(device_id: str, key: Key) -> bool:
    read = read_id(device_id)
    return bool(read and read.form.key is key)
