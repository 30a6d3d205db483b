"""A set's new orders that wait for nothing but units, and their earmarks."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuhold.api.claims import Claim, Earmark
from gpuhold.api.names import Reason
from gpuhold.rules.fit.demand import Demand, demand_of, pod_demand
from gpuhold.rules.fit.order_checks import overruns
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.steps.shared.claim_writes import set_status
from gpuhold.rules.steps.shared.collecting import SECOND_LOOK
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, wake_on, write
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage, queue_key

_FOR_UNITS = frozenset([Reason.CAPACITY, Reason.NODE_AFFINITY, Reason.UNSCHEDULABLE])


class WaitingOrders(NamedTuple):
    demand: Demand
    key: QueueKey


def new_orders(context: Context) -> list[Claim]:
    """Empty unless the earlier steps have said why each of them waits."""
    orders = [claim for claim in context.live_claims if claim.is_order and not claim.spot]
    return orders if all(context.waiting.get(claim.key) for claim in orders) else []


def waiting_for_units(context: Context, orders: list[Claim]) -> WaitingOrders | Plan:
    """Otherwise the plan says when that can change."""
    view, trial = context.view, Trial(context.view)
    if not all((refusal := context.waiting[claim.key]) and refusal.reason in _FOR_UNITS for claim in orders):
        return NOTHING
    if any(claim.class_name not in view.classes for claim in context.live_claims):
        return NOTHING
    pods = (pod for each in context.consumers for pod in view.pods_of(each.uid))
    pod = next((each for each in pods if not (each.node or each.deleted or each.finished)), None)
    key = queue_key(view, [pod] if pod and pod.class_shares else orders, Stage.ORDER)
    # An order that lacks both units and budget may go on saying Capacity. Budgets count an ungated pod already.
    for claim in orders if not pod or pod.gated else ():
        if overrun := next(overruns(trial, claim, view.classes[claim.class_name]), None):
            return wake_on(key, *overrun.wake_on)
        trial.order(claim)
    claims = context.live_claims
    demand = demand_of(view, claims, pod_demand(view, pod, claims) if pod else None, now=context.now)
    # Without regard to other orders' earmarks, or the answer would change whenever it gains or drops one of its own.
    if pod and not pod.gated and context.find_node(replace(demand, goes_before_orders=True)):
        # The scheduler refuses it for something else. Nothing would say when those units have gone to others.
        return Plan(wake_at=context.now + SECOND_LOOK)
    return WaitingOrders(demand, key)


def set_earmarks(context: Context, orders: Sequence[Claim], node: str | None, *, making_room: bool = False) -> Plan:
    writes = []
    for claim in orders:
        earmarks = (Earmark(node, claim.count, making_room),) if node else None
        if earmarks != claim.status.earmarks:
            status = replace(claim.status, earmarks=earmarks)
            each = set_status(context, claim, status, "earmarked" if node else "updated", context.waiting[claim.key])
            writes.append(each and replace(each, booking=status))
    return write(*writes, key=queue_key(context.view, orders) if node else None) if writes else NOTHING


def is_making_room(claim: Claim) -> bool:
    return any(each.making_room for each in claim.status.earmarks or ())
