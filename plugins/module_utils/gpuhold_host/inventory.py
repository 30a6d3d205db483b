"""Gather a host's GPU facts. They are plain JSON, because Ansible carries them from the host to the control node."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from .blocked_reads import without_blocking
from .card_names import known_model, product_name, short_name, table_name
from .device_ids import Locator
from .drivers import Identity, driver_versions, identity, nvidia_identities, nvidia_is_loaded
from .kubelet import DEFAULT_TIMEOUT, KubeletError, KubeletView, PluginDevice, Pod, read_kubelet
from .models import VENDORS
from .passthrough import blockers
from .pci import Bus, Gpu, SysfsError, scan
from .pci_ids import listed_names
from .pcie_link import pcie_link
from .sysfs import bus_in
from .unplaced_losses import with_unplaced_losses
from .usage import Usage, work_out_usage
from .vendor_tools import fill_from_tools


class Inventory(NamedTuple):
    facts: dict[str, Any]
    warnings: list[str]


def gather(
    sysfs: str = "/sys",
    procfs: str = "/proc",
    socket: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    tool_timeout: float | None = None,
) -> Inventory:
    """Never fails: the facts `sysfs` and `kubelet` say what could not be read.

    The vendors' tools are run only with a `tool_timeout`.
    """
    # kubelet comes first, so that a vGPU created between the two reads is not taken for a lost one.
    view: KubeletView | KubeletError
    try:
        view = read_kubelet(socket, timeout)
    except KubeletError as error:
        view = error
    return describe(sysfs, procfs, view, tool_timeout)


def describe(sysfs: str, procfs: str, view: KubeletView | KubeletError, tool_timeout: float | None = None) -> Inventory:
    facts, warnings = without_blocking(lambda: _read_host(sysfs, procfs, view), bus_in)
    if tool_timeout:
        warnings += fill_from_tools([each for each in facts["devices"] if not each["parent"]], tool_timeout)
    _name_models(facts["devices"], sysfs)
    warnings += [
        f"{each['resource_name']} has {len(each['ids'])} device IDs of an unknown form, such as "
        f"{each['ids'][0][:80]!r}. They are counted, but which card each is on, and so who uses a card, is unknown."
        for each in facts["unknown_ids"] or ()
    ]
    return Inventory(facts, warnings)


def _read_host(sysfs: str, procfs: str, view: KubeletView | KubeletError) -> Inventory:
    sysfs_error = None
    try:
        bus = scan(sysfs)
    except SysfsError as error:
        sysfs_error = str(error)
        bus = Bus(sysfs, warnings=[f"No GPUs are reported: {error}."])
    nvidia = nvidia_identities(procfs)
    versions = driver_versions(bus)
    identities = {address: identity(bus, gpu, nvidia) for address, gpu in bus.gpus.items()}
    locator = Locator(bus, nvidia | identities, nvidia_is_loaded(procfs))
    resources = _plugin_resources(view, locator) if isinstance(view, KubeletView) else None
    usage = None if resources is None else work_out_usage(resources)
    cards = [gpu for gpu in bus.gpus.values() if not gpu.parent]
    facts: dict[str, Any] = {
        "count": len(cards),
        "vendors": dict(Counter(VENDORS[card.vendor_id] for card in cards)),
        "degraded": usage.degraded if usage else None,
        "resource_names": usage.resource_names if usage else None,
        "unknown_ids": None if resources is None else _unknown_ids(resources),
        "sysfs": {"readable": sysfs_error is None, "error": sysfs_error},
        "kubelet": {"reachable": usage is not None, "error": None if usage else str(view)},
        "devices": [
            {**_hardware(bus, gpu, identities[gpu.address], versions.get(gpu.driver)), **_use(gpu, usage)}
            for gpu in bus.gpus.values()
        ],
        "plugin_resources": resources,
    }
    if usage:
        facts["degraded"] = with_unplaced_losses(usage.degraded, facts, usage.resource_names)
    return Inventory(facts, bus.warnings)


def _name_models(devices: list[dict[str, Any]], sysfs: str) -> None:
    cards = [each for each in devices if not each["parent"]]
    products = {card["pci_address"]: product_name(card, cards) for card in cards}
    for device in devices:
        model = known_model(device, products.get(device["parent"] or device["pci_address"]))
        model = model or short_name(listed_names(sysfs).get((device["vendor_id"], device["device_id"]), ""))
        device["model"] = model or table_name(device)


def _unknown_ids(resources: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [{"resource_name": each["name"], "ids": each["unknown"]} for each in resources if each["unknown"]]


def _hardware(bus: Bus, gpu: Gpu, names: Identity, driver_version: str | None) -> dict[str, Any]:
    in_the_way = blockers(bus, gpu)
    return {
        "pci_address": gpu.address,
        "vendor": VENDORS[gpu.vendor_id],
        "vendor_id": gpu.vendor_id,
        "device_id": gpu.device_id,
        "model": None,  # It can depend on the other cards, and on the vendor's tool.
        "function": gpu.function,
        "vfs": gpu.vfs,
        "parent": gpu.parent,
        "profile": gpu.profile,
        "driver": gpu.driver,
        "numa_node": gpu.numa_node,
        "iommu_group": gpu.iommu_group,
        "responding": gpu.responding,
        "uuid": names.uuid,
        "driver_version": driver_version or None,
        "product_name": names.product_name,
        "memory_mib": names.memory_mib,
        "serial": names.serial,
        "firmware_version": names.firmware_version,
        "partition_mode": names.partition_mode,
        "link": pcie_link(bus, gpu),
        "passthrough": {"ready": not in_the_way, "blockers": in_the_way},
    }


def _use(gpu: Gpu, usage: Usage | None) -> dict[str, Any]:
    if usage is None:
        return {"resource_name": None, "healthy": None, "allocatable": None, "used_by": None}
    function = usage.functions.get(gpu.address)
    if function is None:
        return {"resource_name": None, "healthy": None, "allocatable": 0, "used_by": []}
    return {
        "resource_name": function.resource_name,
        "healthy": function.healthy,
        "allocatable": function.allocatable,
        "used_by": _users(function.users),
    }


def _users(pods: Iterable[Pod]) -> list[dict[str, str]]:
    return [{"namespace": pod.namespace, "pod": pod.name} for pod in sorted(pods)]


def _plugin_resources(view: KubeletView, locator: Locator) -> list[dict[str, Any]]:
    """Every resource, since only the GPUNode knows which of them had GPUs. Devices that are not GPUs are counted."""
    holders: dict[PluginDevice, set[Pod]] = defaultdict(set)
    for pod, devices in view.held.items():
        for device in devices:
            holders[device].add(pod)
    by_resource: dict[str, list[PluginDevice]] = defaultdict(list)
    for device in sorted(view.allocatable | holders.keys()):
        by_resource[device.resource_name].append(device)

    resources = []
    for name, members in by_resource.items():
        locations = locator.locate([each.id for each in members], name)
        offered = [each.id for each in members if each in view.allocatable]
        gpus = [
            {
                "id": each.id,
                "pci_addresses": list(locations[each.id].addresses),
                "allocatable": each in view.allocatable,
                "used_by": _users(holders.get(each, ())),
            }
            for each in members
            if locations[each.id].is_gpu
        ]
        missing = [each for each in offered if locations[each].missing]
        # A card that has left sysfs is not among `gpus`, but its pod must still be told.
        lost = [
            {"id": each.id, "used_by": _users(holders[each])}
            for each in members
            if each in holders and locations[each.id].missing
        ]
        unknown = [each for each in offered if locations[each].is_gpu and locations[each].unknown]
        resource = {"name": name, "allocatable": len(offered), "missing": missing, "gpus": gpus}
        resources.append(resource | {"lost": lost, "unknown": unknown})
    return resources
