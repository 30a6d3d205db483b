"""Flag values as other Kubernetes controllers write them. Each function is an argparse `type`."""

from argparse import ArgumentTypeError
from datetime import timedelta
from typing import NamedTuple

import durationpy


class Address(NamedTuple):
    # None is every interface.
    host: str | None
    port: int


def boolean(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "false", "1", "0"):
        raise ArgumentTypeError(f"{text[:80]!r} is neither true nor false")
    return word in ("true", "1")


def duration(text: str) -> timedelta:
    # No lower-casing: 5M could be months.
    try:
        value: timedelta = durationpy.from_str(text.replace(" ", ""))
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f"{text[:80]!r} is not a duration; write it like 30s, 5m or 1h30m") from None
    if not timedelta(0) <= value <= timedelta(days=36500):
        raise ArgumentTypeError(f"{text[:80]!r} is not between 0 and 100 years")
    return value


def address(text: str) -> Address | None:
    if text.strip() == "0":
        return None
    host, colon, port = text.strip().rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ArgumentTypeError(
            f"{text[:80]!r} is not an address; write it like :8081 or 127.0.0.1:8081, or 0 for none"
        )
    return Address(host.strip("[]") or None, int(port))
