"""One class's nodes, ordered by free units so that a search reads few of them."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from typing import Protocol


class ReadOnlyFreeUnits(Protocol):
    @property
    def by_node(self) -> Mapping[str, int]: ...
    @property
    def total(self) -> int: ...
    @property
    def largest(self) -> int: ...
    def nodes_with(self, units: int, *, emptiest_first: bool = False) -> Iterator[str]: ...


class FreeUnits:
    def __init__(self) -> None:
        # Has every node that takes new holds of the class, also a full one.
        self.by_node: dict[str, int] = {}
        self.total = 0
        self._names_by_free: dict[int, list[str]] = {}

    @property
    def largest(self) -> int:
        return max(self._names_by_free, default=0)

    def nodes_with(self, units: int, *, emptiest_first: bool = False) -> Iterator[str]:
        """The nodes with at least this many free units, the fullest first, and then by name."""
        for free in sorted(self._names_by_free, reverse=emptiest_first):
            if free >= units:
                yield from self._names_by_free[free]

    def set(self, node: str, free: int) -> int:
        """Returns the change in free units."""
        before, self.by_node[node] = self.by_node.get(node, 0), free
        if before == free:
            return 0
        if before:
            names = self._names_by_free[before]
            del names[bisect_left(names, node)]
            if not names:
                del self._names_by_free[before]
        if free:
            insort(self._names_by_free.setdefault(free, []), node)
        self.total += free - before
        return free - before

    def remove(self, node: str) -> None:
        self.set(node, 0)
        del self.by_node[node]
