"""No earlier step of a reservation has anything to write. Say where it stands."""

from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.reservations import ReservationContext, set_reservation_status


def update_reservation(context: ReservationContext) -> Plan:
    refusal = context.waiting.get(context.key)
    if not context.reservation or (context.key in context.waiting and not refusal):
        return NOTHING
    return write(set_reservation_status(context, context.reservation, refusal))
