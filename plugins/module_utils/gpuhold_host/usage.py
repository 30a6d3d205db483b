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


@dataclass
class Usage:
    functions: dict[str, FunctionUsage] = field(default_factory=dict)
    resource_names: list[str] = field(default_factory=list)
    degraded: list[dict[str, Any]] = field(default_factory=list)


def work_out_usage(
    resources: list[dict[str, Any]], live_pods: Collection[Pod] | None = None, known_names: Collection[str] = ()
) -> Usage:
    """Without `live_pods`, every pod that kubelet lists counts.

    `known_names` were GPU resources before. They stay so while kubelet offers them, or the loss of a host's last
    card would go unnoticed.
    """
    usage = Usage()
    for resource in sorted(resources, key=lambda each: each["name"]):
        name, offered, missing = resource["name"], resource["allocatable"], resource["missing"]
        is_gpu = offered > 0 and name in known_names
        for device in resource["gpus"]:
            holders = (Pod(each["namespace"], each["pod"]) for each in device["used_by"])
            users = {pod for pod in holders if live_pods is None or pod in live_pods}
            if not device["allocatable"] and not users:
                continue
            is_gpu = True
            for index, address in enumerate(device["pci_addresses"]):
                function = usage.functions.setdefault(address, FunctionUsage(name))
                function.users |= users
                function.healthy &= device["allocatable"] and device["id"] not in missing
                # An IOMMU group of several GPUs is a single device.
                if device["allocatable"] and index == 0:
                    function.allocatable += 1
        if is_gpu:
            usage.resource_names.append(name)
            if missing:
                usage.degraded.append({"resource_name": name, "usable": offered - len(missing), "missing": missing})
    return usage
