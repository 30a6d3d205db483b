"""What `explain` says of an order's start and end, and of the waits that time or hours cause."""

from datetime import datetime

from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import is_earlier
from gpuhold.api.names import Reason
from gpuhold.cli.output import Block, Field, stamp
from gpuhold.cli.session import Order
from gpuhold.cli.views.lifetimes import end_of, end_text, has_expired, order_anew
from gpuhold.cli.views.stops import STOPS, stop_fixes
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.lifetimes import extension_refusal, start_of


def time_fields(view: View, order: Order) -> list[Block]:
    if isinstance(order, Claim) and order.reservation in view.reservations:
        return time_fields(view, view.reservations[order.reservation])
    if has_expired(order):
        end = end_of(order)
        return [Field("Ended:", stamp(end))] if end else []
    fields: list[Block] = []
    if order.lifetime.start_at and not isinstance(order, Claim) and order.is_for_later:
        fields.append(Field("Starts:", stamp(order.lifetime.start_at)))
    if ends := end_text(order):
        fields.append(Field("Ends:", ends))
    start = start_of(order)
    if start and (wanted := order.lifetime.end(start)) and is_earlier(order.status.granted_until, wanted):
        # A tenant sees neither budgets nor others' bookings, but the binder's Event has the cause.
        refusal = extension_refusal(view, order)
        cause = refusal.message if refusal else "its Events say why"
        fields.append(Field("Note:", f"it asks to end at {stamp(wanted)}, which has not been granted: {cause}"))
    return fields


def time_fixes(view: View, order: Order, now: datetime) -> list[str] | None:
    """None if its trouble, if any, lies elsewhere."""
    reason = order.waiting.reason if order.waiting else None
    if order.deleted:
        return None
    if has_expired(order):
        return [order_anew(order)]
    if reason in STOPS:
        return stop_fixes(view, order.namespace, now)
    if reason in (Reason.MAX_DURATION, Reason.MAX_ADVANCE):
        term, flags = (
            ("maxDuration", "an earlier end") if reason == Reason.MAX_DURATION else ("maxAdvance", "no --from")
        )
        return [f"{order_anew(order)} with {flags}", f"have an administrator allow it with a GPUBudget's {term}"]
    return None


def booking_fixes(order: Order) -> list[str]:
    """For a reservation whose start is still to come, and that lacks room then."""
    calendar = f"'kubectl gpu calendar --class {order.class_name}'"
    return [
        f"{order_anew(order)} for another time or with fewer blocks; {calendar} shows administrators what is free",
        "wait: it is booked by itself as soon as nodes have room for its whole time",
    ]
