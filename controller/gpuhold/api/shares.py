"""Shares: the extended resources with which the stock scheduler and kubelet count held and free units."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from gpuhold.api.meta import object_key

PREFIX = "gpuhold."
# A quota puts "requests." before a resource name, and the part before the slash must still be a DNS name.
_LONGEST_DOMAIN = 253 - len("requests.")


class Share(NamedTuple):
    """A held share has the key of a reservation, and a free or spot share the name of a class."""

    resource: str
    reservation: str = ""
    class_name: str = ""
    spot: bool = False


def held_share(reservation_key: str, resource: str) -> str:
    return f"{PREFIX}held.{reservation_key.replace('/', '.')}.{resource}"


def free_share(class_name: str, resource: str) -> str:
    return f"{PREFIX}free.{class_name}.{resource}"


def spot_share(class_name: str, resource: str) -> str:
    return f"{PREFIX}spot.{class_name}.{resource}"


def class_share(class_name: str, resource: str, *, spot: bool) -> str:
    return spot_share(class_name, resource) if spot else free_share(class_name, resource)


def is_too_long(share: str) -> bool:
    return len(share.partition("/")[0]) > _LONGEST_DOMAIN


@lru_cache(maxsize=4096)
def parse_share(name: str) -> Share:
    """Namespaces, reservations and classes have no dots in their names. An unknown share stands for no resource."""
    match name.removeprefix(PREFIX).split("."):
        case ["held", namespace, reservation, *resource]:
            return Share(".".join(resource), reservation=object_key(namespace, reservation))
        case ["free" | "spot" as sort, class_name, *resource]:
            return Share(".".join(resource), class_name=class_name, spot=sort == "spot")
    return Share("")


def split_shares(units: Mapping[str, int]) -> tuple[dict[str, int], dict[str, int]]:
    """The real resources, and the shares."""
    shares = {name: count for name, count in units.items() if name.startswith(PREFIX)}
    return {name: count for name, count in units.items() if name not in shares}, shares
