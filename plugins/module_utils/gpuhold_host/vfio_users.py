"""Who would be hurt if a GPU changed drivers. The kernel also makes an unbind wait for them, without end."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from .amd_partitions import partition_cards, partition_nodes
from .id_forms import Key, read_id, vendor_of
from .inventory import gather
from .kubelet import KNOWN_SOCKETS
from .models import NVIDIA
from .pci import Bus, Function, Gpu
from .sysfs import link_name, list_names, read_table, read_text

# Where a PCI function's folder lists its device nodes, and where those are in /dev.
NODE_FOLDERS = {
    "drm": "/dev/dri",
    "accel": "/dev/accel",
    "habanalabs": "/dev",
    "graphics": "/dev",
    "sound/card*": "/dev/snd",
    "vfio-dev": "/dev/vfio/devices",
}
USERS_SHOWN = 5


class Users:
    """Looks only when asked, so a host that needs no change is spared the search."""

    def __init__(self, bus: Bus, procfs: str, socket: str | None = None, ask_kubelet: bool = True) -> None:
        self._bus, self._procfs, self._socket, self._ask_kubelet = bus, procfs, socket, ask_kubelet

    def objections(self, gpu: Gpu, functions: Iterable[Function]) -> Iterator[str]:
        """Why these functions of a card cannot be unbound now."""
        if self._facts and not self._facts["kubelet"]["reachable"]:
            yield (
                f"Pods may be using the GPUs, and kubelet cannot be asked: {self._facts['kubelet']['error']}. "
                "Or drain the node, and set ask_kubelet (in the role, passthrough_ask_kubelet) to false."
            )
        if pods := self._pods(gpu):
            yield f"{gpu.address} is in use by {_some(pods)}. Stop them, or drain the node."
        for function in functions:
            if processes := {each for node in self._nodes(function) for each in self._open_nodes.get(node, ())}:
                yield f"{function.address} is in use by {_some(processes)}. Stop them first."

    def offered_as(self, gpu: Gpu) -> str | None:
        devices = self._facts["devices"] if self._facts else []
        return next((each["resource_name"] for each in devices if each["pci_address"] == gpu.address), None)

    @cached_property
    def _facts(self) -> dict[str, Any] | None:
        """None on a host that has no kubelet."""
        if not self._ask_kubelet or not (self._socket or any(map(os.path.exists, KNOWN_SOCKETS))):
            return None
        return gather(self._bus.sysfs, self._procfs, self._socket).facts

    def _pods(self, gpu: Gpu) -> set[str]:
        resources = (self._facts or {}).get("plugin_resources") or []
        return {
            f"pod {user['namespace']}/{user['pod']}"
            for resource in resources
            for device in resource["gpus"]
            if self._may_be_on(gpu, device, resource)
            for user in device["used_by"]
        }

    def _may_be_on(self, gpu: Gpu, device: dict[str, Any], resource: dict[str, Any]) -> bool:
        read = read_id(device["id"])
        if read and read.form.key is Key.AMD_PARTITION and not self._partition_cards:
            return gpu.driver == "amdgpu"  # Its card was only inferred, which is not enough to unbind another.
        if device["pci_addresses"]:
            return gpu.address in device["pci_addresses"]
        # A MIG instance's ID does not tell its card, and nor does one of an unknown form.
        if read and read.form.vendor_id == NVIDIA:
            return gpu.driver == "nvidia"
        return vendor_of(resource["name"], device["id"]) in (None, gpu.vendor_id)

    @cached_property
    def _partition_cards(self) -> dict[str, str]:
        return partition_cards(self._bus.sysfs)

    def _nodes(self, function: Function) -> Iterator[str]:
        path = self._bus.path(function.address)
        for pattern, folder in NODE_FOLDERS.items():
            for entry in glob.glob(f"{glob.escape(path)}/{pattern}/*"):
                yield f"{folder}/{os.path.basename(entry)}"
        for name, nodes in partition_nodes(self._bus.sysfs).items():
            if self._partition_cards.get(name) == function.address:
                yield from (f"/dev/dri/{node}" for node in nodes)
        if function.on_vfio:
            yield f"/dev/vfio/{link_name(f'{path}/iommu_group')}"
        if minor := read_table(f"{self._procfs}/driver/nvidia/gpus/{function.address}/information").get("Device Minor"):
            yield f"/dev/nvidia{minor}"

    @cached_property
    def _open_nodes(self) -> dict[str, set[str]]:
        """By the links' text: following them could hang on a dead network mount."""
        holders = defaultdict(set)
        for pid in filter(str.isdigit, list_names(self._procfs)):
            process = f"{self._procfs}/{pid}"
            for descriptor in list_names(f"{process}/fd"):
                try:
                    target = os.readlink(f"{process}/fd/{descriptor}")
                except OSError:
                    continue
                # A container's copy of a node can be under another root, or unlinked.
                _, found, name = target.removesuffix(" (deleted)").rpartition("/dev/")
                if found:
                    holders[f"/dev/{name}"].add(f"process {pid} ({read_text(f'{process}/comm')})")
        return holders


def _some(names: set[str]) -> str:
    more = f" and {len(names) - USERS_SHOWN} more" if len(names) > USERS_SHOWN else ""
    return ", ".join(sorted(names)[:USERS_SHOWN]) + more
