"""What the nodes of each class have, kept so that no question has to read all nodes."""

from collections.abc import Collection, Hashable, Iterable
from typing import Generic, TypeVar

from gpuhold.rules.cache.ledger import add

T = TypeVar("T", bound=Hashable)


class Tally(Generic[T]):
    def __init__(self) -> None:
        self._counts: dict[str, dict[T, int]] = {}
        self._by_node: dict[str, list[tuple[str, T]]] = {}

    def of(self, class_name: str) -> Collection[T]:
        """Each value that some node of the class has."""
        return self._counts.get(class_name, {})

    def add(self, node: str, class_name: str, values: Iterable[T]) -> None:
        for value in values:
            self._by_node.setdefault(node, []).append((class_name, value))
            add(self._counts.setdefault(class_name, {}), value, +1)

    def remove_node(self, node: str) -> list[str]:
        """Returns the classes that it counted for."""
        entries = self._by_node.pop(node, [])
        for class_name, value in entries:
            add(self._counts[class_name], value, -1)
            if not self._counts[class_name]:
                del self._counts[class_name]
        return [class_name for class_name, _ in entries]
