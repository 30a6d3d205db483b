"""Group the sellers of one resource name into the sorts of GPU that each deserve a class. No I/O."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from .catalog_hardware import agreed, differs, matches
from .catalog_offers import Offer
from .catalog_survey import Seller
from .gpuhold_host.api_client import Json


@dataclass
class Sort:
    offer: Offer
    # Empty when some of its sellers do not report it.
    hardware: Json
    sellers: list[Seller]

    def title(self, everyone: Sequence[Seller]) -> str:
        offer = self.offer
        if self.hardware.get("unit") == "mig":
            offer = replace(offer, share=offer.share.replace("shared", "MIG"))
        model = {field: value for field, value in self.hardware.items() if field == "model"}
        # Where models share their PCI IDs, only the driver's names tell them apart.
        if any(differs(model, each.reported) for each in everyone if each.offers == {self.offer}):
            offer = replace(offer, model=re.sub(r"(?i)^nvidia ", "", model["model"]))
        return offer.title

    def needs_label(self, sorts: Sequence[Sort], everyone: Sequence[Seller]) -> bool:
        """Whether its class would otherwise take cards that are not of this sort, or that another class has."""
        others = [each for each in everyone if each not in self.sellers]
        if not self.hardware:
            return bool(others)
        rivals = [each for sort in sorts if sort is not self for each in sort.sellers]
        return any(each.offers and matches(self.hardware, each.reported) for each in others) or not all(
            differs(self.hardware, each.reported) for each in rivals
        )


def sorts_of(sellers: Sequence[Seller]) -> list[Sort]:
    """A seller is in none if it mixes sorts, or reports too little to be told from a seller that looks the same."""
    alike: dict[Offer, list[Seller]] = defaultdict(list)
    for seller in sellers:
        if len(seller.offers) == 1 and (len(seller.reported) < 2 or agreed([seller.reported])):
            alike[min(seller.offers)].append(seller)
    return [sort for offer, group in sorted(alike.items()) for sort in _split(offer, group)]


def _split(offer: Offer, sellers: list[Seller]) -> list[Sort]:
    # Without hardware for all, only a label can select them, and theirs is the same.
    if not all(each.reported for each in sellers):
        return [Sort(offer, {}, sellers)]
    sorts: list[Sort] = []
    for seller in sorted(sellers, key=lambda each: -len(agreed([each.reported]))):
        for sort in sorts:
            if matches(sort.hardware, seller.reported):
                sort.sellers.append(seller)
                break
            if hardware := agreed([*(each.reported for each in sort.sellers), seller.reported]):
                sort.hardware, sort.sellers = hardware, [*sort.sellers, seller]
                break
        else:
            hardware = agreed([seller.reported])
            if all(differs(hardware, each.sellers[0].reported) for each in sorts):
                sorts.append(Sort(offer, hardware, [seller]))
    return sorts
