"""Note in its claims the node that refused a pod, before they are detached, so that they move for the next pod."""

from msgspec.structs import replace

from gpuhold.api.claims import Claim, Rejection
from gpuhold.rules.cache.rejections import AVOID_NODE_FOR
from gpuhold.rules.output.events import Event
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.rejections import reject_node


def remember_rejections(context: Context) -> Plan:
    writes = []
    for claim in context.holding_claims:
        rejections = context.view.rejections_of_consumer(claim.consumer_uid)
        if rejections and rejections[-1].until > context.now and not _is_noted(claim, rejections[-1]):
            newest = rejections[-1]
            message = f"node {newest.node_name} refused the pod ({newest.reason}); the next one tries another if it can"
            if noted := reject_node(context, claim, newest):
                writes.append(replace(noted, event=Event(claim, "NodeRejected", message)))
    return write(*writes) if writes else NOTHING


def _is_noted(claim: Claim, rejection: Rejection) -> bool:
    """A node that keeps refusing does not cost a write each time."""
    if not claim.status.rejected_nodes:
        return False
    last = claim.status.rejected_nodes[-1]
    return last.node_name == rejection.node_name and last.until >= rejection.until - AVOID_NODE_FOR / 2
