"""Choose a function's vfio driver. Some cards, such as Grace Hopper's, work in a VM only on a variant of vfio-pci."""

from __future__ import annotations

import os
from fnmatch import fnmatchcase
from functools import cached_property

from .pci import Bus, Function
from .sysfs import host_file, read_text

VFIO_PCI = "vfio-pci"
ALIAS_PREFIX = "alias vfio_"
# An override needs the driver's name, which for the other variants is that of their module.
DRIVER_NAMES = {"vfio_pci": VFIO_PCI, "xe_vfio_pci": "xe-vfio-pci"}


class Variants:
    def __init__(self, bus: Bus, procfs: str) -> None:
        self._bus, self._procfs = bus, procfs

    def driver_for(self, function: Function) -> str:
        """That of the most exact alias. vfio-pci's own is all wildcards."""
        modalias = self._modalias(function)
        fitting = [(pattern.count("*"), module) for pattern, module in self._aliases if fnmatchcase(modalias, pattern)]
        module = min(fitting)[1] if fitting else VFIO_PCI
        return DRIVER_NAMES.get(module, module)

    def _modalias(self, function: Function) -> str:
        path = self._bus.path(function.address)
        names = ("vendor", "device", "subsystem_vendor", "subsystem_device")
        ids = (read_text(f"{path}/{name}")[2:].upper().zfill(8) for name in names)
        classes = (function.pci_class[start : start + 2].upper() for start in (0, 2, 4))
        return "pci:v{}d{}sv{}sd{}bc{}sc{}i{}".format(*ids, *classes)

    @cached_property
    def _aliases(self) -> list[tuple[str, str]]:
        """The running kernel's patterns, each with its module."""
        release = read_text(f"{self._procfs}/sys/kernel/osrelease") or os.uname().release
        path = host_file(self._bus.sysfs, [f"lib/modules/{release}/modules.alias"])
        if path is None:
            return []
        with open(path, errors="replace") as file:
            rows = [line.removeprefix(ALIAS_PREFIX).split() for line in file if line.startswith(ALIAS_PREFIX)]
        return [(row[0], row[1]) for row in rows if len(row) == 2]
