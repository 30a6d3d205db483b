"""Name the pods whose device has failed, so that the binder can tell their tenants."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .kubelet import Pod
from .usage import Usage, users_of

Json = dict[str, Any]


def with_affected_pods(degraded: list[Json], facts: Json, usage: Usage, live_pods: Collection[Pod]) -> list[Json]:
    """The `degraded` entries with their `usedBy`, and entries for the pods that `devices` has no place for."""
    entries = {each["resourceName"]: {key: each[key] for key in each if key != "usedBy"} for each in degraded}
    for resource in facts["plugin_resources"] or ():
        name = resource["name"]
        # Facts that an earlier release cached have no `lost`.
        failed = [*resource.get("lost", ()), *_withdrawn(resource, usage, live_pods)]
        users = {device["id"]: pods for device in failed if (pods := users_of(device, live_pods))}
        if users and resource["allocatable"] and name in usage.resource_names:
            entry = entries.setdefault(name, {"resourceName": name, "usable": resource["allocatable"], "missing": []})
            entry["missing"] = sorted({*entry["missing"], *users})
        if users and name in entries:
            pods = set().union(*users.values())
            entries[name]["usedBy"] = [{"namespace": pod.namespace, "pod": pod.name} for pod in sorted(pods)]
    return [entries[name] for name in sorted(entries)]


def _withdrawn(resource: Json, usage: Usage, live_pods: Collection[Pod]) -> list[Json]:
    """Unhealthy devices with a pod that no function names: a MIG instance's, or one of several on a shared card."""
    if not resource["allocatable"]:
        return []  # So it also is while the plugin restarts.
    named = {function.named_user for function in usage.functions.values() if function.affected}
    healthy = {address for address, function in usage.functions.items() if function.healthy}
    return [
        each
        for each in resource["gpus"]
        if not each["allocatable"] and healthy.isdisjoint(each["pci_addresses"]) and users_of(each, live_pods) - named
    ]
