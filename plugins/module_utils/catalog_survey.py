"""Which Nodes sell under which resource names, and which classes they are for. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .catalog_classes import resource_of
from .catalog_hardware import differs, matches
from .catalog_offers import Offer, offers_of
from .gpuhold_host.api_client import Json

NAMED_BY_ID = re.compile(r"[0-9a-f]{4}-[0-9a-f]{4}")


@dataclass(eq=False)
class Seller:
    """One Node under one resource name."""

    name: str
    # The Node's labels as they will be. All sellers of a Node share them.
    labels: dict[str, str]
    # Whether its GPUNode lists the resource. If not, all that is known is that the Node has it.
    onboarded: bool
    status: Json
    # What its devices suggest. Classes and labels are named after this.
    offers: set[Offer]
    # Its entries in `status.offers`, which an older agent does not write.
    reported: list[Json]

    def is_selected_by(self, gpu_class: Json) -> bool:
        return bool((gpu_class["spec"].get("nodeSelector") or {}).items() <= self.labels.items())

    def serves(self, gpu_class: Json) -> bool:
        return self.is_selected_by(gpu_class) and matches(gpu_class["spec"].get("hardware") or {}, self.reported)

    def has_other_hardware_than(self, gpu_class: Json) -> bool:
        return differs(gpu_class["spec"].get("hardware") or {}, self.reported)


class Survey:
    def __init__(self, gpu_nodes: Sequence[Json], nodes: Sequence[Json], classes: Sequence[Json]) -> None:
        self.nodes = {node["metadata"]["name"]: node for node in nodes}
        self.labels = {name: dict(node["metadata"].get("labels") or {}) for name, node in self.nodes.items()}
        self.sellers: dict[str, list[Seller]] = defaultdict(list)
        statuses = {each["metadata"]["name"]: each.get("status") or {} for each in gpu_nodes}
        resources = {*map(resource_of, classes), *(name for each in statuses.values() for name in _listed(each))}
        for name, node in sorted(self.nodes.items()):
            status = statuses.get(name, {})
            for resource in resources:
                onboarded = resource in _listed(status)
                if onboarded or units(node, resource, "capacity") or units(node, resource):
                    reported = [each for each in status.get("offers") or () if each["resourceName"] == resource]
                    offers = offers_of(status, resource, units(node, resource), reported) if onboarded else set()
                    self.sellers[resource].append(Seller(name, self.labels[name], onboarded, status, offers, reported))
        for sellers in self.sellers.values():
            _use_one_name(sellers)


def _use_one_name(sellers: Sequence[Seller]) -> None:
    """Hosts that report the same model can have other names for it, as when only some have a pci.ids."""
    alike = defaultdict(list)
    for seller in sellers:
        if len(seller.offers) == len(seller.reported) == 1 and "model" in seller.reported[0]:
            alike[seller.reported[0]["model"]].append(seller)
    for reported, group in alike.items():
        names = {min(seller.offers).model for seller in group}
        *_, best = min((bool(NAMED_BY_ID.fullmatch(name)), name not in reported, name) for name in names)
        for seller in group:
            seller.offers = {replace(min(seller.offers), model=best)}


def units(node: Json, resource: str, field: str = "allocatable") -> int:
    from kubernetes.utils import parse_quantity

    return int(parse_quantity(node.get("status", {}).get(field, {}).get(resource, 0)))


def _listed(status: Json) -> list[str]:
    return status.get("resourceNames") or []
