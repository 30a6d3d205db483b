"""With usage periods, an open hold leaves a record at each boundary. Every hold does so at once, so it goes last."""

from datetime import timedelta

from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import is_earlier
from gpuhold.api.usage import NO_PERIODS, next_period
from gpuhold.rules.steps.shared.claim_writes import close_period
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key

_WHILE_ENDING = timedelta(minutes=1)


def close_periods(context: Context) -> Plan:
    claims, period = context.holding_claims, context.config.usage_period
    if not claims or (period == NO_PERIODS and not any(claim.status.closed_period for claim in claims)):
        return NOTHING
    if any(_is_about_to_end(context, claim) for claim in claims):
        return Plan(wake_at=context.now + _WHILE_ENDING)
    if writes := [each for claim in claims if (each := close_period(context, claim))]:
        return write(*writes, key=queue_key(context.view, claims, Stage.BOOKKEEPING))
    return Plan(wake_at=next_period(context.now, period))


def _is_about_to_end(context: Context, claim: Claim) -> bool:
    """Its end may lie before the boundary, if no binder ran then. Its periods are closed once the hold has ended."""
    reservation = context.view.reservations.get(claim.reservation)
    if reservation and reservation.deleted and not claim.deleted:
        return True
    return is_earlier((reservation or claim).status.expires_at, context.now)
