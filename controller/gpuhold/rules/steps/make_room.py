"""Clear one node for a waiting order, by moving idle claims straight to free units.

The node is earmarked first, so that nobody else takes what comes free. Then one set moves at a time.
"""

from gpuhold.rules.fit.clearing import RoomCanBeMade, find_clearing
from gpuhold.rules.steps.shared.claim_writes import place
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, wake_on
from gpuhold.rules.steps.shared.waiting_orders import is_making_room, new_orders, set_earmarks, waiting_for_units


def make_room(context: Context) -> Plan:
    orders = new_orders(context) if context.waiting else []
    if not orders:
        return NOTHING
    begun_on = next(
        (each.status.earmarks[0].node_name for each in orders if each.status.earmarks and is_making_room(each)), ""
    )
    give_up = set_earmarks(context, orders, None) if begun_on else NOTHING
    classes = [context.view.classes.get(claim.class_name) for claim in orders]
    found = waiting_for_units(context, orders) if all(each and each.makes_room for each in classes) else NOTHING
    if isinstance(found, Plan):
        return combine(found, give_up)
    if not (clearing := find_clearing(context.view, found.demand, begun_on)):
        return combine(wake_on(found.key, RoomCanBeMade(found.demand)), give_up)
    earmarking = set_earmarks(context, orders, clearing.node, making_room=True)
    if earmarking.writes or not clearing.moves:
        return earmarking
    return place(context, *clearing.moves[0], found.key)
