"""Putting a set's new orders through the order checks."""

from collections.abc import Iterable

from gpuhold.api.claims import Claim
from gpuhold.rules.fit.order_checks import check_end, check_order
from gpuhold.rules.fit.trial import Trial
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import Plan, combine, wait, wake_on
from gpuhold.rules.steps.shared.queue_key import QueueKey, queue_key


def admit(context: Context, orders: Iterable[Claim], key: QueueKey | None = None) -> tuple[list[Claim], Plan]:
    """The orders that pass together, and a plan in which the others wait, under `key` or else each under its own."""
    view = context.view
    trial = Trial(view)
    admitted: list[Claim] = []
    waits: list[Plan] = []
    for claim in orders:
        if failure := check_end(view, claim, context.now) or check_order(trial, claim):
            waits += (
                wait([claim], failure.refusal),
                wake_on(key or queue_key(context.view, [claim]), *failure.wake_on),
            )
        elif claim.namespace in view.namespaces and view.classes[claim.class_name].has_finalizer:
            admitted.append(claim)
            trial.order(claim)
        else:
            # Its budgets are not known yet, or its class could still vanish under it. Either ends in a moment.
            waits.append(wait([claim], None))
    return admitted, combine(*waits)
