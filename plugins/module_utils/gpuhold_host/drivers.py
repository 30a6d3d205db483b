"""What a vendor's driver tells about its cards, when it is loaded."""

from __future__ import annotations

from typing import NamedTuple

from .pci import Bus, Gpu
from .sysfs import list_names, read_table, read_text


class Identity(NamedTuple):
    uuid: str | None = None
    product_name: str | None = None


def nvidia_identities(procfs: str) -> dict[str, Identity]:
    """By PCI address. A card that the driver has not initialised shows question marks and "Unknown"."""
    folder = f"{procfs}/driver/nvidia/gpus"
    identities = {}
    for address in list_names(folder):
        table = read_table(f"{folder}/{address}/information")
        uuid, model = table.get("GPU UUID", ""), table.get("Model", "")
        identities[address.lower()] = Identity(
            uuid if uuid and "?" not in uuid else None, model if model and model != "Unknown" else None
        )
    return identities


def identity(bus: Bus, gpu: Gpu, nvidia: dict[str, Identity]) -> Identity:
    if gpu.driver == "amdgpu":
        path = bus.path(gpu.address)
        return Identity(read_text(f"{path}/unique_id") or None, read_text(f"{path}/product_name") or None)
    return nvidia.get(gpu.address, Identity())


def driver_versions(bus: Bus) -> dict[str | None, str]:
    """By driver name. The version of vfio-pci says nothing about a card."""
    drivers = {gpu.driver for gpu in bus.gpus.values() if gpu.driver and not gpu.on_vfio}
    return {driver: read_text(f"{bus.sysfs}/module/{driver}/version") for driver in drivers}
