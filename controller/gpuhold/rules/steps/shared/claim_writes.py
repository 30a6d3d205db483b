"""The writes to a claim."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim, ClaimStatus
from gpuhold.api.pods import Consumer
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.events import event_for_change
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.writes import Write, add_finalizer, patch_status, record_usage
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import Plan, write
from gpuhold.rules.steps.shared.queue_key import QueueKey


def set_status(
    context: Context, claim: Claim, status: ClaimStatus, summary: str, refusal: Refusal | None = None
) -> Write | None:
    """None if the claim has that status already."""
    status = claim_status.with_conditions(status, refusal, context.now, card_failed=context.view.has_failed_card(claim))
    if status == claim.status:
        return None
    booking = status if status.holds or claim.holds else None
    return patch_status(claim, status, summary, booking=booking, event=event_for_change(claim, status))


def record_hold(context: Context, claim: Claim, booking: ClaimStatus | None = None) -> Write:
    """It counts as a write to the claim, so that the claim cannot change before its record exists."""
    record = record_usage(claim, claim.status.held_until or context.now)
    return replace(record, ref=claim.ref, version=claim.version, booking=booking)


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
        if attach and claim.key in to_attach:
            status = claim_status.attached(status, attach)
        if status is not claim.status:
            writes.append(hold(context, claim, status, summary))
    return write(*writes, key=key)


def detach(context: Context, claim: Claim, moment: datetime) -> Write | None:
    """For a deleted claim the same write ends the hold, because afterwards nothing would say when its use ended."""
    if claim.deleted and claim.holds:
        return end_hold(context, claim, max(claim.deleted, moment))
    return set_status(context, claim, claim_status.detached(claim.status), "detached")


def end_hold(context: Context, claim: Claim, moment: datetime) -> Write | None:
    return set_status(context, claim, claim_status.released(claim.status, moment), "released")
