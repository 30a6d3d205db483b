"""Book nodes for a reservation that starts later, and book others when those fail."""

from collections import Counter
from datetime import datetime

from gpuhold.api.names import Reason
from gpuhold.api.reservations import BookedNode, Reservation
from gpuhold.rules.cache.future_room import booked_units_left
from gpuhold.rules.fit.blocks import check_blocks
from gpuhold.rules.fit.bookings import Window, check_advance, place_booking
from gpuhold.rules.fit.order_checks import Failure, check_end
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.wording import blocks_of
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, wake_on, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key
from gpuhold.rules.steps.shared.reservations import ReservationContext, set_reservation_status


def book_reservation(context: ReservationContext) -> Plan:
    reservation = context.reservation
    start = reservation and reservation.lifetime.start_at
    if not (reservation and start) or reservation.closed_at or start <= context.now:
        return NOTHING
    return combine(_book(context, reservation, start), Plan(wake_at=start))


def _book(context: ReservationContext, reservation: Reservation, start: datetime) -> Plan:
    view, stored = context.view, reservation.booked_blocks
    end = reservation.status.granted_until or reservation.lifetime.end(start) or start
    window, kept = Window(reservation.class_name, reservation.count, start, end), _still_booked(context, reservation)
    lost = min(stored, reservation.replicas) - kept.total()
    # Blocks that it has lost come first, and go before new orders. Budgets count them already.
    missing, key = (
        lost or reservation.replicas - kept.total(),
        queue_key(context.view, [reservation], Stage.LOST if lost else Stage.ORDER),
    )
    if missing and (reservation.namespace not in view.namespaces or _class_is_unprotected(context, reservation)):
        return Plan(waiting={reservation.key: None})
    if missing:
        failure = None if lost and context.config.enabled else _check(context, reservation, start, missing)
        found = failure or place_booking(view, reservation, window, missing)
        if isinstance(found, Failure):
            refusal = _at_risk(reservation, lost) if lost else found.refusal
            return combine(Plan(waiting={reservation.key: refusal}), wake_on(key, *found.wake_on))
        kept += found
    booked = tuple(BookedNode(*each) for each in sorted(kept.items()))
    if booked == (reservation.status.booked_nodes or ()):
        return NOTHING
    return write(set_reservation_status(context, reservation, None, booked=booked), key=key)


def _still_booked(context: ReservationContext, reservation: Reservation) -> Counter[str]:
    """No more than it wants."""
    kept: Counter[str] = Counter()
    wanted = reservation.replicas
    for each in reservation.status.booked_nodes or ():
        room = booked_units_left(context.view, reservation, each.node_name) // reservation.count
        kept[each.node_name] = min(each.blocks, room, wanted)
        wanted -= kept[each.node_name]
    return +kept


def _class_is_unprotected(context: ReservationContext, reservation: Reservation) -> bool:
    gpu_class = context.view.classes.get(reservation.class_name)
    return gpu_class is not None and not gpu_class.has_finalizer


def _check(context: ReservationContext, reservation: Reservation, start: datetime, blocks: int) -> Failure | None:
    view = context.view
    return (
        check_advance(view, reservation, start, reservation.created)
        or (None if reservation.status.started_at else check_end(view, reservation, start))
        or check_blocks(view, context.config, reservation, blocks)
    )


def _at_risk(reservation: Reservation, lost: int) -> Refusal:
    message = (
        f"a node can no longer provide {blocks_of(lost, reservation)} that were booked, and no other has room; "
        "unless that changes, the reservation waits at its start, unbilled"
    )
    return Refusal(Reason.BOOKING_AT_RISK, message)
