"""With usage periods, an open hold leaves a record at each boundary. Every hold does so at once, so it goes last."""

from gpuhold.api.usage import NO_PERIODS, next_period
from gpuhold.rules.steps.shared.claim_writes import close_period
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import NOTHING, Plan, write
from gpuhold.rules.steps.shared.queue_key import Stage, queue_key


def close_periods(context: Context) -> Plan:
    claims, period = context.holding_claims, context.config.usage_period
    if not claims or (period == NO_PERIODS and not any(claim.status.closed_period for claim in claims)):
        return NOTHING
    if writes := [each for claim in claims if (each := close_period(context, claim))]:
        return write(*writes, key=queue_key(context.view, claims, Stage.BOOKKEEPING))
    return Plan(wake_at=next_period(context.now, period))
