"""Compare a class's `hardware` with the `offers` of GPUNodes, as the binder does. No I/O."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .gpuhold_host.api_client import Json

FIELDS = ("model", "unit", "perCard", "memory")
# Drivers subtract what ECC and firmware reserve, so one card's memory has several readings.
MEMORY_TOLERANCE = 0.1


def matches(hardware: Json, offers: Sequence[Json]) -> bool:
    """Whether a node with these offers of a resource takes new holds of a class with this hardware."""
    return not hardware or (
        bool(offers) and all(_same(field, value, offer) for offer in offers for field, value in hardware.items())
    )


def differs(hardware: Json, offers: Sequence[Json]) -> bool:
    """Whether the offers are known to be of other hardware. It is possible neither to match nor to differ."""
    return any(
        field in offer and not _same(field, value, offer) for offer in offers for field, value in hardware.items()
    )


def agreed(reports: Sequence[Sequence[Json]]) -> Json:
    """The hardware that all these nodes' offers are. Empty unless every node reports, and all report the same."""
    offers = [offer for report in reports for offer in report]
    if not offers or not all(reports) or not all("model" in offer for offer in offers):
        return {}
    # A node may know its cards by a less exact name, which the others then have as an alias.
    for hardware in {str(each): each for each in map(_defining, offers)}.values():
        if matches(hardware, offers) and all(_defining(offer).keys() == hardware.keys() for offer in offers):
            return hardware
    return {}


def as_entry(hardware: Json) -> str:
    """As it is typed in catalog_classes."""
    fields = (f"{field.replace('perCard', 'per_card')}: {value!r}" for field, value in hardware.items())
    return f"{{{', '.join(fields)}}}"


def _defining(offer: Json) -> Json:
    """A vGPU, or a MIG instance whose resource names its profile, is the same however many its card has."""
    unit, resource = offer.get("unit"), offer["resourceName"].partition("/")[2]
    sized = unit == "vgpu" or (unit == "mig" and resource.startswith("mig-"))
    return {field: offer[field] for field in FIELDS if field in offer and not (sized and field == "perCard")}


def _same(field: str, value: Any, offer: Json) -> bool:
    if field not in offer:
        return False
    if field == "model":
        return value.casefold().split() in (
            name.casefold().split() for name in (offer["model"], *offer.get("aliases", ()))
        )
    if field == "memory":
        from kubernetes.utils import parse_quantity

        smaller, larger = sorted(float(parse_quantity(each)) for each in (value, offer["memory"]))
        return smaller >= larger * (1 - MEMORY_TOLERANCE)
    return bool(value == offer[field])
