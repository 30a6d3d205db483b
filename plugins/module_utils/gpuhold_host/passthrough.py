"""Say what keeps a GPU from being passed through to a virtual machine."""

from __future__ import annotations

from .pci import Bus, Gpu


def blockers(bus: Bus, gpu: Gpu) -> list[str]:
    """Each blocker with its fix; none when the function is ready."""
    found = []
    if gpu.iommu_group is None:
        found.append(
            f"{gpu.address} has no IOMMU group: enable VT-d or AMD-Vi in the firmware "
            "and, on an Intel CPU, boot with intel_iommu=on"
        )
    if not gpu.on_vfio:
        state = f"is on driver {gpu.driver}" if gpu.driver else "has no driver"
        fix = f"disable its {gpu.vfs} VFs, then bind it" if gpu.vfs else "bind it"
        found.append(f"{gpu.address} {state}: {fix} to vfio-pci")
    if gpu.iommu_group is not None:
        for address in bus.group_members(gpu.iommu_group):
            other = bus.function(address)
            if other is None or other is gpu or other.is_bridge or other.on_vfio or other.driver in (None, "pci-stub"):
                continue
            fix = "bind it to vfio-pci" + ("" if other.slot == gpu.slot else ", or move the card to an isolated slot")
            found.append(f"{address} shares IOMMU group {gpu.iommu_group} and is on driver {other.driver}: {fix}")
    return found
