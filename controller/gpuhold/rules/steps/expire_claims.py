"""End a claim whose time is over: delete what runs on it, end its hold, and leave it Expired."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.kubevirt import VMI
from gpuhold.api.meta import Object
from gpuhold.rules.fit.lifetimes import short_enough_from
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.writes import Write, delete, delete_soon
from gpuhold.rules.steps.shared.claim_writes import billed_until, record_hold, set_status, with_lifetime
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, until_first_write, write
from gpuhold.rules.steps.shared.warnings import warn_of_the_end


def expire_claims(context: Context) -> Plan:
    """A budget can end a claim at any moment, so each is asked what its end would be."""
    claims = (each for each in context.claims if not each.reservation and (each.consumer_uid or not each.deleted))
    return until_first_write(_plan(context, claim) for claim in claims)


def _plan(context: Context, claim: Claim) -> Plan:
    if claim.expired:
        return _record(context, claim)
    if claim.is_order:
        end = claim.lifetime.end_at
        if end and end <= context.now:
            return write(
                set_status(context, claim, replace(claim_status.expired(claim.status, end), expires_at=end), "expired")
            )
        return Plan(wake_at=short_enough_from(context.view, claim, context.now) or end) if end else NOTHING
    status = with_lifetime(context, claim, claim.status)
    end = status.expires_at
    if not end:
        return NOTHING
    if end > context.now:
        return warn_of_the_end(context, claim, end, lambda: _users(context, claim))
    if end != claim.status.expires_at:
        return write(set_status(context, claim, status, "ending"))
    if removals := list(filter(None, _removals(context, claim))):
        return write(*removals)
    if context.view.is_pinned(claim):
        return NOTHING
    return write(
        set_status(context, claim, claim_status.expired(claim.status, _last_use(context, claim, end)), "expired")
    )


def _record(context: Context, claim: Claim) -> Plan:
    if not context.view.is_recorded(claim):
        return write(record_hold(context, claim))
    recorded = replace(claim.status, recorded_hold=claim.status.hold_number)
    return NOTHING if recorded == claim.status else write(set_status(context, claim, recorded, "updated"))


def _users(context: Context, claim: Claim) -> list[Object]:
    consumer = context.view.consumers.get(claim.consumer_uid)
    return [*context.view.pods_of(claim.consumer_uid), *([consumer] if isinstance(consumer, VMI) else [])]


def _removals(context: Context, claim: Claim) -> list[Write | None]:
    """A launcher is deleted too, because its VMI's own grace may be much longer."""
    message = f"deleted, because claim {claim.name} has expired"
    writes = [
        delete_soon(pod, "deleted pod of expired claim", Event(pod, "Expired", message))
        for pod in context.view.pods_of(claim.consumer_uid)
    ]
    consumer = context.view.consumers.get(claim.consumer_uid)
    if isinstance(consumer, VMI) and not (consumer.deleted or consumer.finished):
        writes.append(delete(consumer, "deleted VMI of expired claim", Event(consumer, "Expired", message)))
    return writes


def _last_use(context: Context, claim: Claim, end: datetime) -> datetime:
    if not claim.consumer_uid:
        return end
    ends = [pod.finished_at or context.now for pod in context.view.pods_of(claim.consumer_uid)]
    left = min(max(ends, default=context.now), context.now)
    # Such a claim would have ended with its pod, had a binder been there to see it.
    ends_with_use = claim.origin is not None or claim.deleted is not None
    return billed_until(context, claim, max(left, claim.deleted or left) if ends_with_use else max(left, end))
