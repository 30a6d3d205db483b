"""What all nodes serve, and which of them need a closer look, kept so that the metrics need not read every node."""

from collections.abc import Mapping, Set
from typing import Protocol

from gpuhold.rules.cache.ledger import add


class ReadOnlyNodeTotals(Protocol):
    @property
    def working(self) -> Mapping[str, int]: ...
    @property
    def troubled(self) -> Set[str]: ...


class NodeTotals:
    def __init__(self) -> None:
        # By class: the units that its Ready nodes serve.
        self.working: dict[str, int] = {}
        # The nodes that lack units, are under maintenance, or have raw use.
        self.troubled: set[str] = set()
        self._working_on: dict[str, Mapping[str, int]] = {}

    def replace(self, node: str, working: Mapping[str, int], *, is_troubled: bool) -> None:
        for class_name, units in self._working_on.pop(node, {}).items():
            add(self.working, class_name, -units)
        for class_name, units in working.items():
            add(self.working, class_name, units)
        if working:
            self._working_on[node] = working
        if is_troubled:
            self.troubled.add(node)
        else:
            self.troubled.discard(node)
