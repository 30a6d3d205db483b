"""GPUClaims, and the Workloads that mirror them."""

from gpuhold.api import kinds
from gpuhold.api.claims import Claim
from gpuhold.api.cozystack import Monitor, Workload
from gpuhold.api.lifetimes import is_earlier
from gpuhold.api.names import Phase
from gpuhold.rules.cache.index import Index
from gpuhold.rules.cache.reactions.update import Update, either
from gpuhold.rules.cache.reactions.vms import report_refused_vms
from gpuhold.rules.cache.reactions.waiting import update_earmarks, update_line
from gpuhold.rules.cache.store import Availability, Store


def claim_changed(update: Update, old: Claim | None, new: Claim | None) -> None:
    store, view, changes, _ = update
    if old:
        # Whatever write was in flight has landed or no longer can.
        store.ledger.count_claim(old, store.bookings.pop(old.key, None), -1)
        store.claim_totals.remove(old)
        for index, key in _index_entries(store, old):
            index.discard(key, old.key)
    if new:
        store.ledger.count_claim(new, None, +1)
        store.claim_totals.add(new)
        for index, key in _index_entries(store, new):
            index.add(key, new.key)
        _remember_rejections(update, new)
    claim = either(old, new)
    if not new:
        if claim.holds or not view.is_recorded(claim):
            changes.vanished.append(claim)
        store.recorded_holds.pop(claim.uid, None)
        store.recorded_periods.pop(claim.uid, None)
        store.last_used.pop(claim.uid, None)
        if store.usage_totals:
            store.usage_totals.counted.pop(claim.uid)
    elif old and new.holds and is_earlier(new.status.granted_until, old.status.granted_until):
        changes.room.add(new.class_name, new.node)  # For a booking.
    if new and _is_movable(new) and not (old and _is_movable(old)) and _makes_room(update, new):
        changes.room.add(new.class_name, new.node)
    update_line(update, claim.ref)
    update_earmarks(store, changes, claim.ref)
    changes.report_accounts([claim.namespace])
    reservations = [each.reservation for each in (old, new) if each and each.reservation]
    changes.revisit_reservations(reservations)
    changes.report(kinds.RESERVATION_USE, *reservations)
    changes.revisit_claims([claim.key])
    changes.report(kinds.CLASS, claim.class_name)
    if new and (not old or (old.holds and (not new.holds or old.resource != new.resource))):
        report_refused_vms(update, view.named_by[new.key])
    if view.availability(kinds.WORKLOAD) is Availability.SERVED:
        changes.report(kinds.WORKLOAD, claim.key)


def _index_entries(store: Store, claim: Claim) -> tuple[tuple[Index[str, str], str], ...]:
    return (
        (store.claims_on_node, claim.node),
        (store.movable_on_node, claim.node if _is_movable(claim) else ""),
        (store.claims_in_namespace, claim.namespace),
        (store.blocks_of_reservation, claim.reservation),
        (store.claims_of_consumer, claim.consumer_uid),
        (store.claims_of_consumer, claim.origin.uid if claim.origin else ""),
    )


def _is_movable(claim: Claim) -> bool:
    return claim.status.phase is Phase.BOUND and bool(claim.status.runs_anywhere) and not claim.deleted


def _makes_room(update: Update, claim: Claim) -> bool:
    gpu_class = update.view.classes.get(claim.class_name)
    return gpu_class is not None and gpu_class.makes_room


def _remember_rejections(update: Update, claim: Claim) -> None:
    """After a restart, the template claims that are left tell which nodes their controller's next pod should avoid."""
    if claim.origin and claim.origin.controller_uid and claim.status.rejected_nodes:
        recent = update.store.rejections_by_workload
        recent.add_if_unknown(claim.origin.controller_uid, claim.status.rejected_nodes, update.now)


def workload_changed(update: Update, old: Workload | None, new: Workload | None) -> None:
    update.changes.report(kinds.WORKLOAD, *(workload.claim_key for workload in (old, new) if workload))


def monitor_changed(update: Update, old: Monitor | None, new: Monitor | None) -> None:
    update.changes.report(kinds.WORKLOAD, *update.store.claims_in_namespace[either(old, new).namespace])
