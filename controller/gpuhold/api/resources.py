"""Extended resources and their quantities."""

from collections.abc import Mapping
from functools import lru_cache

from kubernetes.utils import parse_quantity

Quantities = dict[str, str | int | float]

_LARGEST = 2**63 - 1


def is_extended(name: str) -> bool:
    return "/" in name and "kubernetes.io/" not in name


@lru_cache(maxsize=1024)
def units(quantity: str | int | float) -> int:
    """Whole units, rounded down. Raises ValueError for anything but a quantity of zero or more."""
    try:
        value = parse_quantity(str(quantity).strip())
        if value >= 0:
            return int(min(value, _LARGEST))
    except ArithmeticError:
        pass
    raise ValueError(f"{quantity!r} is not a count")


def extended_units(quantities: Mapping[str, str | int | float]) -> dict[str, int]:
    return {name: units(quantity) for name, quantity in quantities.items() if is_extended(name)}
