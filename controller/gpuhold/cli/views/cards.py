"""A host's cards, as its GPUNode reports them."""

from collections.abc import Mapping
from enum import Enum

from msgspec.json import decode

from gpuhold.api.meta import Metadata, Wire
from gpuhold_host.id_forms import Key, read_id


class Health(str, Enum):
    HEALTHY = "healthy"
    UNHEALTHY = "unhealthy"
    # kubelet still offers it, but the host no longer has it.
    GONE = "gone"
    NOT_OFFERED = "unoffered"


class _User(Wire, frozen=True):
    namespace: str = ""
    pod: str = ""


class Card(Wire, frozen=True):
    pci_address: str
    model: str = ""
    function: str = ""
    profile: str = ""
    driver: str = ""
    iommu_group: int | None = None
    resource_name: str = ""
    healthy: bool | None = None
    # None when the host could not ask kubelet.
    allocatable: int | None = None
    used_by: _User | None = None

    @property
    def sort(self) -> tuple[str, ...]:
        """What a device plugin chooses its cards by."""
        return self.model, self.function, self.profile, self.driver


class _Degraded(Wire, frozen=True):
    resource_name: str
    usable: int
    missing: tuple[str, ...] = ()


class HostStatus(Wire, frozen=True):
    devices: tuple[Card, ...] = ()
    resource_names: tuple[str, ...] = ()
    degraded: tuple[_Degraded, ...] = ()

    def offered(self, resource: str) -> int | None:
        """The units that kubelet offered when the host asked, or None if the report does not tell."""
        cards = [card for card in self.devices if card.resource_name == resource]
        if not cards:
            return None
        degraded = next((each for each in self.degraded if each.resource_name == resource), None)
        return degraded.usable + len(degraded.missing) if degraded else sum(card.allocatable or 0 for card in cards)


class HostReport(Wire, frozen=True):
    metadata: Metadata
    status: HostStatus = HostStatus()


def decode_host_report(raw: bytes) -> HostReport:
    return decode(raw, type=HostReport)


def card_health(status: HostStatus, lost: Mapping[str, int]) -> dict[str, Health]:
    """By PCI address, or for a card that is gone by its device ID. `lost` has the node's lost units by resource."""
    health = {}
    for card in status.devices:
        if card.healthy is not None:
            health[card.pci_address] = Health.HEALTHY if card.healthy else Health.UNHEALTHY
        elif card.allocatable == 0 and card.function != "pf":
            health[card.pci_address] = Health.NOT_OFFERED
    unoffered = [card for card in status.devices if health.get(card.pci_address) is Health.NOT_OFFERED]
    missing = {each.resource_name: each.missing for each in status.degraded}
    for resource in sorted({*lost, *missing}):
        offered = [card for card in status.devices if card.resource_name == resource]
        failing = [card for card in offered if card.healthy is False]
        # kubelet leaves an unhealthy device out of its list, so the host cannot name the resource that it belongs to.
        sorts = {card.sort for card in offered or unoffered}
        alike = [card for card in unoffered if card.sort in sorts]
        if len(alike) <= lost.get(resource, 0) - len(missing.get(resource, ())):
            health |= {card.pci_address: Health.UNHEALTHY for card in alike}
        named = {name for card in status.devices for name in (card.pci_address, str(card.iommu_group))}
        gone = dict.fromkeys(filter(None, map(_card_of, missing.get(resource, ()))))
        if len(gone) > len(failing):
            health |= {name: Health.GONE for name in gone if name not in named}
    return health


def _card_of(device_id: str) -> str | None:
    """A shared or divided card has an ID for each part, such as GPU-1::0. None if the ID does not tell its card."""
    read = read_id(device_id)
    if not read:
        return device_id.partition("::")[0]
    if read.form.key is Key.AMD_PARTITION:
        return None
    if read.form.key is Key.ADDRESS:
        return read.key
    start = device_id.lower().index(read.key)
    # A minor number alone would say nothing.
    return device_id[0 if read.form.key is Key.NVIDIA_MINOR else start : start + len(read.key)]
