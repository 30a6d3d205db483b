"""A claim whose node went down under its running pod turns Lost. It cannot move, because the pod may still run."""

from gpuhold.rules.cache.view import HoldProblem
from gpuhold.rules.output.refusals import node_went_down
from gpuhold.rules.steps.shared.claim_writes import lost, set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write


def lose_running_holds(context: Context) -> Plan:
    view = context.view
    writes = [
        set_status(context, claim, lost(context, claim), "lost", node_went_down(claim))
        for claim in context.holding_claims
        if view.hold_problem(claim) is HoldProblem.NODE_DOWN and view.is_running(claim)
    ]
    return write(*writes) if writes else NOTHING
