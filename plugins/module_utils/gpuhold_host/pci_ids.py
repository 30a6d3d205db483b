"""Names from the host's pci.ids, the list that lspci uses."""

from __future__ import annotations

import os
import re
from functools import lru_cache

from .models import VENDORS
from .sysfs import host_file

PLACES = ("usr/share/misc/pci.ids", "usr/share/hwdata/pci.ids", "usr/share/pci.ids")
# As in "GP102GL [Tesla P40]": the chip, then the product.
PRODUCT = re.compile(r"\[(.+)\]")


def listed_names(sysfs: str) -> dict[tuple[str, str], str]:
    """By vendor and device ID, for the vendors of GPUs."""
    try:
        path = host_file(sysfs, PLACES)
        return _read(path, os.stat(path).st_mtime_ns) if path else {}
    except OSError:
        return {}


@lru_cache(maxsize=1)
def _read(path: str, _version: int) -> dict[tuple[str, str], str]:
    names, vendor_id = {}, ""
    with open(path, encoding="utf-8", errors="replace") as file:
        for line in file:
            if line[0] not in "\t#\n":
                vendor_id = line[:4]
            elif vendor_id in VENDORS and re.match(r"\t[0-9a-f]{4} ", line):
                product = PRODUCT.search(line)
                names[vendor_id, line[1:5]] = (product[1] if product else line[5:]).strip()
    return names
