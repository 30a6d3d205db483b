"""Where the first order in line collects units, and what it and the orders behind it wait for."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct

from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.earmarks import Purpose
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.fit.label_needs import LabelNeeds, label_needs
from gpuhold.rules.fit.node_filters import lacks_only_free_units
from gpuhold.rules.fit.trial import Trial


class Choice(NamedTuple):
    # By node: how many times the demand is to go there. That is more than once only for a reservation's blocks.
    blocks: Counter[str]
    # How many units the block that lacks most still lacks.
    worst_shortage: int


def closest_nodes(view: View, demand: Demand, blocks: int, present: Mapping[str, int]) -> Choice | None:
    """None if no nodes could ever fit it. On a tie it stays where it is collecting at `present`."""

    def entry(node: str, block: int) -> list[tuple[int, bool, str, int]]:
        shortage = _shortage(view, demand, node, block)
        return [] if shortage is None else [(shortage, block > present.get(node, 0), node, block)]

    heap = [each for node in view.free_units(demand.claims[0].class_name).by_node for each in entry(node, 1)]
    heapq.heapify(heap)
    chosen: Counter[str] = Counter()
    found = worst = 0
    while heap and found < blocks:
        shortage, _, node, block = heapq.heappop(heap)
        if block > 1 or _may_collect_on(view, demand, node):
            chosen[node], found, worst = block, found + 1, max(worst, shortage)
            for each in entry(node, block + 1):
                heapq.heappush(heap, each)
    return Choice(chosen, worst) if found == blocks else None


def _shortage(view: View, demand: Demand, node: str, block: int) -> int | None:
    """What that block lacks once the earlier ones have their units. None if the node is too small for it."""
    shortage = 0
    for name, units in demand.units_arriving_on(node).items():
        free = view.free_units(name).by_node.get(node)
        if free is None or _most_that_could_come_free(view, demand, node, name) < block * units:
            return None
        shortage += min(units, max(block * units - free, 0))
    return shortage


def _most_that_could_come_free(view: View, demand: Demand, node: str, class_name: str) -> int:
    """What the order's own set or reservation holds there stays."""
    own = sum(each.units for each in demand.claims if each.node == node and each.class_name == class_name)
    if demand.grows:
        blocks = (each for each in view.claims_on(node) if each.reservation == demand.grows)
        own += sum(each.count for each in blocks if each.holds and not each.deleted)
    return view.supply.served(node, view.classes[class_name].resource) - own


def _may_collect_on(view: View, demand: Demand, node: str) -> bool:
    """An order beside claims that hold units collects only where those are."""
    homes = {claim.node for claim in demand.claims if claim.node}
    earmarks = (each for claim in demand.claims for each in view.earmarks_on(node, claim.class_name))
    return (
        homes <= {node}
        and not any(each.purpose is Purpose.LOST for each in earmarks)
        and lacks_only_free_units(Trial(view), demand, view.nodes[node])
    )


class CloserNode(Struct, frozen=True):
    """Another node is closer to fitting than one where it collects. Without a `shortage`: it could collect at all."""

    demand: Demand
    blocks: int
    present: tuple[tuple[str, int], ...] = ()
    shortage: int | None = None

    @property
    def topics(self) -> list[str]:
        return sorted({claim.class_name for claim in self.demand.claims})

    @property
    def label_needs(self) -> LabelNeeds | None:
        return label_needs(self.demand)

    def is_met(self, view: View) -> bool:
        if self.shortage is None:
            return closest_nodes(view, self.demand, self.blocks, {}) is not None
        return self._is_one_closer(view, view.free_units(self.topics[0]).by_node)

    def is_met_by(self, view: View, changes: Changes) -> bool:
        if self.shortage is None and not self._is_large_enough(view):
            return False
        return self._is_one_closer(view, (node for name in self.topics for node in changes.room[name]))

    def _is_large_enough(self, view: View) -> bool:
        """Spares a reservation that is larger than its whole class a search after each release."""
        name, units = self.demand.claims[0].class_name, self.demand.claims[0].units
        resource, nodes = view.classes[name].resource, view.free_units(name).by_node
        return self.blocks == 1 or sum(view.supply.served(node, resource) // units for node in nodes) >= self.blocks

    def _is_one_closer(self, view: View, nodes: Iterable[str]) -> bool:
        present = dict(self.present)
        for node in nodes:
            shortage = _shortage(view, self.demand, node, present.get(node, 0) + 1)
            is_closer = shortage is not None and (self.shortage is None or shortage < self.shortage)
            if is_closer and _may_collect_on(view, self.demand, node):
                return True
        return False


class NobodyCollects(Struct, frozen=True):
    """Not with this priority or a higher one. A collector whose own has been lowered may no longer be ahead."""

    class_name: str
    priority: int

    @property
    def topics(self) -> tuple[str]:
        return (self.class_name,)

    @property
    def label_needs(self) -> None:
        return None

    def is_met(self, view: View) -> bool:
        collectors = map(view.get, view.earmarks.collectors(self.class_name))
        return all(view.priority_of(each.namespace) < self.priority for each in collectors)

    def is_met_by(self, view: View, changes: Changes) -> bool:
        return self.is_met(view)
