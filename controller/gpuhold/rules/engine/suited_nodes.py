"""The nodes whose labels suit each waiting set, so that a unit which comes free elsewhere costs that set nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping

from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.label_needs import LabelNeeds


class SuitedNodes:
    """A group of nodes is an integer with a bit for each, because thousands of sets may each suit thousands."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._positions: dict[str, int] = {}
        # By node: its labels when it was last judged.
        self._labels: dict[str, Mapping[str, str]] = {}
        self._suited: dict[LabelNeeds, int] = {}
        self._users: Counter[LabelNeeds] = Counter()
        self._by_label_key: Index[str, LabelNeeds] = Index()

    def group(self, nodes: Iterable[str]) -> int:
        return sum(1 << self._positions.setdefault(name, len(self._positions)) for name in set(nodes))

    def suits_any(self, needs: LabelNeeds, group: int) -> bool:
        return bool(self._suited[needs] & group)

    def add(self, needs: LabelNeeds) -> None:
        if needs not in self._suited:
            nodes = self._view.nodes
            self._suited[needs] = self.group(name for name, node in nodes.items() if needs.admits(node))
            if not self._labels:
                self._labels = {name: node.labels for name, node in nodes.items()}
            for key in needs.label_keys():
                self._by_label_key.add(key, needs)
        self._users[needs] += 1

    def discard(self, needs: LabelNeeds) -> None:
        self._users[needs] -= 1
        if not self._users[needs]:
            del self._users[needs], self._suited[needs]
            for key in needs.label_keys():
                self._by_label_key.discard(key, needs)

    def node_changed(self, name: str) -> None:
        if not self._suited:
            self._labels.clear()
            return
        node, before = self._view.nodes.get(name), self._labels.pop(name, None)
        if node is None:
            return
        self._labels[name] = node.labels
        affected: Iterable[LabelNeeds] = self._suited
        if before is not None:
            affected = {needs for key, _ in before.items() ^ node.labels.items() for needs in self._by_label_key[key]}
        bit = self.group([name])
        for needs in affected:
            self._suited[needs] = self._suited[needs] | bit if needs.admits(node) else self._suited[needs] & ~bit
