"""Choose the offer label of a Node. No I/O.

Labels are made of a card's name, and a better reading can change that. A Node that lost the label which its class
selects would lose the class's holds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .catalog_hardware import matches
from .catalog_offers import PARTITION, slug
from .catalog_survey import NAMED_BY_ID, Seller
from .gpuhold_host.api_client import Json
from .gpuhold_host.card_names import names_of, short_name


def offer_label(key: str, seller: Seller, classes: Sequence[Json]) -> str:
    """For a seller of one sort: a label that one of the classes selects for these cards, or else their own."""
    offer, current = min(seller.offers), seller.labels.get(key, "")
    names = {name for each in seller.reported for full in names_of(each) for name in (full, short_name(full))}
    by_id = {replace(offer, model=name).label for name in names if NAMED_BY_ID.fullmatch(name)}
    # Partitions were once taken for cards.
    shares = {offer.share, ""} if offer.share.startswith(PARTITION) else {offer.share}
    former = {replace(offer, model=name, share=share).label for name in {offer.model, *names} for share in shares}

    fitting = set()
    for item in classes:
        label, hardware = (item["spec"].get("nodeSelector") or {}).get(key), item["spec"].get("hardware")
        if not label or seller.has_other_hardware_than(item):
            continue
        same_cards = hardware and "model" in hardware and matches(hardware, seller.reported)
        if (
            label in {offer.label, *by_id}
            or (label == current and label in former)
            or (same_cards and label.endswith(f"-{slug(offer.mode, offer.profile, offer.share)}"))
        ):
            fitting.add(label)
    return next((each for each in (current, offer.label, *sorted(fitting)) if each in fitting), offer.label)
