"""Lost claims get units again. Budgets are not asked, because a Lost claim has counted against them all along."""

from gpuhold.api.claims import Claim
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.refusals import node_went_down
from gpuhold.rules.steps.shared.claim_writes import hold, place
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, wait, write
from gpuhold.rules.steps.shared.queue_key import queue_key
from gpuhold.rules.steps.shared.room import wait_for_room


def rebind_lost(context: Context) -> Plan:
    lost = [claim for claim in context.live_claims if claim.lost]
    if not lost:
        return NOTHING
    key = queue_key(context.view, lost)
    if attached := [claim for claim in lost if context.view.is_in_use(claim)]:
        # Its pod may still run, so it can only return to its own node.
        for claim in attached:
            if _can_return(context.view, claim):
                back = claim_status.placed(claim.status, claim.node, claim.resource, context.now)
                return write(hold(context, claim, back, "returned"), key=key)
        return wait(lost, node_went_down(attached[0]))
    together = [claim for claim in context.live_claims if not claim.is_order]
    demand = demand_of(context.view, together)
    if target := context.find_node(demand):
        return place(context, together, target, key)
    return wait_for_room(context, lost, together, demand, key)


def _can_return(view: View, claim: Claim) -> bool:
    node = view.nodes.get(claim.node)
    # While the claim is Lost, its own pod counts as raw.
    own_pod = max(
        view.ledger.account(claim.node, claim.resource).balances.get(claim.consumer_uid or claim.reservation, 0), 0
    )
    fits = claim.spot or view.room(claim.node, claim.resource) + own_pod >= claim.count
    return node is not None and node.ready and fits and view.is_running(claim)
