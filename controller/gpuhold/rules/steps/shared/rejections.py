"""Nodes that refused a claim's pod, and that the claim avoids for a while."""

from collections.abc import Iterable

from msgspec.structs import replace

from gpuhold.api.claims import Claim, Rejection
from gpuhold.api.pods import Consumer
from gpuhold.rules.cache.rejections import with_newest
from gpuhold.rules.output.writes import Write
from gpuhold.rules.steps.shared.claim_writes import set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan


def reject_node(context: Context, claim: Claim, rejection: Rejection) -> Write | None:
    status = replace(claim.status, rejected_nodes=with_newest(claim.status.rejected_nodes, rejection))
    return set_status(context, claim, status, "rejected node")


def oldest_first(context: Context, claims: Iterable[Claim]) -> list[str]:
    """The nodes that any of the claims avoids, by their latest rejection."""
    rejections = (each for claim in claims for each in claim.status.rejected_nodes or () if each.until > context.now)
    newest_first = reversed(sorted(rejections, key=lambda each: each.until))  # noqa: C413 (ties keep the list's order)
    return list(reversed(dict.fromkeys(each.node_name for each in newest_first)))


def with_inherited_rejections(context: Context, consumer: Consumer, claim: Claim) -> Claim:
    """A new template claim avoids the nodes that refused the pods before this one."""
    inherited = claim.origin and context.view.rejections_of_workload(consumer)
    if inherited and claim.is_order:
        return replace(claim, status=replace(claim.status, rejected_nodes=inherited))
    return claim


def wake_when_a_rejection_ends(context: Context, claims: Iterable[Claim]) -> Plan:
    ends = [each.until for claim in claims for each in claim.status.rejected_nodes or () if each.until > context.now]
    return Plan(wake_at=min(ends)) if ends else NOTHING
