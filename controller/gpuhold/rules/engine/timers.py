"""Things that come due at a time."""

from datetime import datetime
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

T = TypeVar("T")


class Timers(Generic[T]):
    """Keeps only the earliest timer of each item. Whoever is woken early sets the later one again."""

    def __init__(self) -> None:
        self._heap: list[tuple[datetime, int, T]] = []
        self._tie_breaks = count()
        self._moments: dict[T, datetime] = {}

    @property
    def next(self) -> datetime | None:
        return self._heap[0][0] if self._heap else None

    def set(self, item: T, moment: datetime) -> None:
        if item not in self._moments or moment < self._moments[item]:
            self._moments[item] = moment
            heappush(self._heap, (moment, next(self._tie_breaks), item))

    def pop_due(self, now: datetime) -> list[T]:
        items = []
        while self._heap and self._heap[0][0] <= now:
            moment, _, item = heappop(self._heap)
            if self._moments.get(item) == moment:
                del self._moments[item]
                items.append(item)
        return items
