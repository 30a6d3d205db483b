"""The first order in line that has waited long enough collects units, so that smaller ones cannot starve it."""

from gpuhold.rules.steps.shared.collecting import collect
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine
from gpuhold.rules.steps.shared.waiting_orders import is_making_room, new_orders, set_earmarks, waiting_for_units


def earmark_for_orders(context: Context) -> Plan:
    orders = new_orders(context) if context.waiting else []
    if not orders or any(map(is_making_room, orders)):
        return NOTHING
    classes = [context.view.classes.get(claim.class_name) for claim in orders]
    found = waiting_for_units(context, orders) if all(each and each.spec.earmark_after for each in classes) else NOTHING
    if isinstance(found, Plan):
        return combine(found, set_earmarks(context, orders, None))
    nodes, meanwhile = collect(context, orders, found.demand, 1, found.key)
    return combine(meanwhile, set_earmarks(context, orders, next(iter(nodes), None)))
