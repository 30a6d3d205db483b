"""Nodes that refused a claim's pod, and that the claim avoids for a while."""

from collections.abc import Iterable

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan


def with_inherited_rejections(context: Context, claim: Claim) -> Claim:
    """A new template claim avoids the nodes that refused its controller's last pod."""
    inherited = claim.origin and context.view.rejections_of_controller(claim.origin.controller_uid)
    if inherited and claim.is_order:
        return replace(claim, status=replace(claim.status, rejected_nodes=inherited))
    return claim


def wake_when_a_rejection_ends(context: Context, claims: Iterable[Claim]) -> Plan:
    ends = [each.until for claim in claims for each in claim.status.rejected_nodes or () if each.until > context.now]
    return Plan(wake_at=min(ends)) if ends else NOTHING
