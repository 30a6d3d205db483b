"""How each device plugin names its devices and its resources. A new plugin is one entry in FORMS."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from .models import AMD, HABANA, INTEL, NVIDIA
from .sysfs import PCI_ADDRESS

UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Any form may end in the number of a shared replica: NVIDIA's plugin, Aliyun's, HAMi's and Intel's, and GKE's.
REPLICA = r"(?:(?:::|-_-|-|/vgpu)(?P<replica>[0-9]{1,9}))?"


class Key(Enum):
    """What an ID tells of its card. `device_ids.Locator` has a search for each."""

    NOTHING = auto()
    ADDRESS = auto()
    MDEV = auto()
    NVIDIA_UUID = auto()
    NVIDIA_MINOR = auto()
    DRM_CARD = auto()
    AMD_PARTITION = auto()


class Form(NamedTuple):
    # For the ID in lower case. Its group "key" is the key's value.
    pattern: str
    key: Key
    unit: str = "card"
    vendor_id: str | None = None
    # Whether the plugin numbers the replica of a card that it does not share, too.
    always_numbered: bool = False


FORMS = (
    Form(rf"(?P<key>{PCI_ADDRESS.pattern})", Key.ADDRESS),
    Form(rf"(?P<key>{UUID})", Key.MDEV),
    # NVIDIA's plugin, and those derived from it
    Form(rf"(?P<key>gpu-{UUID})", Key.NVIDIA_UUID, vendor_id=NVIDIA),
    Form(rf"mig-(?P<key>gpu-{UUID})/[0-9]+/[0-9]+", Key.NVIDIA_UUID, "mig", NVIDIA),
    Form(rf"(?P<key>mig-{UUID})", Key.NOTHING, "mig", NVIDIA),
    # GKE
    Form(r"nvidia(?P<key>[0-9]{1,3})", Key.NVIDIA_MINOR, vendor_id=NVIDIA),
    Form(r"nvidia(?P<key>[0-9]{1,3})/gi[0-9]+", Key.NVIDIA_MINOR, "mig", NVIDIA),
    # AMD's plugin, for all but a card's first partition, which goes by the card's address
    Form(r"(?P<key>amdgpu_xcp[_.][0-9]{1,4})", Key.AMD_PARTITION, "partition", AMD),
    # Intel's plugin
    Form(r"(?P<key>card[0-9]{1,4})", Key.DRM_CARD, always_numbered=True),
)
# On a host with that vendor's cards, these are GPU resources whatever their IDs.
RESOURCE_NAMES = {
    NVIDIA: re.compile(r"nvidia\.com/(?:p?gpu|mig-.+)(?:\.shared)?"),
    AMD: re.compile(r"amd\.com/(?:gpu(?:_[pv]f)?|[sdtqc]px_nps[0-9]+)"),
    INTEL: re.compile(r"gpu\.intel\.com/(?:i915|xe)"),
    HABANA: re.compile(r"(?:habana\.ai|intel\.com)/gaudi[0-9]*"),
}
_READERS = [(re.compile(form.pattern + REPLICA), form) for form in FORMS]


class DeviceId(NamedTuple):
    form: Form
    key: str
    replica: int | None


@lru_cache(maxsize=4096)
def read_id(device_id: str) -> DeviceId | None:
    """None if no form fits."""
    for pattern, form in _READERS:
        if match := pattern.fullmatch(device_id.lower()):
            return DeviceId(form, match["key"], int(match["replica"]) if match["replica"] else None)
    return None


def vendor_of(resource_name: str, device_id: str = "") -> str | None:
    """The vendor ID of the cards that the device's ID, or else the resource's name, stands for."""
    read = read_id(device_id)
    named = (vendor_id for vendor_id, pattern in RESOURCE_NAMES.items() if pattern.fullmatch(resource_name))
    return (read and read.form.vendor_id) or next(named, None)
