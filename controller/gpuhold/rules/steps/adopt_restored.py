"""Make a status that was restored from a backup the claim's or reservation's own.

Until then the ledger keeps a restored hold's units from new orders, but it is no hold, and so displaces nobody.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.meta import find_condition, object_key, whole_seconds
from gpuhold.api.names import Phase
from gpuhold.api.reservations import Reservation, ReservationPhase
from gpuhold.api.restores import identity_of
from gpuhold.rules.cache.record_ends import RecordEnd, RecordEnds
from gpuhold.rules.fit.demand import demand_of
from gpuhold.rules.fit.restored_holds import finds_its_units, last_known_held, was_tentative, without_recorded_time
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.wording import units_of
from gpuhold.rules.output.writes import Write, patch_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, until_first_write, write
from gpuhold.rules.steps.shared.reservations import ReservationContext

# A reservation and its blocks come through two watches, so either can be seen first.
_WATCH_LAG = timedelta(seconds=30)
# An import that runs needs no remark.
_SLOW_IMPORT = timedelta(minutes=5)


def adopt_restored_claims(context: Context) -> Plan:
    plans = (_plan(context, claim) for claim in context.claims if _is_restoring(context, claim))
    # One at a time, because the next has to see which units this one has taken.
    return until_first_write(plans)


def without_restoring_claims(context: Context) -> Context:
    """For the other steps, which would take them for new orders."""
    keys = {claim.key for claim in context.claims if _is_restoring(context, claim)}
    if not keys:
        return context
    claims, live = (
        tuple(each for each in group if each.key not in keys) for group in (context.claims, context.live_claims)
    )
    return replace(context, claims=claims, live_claims=live)


def adopt_restored_reservation(context: ReservationContext) -> Plan | None:
    """None if no restore is busy with the reservation or its blocks. Only then do its other steps run."""
    reservation, blocks = context.reservation, context.view.blocks_of(context.key)
    if reservation and _awaits_status(context, reservation):
        return _wait(context, reservation)
    if any(_is_restoring(context, block) for block in blocks) and not (reservation and reservation.deleted):
        return NOTHING
    if not (reservation and reservation.restored):
        return None
    old = reservation.status
    if not reservation.deleted:
        if not context.config.enabled:
            return NOTHING
        certain = max(old.restored_at or reservation.created, reservation.created) + _WATCH_LAG
        if len(blocks) < old.replicas and context.now < certain:
            return Plan(wake_at=certain)
    waiting = reservation.waiting if old.phase is ReservationPhase.PENDING else None
    status = replace(
        old,
        written_for=identity_of(reservation),
        ordered_at=waiting and (old.ordered_at or waiting.last_transition_time),
        restored_at=whole_seconds(context.now),
        observed_generation=0,
        earmarks=None,
        idle_since=None,
    )
    return write(patch_status(reservation, status, "restored"))


def _awaits_status(context: Context, order: Claim | Reservation) -> bool:
    """Backup tools write it after the object. They are to run while the binder is disabled."""
    if order.status.phase or order.deleted:
        return False
    return order.importing or (order.from_backup and not context.config.enabled)


def _is_restoring(context: Context, claim: Claim) -> bool:
    return claim.restored is not None or (claim.from_backup and _awaits_status(context, claim))


def _plan(context: Context, claim: Claim) -> Plan:
    totals, reservation = context.view.usage_totals, context.view.reservations.get(claim.reservation)
    if not claim.restored:
        return _wait(context, claim)
    if not claim.deleted:
        # A disabled binder may lack the usage records, which Velero restores after the claims.
        if not context.config.enabled or (reservation and _awaits_status(context, reservation)):
            return NOTHING
        if claim.reservation and not reservation and context.now < claim.created + _WATCH_LAG:
            return Plan(wake_at=claim.created + _WATCH_LAG)
    return write(_adopt(context, claim, claim.restored, totals.ends)) if totals else NOTHING


def _wait(context: Context, order: Claim | Reservation) -> Plan:
    if not order.importing:
        return NOTHING
    if context.now < order.created + _SLOW_IMPORT:
        return Plan(wake_at=order.created + _SLOW_IMPORT)
    message = (
        "'kubectl gpu import' has not finished with it; ask your administrator to run that again, "
        f"or remove the annotation {names.IMPORT_ANNOTATION} to order anew"
    )
    return Plan(events=(Event(order, "Importing", message),))


def _adopt(context: Context, claim: Claim, restored: ClaimStatus, ends: RecordEnds) -> Write:
    waiting = find_condition(restored.conditions, names.WAITING)
    status = without_recorded_time(restored, _billed_until(context, claim, restored, ends), claim.created)
    status, event = _settle_hold(context, claim, status) if status.holds else (status, None)
    if status.phase is Phase.LOST:
        status = claim_status.detached(status)  # Its pod is gone, or has lost the units as well.
    if status.held_until and status.held_until <= (status.billed_from or status.held_since or status.held_until):
        status = replace(status, recorded_hold=status.recorded_hold if status.closed_period else status.hold_number)
    status = replace(
        status,
        written_for=identity_of(claim),
        ordered_at=restored.ordered_at or (waiting.last_transition_time if waiting and not status.held_since else None),
        exported_at=None,
        earmarks=None,
        # Nothing could run on it meanwhile, so its idle time starts again.
        idle_since=None,
        expires_at=status.granted_until if status.idle_since else status.expires_at,
    )
    if status.phase is not restored.phase:
        status = claim_status.with_conditions(status, None, context.now)
    return patch_status(claim, status, "restored", booking=_booking(context, claim, status), event=event)


def _billed_until(context: Context, claim: Claim, restored: ClaimStatus, ends: RecordEnds) -> RecordEnd:
    """A backup tool may have restored it into another namespace, while the original stands and is billed."""
    namespace, _, uid = (restored.written_for or "").partition("/")
    former_key = object_key(namespace or claim.namespace, claim.name)
    original = context.view.claims.get(former_key)
    if original and original.uid == uid:
        return RecordEnd(claim.created, is_last=True)
    return max(ends.latest(claim.key), ends.latest(former_key))


def _settle_hold(context: Context, claim: Claim, status: ClaimStatus) -> tuple[ClaimStatus, Event | None]:
    view = context.view
    reservation = view.reservations.get(claim.reservation)
    if reservation and was_tentative(claim, reservation):
        return claim_status.released(status, status.held_since or claim.created), None
    until = last_known_held(status, claim.created, reservation)
    if claim.deleted or (claim.origin and claim.origin.uid not in view.consumers):
        return claim_status.released(status, until), None
    if finds_its_units(view, claim, status, (reservation.status if reservation else status).granted_until):
        return status, None
    message = (
        f"restored from a backup, but {units_of(claim.count, claim.class_name)} are not free on node "
        f"{status.node_name}; it gets the next that are, before any new order"
    )
    until = until if status.exported_at else min([until, *_resales(context, status)])
    return claim_status.lost(replace(claim, status=status), until), Event(claim, "Lost", message)


def _resales(context: Context, status: ClaimStatus) -> list[datetime]:
    """When this cluster sold units of that node. From the first time on, the restored claim may not have had them."""
    starts = ((each.status.held_since, each.created) for each in context.view.claims_on(status.node_name or ""))
    return [since for since, created in starts if since and since >= created]


def _booking(context: Context, claim: Claim, status: ClaimStatus) -> ClaimStatus | None:
    """For a Lost claim, the units that it will get next. Otherwise a new order could take them during this write."""
    if status.holds:
        return status
    if status.phase is not Phase.LOST or claim.deleted or claim.origin:
        return None
    node = context.find_node(demand_of(context.view, [replace(claim, status=status, restored=None)]))
    if node is None:
        return None
    return claim_status.placed(status, node, context.view.classes[claim.class_name].resource, context.now)
