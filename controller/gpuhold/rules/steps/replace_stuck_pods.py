"""Delete a pinned pod that cannot start on its node. A pin cannot be changed, so the cure is a new pod."""

from datetime import timedelta

from msgspec.structs import replace

from gpuhold.api.claims import Attachment, Claim
from gpuhold.api.names import Reason
from gpuhold.api.nodes import Node
from gpuhold.api.pods import Consumer, Pod
from gpuhold.rules.cache.rejections import rejection
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.demand import demand_of, pod_demand, rejected_nodes
from gpuhold.rules.fit.maintenance import cordoned_or_in_maintenance
from gpuhold.rules.fit.mobility import has_lost_units, is_displaced
from gpuhold.rules.fit.wake_conditions import NodeFits
from gpuhold.rules.output import refusals
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.refusals import Refusal
from gpuhold.rules.output.wording import total_units
from gpuhold.rules.output.writes import delete
from gpuhold.rules.steps.shared.claim_writes import set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.owners import is_recreated, run_strategy
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, until_first_write, wait, wake_on, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key
from gpuhold.rules.steps.shared.rejections import reject_node

# Long enough for the scheduler to preempt, or for a finishing pod to leave.
_SCHEDULER_TIMEOUT = timedelta(seconds=30)


def replace_stuck_pods(context: Context) -> Plan:
    if not context.consumers:
        return NOTHING
    return until_first_write(_check(context, consumer) for consumer in context.consumers)


def _check(context: Context, consumer: Consumer) -> Plan:
    view = context.view
    pods = view.ungated_pods(consumer.uid)
    if not pods or any(pod.node or pod.deleted for pod in pods):
        return NOTHING
    claims = [claim for claim in context.claims if claim.consumer_uid == consumer.uid]
    if not claims:
        return NOTHING
    pod, node = pods[0], view.nodes.get(claims[0].node)
    if node is None or any(claim.lost or has_lost_units(view, claim) for claim in claims):
        return _delete(context, consumer, pod, claims, "its node has lost the GPUs")
    if not node.cordoned and (patience := _give_the_scheduler_time(context, pod, claims, node)):
        return patience
    if not is_recreated(view, consumer):
        return _leave_alone(context, consumer, pod, claims, node)

    avoided = rejected_nodes(claims, context.now) | {node.name}
    elsewhere = demand_of(
        view, context.holding_claims, pod_demand(view, pod, claims), rejected=avoided, ignoring_pins_of=consumer.uid
    )
    if not context.find_node(elsewhere):
        when_there_is_room = wake_on(queue_key(context.view, [consumer], Stage.MOVE), NodeFits(elsewhere))
        return combine(_leave_alone(context, consumer, pod, claims, node), when_there_is_room)
    if node.cordoned:
        return _delete(context, consumer, pod, claims, "its node is cordoned")
    cause = f"the scheduler refuses its node{_quote(pod)}"
    return _reject_node(context, claims, node) or _delete(context, consumer, pod, claims, cause)


def _give_the_scheduler_time(context: Context, pod: Pod, claims: list[Claim], node: Node) -> Plan | None:
    """None once its time is up."""
    view = context.view
    since = view.unschedulable_since.get(pod.uid)
    # A node that is down or short of units for a moment has the whole grace period.
    if since is None or not node.ready:
        return NOTHING
    if view.reclaims.of(pod.key) or any(_is_short(view, claim) for claim in claims):
        return Plan(wake_at=context.now + _SCHEDULER_TIMEOUT)  # A shortage can also end because other claims leave.
    # After a restart, the claims' own condition shows that the time was already up.
    if since + _SCHEDULER_TIMEOUT > context.now and not any(claim.waits_for(Reason.NODE_REJECTED) for claim in claims):
        return Plan(wake_at=since + _SCHEDULER_TIMEOUT)
    return None


def _is_short(view: View, claim: Claim) -> bool:
    return view.supply.served(claim.node, claim.resource) < view.ledger.account(claim.node, claim.resource).held


def _reject_node(context: Context, claims: list[Claim], node: Node) -> Plan | None:
    """None once all the claims avoid the node."""
    newest = rejection(node.name, "Unschedulable", context.now)
    writes = [
        reject_node(context, each, newest) for each in claims if node.name not in rejected_nodes([each], context.now)
    ]
    return write(*writes) if writes else None


def _delete(context: Context, consumer: Consumer, pod: Pod, claims: list[Claim], cause: str) -> Plan:
    if run_strategy(context.view, consumer) == "Once":
        # For the step restart_once_vms.
        noted = Attachment(consumer.uid, vmi=consumer.name, replaced_pod_uid=pod.uid)
        if claims[0].status.attached_to != noted:
            return write(set_status(context, claims[0], replace(claims[0].status, attached_to=noted), "updated"))
    # The delete names the pod's version, so it fails if the pod has reached a node meanwhile.
    event = Event(consumer, "PodDeleted", f"deleted pod {pod.name}, which had not started: {cause}")
    return write(delete(pod, "deleted pinned pod", event))


def _leave_alone(context: Context, consumer: Consumer, pod: Pod, claims: list[Claim], node: Node) -> Plan:
    if node.cordoned:
        refusal = cordoned_or_in_maintenance(context.view, claims)
    elif any(is_displaced(context.view, claim) for claim in claims):
        refusal = refusals.displaced(claims, context.config)
    elif not claims[0].waits_for(Reason.NODE_REJECTED) and (noted := _reject_node(context, claims, node)):
        return noted
    else:
        refusal = _refused_by_scheduler(pod, claims, is_recreated(context.view, consumer))
    event = Event(consumer, refusal.reason.value, f"claim {claims[0].name}: {refusal.message}")
    return combine(wait(claims, refusal), Plan(events=(event,)))


def _refused_by_scheduler(pod: Pod, claims: list[Claim], recreated: bool) -> Refusal:
    advice = "it moves when another node has room"
    if not recreated:
        advice = "delete it and create it again: it then tries another node if one has the GPUs"
    message = (
        f"the scheduler refuses the pod on the node that holds {total_units(claims)}{_quote(pod)}; "
        f"a hold reserves no CPU or memory; {advice}"
    )
    return Refusal(Reason.NODE_REJECTED, message)


def _quote(pod: Pod) -> str:
    """A VMI goes on blaming our gate, so a VM's owner would not see the scheduler's words anywhere else."""
    return f" ({pod.scheduler_message})" if pod.scheduler_message else ""
