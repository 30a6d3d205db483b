"""Read what each unit that kubelet offers is, and which card it is on, from a host's facts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .device_ids import DRM_ID, NVIDIA_ID
from .models import NVIDIA

Facts = dict[str, Any]

# The number in an NVIDIA vGPU type such as A10-6Q is its frame buffer in GiB.
VGPU_TYPE = re.compile(r"-([1-9][0-9]*)[ABCQ][0-9]?$")
REPLICA = re.compile(r"(?:::|-)([0-9]{1,9})$")


@dataclass
class Unit:
    """One plugin device. None is unknown."""

    kind: str | None
    # The card that it is on; if its ID does not tell, every card that it may be on.
    cards: list[Facts]
    # The same for all units of one card. None for a MIG instance, whose ID names no card.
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
    spare = [
        each
        for address, each in functions.items()
        if (each["vendor_id"], each["function"], each["profile"]) == (NVIDIA, "whole", None)
        and "vfio" not in (each["driver"] or "")
        and address not in resources_on
    ]

    def units(resource: Facts) -> Iterator[Unit]:
        gpus = offered[resource["name"]]
        # IDs of an unknown form may be further parts of the same cards, as AMD's partitions are.
        all_known = len({gpu["id"] for gpu in gpus}.union(resource["missing"])) == resource["allocatable"]
        for gpu in gpus:
            device_id = gpu["id"].lower()
            if gpu["pci_addresses"]:
                function = functions[gpu["pci_addresses"][0]]
                card = functions.get(function["parent"], function)
                unit = _unit_on(card, function, device_id)
                if resources_on[function["pci_address"]] > 1:
                    unit.memory = None  # The function names only one of its vGPU types.
            else:
                unit = _unit_among(spare, device_id)
            if not all_known:
                unit.kind = None
            yield unit

    return {each["name"]: list(units(each)) for each in resources if offered[each["name"]]}


def _unit_on(card: Facts, function: Facts, device_id: str) -> Unit:
    key, is_nvidia = card["pci_address"], card["vendor_id"] == NVIDIA
    if function["profile"] or (function["parent"] and is_nvidia):
        size = VGPU_TYPE.search(function["profile"] or "") if is_nvidia else None
        return Unit("vgpu", [card], key, memory=f"{size[1]}Gi" if size else None)
    replicas = _replicas(device_id)
    if function["parent"] and replicas == 1:
        return Unit("partition", [card], key, at_least=card["vfs"] or 1)
    return Unit(_kind(device_id), [card], key, replicas)


def _unit_among(spare: list[Facts], device_id: str) -> Unit:
    """A MIG instance, or a card whose UUID the driver does not list just now."""
    if device_id.startswith("mig-"):
        return Unit(_kind(device_id), [each for each in spare if each["driver"] in ("nvidia", None)], None)
    cards = [each for each in spare if not each["uuid"]]
    return Unit(_kind(device_id), cards, device_id.partition("::")[0], _replicas(device_id))


def _kind(device_id: str) -> str:
    if "::" in device_id or _replicas(device_id) > 1:
        return "slice"
    return "mig" if device_id.startswith("mig-") else "card"


def _replicas(device_id: str) -> int:
    """Replicas are numbered from 0, so one with a high number vouches for those that are unhealthy."""
    numbered = DRM_ID.fullmatch(device_id) or ("::" in device_id and NVIDIA_ID.fullmatch(device_id))
    replica = REPLICA.search(device_id) if numbered else None
    return int(replica[1]) + 1 if replica else 1
