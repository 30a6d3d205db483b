"""What a tenant is told before a claim or a reservation ends."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from gpuhold.api.lifetimes import time_text
from gpuhold.api.meta import Object
from gpuhold.rules.fit.lifetimes import Order, extension_refusal, start_of
from gpuhold.rules.output.events import Event
from gpuhold.rules.steps.shared.context import Context
from gpuhold.rules.steps.shared.plan import Plan

_WARNINGS = {"ExpiringSoon": timedelta(minutes=5), "Expiring": timedelta(hours=1)}


def warn_of_the_end(context: Context, order: Order, end: datetime, users: Callable[[], Iterable[Object]]) -> Plan:
    """Also wakes the set for the next warning, or for the end."""
    events = []
    if reason := next((reason for reason, ahead in _WARNINGS.items() if end - ahead <= context.now), None):
        message = f"{order.kind.name} {order.name} expires at {time_text(end)}, and its pods and VMs are then deleted"
        events += [Event(each, reason, message) for each in (order, *users())]
    start = start_of(order)
    if start and order.lifetime.end(start) and (refusal := extension_refusal(context.view, order)):
        events.append(Event(order, "NotExtended", f"it still ends at {time_text(end)}: {refusal.message}"))
    moments = (end, *(end - ahead for ahead in _WARNINGS.values()))
    return Plan(events=tuple(events), wake_at=min(each for each in moments if each > context.now))
