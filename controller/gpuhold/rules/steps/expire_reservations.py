"""End a reservation whose time is over. Once that is stored, its pods are deleted and its blocks released."""

from itertools import islice

from gpuhold.api.pods import Pod
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import delete_soon
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.reservations import (
    WRITES_AT_ONCE,
    ReservationContext,
    set_reservation_status,
    with_lifetime,
)
from gpuhold.rules.steps.shared.warnings import warn_of_the_end


def expire_reservation(context: ReservationContext) -> Plan:
    reservation = context.reservation
    if not reservation:
        return NOTHING
    if reservation.status.ended_at:
        message = f"deleted, because reservation {reservation.name} has expired"
        running = (pod for pod in _pods(context) if pod.node)
        writes = filter(
            None,
            (delete_soon(pod, "deleted pod of expired reservation", Event(pod, "Expired", message)) for pod in running),
        )
        return write(*islice(writes, WRITES_AT_ONCE))
    end = with_lifetime(context, reservation, reservation.status).expires_at
    if not end:
        return NOTHING
    if end > context.now:
        return warn_of_the_end(context, reservation, end, lambda: _pods(context))
    return write(set_reservation_status(context, reservation, None, ended_at=end))


def _pods(context: ReservationContext) -> list[Pod]:
    pods = (context.view.pods[key] for key in context.view.carriers.of_reservation[context.key])
    return [pod for pod in pods if not pod.finished]
