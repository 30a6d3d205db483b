"""Whether a waiting order may earmark units now, and where. Claims and reservations take turns at it."""

from collections.abc import Sequence
from datetime import timedelta

from gpuhold.api.claims import Claim
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.line import rank_of
from gpuhold.rules.fit.collecting import CloserNode, NobodyCollects, closest_nodes
from gpuhold.rules.fit.demand import Demand
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, wake_on
from gpuhold.rules.steps.shared.queue_key import QueueKey

# Nothing wakes an order when a node stops suiting it or its budget fills up. Only a class's collector has this timer,
# and pods that the scheduler refuses beside free units.
SECOND_LOOK = timedelta(minutes=1)


def collect(
    context: Context, orders: Sequence[Claim | Reservation], demand: Demand, blocks: int, key: QueueKey
) -> tuple[dict[str, int], Plan]:
    """By node: how many of its blocks it collects for there. The plan says when that can change."""
    view = context.view
    patience = [view.classes[each.class_name].earmark_after for each in orders]
    if None in patience:
        return {}, NOTHING
    rank = min(rank_of(each, view.priority_of(each.namespace)) for each in orders)
    if (due := rank.since + max(filter(None, patience), default=timedelta())) > context.now:
        return {}, Plan(wake_at=due)
    for name in sorted({each.class_name for each in orders}):
        collectors = map(view.get, view.earmarks.collectors(name))
        first = min((rank_of(each, view.priority_of(each.namespace)) for each in collectors), default=rank)
        if first < rank:
            return {}, wake_on(key, NobodyCollects(name, -first.negated_priority))
    present = {each.node_name: each.units // orders[0].count for each in orders[0].status.earmarks or ()}
    if not (choice := closest_nodes(view, demand, blocks, present)):
        return {}, wake_on(key, CloserNode(demand, blocks))
    chosen = dict(sorted(choice.blocks.items()))
    closer = CloserNode(demand, blocks, tuple(chosen.items()), choice.worst_shortage)
    return chosen, combine(wake_on(key, closer), Plan(wake_at=context.now + SECOND_LOOK))
