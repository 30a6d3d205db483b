"""Idle claims whose node has lost their units move to another node, or turn Lost."""

from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.mobility import has_lost_units
from gpuhold.rules.output import claim_status
from gpuhold.rules.steps.shared.claim_writes import lost, place, set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.queue_key import queue_key


def evacuate(context: Context) -> Plan:
    view, holding = context.view, context.holding_claims
    node = next((claim.node for claim in holding if has_lost_units(view, claim) and not view.is_pinned(claim)), None)
    if node is None:
        return NOTHING
    stranded = [claim for claim in holding if claim.node == node]
    if any(map(view.is_pinned, stranded)):
        # Part of the set runs there, so only what has to leave does.
        stranded = [claim for claim in stranded if has_lost_units(view, claim) and not view.is_pinned(claim)]
    key = queue_key(context.view, holding)
    # A split set that fits nowhere whole still keeps what it can.
    for claims in (holding, stranded):
        if target := context.find_node(demand_of(view, claims)):
            return place(context, claims, target, key)
    writes = []
    for claim in stranded:
        status = claim_status.detached(lost(context, claim))
        writes.append(set_status(context, claim, status, "lost", context.no_node(stranded)))
    return write(*writes, key=key)
