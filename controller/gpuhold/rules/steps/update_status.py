"""No earlier step has anything to write. Record the usage of lost holds, and say why each claim waits."""

from msgspec.structs import replace

from gpuhold.api import names
from gpuhold.api.claims import Claim
from gpuhold.rules.output.events import Event
from gpuhold.rules.output.wording import card_failure
from gpuhold.rules.output.writes import Write
from gpuhold.rules.steps.shared.claim_writes import record_hold, set_status
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, combine, write
from gpuhold.rules.steps.shared.rejections import wake_when_a_rejection_ends


def update_status(context: Context) -> Plan:
    claims = context.live_claims
    plan = write(*(_update(context, claim) for claim in claims))
    return combine(plan, wake_when_a_rejection_ends(context, claims), _tell_of_failed_cards(context))


def _tell_of_failed_cards(context: Context) -> Plan:
    """People look at the pod or VM that misbehaves, so it gets an Event as well as the claim."""
    events = [
        Event(consumer, names.CARD_FAILED, f"claim {claim.name}: {card_failure(claim.node)}")
        for claim in context.holding_claims
        if context.view.has_failed_card(claim) and not claim.says_card_failed
        if (consumer := context.view.consumers.get(claim.consumer_uid))
    ]
    return Plan(events=tuple(events)) if events else NOTHING


def _update(context: Context, claim: Claim) -> Write | None:
    if not context.view.is_recorded(claim):
        return record_hold(context, claim)
    status, refusal = claim.status, context.waiting.get(claim.key)
    if claim.key in context.waiting and not refusal:
        return None
    if status.held_until:
        status = replace(status, recorded_hold=status.hold_number)
    return set_status(context, claim, status, "waiting" if refusal else "updated", refusal)
