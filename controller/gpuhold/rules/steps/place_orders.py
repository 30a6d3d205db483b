"""New orders that pass the order checks get a node, together with the rest of their set."""

from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.steps.shared.claim_writes import place
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.orders import admit
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine
from gpuhold.rules.steps.shared.queue_key import queue_key
from gpuhold.rules.steps.shared.room import wait_for_room


def place_orders(context: Context) -> Plan:
    claims = context.live_claims
    new = [claim for claim in claims if claim.is_order and not claim.on_demand and claim.key not in context.waiting]
    if not new:
        return NOTHING
    orders, refused = admit(context, new)
    if not orders:
        return refused
    key, admitted = queue_key(context.view, orders), {claim.key for claim in orders}
    together = [claim for claim in claims if not claim.is_order or claim.key in admitted]
    demand = demand_of(context.view, together, now=context.now)
    if node := context.find_node(demand):
        return combine(refused, place(context, together, node, key))
    return combine(refused, wait_for_room(context, orders, together, demand, key))
