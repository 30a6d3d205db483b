"""What a card is called. Classes match any of the names in an offer, so a better reading only ever adds one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from .models import HABANA, MODELS, NVIDIA, model_name

Json = dict[str, Any]

PCI_IDS = re.compile(r"[0-9a-f]{4}:[0-9a-f]{4}")
# Driver releases add and drop these words: "A100-SXM4-40GB" became "NVIDIA A100-SXM4-40GB".
BRANDS = {"nvidia", "tesla", "quadro", "geforce", "grid", "amd", "radeon", "instinct"}
# What NVIDIA's driver calls a card that is newer than itself.
PLACEHOLDER = "graphicsdevice"
MAX_NAME_LENGTH = 256
MAKERS = re.compile(r"(?i)^(?:(?:nvidia|grid|amd|instinct)\s+)+")
# The number in an NVIDIA vGPU type such as A10-6Q is its frame buffer in GiB.
VGPU_TYPE = re.compile(r"-([1-9][0-9]*)[ABCQ][0-9]?$")
# As A16 or GH200. Names such as PG509 are those of boards, and say nothing about the product.
NVIDIA_FAMILY = re.compile(r"\b(?!PG)[A-Z]{1,2}[0-9]+")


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


def known_model(card: Json, product: str | None) -> str | None:
    """The table's name, which classes have always been named after, unless the driver names another product."""
    table = MODELS[card["vendor_id"]].get(card["device_id"])
    if product and (table is None or (card["vendor_id"] == NVIDIA and _is_other_product(product, table))):
        return short_name(product)
    return table


def short_name(product: str) -> str:
    return MAKERS.sub("", product)


def table_name(card: Json) -> str:
    """Unlike a name from pci.ids, it is the same on every host."""
    return model_name(card["vendor_id"], card["device_id"])


def inexact_names(card: Json) -> set[str]:
    """The names that need no driver."""
    return {table_name(card), pci_ids(card), f"{card['vendor_id']}-{card['device_id']}"}


def names_of(offer: Json) -> set[str]:
    return set(filter(None, [offer.get("model"), *(offer.get("aliases") or ())]))


def may_be_same_model(product: str | None, inexact: set[str], earlier: Json) -> bool:
    """Whether an earlier offer may be of this card. Some models share their IDs, and only the driver tells which."""
    if pci_ids_of(earlier) not in inexact:
        return False
    products = names_of(earlier) - inexact
    return not product or not products or _bare(product) in map(_bare, products)


def _is_other_product(product: str, table: str) -> bool:
    """A vGPU, as its guest sees it, has the IDs of its card."""
    ours, theirs = (set(NVIDIA_FAMILY.findall(name)) for name in (table, product))
    return bool(VGPU_TYPE.search(product) or (ours and theirs and ours.isdisjoint(theirs)))


def _product_name(card: Json) -> str | None:
    if card["vendor_id"] == HABANA:
        return None  # Only its tool names it, so hosts with and without the tool would disagree.
    name = (card["product_name"] or "")[:MAX_NAME_LENGTH]
    return name if name.isprintable() and _bare(name) not in ("", PLACEHOLDER) else None


def _bare(name: str) -> str:
    return "".join(word for word in re.findall(r"[a-z0-9]+", name.lower()) if word not in BRANDS)
