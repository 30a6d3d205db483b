"""Work out what each GPU function offers and who uses it, from the plugin resources in a host's facts."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from .kubelet import Pod


@dataclass
class FunctionUsage:
    resource_name: str
    allocatable: int = 0
    healthy: bool = True
    users: set[Pod] = field(default_factory=set)
    # The users whose own device is unhealthy.
    affected: set[Pod] = field(default_factory=set)

    @property
    def named_user(self) -> Pod | None:
        """The one user that a GPUNode has room for."""
        return min(self.affected or self.users, default=None)


@dataclass
class Usage:
    functions: dict[str, FunctionUsage] = field(default_factory=dict)
    resource_names: list[str] = field(default_factory=list)
    degraded: list[dict[str, Any]] = field(default_factory=list)


def users_of(device: dict[str, Any], live_pods: Collection[Pod] | None) -> set[Pod]:
    holders = (Pod(each["namespace"], each["pod"]) for each in device["used_by"])
    return {pod for pod in holders if live_pods is None or pod in live_pods}


def work_out_usage(
    resources: list[dict[str, Any]], live_pods: Collection[Pod] | None = None, known_names: Collection[str] = ()
) -> Usage:
    """Without `live_pods`, every pod that kubelet lists counts.

    `known_names` were GPU resources before. They stay so while kubelet offers them, or the loss of a host's last
    card would go unnoticed.
    """
    usage = Usage()
    resources = sorted(resources, key=lambda each: each["name"])
    offered_as = _offered_names(resources)
    for resource in resources:
        name, offered, missing = resource["name"], resource["allocatable"], resource["missing"]
        is_gpu = offered > 0 and name in known_names
        for device in resource["gpus"]:
            users = users_of(device, live_pods)
            if not device["allocatable"] and not users:
                continue
            is_gpu = True
            for index, address in enumerate(device["pci_addresses"]):
                names = offered_as.get(address, [name])
                function = usage.functions.setdefault(address, FunctionUsage(names[0]))
                function.users |= users
                # A pod keeps its card under the old name when the plugin is renamed, and the card is none the worse.
                if name in names and (not device["allocatable"] or device["id"] in missing):
                    function.healthy = False
                    function.affected |= users
                # An IOMMU group of several GPUs is a single device.
                if device["allocatable"] and index == 0:
                    function.allocatable += 1
        if is_gpu:
            usage.resource_names.append(name)
            if missing:
                usage.degraded.append({"resource_name": name, "usable": offered - len(missing), "missing": missing})
    return usage


def _offered_names(resources: list[dict[str, Any]]) -> dict[str, list[str]]:
    """By PCI address, the resources that offer the function now."""
    names: dict[str, list[str]] = {}
    for resource in resources:
        for address in {each for gpu in resource["gpus"] if gpu["allocatable"] for each in gpu["pci_addresses"]}:
            names.setdefault(address, []).append(resource["name"])
    return names
