"""Idle claims leave a node that is being drained or that a raw pod has filled, and a split set gathers on one node."""

from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.maintenance import cordoned_or_in_maintenance
from gpuhold.rules.fit.mobility import is_displaced, is_draining, stays
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.output import refusals
from gpuhold.rules.steps.shared.claim_writes import place
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, wait, wake_on
from gpuhold.rules.steps.shared.queue_key import queue_key


def move_idle_holds(context: Context) -> Plan:
    view, holding = context.view, context.holding_claims
    kept_nodes = {claim.node for claim in holding if view.is_pinned(claim) or stays(view, claim)}
    draining = [claim for claim in holding if claim.node not in kept_nodes and is_draining(view, claim)]
    displaced = [claim for claim in holding if is_displaced(view, claim) and not view.is_pinned(claim)]
    is_split = len({claim.node for claim in holding}) > 1
    if not (draining or displaced or is_split):
        return NOTHING
    key = queue_key(context.view, holding)
    demand = demand_of(view, holding, leaving=frozenset(claim.node for claim in draining))
    if target := context.find_node(demand):
        return place(context, holding, target, key)
    return combine(
        wait(displaced, refusals.displaced(holding, context.config)),
        wait(draining, cordoned_or_in_maintenance(view, holding)),
        wake_on(key, NodeFits(demand)),
    )
