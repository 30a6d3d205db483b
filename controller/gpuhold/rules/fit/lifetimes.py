"""The end that an order gets, and whether a hold may be extended. The binder and the webhooks both ask here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TypeVar

from msgspec.structs import replace

from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import UNLIMITED, Ends, duration_text, earliest, is_earlier, parse_duration, time_text
from gpuhold.api.meta import whole_seconds
from gpuhold.api.names import Reason
from gpuhold.api.reservations import Reservation
from gpuhold.rules.cache.future_room import MARGIN, timeline
from gpuhold.rules.cache.view import View
from gpuhold.rules.fit.budgets import stop_refusal
from gpuhold.rules.output.refusals import Refusal

Order = Claim | Reservation
E = TypeVar("E", bound=Ends)


def end_of_order(view: View, order: Order, start: datetime) -> datetime | None:
    """An order without an end gets the longest that its budgets allow."""
    if end := order.lifetime.end(start):
        return end
    longest = _max_duration(view, order.namespace)
    return whole_seconds(start) + longest[0] if longest else None


def duration_refusal(view: View, order: Order, start: datetime, end: datetime | None) -> Refusal | None:
    longest = _max_duration(view, order.namespace)
    if longest and is_earlier(whole_seconds(start) + longest[0], end):
        message = f"GPUBudget {longest[1]} allows a hold of at most {duration_text(longest[0])}; choose an earlier end"
        return Refusal(Reason.MAX_DURATION, message)
    return None


def short_enough_from(view: View, order: Order, now: datetime) -> datetime | None:
    """When a waiting order's `endAt` comes within its budgets' maxDuration, if that is still to come."""
    longest, end = _max_duration(view, order.namespace), order.lifetime.end_at
    return end - longest[0] if longest and end and end - longest[0] > now else None


def start_of(order: Order) -> datetime | None:
    """From when its duration counts. None before its first bind."""
    if isinstance(order, Claim):
        return order.status.started_at or order.status.held_since
    return order.status.started_at


def extension_refusal(view: View, order: Order) -> Refusal | None:
    """Why the end in its spec, which is later than the one that it has been granted, cannot be granted."""
    start, granted = start_of(order), order.status.granted_until
    if not (start and granted):
        return None
    wanted = order.lifetime.end(start)
    if not is_earlier(granted, wanted):
        return None
    return (
        stop_refusal(view, order.namespace)
        or duration_refusal(view, order, start, wanted)
        or _crosses_a_booking(view, order, granted, wanted)
    )


def with_ends(view: View, order: Order, status: E, start: datetime, now: datetime, *, idle_since: datetime | None) -> E:
    """`status` is the one that the order is getting, and `idle_since` None while it is in use.

    An end is never moved into the past, because the bill stops at it.
    """
    now, is_new = whole_seconds(now), start_of(order) is None
    if order.lifetime is UNLIMITED and not status.expires_at and not view.budgets:
        return status
    granted, wanted = status.granted_until, order.lifetime.end(start)
    if is_new:
        granted = end_of_order(view, order, start)
    elif is_earlier(wanted, granted):
        granted = _not_in_the_past(wanted, granted, now)
    elif wanted != granted and not extension_refusal(view, order):
        granted = wanted
    if any(each.terms.on_exhausted == "Expire" for each in view.stopping_budgets(order.namespace)):
        granted = earliest(granted, now)
    timeout = order.lifetime.idle_timeout
    idle_since = None if timeout is None else idle_since
    idle_end = (
        _not_in_the_past(idle_since + timeout, status.expires_at, now) if idle_since and timeout is not None else None
    )
    return replace(status, granted_until=granted, idle_since=idle_since, expires_at=earliest(granted, idle_end))


def _not_in_the_past(wanted: datetime | None, before: datetime | None, now: datetime) -> datetime | None:
    """An end that has passed already stays."""
    return wanted and max(wanted, min(now, before or now))


def _max_duration(view: View, namespace: str) -> tuple[timedelta, str] | None:
    """With the name of the budget that sets it."""
    budgets = (each for each in view.budgets_of(namespace) if each.terms.max_duration)
    return min(((parse_duration(each.terms.max_duration), each.name) for each in budgets), default=None)


def _crosses_a_booking(view: View, order: Order, granted: datetime, wanted: datetime | None) -> Refusal | None:
    gpu_class = view.classes.get(order.class_name)
    if not gpu_class or not view.calendar.of_class(order.class_name):
        return None
    latest = []
    for node, units in _units_by_node(view, order).items():
        future = timeline(view, node, gpu_class.resource, ignoring=order.key if isinstance(order, Reservation) else "")
        starts = (each.start for each in future.bookings if granted + MARGIN <= each.start)
        latest += [start - MARGIN for start in starts if future.room_at(start) < units]
    if latest and is_earlier(min(latest), wanted):
        message = f"its GPUs are booked for others afterwards; it can be extended until {time_text(min(latest))}"
        return Refusal(Reason.BOOKED, message)
    return None


def _units_by_node(view: View, order: Order) -> Mapping[str, int]:
    if isinstance(order, Reservation) and order.key in view.calendar.bookings:
        return view.calendar.bookings[order.key].units
    claims: Iterable[Claim] = [order] if isinstance(order, Claim) else view.blocks_of(order.key)
    units: Counter[str] = Counter()
    for claim in claims:
        if claim.holds:
            units[claim.node] += claim.count
    return units
