"""Count the units that a dead card takes with it when their IDs name no card, as those of MIG instances do not."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from .id_forms import vendor_of
from .models import VENDORS
from .sysfs import PCI_ADDRESS
from .units import possible_cards, spare_cards

Json = dict[str, Any]


class Earlier(NamedTuple):
    """What the cluster knows beyond the facts: the GPUNode's fields, and the Node's capacity."""

    devices: Sequence[Json] = ()
    degraded: Sequence[Json] = ()
    offers: Sequence[Json] = ()
    capacity: Mapping[str, int] = {}


NOTHING_EARLIER = Earlier()


def with_unplaced_losses(
    degraded: list[Json], facts: Json, names: Collection[str], earlier: Earlier = NOTHING_EARLIER
) -> list[Json]:
    """`degraded` is in the form of the facts. For these losses, `missing` has the cards' addresses."""
    entries = {each["resource_name"]: each for each in degraded}
    for resource in facts["plugin_resources"] or ():
        name = resource["name"]
        if name in names and (loss := _loss(resource, facts, earlier)):
            entry = entries.get(name, {"usable": resource["allocatable"], "missing": []})
            units, cards = loss
            entries[name] = {
                "resource_name": name,
                "usable": entry["usable"] - units,
                "missing": [*entry["missing"], *cards],
            }
    return [entries[name] for name in sorted(entries)]


def _loss(resource: Json, facts: Json, earlier: Earlier) -> tuple[int, list[str]] | None:
    """How many offered units are lost, and with which cards."""
    name, missing = resource["name"], set(resource["missing"])
    offered = [gpu for gpu in resource["gpus"] if gpu["allocatable"] and gpu["id"] not in missing]
    unplaced = [gpu["id"] for gpu in offered if not gpu["pci_addresses"]]
    placed = len(offered) - len(unplaced)
    units, sample = resource["allocatable"] - len(missing) - placed, min(unplaced, default="")
    vendor_id = vendor_of(name, sample)
    # Unknown IDs beside known ones may be further parts of those cards.
    if not units or not vendor_id or (placed and resource.get("unknown")):
        return None

    cards = possible_cards(spare_cards(facts), name, sample)
    silent = [card["pci_address"] for card in cards if not card["responding"]]
    before = next((each for each in earlier.degraded if each["resourceName"] == name), None)
    lost = sorted({*silent, *_vanished(name, vendor_id, facts, earlier.devices, before)})
    working = len(cards) - len(silent)
    offers = [each for each in earlier.offers if each["resourceName"] == name]
    # A card that left while nothing was offered is known only from this count.
    fitted = sum(each["vendor_id"] == vendor_id for each in facts["devices"])
    if not lost and all(each.get("cards", 0) <= fitted for each in offers):
        return None

    total = units + max(earlier.capacity.get(name, 0) - resource["allocatable"], 0)
    per_card = max((each.get("perCard", 0) for each in offers), default=0)
    if not per_card and before and before["usable"] >= placed + total:
        per_card = total  # The plugin has left the dead card out.
    elif not per_card and working:
        per_card, uneven = divmod(total, working + len(lost))
        if uneven:
            return None
    lost_units = max(units - per_card * working, 0)
    # While the dead card is listed the entry stays, or the units that are left would be divided once more.
    return (lost_units, lost) if lost_units or (before and silent) else None


def _vanished(name: str, vendor_id: str, facts: Json, devices: Sequence[Json], before: Json | None) -> set[str]:
    """The cards that the resource may have been on and that have left sysfs, lately or before."""
    lately = {
        each["pciAddress"]
        for each in devices
        if (each.get("vendor"), each.get("function")) == (VENDORS[vendor_id], "whole")
        and each.get("resourceName", name) == name
    }
    known = filter(PCI_ADDRESS.fullmatch, (before or {}).get("missing", ()))
    return lately.union(known) - {each["pci_address"] for each in facts["devices"]}
