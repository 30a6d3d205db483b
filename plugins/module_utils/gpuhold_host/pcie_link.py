"""A card's PCIe link. An idle card slows its link to save power, so less than the greatest is no fault."""

from __future__ import annotations

import re

from .pci import Bus, Gpu, is_asleep
from .sysfs import number, read_text

SPEED = re.compile(r"([0-9]{1,3}(?:\.[0-9])?) GT/s")
FIELDS = ("current_speed", "max_speed", "current_width", "max_width")


def pcie_link(bus: Bus, gpu: Gpu) -> dict[str, float | None]:
    """Speeds in GT/s, and widths in lanes. A VF has no link of its own, and these reads would wake a sleeping card."""
    path = bus.path(gpu.address)
    link: dict[str, float | None] = dict.fromkeys(FIELDS)
    if gpu.parent or not gpu.responding or is_asleep(path):
        return link
    for which in ("current", "max"):
        speed = SPEED.match(read_text(f"{path}/{which}_link_speed"))
        width = number(read_text(f"{path}/{which}_link_width"))
        link[f"{which}_speed"] = float(speed[1]) if speed else None
        # The kernel's words for unknown are 0 and 255.
        link[f"{which}_width"] = width if width and width <= 32 else None
    return link
