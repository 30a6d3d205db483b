"""A GPUNode's `offers`: what one unit of each resource is.

A changed value takes holds away. So whatever cannot be read just now is taken from the stored offer of the same cards,
and whatever was never read is left out.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from .card_names import inexact_names, may_be_same_model, names_of, pci_ids, pci_ids_of, product_name, table_name
from .models import NVIDIA
from .units import COUNTED, Unit, read_units

Json = dict[str, Any]


class Sort(NamedTuple):
    """What units that look alike have in common. `inexact` is empty when their cards are unknown."""

    kind: str | None
    memory: str | None
    product: str | None = None
    table_name: str | None = None
    inexact: frozenset[str] = frozenset()


@dataclass
class Resource:
    name: str
    units: list[Unit]
    # Units that kubelet offers although their card has left sysfs, and units that it knows of but does not offer.
    missing: int
    unhealthy: int
    # Whether other resources too have units that name no card, and so may be on any of the same cards.
    shares_cards: bool


def host_offers(facts: Json, names: Collection[str], stored: list[Json], capacity: Mapping[str, int]) -> list[Json]:
    """`names` are the GPUNode's resource names. `capacity` is the Node's, which also counts unhealthy units."""
    units = read_units(facts)
    cards = [each for each in facts["devices"] if not each["parent"]]
    busy = {card["pci_address"] for found in units.values() for unit in found for card in unit.cards}
    idle = [card for card in cards if card["pci_address"] not in busy]
    unplaced = {name for name, found in units.items() if any(unit.card_key is None for unit in found)}
    offers, settled = [], set()
    for each in facts["plugin_resources"] or ():
        name = each["name"]
        if name not in names or not each["allocatable"]:
            continue
        unhealthy = max(capacity.get(name, 0) - each["allocatable"], 0)
        missing = set(each["missing"]) - {gpu["id"] for gpu in each["gpus"]}
        resource = Resource(name, units.get(name, []), len(missing), unhealthy, bool(unplaced - {name}))
        if read := list(_read(resource, cards, idle, stored)):
            offers += read
            settled.add(name)
            if unhealthy:
                # A card whose units are all unhealthy is still part of the resource.
                absent = {pci_ids(card) for card in idle} - {pci_ids_of(offer) for offer in read}
                offers += [old for old in stored if old["resourceName"] == name and pci_ids_of(old) in absent]
        elif not resource.units and not resource.missing:
            # The plugin has changed to IDs of an unknown form, and with them perhaps the units.
            settled.add(name)
    # While a plugin restarts, nothing is offered on its cards.
    waiting = {pci_ids(card) for card in idle}
    offers += [
        old
        for old in stored
        if old["resourceName"] not in settled and (old["resourceName"] in names or pci_ids_of(old) in waiting)
    ]
    distinct = {(each["resourceName"], json.dumps(each, sort_keys=True)): each for each in offers}
    return [distinct[key] for key in sorted(distinct)]


def _read(resource: Resource, cards: list[Json], idle: list[Json], stored: list[Json]) -> Iterator[Json]:
    sorts: dict[Sort, list[Unit]] = defaultdict(list)
    own = [each for each in stored if each["resourceName"] == resource.name]
    own_ids = {pci_ids_of(each) for each in own}
    for unit in resource.units:
        # Of several cards that a unit may be on, those that the resource was on before are the likeliest.
        unit.cards = [card for card in unit.cards if pci_ids(card) in own_ids] or unit.cards
        # A unit without a card is on one that has vanished, which says nothing about the others.
        if unit.cards:
            sorts[_sort(unit, cards)].append(unit)
    for sort, units in sorts.items():
        same_cards = [each for each in stored if may_be_same_model(sort.product, set(sort.inexact), each)]
        earlier = [
            each
            for each in own
            if (each in same_cards or not sort.inexact)
            and each.get("unit") in ((None, "card") if sort.kind == COUNTED else (sort.kind,))
            and sort.memory in (None, each.get("memory", sort.memory))
        ]
        possible = {pci_ids(card) for card in units[0].cards}
        if not sort.inexact and (kept := [each for each in earlier if pci_ids_of(each) in possible]):
            yield from kept
            continue
        for counts in _counts(resource, sort, units, idle, earlier):
            kind = sort.kind if sort.kind != COUNTED else "card" if counts.get("perCard") == 1 else None
            for naming in _namings(resource, sort, same_cards):
                memory = sort.memory or _only({each.get("memory") for each in earlier})
                offer = {"resourceName": resource.name, **naming, "unit": kind, **counts, "memory": memory}
                yield {field: value for field, value in offer.items() if value}


def _sort(unit: Unit, cards: list[Json]) -> Sort:
    models = {(pci_ids(card), product_name(card, cards)) for card in unit.cards}
    if len(models) > 1:
        return Sort(unit.kind, unit.memory)
    card, product = unit.cards[0], models.pop()[1]
    # A card that NVIDIA's driver offers has a product name. While that cannot be read, the table's name would pass for
    # another model than that of its class.
    awaits_name = unit.card_key != card["pci_address"] and card["vendor_id"] == NVIDIA
    awaits_name &= "vfio" not in (card["driver"] or "")
    table = None if awaits_name else table_name(card)
    return Sort(unit.kind, unit.memory, product, table, frozenset(inexact_names(card)))


def _namings(resource: Resource, sort: Sort, same_cards: list[Json]) -> Iterator[Json]:
    """More than one only where the driver, which cannot be asked now, had told apart cards with the same IDs."""
    own = [each for each in same_cards if each["resourceName"] == resource.name]
    products = {each["model"] for each in own if each.get("model")} - sort.inexact
    for model in [sort.product] if sort.product else sorted(products) or [sort.table_name]:
        product = None if model in sort.inexact else model
        known = [names_of(each) for each in same_cards if may_be_same_model(product, set(sort.inexact), each)]
        yield {"model": model, "aliases": sorted(sort.inexact.union(*known) - {model})}


def _counts(resource: Resource, sort: Sort, units: list[Unit], idle: list[Json], earlier: list[Json]) -> list[Json]:
    """`perCard`, once for each different value."""
    if sort.kind in (None, "card"):
        return [{"perCard": 1} if sort.kind else {}]
    if any(unit.card_key is None for unit in units):
        return [_even_count(resource, units, earlier)]
    by_card: dict[str | None, list[int]] = defaultdict(list)
    for unit in units:
        by_card[unit.card_key].append(unit.at_least)
    counts = {max(len(found), *found) for found in by_card.values()}
    most = max(counts)
    if resource.unhealthy or resource.missing:
        cards = len(by_card) + sum(pci_ids(card) in sort.inexact for card in idle)
        if most * cards != len(units) + resource.unhealthy + resource.missing:
            kept = [{"perCard": each["perCard"]} for each in earlier if "perCard" in each]
            return kept if any(each["perCard"] >= most for each in kept) else [{}]
        counts = {most}
    # A vGPU is the same however many others its card has.
    return [{"perCard": count} for count in ({most} if sort.kind == "vgpu" else counts)]


def _even_count(resource: Resource, units: list[Unit], earlier: list[Json]) -> Json:
    """These units name no card, so they are taken to be spread evenly, as one name for all of them requires."""
    total, cards = len(units) + resource.unhealthy, units[0].cards
    sizes = [size for size in (len(cards), sum(card["responding"] for card in cards)) if size]
    kept = [{"perCard": each["perCard"], "cards": each["cards"]} for each in earlier if "cards" in each]
    for counts in kept:
        if any(total == counts["perCard"] * size for size in (counts["cards"], *sizes)):
            return counts
    if resource.shares_cards:
        return {}
    even = [{"perCard": total // size, "cards": size} for size in sizes if total % size == 0]
    # A plugin that restarts leaves out a card that has failed.
    fewer = [counts for counts in kept if total % counts["perCard"] == 0 and total < counts["perCard"] * len(cards)]
    return next(iter(even + fewer), {})


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
