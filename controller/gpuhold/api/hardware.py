"""What one unit of a resource is: as a class demands it, and as a host reports it."""

from collections.abc import Iterator

from gpuhold.api.meta import Wire
from gpuhold.api.resources import units

# Drivers subtract what ECC and firmware reserve, so one card reads as 45Gi or 48Gi. Models differ by more.
_MEMORY_TOLERANCE = 0.1


class Hardware(Wire, frozen=True):
    """None is a field that a class does not compare, or that a host does not know."""

    model: str | None = None
    unit: str | None = None
    per_card: int | None = None
    memory: str | int | None = None


class Offer(Hardware, frozen=True):
    resource_name: str = ""
    # Other names of the same model, so that a better reading of a card is no change.
    aliases: tuple[str, ...] = ()

    def is_called(self, model: str) -> bool:
        return _plain(model) in map(_plain, filter(None, (self.model, *self.aliases)))


def differences(wanted: Hardware, offer: Offer) -> Iterator[str]:
    """For each field that both give and that differs, the offer's value, such as "unit mig"."""
    if wanted.model and offer.model and not offer.is_called(wanted.model):
        yield f"model {offer.model}"
    if wanted.unit and offer.unit and wanted.unit != offer.unit:
        yield f"unit {offer.unit}"
    if wanted.per_card and offer.per_card and wanted.per_card != offer.per_card:
        yield f"perCard {offer.per_card}"
    if wanted.memory and offer.memory:
        smaller, larger = sorted((units(wanted.memory), units(offer.memory)))
        if smaller < larger * (1 - _MEMORY_TOLERANCE):
            yield f"memory {offer.memory}"


def is_unknown(wanted: Hardware, offer: Offer) -> bool:
    """Whether the offer lacks a field that is wanted."""
    return any(getattr(wanted, name) and not getattr(offer, name) for name in Hardware.__struct_fields__)


def are_different(one: Offer, other: Offer) -> bool:
    """Of two readings of one card, the better has the other's name among its aliases."""
    return any(differences(one, other)) and any(differences(other, one))


def _plain(model: str) -> str:
    return " ".join(model.casefold().split())
