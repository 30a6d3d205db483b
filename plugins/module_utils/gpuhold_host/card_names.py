"""What a card is called in an offer. Classes match any of these names, so a better reading only ever adds one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

Json = dict[str, Any]

PCI_IDS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{4}")
# Driver releases add and drop these words: "A100-SXM4-40GB" became "NVIDIA A100-SXM4-40GB".
BRANDS = {"nvidia", "tesla", "quadro", "geforce", "grid", "amd", "radeon", "instinct"}
# What NVIDIA's driver calls a card that is newer than itself.
PLACEHOLDER = "graphicsdevice"
MAX_NAME_LENGTH = 256


def pci_ids(card: Json) -> str:
    return f"{card['vendor_id']}:{card['device_id']}"


def pci_ids_of(offer: Json) -> str | None:
    return next(filter(PCI_IDS.fullmatch, offer.get("aliases") or ()), None)


def product_name(card: Json, cards: Sequence[Json]) -> str | None:
    """The driver's name for the card, or else the one name that it gives the host's other cards with these IDs."""
    if name := _product_name(card):
        return name
    alike = {
        _product_name(each) for each in cards if (pci_ids(each), each["driver"]) == (pci_ids(card), card["driver"])
    }
    alike.discard(None)
    return alike.pop() if len(alike) == 1 else None


def inexact_names(card: Json) -> set[str]:
    """The names that need no driver. The last is the model of a card that the table does not have."""
    return {card["model"], pci_ids(card), f"{card['vendor_id']}-{card['device_id']}"}


def names_of(offer: Json) -> set[str]:
    return set(filter(None, [offer.get("model"), *(offer.get("aliases") or ())]))


def may_be_same_model(product: str | None, inexact: set[str], earlier: Json) -> bool:
    """Whether an earlier offer may be of this card. Some models share their IDs, and only the driver tells which."""
    if pci_ids_of(earlier) not in inexact:
        return False
    products = names_of(earlier) - inexact
    return not product or not products or _bare(product) in map(_bare, products)


def _product_name(card: Json) -> str | None:
    name = (card["product_name"] or "")[:MAX_NAME_LENGTH]
    return name if name.isprintable() and _bare(name) not in ("", PLACEHOLDER) else None


def _bare(name: str) -> str:
    return "".join(word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in BRANDS)
