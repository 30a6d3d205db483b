"""A reservation that is first in line, and has waited long enough, collects units for all the blocks that it lacks."""

from msgspec.structs import replace

from gpuhold.api.claims import Earmark
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.line import rank_of
from gpuhold.rules.fit.blocks import block_demand
from gpuhold.rules.steps.shared.collecting import collect
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, write
from gpuhold.rules.steps.shared.queue_key import QueueKey, Stage, queue_key
from gpuhold.rules.steps.shared.reservations import ReservationContext, set_reservation_status


def earmark_for_reservation(context: ReservationContext) -> Plan:
    reservation, refusal = context.reservation, context.waiting.get(context.key)
    if not reservation or (context.key in context.waiting and not refusal):
        return NOTHING
    waits_for_units = refusal is not None and refusal.reason is Reason.CAPACITY
    key = _place_in_line(context, reservation)
    nodes, meanwhile = _collect(context, reservation, key) if waits_for_units else ({}, NOTHING)
    earmarks = tuple(Earmark(node, blocks * reservation.count) for node, blocks in nodes.items())
    if earmarks == (reservation.status.earmarks or ()):
        return meanwhile
    status = set_reservation_status(context, reservation, refusal, earmarks=earmarks)
    return combine(meanwhile, write(status, key=key if earmarks else None))


def _place_in_line(context: ReservationContext, reservation: Reservation) -> QueueKey:
    key = queue_key(context.view, [reservation], Stage.ORDER)
    return key._replace(created=rank_of(reservation, -key.negated_priority).since)


def _collect(context: ReservationContext, reservation: Reservation, key: QueueKey) -> tuple[dict[str, int], Plan]:
    view, blocks = context.view, reservation.replicas - len(context.blocks.granted)
    # Until it says that it waits, nothing tells since when an increase has.
    if blocks <= 0 or not reservation.waiting or reservation.lifetime.starts_after(context.now):
        return {}, NOTHING
    demand = block_demand(view, reservation, context.now)
    if reservation.status.granted_batches:
        demand = replace(demand, grows=reservation.key)
    return collect(context, [reservation], demand, blocks, key)
