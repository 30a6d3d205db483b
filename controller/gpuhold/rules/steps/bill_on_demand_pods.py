"""Give an on-demand pod's claims the node and the time that the scheduler chose. Then its finalizer can go."""

from datetime import datetime

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.api.pods import Pod
from gpuhold.api.shares import parse_share
from gpuhold.rules.fit.trespassers import installed_units, is_trespassing
from gpuhold.rules.output import claim_status
from gpuhold.rules.output.pod_writes import create_template_claim
from gpuhold.rules.output.writes import Write, remove_finalizer
from gpuhold.rules.steps.shared.claim_writes import hold
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.on_demand import on_demand_pods
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, needed_by, until_first_write, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key


def bill_on_demand_pods(context: Context) -> Plan:
    if not context.consumers:
        return NOTHING
    return until_first_write(
        needed_by(_bill(context, pod), pod) for pod in on_demand_pods(context) if pod.awaits_billing
    )


def _bill(context: Context, pod: Pod) -> Plan:
    view, references = context.view, pod.references_by_claim()
    # The pod's finalizer and its own times keep its bill exact however late this is, so pods and orders that wait go
    # first. One that is ending cannot wait: its owner wants it gone, and others want its place in their budgets.
    turn = None if pod.deleted or pod.finished else queue_key(view, [pod], Stage.BOOKKEEPING)
    done = write(remove_finalizer(pod, pod.finalizers, names.BILLING_FINALIZER), key=turn)
    if not pod.node and (pod.deleted or pod.finished):
        return done
    # Only an administrator can have forced a claim out. Its namespace may be going too, and then takes no new one.
    if not pod.deleted and (missing := [key for key in references if key not in view.claims]):
        return write(*(create_template_claim(pod, key, references[key]) for key in missing))
    if not pod.node:
        return NOTHING
    claims = (view.claims.get(key) for key in references)
    unbilled = [
        each for each in claims if each and each.origin and each.origin.uid == pod.uid and not each.status.held_since
    ]
    if not unbilled:
        return done
    if not (pod.finished or pod.is_spot) and (is_trespassing(view, pod) or not _has_room(context, pod, unbilled)):
        return NOTHING  # It is billed when there is room, or when it has ended. Either brings another look.
    return write(*(_start(context, pod, claim) for claim in unbilled), key=turn)


def _has_room(context: Context, pod: Pod, claims: list[Claim]) -> bool:
    """The claim of the pod that had the units before may not have been released yet."""
    for resource in {_resource(pod, claim) for claim in claims}:
        units = sum(claim.count for claim in claims if _resource(pod, claim) == resource)
        if context.view.ledger.account(pod.node, resource).held + units > installed_units(
            context.view, pod.node, resource
        ):
            return False
    return True


def _start(context: Context, pod: Pod, claim: Claim) -> Write | None:
    start = min(max(pod.scheduled_at or context.now, pod.created), context.now)
    status = claim_status.placed(claim.status, pod.node, _resource(pod, claim), start)
    if pod.finished:
        return hold(context, claim, claim_status.released(status, _end(context, pod, start)), "billed")
    return hold(context, claim, claim_status.attached(status, pod), "attached")


def _end(context: Context, pod: Pod, start: datetime) -> datetime:
    if pod.kubelet_refusal and pod.finished_at in (None, pod.deleted):
        return start  # It never ran, however late it was deleted.
    return min(pod.finished_at or context.now, context.now)


def _resource(pod: Pod, claim: Claim) -> str:
    """The class may have been renamed since."""
    return next(share.resource for share in map(parse_share, pod.shares) if share.class_name == claim.class_name)
