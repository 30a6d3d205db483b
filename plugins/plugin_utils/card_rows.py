"""The fleet report's rows for the cards of one host. No I/O."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..module_utils.gpuhold_host.id_forms import Key, read_id
from ..module_utils.gpuhold_host.units import possible_cards, spare_cards

Json = dict[str, Any]

UNKNOWN = "unknown"
CARD_FACTS = ("product_name", "memory_mib", "serial", "uuid", "firmware_version", "driver", "driver_version")
LINK_FACTS = ("current_speed", "max_speed", "current_width", "max_width")
CARD_COLUMNS = (
    *("host", "node", "pci_address", "vendor", "model", "class", "resource_name", "users", "health"),
    *CARD_FACTS,
    "partition_mode",
    *(f"link_{name}" for name in LINK_FACTS),
    "error",
)


def card_rows(facts: Json, classes: Mapping[str, list[str]] | None) -> Iterator[Json]:
    """`classes` has the names of those that the host's Node serves by resource name, or is None if that is unknown."""
    functions = defaultdict(list)
    for device in facts["devices"]:
        functions[device["parent"] or device["pci_address"]].append(device)
    resources, maybe_used = _resources_by_function(facts)
    for card in facts["devices"]:
        if card["parent"]:
            continue
        own = functions[card["pci_address"]]
        names = {name for each in own for name in resources[each["pci_address"]]}
        row = {name: card.get(name) for name in ("pci_address", "vendor", "model", *CARD_FACTS, "partition_mode")}
        row |= {f"link_{name}": value for name, value in card.get("link", {}).items()}
        if facts["kubelet"]["reachable"]:
            users = _users([user for each in own for user in each["used_by"]])
            row |= _sold_as(names, classes) | {"users": UNKNOWN if card["pci_address"] in maybe_used else users}
        else:
            row |= dict.fromkeys(("class", "resource_name", "users"), UNKNOWN)
        yield row | {"health": _health(card, own, bool(names), facts["kubelet"]["reachable"])}
    yield from _gone(facts, classes)


def _resources_by_function(facts: Json) -> tuple[dict[str, set[str]], set[str]]:
    """Also the cards that may have a user whose device names no card."""
    resources: dict[str, set[str]] = defaultdict(set)
    maybe_used: set[str] = set()
    spare = spare_cards(facts)
    for resource in facts["plugin_resources"] or ():
        for gpu in resource["gpus"]:
            addresses = gpu["pci_addresses"]
            if not addresses and gpu["id"] not in resource["missing"]:
                addresses = [card["pci_address"] for card in possible_cards(spare, resource["name"], gpu["id"])]
                maybe_used.update(addresses if gpu["used_by"] else ())
            for address in addresses:
                resources[address].add(resource["name"])
    return resources, maybe_used


def _health(card: Json, functions: list[Json], is_offered: bool, kubelet_reachable: bool) -> str:
    if not card["responding"]:
        return "not answering"
    if not kubelet_reachable:
        return UNKNOWN
    if any(each["healthy"] is False for each in functions):
        return "unhealthy"
    return "healthy" if is_offered else "not offered"


def _gone(facts: Json, classes: Mapping[str, list[str]] | None) -> Iterator[Json]:
    """One row for each card that has left the host and is still offered, as far as the IDs tell cards apart."""
    for resource in facts["plugin_resources"] or ():
        if resource["name"] not in facts["resource_names"]:
            continue
        placed = {gpu["id"] for gpu in resource["gpus"] if gpu["pci_addresses"]}
        holders = {each["id"]: each["used_by"] for each in resource.get("lost", ())}
        cards: dict[str, list[Json]] = defaultdict(list)
        for device_id in sorted(set(resource["missing"]) - placed):
            read = read_id(device_id)
            # A partition's card has a row under its address.
            if not read or read.form.key is not Key.AMD_PARTITION:
                cards[read.key if read else device_id] += holders.get(device_id, [])
        for key, users in cards.items():
            row = {"users": _users(users), "health": "gone", "error": f"{key} is offered, and is not on the host"}
            yield row | _sold_as({resource["name"]}, classes)


def _sold_as(resources: set[str], classes: Mapping[str, list[str]] | None) -> Json:
    sold = sorted({name for resource in resources for name in (classes or {}).get(resource, ())})
    return {"class": UNKNOWN if classes is None and resources else sold, "resource_name": sorted(resources)}


def _users(users: list[Json]) -> list[str]:
    return sorted({f"{user['namespace']}/{user['pod']}" for user in users})
