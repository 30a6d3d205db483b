"""Turn a host's facts into its share of a GPUNode's status."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .affected_pods import with_affected_pods
from .kubelet import Pod
from .losses import unconfirmed_losses
from .offers import host_offers
from .unplaced_losses import Earlier, with_unplaced_losses
from .usage import FunctionUsage, work_out_usage

# The binder owns the other fields.
HOST_FIELDS = ("devices", "resourceNames", "offers", "degraded")


class IncompleteFactsError(Exception):
    """Writing these facts would erase what is known about the host."""


def stored_status(gpu_node: dict[str, Any] | None) -> dict[str, Any]:
    """The host's fields of a GPUNode, in the form that `host_status` gives."""
    status = (gpu_node or {}).get("status") or {}
    return {name: status.get(name) or None for name in HOST_FIELDS}


def host_status(
    facts: dict[str, Any],
    live_pods: Collection[Pod],
    gpu_node: dict[str, Any] | None,
    capacity: Mapping[str, int] | None = None,
) -> dict[str, Any]:
    """The status as a merge patch: an empty list is None. It has no timestamps, so an unchanged host gives the same.

    `capacity` is the Node's. Without it, no unit is taken to be unhealthy.
    """
    stored = stored_status(gpu_node)
    if not facts["sysfs"]["readable"] and any(stored.values()):
        raise IncompleteFactsError(f"the host's GPUs are unknown: {facts['sysfs']['error']}")
    reachable = facts["kubelet"]["reachable"]
    if not reachable and stored["resourceNames"]:
        raise IncompleteFactsError(
            f"kubelet was unreachable, and what it reported earlier would be erased: {facts['kubelet']['error']}"
        )

    usage = work_out_usage(facts["plugin_resources"] or [], live_pods, stored["resourceNames"] or ())
    devices = [_device(each, usage.functions.get(each["pci_address"]), reachable) for each in facts["devices"]]
    unconfirmed = unconfirmed_losses(facts, stored)
    # A kubelet that offers no GPU at all may be restarting, which is no reason to forget what it offered.
    current = usage.resource_names or stored["resourceNames"] or ()
    names = sorted({*current, *(each["resourceName"] for each in unconfirmed)})
    offers = host_offers(facts, names, stored["offers"] or [], capacity or {})
    earlier = Earlier(stored["devices"] or (), stored["degraded"] or (), offers, capacity or {})
    degraded = [
        {"resourceName": each["resource_name"], "usable": each["usable"], "missing": each["missing"]}
        for each in with_unplaced_losses(usage.degraded, facts, usage.resource_names, earlier)
    ]
    missing = {name for each in degraded for name in each["missing"]}
    for device in devices:
        if device["pciAddress"] in missing:
            device["healthy"] = False
    degraded = with_affected_pods(degraded + unconfirmed, facts, usage, live_pods)
    return {name: value or None for name, value in zip(HOST_FIELDS, (devices, names, offers, degraded))}


def _device(fact: dict[str, Any], usage: FunctionUsage | None, kubelet_reachable: bool) -> dict[str, Any]:
    device = {
        "pciAddress": fact["pci_address"],
        "vendor": fact["vendor"],
        "model": fact["model"],
        "function": fact["function"],
        "vfs": fact["vfs"] or None,
        "profile": fact["profile"],
        "driver": fact["driver"],
        "numaNode": fact["numa_node"],
        "iommuGroup": fact["iommu_group"],
        "allocatable": 0 if kubelet_reachable else None,
    }
    if usage:
        device.update(resourceName=usage.resource_name, healthy=usage.healthy, allocatable=usage.allocatable)
        if user := usage.named_user:
            device["usedBy"] = {"namespace": user.namespace, "pod": user.name}
    return {name: value for name, value in device.items() if value is not None}
