"""What one host sells under one resource name. No I/O."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from .gpuhold_host.api_client import Json
from .gpuhold_host.id_forms import vendor_of
from .gpuhold_host.models import VENDORS

NAME_LIMIT = 63
PARTITION = "partition"


def shortened(name: str) -> str:
    if len(name) <= NAME_LIMIT:
        return name
    return f"{name[: NAME_LIMIT - 9].rstrip('-._')}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def slug(*parts: str) -> str:
    """Make a DNS label."""
    return shortened(re.sub(r"[^a-z0-9]+", "-", " ".join(parts).lower()).strip("-"))


@dataclass(frozen=True, order=True)
class Offer:
    """Units that a tenant could not tell apart."""

    vendor: str
    model: str
    mode: str
    profile: str = ""
    # The part of a card that a unit is, when it is neither all of it nor a vGPU.
    share: str = ""

    @property
    def title(self) -> str:
        product = re.sub(r"(?i)^(nvidia|grid)[ _]", "", self.profile) or self.model
        return f"{product} {self.share}".strip()

    @property
    def label(self) -> str:
        return slug(self.model, self.mode, self.profile, self.share)


def offers_of(status: Json, resource_name: str, units: int, reported: Sequence[Json] = ()) -> set[Offer]:
    """Read a GPUNode's status. The result is empty when it does not tell.

    `units` is the Node's allocatable, and `reported` the resource's entries in `status.offers`.
    """
    # Unlike a count of what is allocatable, this does not drop when a slice is unhealthy.
    counted = reported[0] if len(reported) == 1 else {}
    devices = status.get("devices") or []
    mapped = [device for device in devices if device.get("resourceName") == resource_name]
    if mapped:
        # A card that is down offers no units, so it does not tell how it is sliced.
        return {_offer(device, counted) for device in mapped if device.get("allocatable")}

    # MIG instances and unknown IDs map to no PCI function, so they must come from the cards that nothing accounts for.
    domain, _, kind = resource_name.partition("/")
    vendor = "nvidia" if domain == "nvidia.com" else VENDORS.get(vendor_of(resource_name) or "")
    spare = [
        device
        for device in devices
        if device.get("function") == "whole"
        and not device.get("resourceName")
        and not device.get("profile")
        and vendor
        and device.get("vendor") == vendor
    ]
    cards, mode = [card for card in spare if "vfio" not in card.get("driver", "")], "container"
    if not cards and counted.get("unit") == "card" and "cards" in counted:
        cards, mode = spare, "passthrough"
    if not cards:
        return set()
    if kind.startswith("mig-"):
        share = f"MIG {kind[len('mig-') :]}"
    elif units:
        share = _slices(counted.get("perCard") or -(-units // len(cards)))
    else:
        return set()
    return {Offer(card["vendor"], card["model"], mode, share=share) for card in cards}


def _offer(device: Json, counted: Json) -> Offer:
    vendor, model = device.get("vendor", "unknown"), device["model"]
    if device.get("profile"):
        return Offer(vendor, model, "vgpu", profile=device["profile"])
    part = "VF" if device.get("function") == "vf" else ""
    if "vfio" in device.get("driver", ""):
        return Offer(vendor, model, "passthrough", share=part)
    if counted.get("unit") == "partition" and not part:
        return Offer(vendor, model, "container", share=f"{PARTITION} x{counted.get('perCard', device['allocatable'])}")
    per_card = counted.get("perCard") if counted.get("unit") in ("card", "mig", "slice") else None
    return Offer(vendor, model, "container", share=f"{part} {_slices(per_card or device['allocatable'])}".strip())


def _slices(count: int) -> str:
    return f"shared x{count}" if count > 1 else ""
