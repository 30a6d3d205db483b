"""What a GPUNode must remember while a restarting kubelet offers nothing.

Afterwards the plugin sends its old list again, lost cards included. They would count as usable until the next sync,
and a host's last card would be forgotten for good, since nothing on the host ties its resource to GPUs any more.
"""

from __future__ import annotations

from typing import Any


def unconfirmed_losses(facts: dict[str, Any], stored: dict[str, Any]) -> list[dict[str, Any]]:
    """The `degraded` entries of resources that kubelet does not offer just now."""
    offered = {each["name"] for each in facts["plugin_resources"] or () if each["allocatable"]}
    working = {each["pci_address"] for each in facts["devices"] if each["responding"]}
    earlier = stored["devices"] or ()
    entries = {each["resourceName"]: each for each in stored["degraded"] or ()}
    # VFs that go while every card stays were turned off on purpose.
    if any(each["pciAddress"] not in working and each.get("function") != "vf" for each in earlier):
        for name in set(stored["resourceNames"] or ()) - entries.keys():
            units = {
                each["pciAddress"]: each.get("allocatable", 0) for each in earlier if each.get("resourceName") == name
            }
            if missing := [address for address in units if address not in working]:
                usable = sum(count for address, count in units.items() if address in working)
                entries[name] = {"resourceName": name, "usable": usable, "missing": missing}
    return [entry for name, entry in entries.items() if name not in offered]
