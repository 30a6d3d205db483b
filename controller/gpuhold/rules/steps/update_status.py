"""No earlier step has anything to write. Record the usage of lost holds, and say why each claim waits."""

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.rules.output.writes import Write
from gpuhold.rules.steps.shared.claim_writes import record_hold, set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import Plan, combine, write
from gpuhold.rules.steps.shared.rejections import wake_when_a_rejection_ends


def update_status(context: Context) -> Plan:
    claims = context.live_claims
    return combine(write(*(_update(context, each) for each in claims)), wake_when_a_rejection_ends(context, claims))


def _update(context: Context, claim: Claim) -> Write | None:
    if not context.view.is_recorded(claim):
        return record_hold(context, claim)
    status, refusal = claim.status, context.waiting.get(claim.key)
    if claim.key in context.waiting and not refusal:
        return None
    if status.held_until:
        status = replace(status, recorded_hold=status.hold_number)
    return set_status(context, claim, status, "waiting" if refusal else "updated", refusal)
