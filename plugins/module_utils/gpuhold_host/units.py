"""Read what each unit that kubelet offers is, and which card it is on, from a host's facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .amd_partitions import is_divided
from .card_names import VGPU_TYPE
from .id_forms import DeviceId, Key, read_id, vendor_of
from .models import NVIDIA

Facts = dict[str, Any]

# The kind of all units of a resource whose IDs have no known form. Only their number can tell what they are.
COUNTED = "counted"


@dataclass
class Unit:
    """One plugin device. None is unknown."""

    kind: str | None
    # The card that it is on; if its ID does not tell, every card that it may be on.
    cards: list[Facts]
    # The same for all units of one card. None where the ID names no card, as that of a MIG instance.
    card_key: str | None
    # How many units its card is known to give at least.
    at_least: int = 1
    memory: str | None = None


def read_units(facts: Facts) -> dict[str, list[Unit]]:
    """By resource name. Units that are held but no longer offered are left out: they may be of an earlier layout."""
    functions = {each["pci_address"]: each for each in facts["devices"]}
    resources = facts["plugin_resources"] or ()
    offered = {each["name"]: [gpu for gpu in each["gpus"] if gpu["allocatable"]] for each in resources}
    resources_on = Counter(
        address for gpus in offered.values() for address in {each for gpu in gpus for each in gpu["pci_addresses"]}
    )
    spare = spare_cards(facts)

    def units(resource: Facts) -> Iterator[Unit]:
        # Facts that an earlier release cached have no `unknown`.
        unknown = set(resource.get("unknown", ()))
        gpus = [gpu for gpu in offered[resource["name"]] if gpu["pci_addresses"] or gpu["id"] not in unknown]
        if not gpus:
            cards = possible_cards(spare, resource["name"], "")
            yield from (Unit(COUNTED, cards, None) for _ in offered[resource["name"]])
        # IDs of an unknown form may be further parts of the same cards.
        all_known = len({gpu["id"] for gpu in gpus}.union(resource["missing"])) == resource["allocatable"]
        ids = [read_id(gpu["id"]) for gpu in gpus]
        shared = {each.key for each in ids if each and each.replica}
        divided = {
            address
            for gpu, each in zip(gpus, ids)
            if each and each.form.unit == "partition"
            for address in gpu["pci_addresses"]
        }
        for gpu, read in zip(gpus, ids):
            kind, at_least = _kind(read, shared), (read.replica or 0) + 1 if read else 1
            if gpu["pci_addresses"]:
                function = functions[gpu["pci_addresses"][0]]
                if kind == "card" and (
                    function["pci_address"] in divided or is_divided(function.get("partition_mode"))
                ):
                    kind = "partition"
                unit = _unit_on(functions.get(function["parent"], function), function, kind, at_least)
                if resources_on[function["pci_address"]] > 1:
                    unit.memory = None  # The function names only one of its vGPU types.
            else:
                key = read.key if read and read.form.key is not Key.NOTHING else None
                unit = Unit(kind, possible_cards(spare, resource["name"], gpu["id"]), key, at_least)
            if not all_known:
                unit.kind = None
            yield unit

    return {each["name"]: list(units(each)) for each in resources if offered[each["name"]]}


def spare_cards(facts: Facts) -> list[Facts]:
    """The plain cards that no offered ID names."""
    gpus = (gpu for each in facts["plugin_resources"] or () for gpu in each["gpus"] if gpu["allocatable"])
    named = {address for gpu in gpus for address in gpu["pci_addresses"]}
    return [
        each
        for each in facts["devices"]
        if (each["function"], each["profile"]) == ("whole", None) and each["pci_address"] not in named
    ]


def possible_cards(spare: list[Facts], resource_name: str, device_id: str) -> list[Facts]:
    """For a MIG instance, a card that the driver does not list just now, or an ID of an unknown form."""
    vendor_id, read = vendor_of(resource_name, device_id), read_id(device_id)
    cards = [each for each in spare if each["vendor_id"] == vendor_id]
    on_host = [each for each in cards if "vfio" not in (each["driver"] or "")]
    if read is None or read.form.vendor_id != NVIDIA:
        return on_host or cards
    if read.form.key is Key.NOTHING:
        return [each for each in on_host if each["driver"] in ("nvidia", None)]
    return [each for each in on_host if not each["uuid"]]


def _unit_on(card: Facts, function: Facts, kind: str, at_least: int) -> Unit:
    key, is_nvidia = card["pci_address"], card["vendor_id"] == NVIDIA
    if function["profile"] or (function["parent"] and is_nvidia):
        size = VGPU_TYPE.search(function["profile"] or "") if is_nvidia else None
        return Unit("vgpu", [card], key, memory=f"{size[1]}Gi" if size else None)
    if function["parent"] and kind != "slice":
        return Unit("partition", [card], key, at_least=card["vfs"] or 1)
    # Replicas are numbered from 0, so one with a high number vouches for those that are unhealthy.
    return Unit(kind, [card], key, at_least)


def _kind(read: DeviceId | None, shared: set[str]) -> str:
    if read is None:
        return "card"  # It goes by its IOMMU group or its serial number.
    is_slice = read.key in shared if read.form.always_numbered else read.replica is not None
    return "slice" if is_slice else read.form.unit
