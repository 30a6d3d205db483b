"""When a claim or a reservation starts and ends, in words and as JSON. Times are always in UTC, and say so."""

from datetime import datetime
from typing import Any

from gpuhold.api.claims import Claim
from gpuhold.api.lifetimes import Lifetime, duration_text
from gpuhold.api.reservations import Reservation, ReservationPhase
from gpuhold.cli.output import stamp
from gpuhold.cli.session import Order


def has_expired(order: Order) -> bool:
    """Also while its pods are still leaving."""
    if isinstance(order, Claim):
        return order.expired
    return order.status.ended_at is not None or order.status.phase is ReservationPhase.EXPIRED


def end_of(order: Order) -> datetime | None:
    """As the binder has granted it; before that, as far as the order tells."""
    status = order.status
    if isinstance(order, Reservation) and order.status.ended_at:
        return order.status.ended_at
    if status.expires_at or status.started_at or (isinstance(order, Claim) and not order.is_order):
        return status.expires_at
    start = order.lifetime.start_at
    return order.lifetime.end(start) if start else order.lifetime.end_at


def stamp_or_none(moment: datetime | None) -> str | None:
    return stamp(moment) if moment else None


def ends_summary(order: Order) -> dict[str, Any]:
    idle_timeout = order.lifetime.idle_timeout
    return {"expiresAt": end_of(order), "idleTimeout": None if idle_timeout is None else duration_text(idle_timeout)}


def lifetime_text(lifetime: Lifetime) -> str:
    """What was asked for, such as "from 2027-01-04T00:00:00Z, for 14d"."""
    parts = [
        lifetime.start_at and f"from {stamp(lifetime.start_at)}",
        lifetime.duration is not None and f"for {duration_text(lifetime.duration)}",
        lifetime.end_at and f"until {stamp(lifetime.end_at)}",
        lifetime.idle_timeout is not None and f"with an idle timeout of {duration_text(lifetime.idle_timeout)}",
    ]
    return ", ".join(each for each in parts if each) or "without an end"


def end_text(order: Order) -> str:
    """To follow "it ends". Empty if it does not."""
    status, lifetime = order.status, order.lifetime
    end = status.granted_until or (None if status.idle_since else end_of(order))
    parts = [f"at {stamp(end)}"] if end else []
    if lifetime.duration is not None and not (status.granted_until or lifetime.start_at):
        parts.append(f"{duration_text(lifetime.duration)} after it is first held")
    if lifetime.idle_timeout is not None:
        is_next = status.expires_at and status.expires_at != status.granted_until
        due = f", which is at {stamp(status.expires_at)} if nothing starts" if status.expires_at and is_next else ""
        parts.append(f"once it has been idle for {duration_text(lifetime.idle_timeout)}{due}")
    return ", or ".join(parts)


def subject_of(order: Order) -> str:
    """As the commands take it."""
    prefix = "" if isinstance(order, Claim) else "reservation/"
    return f"{prefix}{order.name} -n {order.namespace}"


def order_anew(order: Order) -> str:
    return f"run 'kubectl gpu release {subject_of(order)}', and order it anew"
