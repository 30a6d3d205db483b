"""Read a class's price as people type it."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

from .gpuhold_host.api_client import Json
from .typed_fields import Readers, read_map

_AMOUNT = re.compile(r"[0-9]{1,12}(\.[0-9]{1,9})?")


def price(given: Json) -> Json:
    return read_map(given, _FIELDS, required=("currency", "per_hour"))


def _currency(given: Any) -> str:
    if not re.fullmatch("[A-Z]{3}", code := str(given).strip().upper()):
        raise ValueError(f"is {given!r}. Give a code of three letters, like EUR or USD")
    return code


def _amount(given: Any) -> str:
    """Text is kept digit for digit. YAML reads an unquoted 2.50 as 2.5, so a number gets its cents back."""
    text = str(given).strip()
    if isinstance(given, float):
        whole, _, fraction = f"{Decimal(text):f}".partition(".")
        text = f"{whole}.{fraction:0<2}"
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise ValueError(f"is {text!r}, which could be {text.replace(',', '.')} or {text.replace(',', '')}. Write one")
    if not _AMOUNT.fullmatch(amount := text.replace(",", ".")):
        raise ValueError(
            f"is {text[:40]!r}. Write it like 2.49, with at most 9 decimals and no sign, currency or thousands mark"
        )
    return amount


_FIELDS: Readers = {
    "currency": ("currency", _currency),
    "per_hour": ("perHour", _amount),
    "on_demand_per_hour": ("onDemandPerHour", _amount),
    "spot_per_hour": ("spotPerHour", _amount),
}
