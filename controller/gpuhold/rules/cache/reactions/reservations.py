"""GPUReservations."""

from gpuhold.api import kinds
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.calendar import Booking, booking_of
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.reactions.waiting import update_earmarks, update_line


def reservation_changed(update: Update, old: Reservation | None, new: Reservation | None) -> None:
    store, view, changes, _ = update
    reservation = either(old, new)
    key = reservation.key
    if new:
        store.reservations_in_namespace.add(new.namespace, key)
    else:
        store.reservations_in_namespace.discard(reservation.namespace, key)
    if not new or new.closed_at:
        update.set_aside(reservation.ref, {})
        changes.report(kinds.POD_WITH_SHARE, *store.carriers.of_reservation[key])
    changes.revisit_reservations([key])
    changes.report(kinds.RESERVATION_USE, key)
    if not (old and new and _meaning(old) == _meaning(new)):
        changes.report_accounts([reservation.namespace])  # Blocks are billed from their grant.
        for block in view.blocks_of(key):
            changes.revisit_claims([block.key])
            if block.node:
                store.ledger.touched_nodes[block.node] = None
                changes.room.add(block.class_name, block.node)
    update_calendar(update, key)
    if reservation.ref in store.lines:
        changes.report(kinds.CLASS, reservation.class_name)
    update_line(update, reservation.ref)
    update_earmarks(store, changes, reservation.ref)


def _meaning(reservation: Reservation) -> object:
    """What decides which of its blocks are granted, which are in its shares, and when bookings can have their units."""
    return reservation.next_batch, reservation.closed_at, reservation.status.granted_until, reservation.importing


def update_calendar(update: Update, key: str) -> None:
    store, view, changes, _ = update
    new = booking_of(view.reservations.get(key), store.planned_statuses.get(key))
    is_first = new is not None and not store.calendar.of_class(new.reservation.class_name)
    old = store.calendar.replace(key, new)
    if old == new or (old and new and old[1:] == new[1:]):
        return
    for booking, sign in ((old, -1), (new, +1)):
        if booking:
            reservation = booking.reservation
            store.ledger.count_booked(reservation.namespace, reservation.class_name, sign * sum(booking.units.values()))
            store.ledger.touched_nodes.update(dict.fromkeys(booking.units))
            changes.report(kinds.CLASS, reservation.class_name)
            changes.report_accounts([reservation.namespace])
    if old:
        _release(update, old)
    if is_first:
        # Until now the end of an order made no difference to where it fits, so its wake condition has none.
        changes.revisit_claims(each.key for each in view.claims.values() if each.waiting)
        changes.revisit_reservations(each.key for each in view.reservations.values() if each.waiting)


def _release(update: Update, booking: Booking) -> None:
    """Orders and extensions that the booking was in the way of may pass now."""
    for node in booking.units:
        update.changes.room.add(booking.reservation.class_name, node)
        holds = [each for each in update.view.claims_on(node) if update.view.firm_end(each)]
        update.changes.revisit_claims(each.key for each in holds)
        update.changes.revisit_reservations(each.reservation for each in holds if each.reservation)
