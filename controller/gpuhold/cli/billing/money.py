"""Costs. They are summed exactly, each currency by itself, and rounded only to be shown."""

from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from math import floor


def to_the_cent(amount: Fraction) -> Decimal:
    """Half a cent rounds up, as in a GPUAccount."""
    return Decimal(f"{floor(amount * 100 + Fraction(1, 2))}e-2")


def costs_text(costs: Mapping[str, Fraction]) -> str:
    """Such as "12.50 EUR and 3.00 USD"."""
    return " and ".join(f"{to_the_cent(amount)} {currency}" for currency, amount in sorted(costs.items()))


def costs_data(costs: Mapping[str, Fraction]) -> dict[str, str]:
    """Strings, so that no reader of the JSON takes money for a float."""
    return {currency: str(to_the_cent(amount)) for currency, amount in sorted(costs.items())}
