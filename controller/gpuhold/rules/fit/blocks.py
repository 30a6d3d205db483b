"""Whether a reservation may order so many more blocks, and where they all fit. The binder and the webhook both ask."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from gpuhold.api.catalog import GPUClass
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.api.shares import held_share, is_too_long
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.view import View
from gpuhold.rules.config import Config
from gpuhold.rules.fit.booking_filter import unbooked_units
from gpuhold.rules.fit.demand import Demand, demand_of
from gpuhold.rules.fit.earmark_filter import units_kept_from
from gpuhold.rules.fit.label_needs import LabelNeeds, label_needs
from gpuhold.rules.fit.lifetimes import end_of_order
from gpuhold.rules.fit.node_filters import fits
from gpuhold.rules.fit.order_checks import Failure, budgets_have_room, check_order
from gpuhold.rules.fit.search import nodes_that_fit
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.output.refusals import DISABLED, SHARES_DISABLED, Refusal, no_room_for_blocks


class BlocksFit(Struct, frozen=True):
    """The wake condition of a reservation that has found no room."""

    demand: Demand
    blocks: int

    @property
    def topics(self) -> tuple[str]:
        return (self.demand.claims[0].class_name,)

    @property
    def label_needs(self) -> LabelNeeds | None:
        return label_needs(self.demand)

    def is_met(self, view: View) -> bool:
        return bool(_find_nodes(view, self.demand, self.blocks))

    def is_met_by(self, view: View, changes: Changes) -> bool:
        trial = Trial(view)
        return any(fits(trial, self.demand, node) for node in changes.room[self.topics[0]]) and self.is_met(view)


def check_blocks(view: View, config: Config, reservation: Reservation, blocks: int) -> Failure | None:
    """Everything but capacity. A class's maxCount limits one block, and budgets all of them together."""
    if not config.enabled:
        return Failure(DISABLED)
    if not config.publish_shares:
        return Failure(SHARES_DISABLED)
    failure = check_order(Trial(view), reservation.as_order())
    if failure and failure.refusal.reason is not Reason.BUDGET:
        return failure
    gpu_class = view.classes[reservation.class_name]
    if is_too_long(held_share(reservation.key, gpu_class.resource)):
        message = f"its name and namespace are too long to go before {gpu_class.resource}; choose a shorter name"
        return Failure(Refusal(Reason.NAME_TOO_LONG, message))
    return budgets_have_room(Trial(view), reservation.as_order(blocks), gpu_class) if blocks > 0 else None


def place_blocks(view: View, reservation: Reservation, blocks: int, now: datetime) -> Counter[str] | Failure:
    """By node: how many of the blocks go there."""
    demand = block_demand(view, reservation, now)
    return _find_nodes(view, demand, blocks) or Failure(
        no_room_for_blocks(reservation, blocks), (BlocksFit(demand, blocks),)
    )


def crosses_a_booking(view: View, reservation: Reservation, nodes: Iterable[str], now: datetime) -> bool:
    """For nodes where its new blocks are set aside or bound. Until they are granted, their end can still move."""
    (block,) = block_demand(view, reservation, now).claims
    return any((unbooked_units(view, block, node) or 0) < 0 for node in nodes)


def block_demand(view: View, reservation: Reservation, now: datetime) -> Demand:
    demand = replace(
        demand_of(view, [reservation.as_order()]),
        earmark_owners=frozenset([reservation.ref] if reservation.status.earmarks else ()),
        goes_before_orders=bool(reservation.booked_blocks),
    )
    if view.calendar.of_class(reservation.class_name):
        status = reservation.status
        ends = (
            status.granted_until
            if status.started_at
            else end_of_order(view, reservation, reservation.lifetime.start_at or now)
        )
        demand = replace(demand, claims=(replace(demand.claims[0], ends=ends, own_booking=reservation.key),))
    return demand


def _find_nodes(view: View, demand: Demand, blocks: int) -> Counter[str] | None:
    """The same nodes as so many claims would get one after another, with one search for them all."""
    (block,) = demand.claims
    free = view.free_units(block.class_name)
    if free.total < blocks * block.units:
        return None
    nodes = nodes_that_fit(Trial(view), demand)
    usable = ((node, usable_units(view, demand, node)) for node in nodes)
    return share_out(view.classes[block.class_name], usable, block.units, blocks)


def usable_units(view: View, demand: Demand, node: str) -> int:
    (block,) = demand.claims
    free = view.free_units(block.class_name).by_node[node] - units_kept_from(view, demand, node, block.class_name)
    unbooked = unbooked_units(view, block, node)
    return free if unbooked is None else min(unbooked, free)


def share_out(gpu_class: GPUClass, rooms: Iterator[tuple[str, int]], units: int, blocks: int) -> Counter[str] | None:
    """Takes nodes with room for at least one block, the best first. None unless all the blocks fit."""
    if gpu_class.spec.placement == "Spread":
        chosen = _emptiest_first([(-room, node) for node, room in islice(rooms, blocks)], units)
    else:
        chosen = (node for node, room in rooms for _ in range(room // units))
    found = Counter(islice(chosen, blocks))
    return found if found.total() == blocks else None


def _emptiest_first(heap: list[tuple[int, str]], units: int) -> Iterator[str]:
    """The heap has each node with its free units, negated."""
    heapq.heapify(heap)
    while heap and -heap[0][0] >= units:
        negated, node = heap[0]
        heapq.heapreplace(heap, (negated + units, node))
        yield node
