"""What tenants may know of a class's line and earmarks."""

from typing import NamedTuple

from gpuhold.api.catalog import PlaceInLine
from gpuhold.api.claims import Claim
from gpuhold.rules.cache.line import Rank
from gpuhold.rules.cache.view import View


class OnSale(NamedTuple):
    free: int
    largest: int


def units_on_sale(view: View, class_name: str) -> OnSale:
    """The free units that are not earmarked: on all nodes, and on the best one."""
    free = view.free_units(class_name)
    earmarked = {node: view.earmarked_units(node, class_name) for node in view.earmarks.nodes_of(class_name)}
    largest = 0
    for node in free.nodes_with(1, emptiest_first=True):
        largest = max(largest, free.by_node[node] - earmarked.get(node, 0))
        if node not in earmarked:
            break
    return OnSale(free.total - sum(earmarked.values()), largest)


def place_in_line(view: View, rank: Rank) -> PlaceInLine:
    order = view.get(rank.ref)
    units = order.count if isinstance(order, Claim) else order.count * max(order.replicas - order.status.replicas, 0)
    return PlaceInLine(rank.since, units, -rank.negated_priority, not rank.is_new, bool(order.status.earmarks))
