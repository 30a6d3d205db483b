"""GPUReservations."""

from gpuhold.api import kinds
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.reactions.update import Update, either


def reservation_changed(update: Update, old: Reservation | None, new: Reservation | None) -> None:
    store, view, changes, _ = update
    reservation = either(old, new)
    key = reservation.key
    if new:
        store.reservations_in_namespace.add(new.namespace, key)
    else:
        store.reservations_in_namespace.discard(reservation.namespace, key)
    if not new or new.deleted:
        update.set_aside(reservation.ref, {})
        changes.report(kinds.POD_WITH_SHARE, *store.carriers.of_reservation[key])
    changes.revisit_reservations([key])
    changes.report(kinds.RESERVATION_USE, key)
    if not (old and new and (old.next_batch, old.deleted) == (new.next_batch, new.deleted)):
        # That decides which blocks are granted, and which are in its shares.
        for block in view.blocks_of(key):
            changes.revisit_claims([block.key])
            if block.node:
                changes.shares[block.node] = None
