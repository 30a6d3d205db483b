"""Ending things in the right order: the attachment, the hold, its usage record, the finalizer."""

from datetime import datetime

from msgspec.structs import replace

from gpuhold.api import kinds, names
from gpuhold.api.claims import Claim
from gpuhold.rules import status
from gpuhold.rules.decision import Decision
from gpuhold.rules.store import Availability
from gpuhold.rules.writes import delete, set_finalizer


def keep_up(decision: Decision) -> None:
    for claim in decision.group.claims:
        attachment, origin = claim.status.attached_to, claim.origin
        if origin and origin.uid and not claim.deleted and _has_ended(decision, origin.uid, origin.is_vmi):
            decision.writes.append(delete(claim, "deleted template claim"))
        elif attachment and _has_ended(decision, attachment.uid, bool(attachment.vmi)):
            let_go(decision, claim, _end_of_consumer(decision, attachment.uid))
        elif claim.deleted and not attachment:
            _finish(decision, claim, claim.deleted)
        elif claim.status.counts and not claim.protected and not claim.deleted:
            decision.protect(claim)


def let_go(decision: Decision, claim: Claim, moment: datetime) -> None:
    """Detach. For a deleted claim the same write ends the hold, because it alone knows when."""
    if claim.deleted and claim.holds:
        decision.set_status(claim, status.released(claim.status, max(claim.deleted, moment)), "released")
    else:
        decision.set_status(claim, status.detached(claim.status), "detached")


def _finish(decision: Decision, claim: Claim, deleted: datetime) -> None:
    if claim.holds:
        let_go(decision, claim, deleted)
    elif not decision.store.is_recorded(claim):
        decision.record(claim)
    elif claim.protected:
        decision.writes.append(set_finalizer(claim, claim.finalizers, names.CLAIM_FINALIZER, present=False))
    elif claim.finalizers and claim.status.held_until:
        # Somebody else's finalizer keeps the object. It must not count against budgets, or be billed after a restart.
        ended = status.released(claim.status, claim.status.held_until)
        decision.set_status(claim, replace(ended, recorded_hold=ended.hold_number), "released")


def _has_ended(decision: Decision, uid: str, is_vmi: bool) -> bool:
    store = decision.store
    if store.released_pods(uid):
        return False
    if consumer := store.consumers.get(uid):
        return consumer.finished
    if not is_vmi or store.availability(kinds.VMI) is Availability.SERVED:
        return True
    # KubeVirt may only be upgrading. If it stays away, so do its VMs.
    if store.vmis_absent_since is None:
        return False
    deadline = store.vmis_absent_since + decision.policy.grace
    if deadline > decision.now:
        decision.wake(deadline)
    return deadline <= decision.now


def _end_of_consumer(decision: Decision, uid: str) -> datetime:
    """A finished pod tells when it ended, so a tenant does not pay for the binder's downtime."""
    ends = [pod.finished_at or decision.now for pod in decision.store.pods_of(uid)]
    return min(max(ends, default=decision.now), decision.now)
