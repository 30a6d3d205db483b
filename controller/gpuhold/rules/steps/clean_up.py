"""End things in the right order: the attachment, the hold, its usage record, the finalizer."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.rules.cache.view import Availability
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.writes import Write, add_finalizer, delete, remove_finalizer
from gpuhold.rules.steps.shared.block_ends import end_deleted_block
from gpuhold.rules.steps.shared.claim_writes import detach, end_hold, record_hold, set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write


def clean_up(context: Context) -> Plan:
    writes = [each for claim in context.claims if (each := _next_write(context, claim))]
    if writes:
        return write(*writes)
    if any(claim.consumer_uid or claim.origin for claim in context.claims):
        deadline = _when_vmis_count_as_gone(context)
        return Plan(wake_at=deadline) if deadline and deadline > context.now else NOTHING
    return NOTHING


def _next_write(context: Context, claim: Claim) -> Write | None:
    attachment, origin = claim.status.attached_to, claim.origin
    if claim.on_demand and _awaits_billing(context, claim):
        return None
    if claim.reservation and claim.deleted and (claim.holds or context.view.is_in_use(claim)):
        return end_deleted_block(context, claim, claim.deleted)
    if origin and origin.uid and _has_ended(context, origin.uid, origin.is_vmi):
        if claim.holds:
            return end_hold(context, claim, _end_of_template_use(context, claim, origin.uid))
        if not claim.deleted:
            return delete(claim, "deleted template claim")
    elif origin and attachment and claim.deleted and not claim.status.deleted_in_use:
        return set_status(context, claim, replace(claim.status, deleted_in_use=True), "updated")
    if attachment and _has_ended(context, attachment.uid, bool(attachment.vmi)):
        return detach(context, claim, _end_of_use(context, attachment.uid) or context.now)
    if claim.deleted:
        return None if attachment else _finish_deletion(context, claim, claim.deleted)
    if claim.status.in_budgets and not claim.has_finalizer:
        return add_finalizer(claim, claim.finalizers, names.CLAIM_FINALIZER)
    return None


def _awaits_billing(context: Context, claim: Claim) -> bool:
    """Even a deleted claim stays until its pod's node and start are in it."""
    pods = context.view.pods_of(claim.origin.uid) if claim.origin else ()
    return any(pod.awaits_billing for pod in pods)


def _finish_deletion(context: Context, claim: Claim, deleted: datetime) -> Write | None:
    if claim.holds:
        return detach(context, claim, deleted)
    if not context.view.is_recorded(claim):
        return record_hold(context, claim)
    if claim.has_finalizer:
        return remove_finalizer(claim, claim.finalizers, names.CLAIM_FINALIZER)
    if claim.finalizers and claim.status.held_until:
        # Somebody else's finalizer keeps the object. It must not count against budgets, or be billed after a restart.
        ended = claim_status.released(claim.status, claim.status.held_until)
        return set_status(context, claim, replace(ended, recorded_hold=ended.hold_number), "released")
    return None


def _has_ended(context: Context, uid: str, is_vmi: bool) -> bool:
    view = context.view
    if view.ungated_pods(uid):
        return False
    if consumer := view.consumers.get(uid):
        return consumer.finished
    if not is_vmi or view.availability(kinds.VMI) is Availability.SERVED:
        return True
    deadline = _when_vmis_count_as_gone(context)
    return deadline is not None and deadline <= context.now


def _when_vmis_count_as_gone(context: Context) -> datetime | None:
    """While their kind is not served, KubeVirt may only be upgrading. After the grace period it is taken as removed."""
    since = context.view.absent_since.get(kinds.VMI)
    return since + context.config.grace if since else None


def _end_of_use(context: Context, uid: str) -> datetime | None:
    """A finished pod tells when it ended, so a tenant does not pay for the binder's downtime. None if none is left."""
    ends = [pod.finished_at or context.now for pod in context.view.pods_of(uid) if not pod.temporary]
    return min(max(ends), context.now) if ends else None


def _end_of_template_use(context: Context, claim: Claim, uid: str) -> datetime:
    """The garbage collector deletes a template claim when its consumer goes, also while the binder is down."""
    collected = None if claim.status.deleted_in_use else claim.deleted
    return _end_of_use(context, uid) or collected or context.now
