"""Find the card of an AMD partition. In sysfs it is a platform device, with no link to its card."""

from __future__ import annotations

from .sysfs import list_names, number, read_text

UNDIVIDED = "SPX"


def is_divided(partition_mode: str | None) -> bool:
    """Whether a card in this mode, such as CPX/NPS4, is several devices."""
    compute = (partition_mode or "").partition("/")[0]
    return compute.endswith("PX") and compute != UNDIVIDED


def partition_nodes(sysfs: str) -> dict[str, list[str]]:
    """By the partition's name, such as amdgpu_xcp_3, its entries in /dev/dri."""
    folder = f"{sysfs}/devices/platform"
    return {name: list_names(f"{folder}/{name}/drm") for name in list_names(folder) if name.startswith("amdgpu_xcp")}


def partition_cards(sysfs: str) -> dict[str, str]:
    """By name, the PCI address of each active partition. Empty for a process that may not open the GPUs."""
    folder = f"{sysfs}/class/kfd/kfd/topology/nodes"
    by_node = {}
    for node in list_names(folder):
        lines = (line.partition(" ") for line in read_text(f"{folder}/{node}/properties").splitlines())
        values = {key: number(value) for key, _, value in lines}
        if (minor := values.get("drm_render_minor")) and (location := values.get("location_id")) is not None:
            # The three bits of the PCI function hold the partition's number instead.
            bus, device = location >> 8 & 0xFF, location >> 3 & 0x1F
            by_node[f"renderD{minor}"] = f"{values.get('domain') or 0:04x}:{bus:02x}:{device:02x}.0"
    return {name: by_node[node] for name, nodes in partition_nodes(sysfs).items() for node in nodes if node in by_node}
