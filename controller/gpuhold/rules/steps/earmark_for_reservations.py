"""A reservation that is first in line, and has waited long enough, collects units for all the blocks that it lacks."""

from msgspec.structs import replace

from gpuhold.api.claims import Earmark
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.fit.blocks import block_demand
from gpuhold.rules.steps.shared.collecting import collect
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key
from gpuhold.rules.steps.shared.reservations import ReservationContext, set_reservation_status


def earmark_for_reservation(context: ReservationContext) -> Plan:
    reservation, refusal = context.reservation, context.waiting.get(context.key)
    if not reservation or (context.key in context.waiting and not refusal):
        return NOTHING
    waits_for_units = refusal is not None and refusal.reason is Reason.CAPACITY
    nodes, meanwhile = _collect(context, reservation) if waits_for_units else ({}, NOTHING)
    earmarks = tuple(Earmark(node, blocks * reservation.count) for node, blocks in nodes.items())
    if earmarks == (reservation.status.earmarks or ()):
        return meanwhile
    return combine(meanwhile, write(set_reservation_status(context, reservation, refusal, earmarks=earmarks)))


def _collect(context: ReservationContext, reservation: Reservation) -> tuple[dict[str, int], Plan]:
    view, blocks = context.view, reservation.replicas - len(context.blocks.granted)
    # Until it says that it waits, nothing tells since when an increase has.
    if blocks <= 0 or not reservation.waiting or (reservation.lifetime.start_at or context.now) > context.now:
        return {}, NOTHING
    key = queue_key(view, [reservation], Stage.ORDER)
    demand = block_demand(view, reservation, context.now)
    if reservation.status.granted_batches:
        demand = replace(demand, grows=reservation.key)
        key = key._replace(created=reservation.waiting.last_transition_time or key.created)
    return collect(context, [reservation], demand, blocks, key)
