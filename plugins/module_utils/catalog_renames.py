"""Notice cards that a class still holds under the name that their device plugin had before. No I/O."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from .catalog_classes import resource_of
from .catalog_survey import Seller, Survey, units
from .gpuhold_host.api_client import Json


class Renames:
    def __init__(self, survey: Survey, classes: Sequence[Json], claims: Iterable[Json]) -> None:
        """`claims` is read only if there is something to propose."""
        self._survey = survey
        self._resources = {item["metadata"]["name"]: resource_of(item) for item in classes}
        self._claims = claims

    def warning(self, resource: str, sellers: Sequence[Seller]) -> str | None:
        """What to do instead of publishing a second class for these sellers' cards."""
        for seller in sellers:
            for name in sorted(self._holders(seller)):
                former = self._resources.get(name)
                if former and former != resource and self._are_same_cards(seller, former, resource):
                    patch = json.dumps({"spec": {"source": {"devicePlugin": {"resourceName": resource}}}})
                    return (
                        f"No class is proposed for {resource}: class {name} holds the same cards on {seller.name} as "
                        f"{former}. Rename the class, and its holds follow: set its resource_name in catalog_classes, "
                        f"or run kubectl patch gpuclass {name} --type merge -p '{patch}'. "
                        "To sell the cards as another class instead, delete those claims first."
                    )
        return None

    def _holders(self, seller: Seller) -> set[str]:
        """The classes that have holds on the Node, or lost them there: a Lost claim names no node."""
        remembered = {*_cards_by_resource(seller), *(seller.status.get("expected") or ())}
        lost = {name for name in self._classes_by_node.get(None, ()) if self._resources.get(name) in remembered}
        return lost | self._classes_by_node.get(seller.name, set())

    @cached_property
    def _classes_by_node(self) -> dict[str | None, set[str]]:
        classes = defaultdict(set)
        for claim in self._claims:
            status = claim.get("status") or {}
            if status.get("phase") in ("Bound", "Attached", "Lost"):
                classes[status.get("nodeName")].add(claim["spec"]["className"])
        return classes

    def _are_same_cards(self, seller: Seller, former: str, resource: str) -> bool:
        remembered = _cards_by_resource(seller)
        now = {
            each["pciAddress"] for each in seller.status.get("devices") or () if each.get("resourceName") == resource
        }
        if now and remembered.get(former):
            return not now.isdisjoint(remembered[former])
        # The binder has not seen which cards they were, or they are MIG instances.
        return not units(self._survey.nodes[seller.name], former)


def _cards_by_resource(seller: Seller) -> dict[str, list[str]]:
    return {each["resourceName"]: each["pciAddresses"] for each in seller.status.get("cardsByResource") or ()}
