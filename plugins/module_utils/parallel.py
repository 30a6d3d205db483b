"""One request for each of many objects, a few at a time."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from .gpuhold_host.api_client import Json

REQUESTS_AT_ONCE = 8

T = TypeVar("T")


def for_each(request: Callable[[Json], T], items: list[Json]) -> list[T]:
    """The first error drops the requests that have not begun."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return list(pool.map(request, items))
