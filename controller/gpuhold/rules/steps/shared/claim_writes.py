"""The writes to a claim."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim, ClaimStatus, Period, usage_record_name
from gpuhold.api.meta import whole_seconds
from gpuhold.api.pods import Consumer
from gpuhold.api.restores import identity_of
from gpuhold.api.usage import NO_PERIODS, Rate, next_period
from gpuhold.rules.cache.billing import last_period, usage_to_record
from gpuhold.rules.fit.clearing import runs_anywhere
from gpuhold.rules.fit.lifetimes import with_ends
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.events import event_for_change
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.writes import Write, add_finalizer, patch_claim_status, record_usage
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import Plan, write
from gpuhold.rules.steps.shared.queue_key import QueueKey

_SECOND = timedelta(seconds=1)


def set_status(
    context: Context, claim: Claim, status: ClaimStatus, summary: str, refusal: Refusal | None = None
) -> Write | None:
    """None if the claim has that status already."""
    if status.hold_number != claim.status.hold_number:
        status = replace(status, price=_rate(context, claim))
    status = with_lifetime(context, claim, status)
    status = claim_status.with_conditions(status, refusal, context.now, card_failed=context.view.has_failed_card(claim))
    if status == claim.status:
        return None
    status = replace(status, written_for=identity_of(claim))
    booking = status if status.holds or claim.holds else None
    return _patch(context, claim, status, summary, booking=booking, event=event_for_change(claim, status))


def with_lifetime(context: Context, claim: Claim, status: ClaimStatus) -> ClaimStatus:
    """A block's end is its reservation's."""
    start = status.started_at or status.held_since
    if claim.reservation or not (start and status.in_budgets):
        return status
    is_idle = status.holds and not status.attached_to
    idle_since = (status.idle_since or whole_seconds(context.now)) if is_idle else None
    return with_ends(context.view, claim, status, start, context.now, idle_since=idle_since)


def record_hold(context: Context, claim: Claim, booking: ClaimStatus | None = None) -> Write:
    """The next write on the way to all the records of a hold that has ended."""
    last = last_period(claim, claim.status.held_until or context.now)
    return replace(
        close_period(context, claim) or _record(context, claim, usage_record_name(claim), last), booking=booking
    )


def close_period(context: Context, claim: Claim) -> Write | None:
    """The next write on the way to a record for each period that has ended within the hold.

    The claim says first that a period is closed, and its record follows. So no later end can fall before that record's.
    """
    status, period = claim.status, context.config.usage_period
    if status.closed_period and not context.view.is_period_recorded(claim):
        return _record(context, claim, usage_record_name(claim, status.closed_period), status.closed_period)
    wanted = replace(status, closed_period=None)
    if period != NO_PERIODS and (since := status.billed_from or status.held_since):
        boundary, last_second = (
            next_period(since, period),
            status.held_until - _SECOND if status.held_until else context.now,
        )
        if boundary <= last_second:
            # What the price was at an earlier boundary is not known, so only the last takes the present one.
            price = _rate(context, claim) if next_period(boundary, period) > context.now else status.price
            wanted = replace(
                status, closed_period=Period(since, boundary, status.price), billed_from=boundary, price=price
            )
    return None if wanted == status else _patch(context, claim, wanted, "closed period")


def _patch(context: Context, claim: Claim, status: ClaimStatus, summary: str, **extras: Any) -> Write:
    """Against the stored claim, since a step may work on a copy whose status it has already changed."""
    return patch_claim_status(context.view.claims[claim.key], status, summary, **extras)


def _record(context: Context, claim: Claim, name: str, period: Period) -> Write:
    """It counts as a write to the claim, so that the claim cannot change before its record exists."""
    record = record_usage(name, usage_to_record(context.view, context.config, claim, period))
    return replace(record, ref=claim.ref, version=claim.version)


def _rate(context: Context, claim: Claim) -> Rate | None:
    gpu_class = context.view.classes.get(claim.class_name)
    return gpu_class.spec.price.rate(claim.usage_type) if gpu_class and gpu_class.spec.price else None


def hold(context: Context, claim: Claim, status: ClaimStatus, summary: str) -> Write | None:
    """The next write on the way to a status that holds units.

    The finalizer and the last hold's usage record come first. They book the units, so that the claim keeps its turn.
    """
    if not claim.has_finalizer and not claim.deleted:
        return add_finalizer(claim, claim.finalizers, names.CLAIM_FINALIZER, booking=status)
    if not context.view.is_recorded(claim):
        return record_hold(context, claim, booking=status)
    return set_status(context, claim, status, summary)


def place(context: Context, claims: Sequence[Claim], node: str, key: QueueKey, attach: Consumer | None = None) -> Plan:
    """Bring all the claims to the node, and attach those of `attach`.

    Its first claim by name is attached alone. The others follow together, so that two consumers which name the same
    claims cannot each get a part of them, and many claims take no more decisions than two.
    """
    named = set(attach.claim_keys()) if attach else set()
    to_attach = {claim.key for claim in claims if claim.key in named and not claim.consumer_uid}
    if named and to_attach == named:
        to_attach = {min(named)}
    writes = []
    for claim in claims:
        status, summary = claim.status, "attached"
        if not (claim.holds and claim.node == node):
            status = claim_status.placed(status, node, context.view.classes[claim.class_name].resource, context.now)
            summary = "moved" if claim.holds else "bound"
            if claim.is_order and not claim.origin:
                status = replace(status, runs_anywhere=True)
        if attach and claim.key in to_attach:
            is_free_to_move = not claim.origin and runs_anywhere(context.view, attach)
            status = replace(claim_status.attached(status, attach), runs_anywhere=is_free_to_move or None)
        if status is not claim.status:
            writes.append(hold(context, claim, status, summary))
    return write(*writes, key=key)


def detach(context: Context, claim: Claim, moment: datetime) -> Write | None:
    """For a deleted claim the same write ends the hold, because afterwards nothing would say when its use ended."""
    if claim.deleted and claim.holds:
        return end_hold(context, claim, max(claim.deleted, moment))
    return set_status(context, claim, claim_status.detached(claim.status), "detached")


def end_hold(context: Context, claim: Claim, moment: datetime) -> Write | None:
    return set_status(
        context, claim, claim_status.released(claim.status, billed_until(context, claim, moment)), "released"
    )


def lost(context: Context, claim: Claim) -> ClaimStatus:
    return claim_status.lost(claim, billed_until(context, claim, context.now))


def billed_until(context: Context, claim: Claim, moment: datetime) -> datetime:
    """What runs on after the end because no binder was there to stop it is not billed."""
    reservation = context.view.reservations.get(claim.reservation)
    end = (reservation or claim).status.expires_at
    return end if end and end < min(moment, context.view.leading_since) else moment
