"""What a claim's or a reservation's status means for its class's line and earmarks."""

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.meta import ObjectRef
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.changes import Changes
from gpuhold.rules.cache.earmarks import earmarked_for
from gpuhold.rules.cache.line import rank_of
from gpuhold.rules.cache.reactions.update import Update
from gpuhold.rules.cache.store import Store


def update_line(update: Update, ref: ObjectRef) -> None:
    store, view, changes, _ = update
    order = view.get(ref)
    store.lines.leave(ref)
    if order and _waits_for_units(order):
        store.lines.join(order.class_name, rank_of(order, view.priority_of(order.namespace)))
        changes.report(kinds.CLASS, order.class_name)


def _waits_for_units(order: Claim | Reservation) -> bool:
    """A reservation's Lost blocks stand in line by themselves."""
    if order.deleted or not (waiting := order.waiting) or waiting.reason != Reason.CAPACITY:
        return False
    if isinstance(order, Claim):
        return not order.holds
    return not (order.closed_at or order.blocks_are_lost or order.is_for_later)


def update_earmarks(store: Store, changes: Changes, ref: ObjectRef) -> None:
    planned = (store.bookings if ref.kind is kinds.CLAIM else store.planned_statuses).get(ref.key)
    old, new = store.earmarks.of(ref), earmarked_for(store.objects[ref.kind].get(ref.key), planned)
    if old == new:
        return
    store.earmarks.replace(ref, new)
    for each in filter(None, (old, new)):
        changes.report(kinds.CLASS, each.class_name)
        changes.sets.update(
            dict.fromkeys(owner for owner in store.earmarks.collectors(each.class_name) if owner != ref)
        )
        store.ledger.touched_nodes.update(dict.fromkeys(each.units))
    if old:
        for node in old.units:
            changes.room.add(old.class_name, node)
